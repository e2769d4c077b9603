"""The counts of verdicts and intrusions, whatever becomes of the history's files."""

import json
import os
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest
from scraping import Exporter, once

LINE = json.loads((Path(__file__).parent / "history-1.jsonl").read_text().splitlines()[0])


@pytest.fixture
def machine(simulate):
    return simulate("2xh100")


@pytest.fixture
def current(machine):
    folder = machine.state / "history" / str(os.geteuid())
    folder.mkdir(0o755, parents=True)
    return folder / "runs.jsonl"


def line(verdict="clean", ago_s=0):
    time.sleep(0.002)  # In a new file, only a run that ended after the last one is news.
    start = datetime.fromtimestamp(time.time() - ago_s - 1, timezone.utc)
    started_at = start.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    changes = {"lease_id": os.urandom(4).hex(), "started_at": started_at, "ran_s": 1}
    return json.dumps({**LINE, **changes, "verdict": verdict, "intrusions": []}) + "\n"


def append(path, text):
    with path.open("a") as file:
        os.fchmod(file.fileno(), 0o644)
        file.write(text)


def test_a_real_intrusion_is_counted_once(machine):
    exporter = Exporter(machine)
    job = machine.hold("--gpu-ids", "0", "--", "gpudibs", "run")
    machine.use("--gpu", "0")
    job.await_event("intruder")
    job.finish()
    page, printed = exporter.fresh(), once(machine)
    assert (page("intrusions_total"), printed("recent_intrusions")) == (1, 1)
    runs = page.by("verdict", "runs_total")
    assert runs == printed.by("verdict", "recent_runs")
    assert sum(runs.values()) == 2 and runs["disturbed"] >= 1


def test_counters_start_at_zero_and_recent_is_the_past_hour(machine, current):
    future = line("unverified", -86400)
    append(current, line("disturbed", 3700) + line(ago_s=3000) + "{torn\n" + future + line(ago_s=5))
    page = Exporter(machine).fresh()
    assert page.by("verdict", "recent_runs") == {"clean": 2}
    assert [value for _, value in page.matching("runs_total")] == [0, 0, 0]
    assert "runs_total" not in once(machine).names


def test_each_line_counts_once_whatever_happens_to_the_files(machine, current):
    exporter = Exporter(machine)
    history = current.parent.parent

    def count():
        return exporter.fresh()("runs_total", verdict="clean")

    assert count() == 0
    half = line()
    append(current, line() + half[:200])
    assert count() == 1
    append(current, half[200:] + line(ago_s=30))
    assert count() == 3

    append(current, line())
    current.rename(current.with_name("runs.old.jsonl"))
    append(current, line())
    assert count() == 5
    current.rename(current.with_name("runs.old.jsonl"))
    append(current, line())
    assert count() == 6

    append(edited := current.with_name("edited"), "\n" + current.read_text())
    edited.rename(current)
    assert count() == 6

    current.chmod(0o666)
    assert exporter.fresh()("history_skipped_files") == 1
    append(current, line())
    assert count() == 7

    away = history.rename(history.with_name("away"))
    history.touch()
    page = exporter.fresh()
    assert (page("history_up"), page("runs_total", verdict="clean")) == (0, 7)
    assert "recent_runs" not in page.names
    append(away / current.relative_to(history), line())
    history.unlink()
    away.rename(history)
    assert count() == 8


def test_old_lines_are_not_read_again(machine, current):
    append(current, line(ago_s=10) * 2000)
    exporter = Exporter(machine)
    assert exporter.fresh()("recent_runs", verdict="clean") == 2000

    def bytes_read():
        io = Path(f"/proc/{exporter.process.pid}/io")
        if not io.exists():
            pytest.skip("this kernel does not count what a process reads")
        return int(io.read_text().split()[1])

    before = bytes_read()
    append(current, line())
    assert exporter.fresh()("recent_runs", verdict="clean") == 2001
    assert bytes_read() - before < current.stat().st_size
