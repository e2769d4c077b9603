"""The limits of docs/limits.md: that they are the code's, and what happens at and past them."""

import json
import os
import re
from pathlib import Path

import pytest
from capturing import capture, replay
from harness import BOB, MIB, as_user, needs_root
from queueing import assert_refused, enqueue, indices, try_once
from reserving import reserve

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "bytes": 1, "KiB": 1024, "MiB": MIB, "years": 1}
# The start of each row, and its value by the constants of a file in src/.
SOURCES = {
    "GPUs, counting": ("gpu/set.h", "GPU_MAX"),
    "Processes on all GPUs": ("gpu/snapshot.h", "USAGE_MAX"),
    "Jobs of one user": ("lock/allowance.h", "USER_CLAIMS_MAX"),
    "Leases of one user": ("lock/allowance.h", "USER_LEASES_MAX"),
    "Claims of one user": ("lock/allowance.h", "USER_CLAIM_BYTES_MAX"),
    "Files of one user": ("lock/allowance.c", "FILES_MAX"),
    "Files of all users": ("lock/allowance.c", "FILES_MAX * FLOODS_MAX"),
    "One claim": ("lock/claim.h", "CLAIM_FILE_MAX"),
    "Processes of a job": ("proc/roster.h", "ROSTER_MAX"),
    "New files": ("shm/segments.h", "SEGMENTS_MAX"),
    "Events of each kind on": ("job/herald.c", "LINES_MAX"),
    "Events of each kind in a report": ("job/record.h", "RECORD_EVENTS_MAX"),
    "Events of each kind in `--events`": ("job/herald.h", "HERALD_WRITTEN_MAX"),
    "Events of each kind in Python": ("../python/gpudibs/_guard.py", "_KEPT_MAX"),
    "Unread events": ("api/guard.c", "EVENTS_MAX"),
    "Processes in a report": ("job/bill.h", "BILL_ITEMS_MAX"),
    "A report": ("job/filed.c", "BYTES_MAX"),
    "One user's current history": ("lock/logbook.h", "HISTORY_FULL_BYTES"),
    "One line of history": ("history/entry.h", "ENTRY_LINE_MAX"),
    "Users or GPUs": ("history/totals.c", "TOTALS_MAX"),
    "A capture": ("capture/format.h", "CAPTURE_MAX_BYTES"),
    "Processes in a capture": ("capture/format.h", "CAPTURE_PROCESS_MAX"),
    "Claims in a capture": ("capture/format.h", "CAPTURE_CLAIM_MAX"),
    "A configuration file": ("lock/config.c", "CONFIG_MAX_BYTES"),
    "`--tolerate`": ("lock/claim.h", "RULES_MAX_BYTES"),
    "`--note`": ("lock/claim.h", "CLAIM_NOTE_MAX - 1"),
    "`--retry`": ("cli/option_values.c", "RETRIES_MAX"),
    "A duration": ("base/quantity.c", "QUANTITY_MAX // (365 * 86400 * 1e9)"),
    "`reserve --for`": ("lock/reservation.h", "RESERVATION_LONGEST_NS // (365 * 86400 * SEC)"),
    "The command line": ("proc/identity.c", "COMMAND_BYTES - 1"),
    "Words before": ("proc/engine.h", "ENGINE_WORDS_MAX"),
    "Ranks": ("job/rank.h", "RANKS_MAX"),
    "Users in metrics": ("metrics/render_users.c", "USERS_MAX"),
    "A GPU's file": ("metrics/job_mapping.c", "JOBS_BYTES"),
    "Threads": ("mutex/format.h", "MUTEX_SLOTS"),
    "A mutex's name": ("mutex/file.h", "MUTEX_NAME_MAX"),
}


def documented():
    text = (ROOT / "docs/limits.md").read_text()
    rows = [line.split(" | ") for line in text.splitlines() if line.startswith("| ")][1:]
    values = {row[0][2:]: row[1].replace(",", "").partition(" ") for row in rows}
    return {name: int(number) * UNITS[unit] for name, (number, _, unit) in values.items()}


def limit(start):
    (value,) = (value for name, value in documented().items() if name.startswith(start))
    return value


def in_code(path, expression):
    defines = dict(
        re.findall(r"(?m)^(?:#define )?([A-Z_]+) (?:= )?(.*)", (ROOT / "src" / path).read_text())
    )
    expression = re.sub(r"[A-Z_]{4,}", lambda name: defines[name[0]], expression)
    return eval(re.sub(r"\(\w+_t\)|(?<=\d)U", "", expression), {"MIB": MIB, "SEC": 10**9})


@pytest.fixture
def machine(simulate):
    return simulate("2xh100")


def test_the_documented_limits_are_those_of_the_code():
    assert len(documented()) == len(SOURCES)
    assert {row: limit(row) for row in SOURCES} == {r: in_code(*s) for r, s in SOURCES.items()}


@pytest.mark.parametrize(("name", "instances"), [("2xh100", 0), ("mig", 4)])
def test_one_gpu_too_many_is_refused_and_not_left_out(simulate, tmp_path, name, instances):
    content = json.loads(capture(simulate(name)).read_text())

    def status_of(gpus):
        content["calls"]["nvmlDeviceGetCount_v2()"]["value"] = gpus - instances
        (path := tmp_path / "edited.json").write_text(json.dumps(content))
        return replay(path, "gpudibs", "status", "--json")

    most = limit("GPUs")
    assert len(json.loads(status_of(most).stdout)["gpus"]) == most
    refused = status_of(most + 1)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert f"at most {most} GPUs" in refused.stderr


def add_claims(machine, count, state, size=0):
    """Live ones that want and hold nothing, as links to one file and one pipe."""
    claims = machine.state / "claims"
    (claims / "c0.json").write_text(json.dumps({"version": 1, "state": state}).ljust(size))
    os.mkfifo(claims / "c0.pipe", 0o644)
    machine.stack.callback(os.close, os.open(claims / "c0.pipe", os.O_RDWR))
    for number in range(1, count):
        for suffix in "json", "pipe":
            os.link(claims / f"c0.{suffix}", claims / f"c{number}.{suffix}")
    return claims / "c0.json"


@pytest.mark.parametrize(
    ("row", "state", "size"),
    [
        ("Jobs of one user", "waiting", 0),
        ("Leases of one user", "held", 0),
        ("Claims of one user", "waiting", limit("One claim")),
    ],
)
def test_a_job_too_many_is_refused_before_it_hides_another(machine, row, state, size):
    assert try_once(machine).returncode == 0
    first = add_claims(machine, limit(row) // (size or 1), state, size)
    assert_refused(try_once(machine), "you have too many jobs", "xargs -P")
    first.unlink()
    assert len(indices(try_once(machine))) == 1


@needs_root
def test_a_user_at_the_limit_keeps_their_places_and_stops_nobody_else(machine):
    holder = machine.hold("--gpu-ids", "0")
    waiter = enqueue(machine, "--gpu-ids", "0")
    add_claims(machine, limit("Leases of one user"), "held")
    assert indices(try_once(machine, **as_user(BOB))) == [1]
    assert holder.finish() == 0
    assert indices(waiter.await_text("running\n")) == [0]


def test_rules_reach_the_claim_whole_or_are_refused(machine):
    rules = "a" * (limit("`--tolerate`") - len(",pid:12345")) + ",pid:12345"
    machine.hold("--tolerate", rules)
    (claim,) = (machine.state / "claims").glob("*.json")
    assert json.loads(claim.read_text())["tolerates"] == rules.replace(",", "\n")
    assert_refused(try_once(machine, "--tolerate", f"a{rules}"), "too many rules")


@pytest.mark.parametrize("excess", [0, 1])
def test_a_long_note_is_cut_with_a_warning(machine, excess):
    most = limit("`--note`")
    job = machine.hold("--gpu-ids", "0", "--note", "n" * (most + excess))
    assert machine.status()["gpus"][0]["leases"][0]["note"] == "n" * most
    assert job.finish() == 0 and job.report["note"] == "n" * (most + excess)
    assert (f"only the first {most} bytes" in job.err) == bool(excess)


def test_a_long_note_is_cut_when_a_reservation_is_extended_too(machine):
    held = reserve(machine, "--gpu-ids", "0")
    note = "\N{EURO SIGN}" * (limit("One claim") // 4)
    extension = machine.call(
        "gpudibs", "reserve", "--extend", held.id, "--for", "2h", "--note", note
    )
    assert extension.returncode == 0, extension.err
    assert json.loads(held.path.read_text())["note"] == note[: limit("`--note`") // 3]


@pytest.mark.parametrize("excess", [0, 1])
def test_a_long_note_of_the_library_is_cut_visibly(python, excess):
    most = limit("`--note`")
    shown = "n" * (most - 3) + ("..." if excess else "nnn")
    source = f"""
        for quiet in True, False:
            with gpudibs.lease(note="n" * {most + excess}, quiet=quiet) as lease:
                assert lease.gpus[0].leases[0].note == {shown!r}
        with gpudibs.guard(note="n" * {most + excess}) as guard:
            pass
        assert guard.report.note == {shown!r}
    """
    script = python("1xh100").run(source, quiet=False)
    assert script.err.count(f"the note is cut to {most} bytes") == 2 * excess


@pytest.mark.parametrize("excess", [0, 1])
def test_an_engines_command_is_cut_with_a_warning(machine, excess):
    words = ["true", *["-D"] * (limit("Words before") - 1 + excess)]
    job = try_once(machine, "--cidfile", "cid", env={"GPUDIBS_ENGINE": " ".join(words)})
    assert (job.returncode, "engine's command is too long" in job.err) == (0, bool(excess))


def test_a_report_is_read_up_to_its_limit(machine):
    path = try_once(machine).stem.with_suffix(".json")
    os.truncate(path, limit("A report"))
    assert machine.call("gpudibs", "report", path).returncode == 0
    os.truncate(path, limit("A report") + 1)
    assert_refused(machine.start("gpudibs", "report", path), "larger than 64 MiB", status=1)


def test_a_configuration_file_is_read_up_to_its_limit(machine):
    path = Path(machine.env["GPUDIBS_SYSROOT"], "etc/gpudibs.conf")
    path.write_text("[run]\nnote = last\n".rjust(limit("A configuration file"), "\n"))
    assert try_once(machine).report["note"] == "last"
    path.write_text("\n" + path.read_text())
    assert_refused(try_once(machine), "up to 256 KiB")


@pytest.mark.parametrize(
    ("option", "most", "too_much", "phrase"),
    [
        ("--retry", limit("`--retry`"), limit("`--retry`") + 1, "from 0 to"),
        ("--timeout", f"{365 * limit('A duration')}d", f"{368 * limit('A duration')}d", "too long"),
    ],
)
def test_a_number_is_taken_up_to_its_limit(machine, option, most, too_much, phrase):
    assert try_once(machine, option, most).returncode == 0
    assert_refused(try_once(machine, option, too_much), phrase)


@pytest.mark.parametrize("options", [(), ("--trace",)])
def test_too_few_descriptors_are_called_that(simulate, options):
    machine = simulate("1xh100")
    for most in range(6, 14):
        prefix = "sh", "-c", f'ulimit -n {most}; exec "$@"', "sh"
        job = machine.start(*prefix, "gpudibs", "run", *options, "--", "true")
        assert (job.finish(), "ulimit -n" in job.err) == (125, True), (most, job.err)
