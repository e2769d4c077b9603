"""The real OOM killer, and what each kind of user can learn of its work."""

import os
import signal
import tempfile
from pathlib import Path

import pytest
from harness import ALICE, MIB
from mortal import Mortuary, deaths, workers
from supervised import sh

AS_USER = "setpriv", f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups"
NO_CGROUPS = "unshare", "--mount", *sh('umount /sys/fs/cgroup && exec "$0" "$@"')
CONTAINER = "unshare", "--pid", "--cgroup", "--fork", "--mount-proc"
CONTAINER += sh('umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; exec "$0" "$@"')

HOG = """
def hog():
    with open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    kept = []
    while True:
        kept.append(b"x" * (1 << 20))
"""


def set_sysctl(machine, name, value):
    path = Path("/proc/sys", name)
    machine.stack.callback(path.write_text, path.read_text())
    path.write_text(str(value))


@pytest.fixture(autouse=True)
def restricted_log(machine):
    set_sysctl(machine, "kernel/dmesg_restrict", 1)


def cgroup(limit="max", parent=None):
    if parent:
        (parent / "cgroup.subtree_control").write_text("+memory")
    group = Path(tempfile.mkdtemp(prefix="job-", dir=parent or "/sys/fs/cgroup"))
    group.chmod(0o755)
    (group / "memory.max").write_text(limit)
    return group


def jobs_in(machine, group, *wrap):
    enter = sh(f'echo $$ >{group}/cgroup.procs && exec "$0" "$@"')
    return Mortuary(machine, "plain", prefix=(*enter, *wrap))


def only_death(front):
    (death,) = deaths(front)
    assert (death["pid"], death["signal"]) == (*workers(front), "SIGKILL")
    assert death["message"] in front.err
    return death


@pytest.mark.parametrize(
    ("wrap", "confidence", "words"),
    [
        ((), "confirmed", "kernel's log: cgroup /{} reached its memory limit (48 MiB, peak 48"),
        (AS_USER, "likely", "cgroup /{} reached its memory limit (48 MiB, peak 48"),
        (CONTAINER, "likely", "cgroup / reached its memory limit (48 MiB, peak 48"),
        (NO_CGROUPS + AS_USER, "possible", "the machine, or a cgroup that cannot be seen"),
    ],
    ids=["root", "user", "container", "no-cgroups"],
)
def test_an_oom_kill_is_told_as_surely_as_the_evidence_allows(machine, wrap, confidence, words):
    group = cgroup("48M")
    front = jobs_in(machine, group, *wrap).run(HOG + "worker(hog); os._exit(1)")
    death = only_death(front)
    assert (death["cause"], death["confidence"], death["root"]) == ("oom", confidence, True)
    assert words.format(group.name) in death["message"]


@pytest.mark.parametrize(
    ("wrap", "words"),
    [(AS_USER, "cgroup /{} reached"), (CONTAINER, "a cgroup that cannot be seen from here")],
    ids=["in-sight", "out-of-sight"],
)
def test_the_limit_may_be_that_of_a_group_further_up(machine, wrap, words):
    pod = cgroup("48M")
    front = jobs_in(machine, cgroup("49M", pod), *wrap).run(HOG + "worker(hog)")
    assert words.format(pod.name) in only_death(front)["message"]


def test_a_kill_for_the_machines_sake_blames_no_limit(machine):
    jobs = jobs_in(machine, cgroup("1T"))
    meminfo = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    # Huge pages take memory away without the time that it takes to fill it.
    set_sysctl(machine, "vm/nr_hugepages", (int(meminfo["MemFree:"]) * 1024 - 128 * MIB) >> 21)
    front = jobs.start(HOG + "worker(hog)")
    assert front.wait(300) == 0
    death = only_death(front)
    assert (death["cause"], death["confidence"]) == ("oom", "confirmed")
    assert "the machine ran out of memory (" in death["message"]


def test_an_oom_kill_whose_status_was_lost_is_still_told(machine):
    script = HOG + "signal(SIGCHLD, SIG_IGN); say('worker', spawn(hog))\n"
    script += "try: os.wait()\nfinally: os._exit(1)"
    front = jobs_in(machine, cgroup("48M"), *AS_USER).run(script)
    assert deaths(front, "pid", "cause", "root") == [(*workers(front), "oom", True)]


def test_one_oom_kill_explains_one_death(machine):
    front = jobs_in(machine, cgroup("48M"), *AS_USER).run(HOG + "worker(hog); worker(die, SIGKILL)")
    assert deaths(front, "cause") == [("oom",), ("unknown",)]


@pytest.mark.parametrize(
    ("wrap", "cause"), [((), "unknown"), (AS_USER, "oom")], ids=["root", "user"]
)
def test_a_neighbours_oom_kill_proves_nothing_about_a_sigkill(machine, wrap, cause):
    neighbour = jobs_in(machine, cgroup("48M"))
    front = jobs_in(machine, cgroup(), *wrap).start("hold(); worker(die, SIGKILL)")
    front.await_text("holding")
    assert only_death(neighbour.run(HOG + "worker(hog)"))["cause"] == "oom"
    front.finish()
    assert only_death(front)["cause"] in (cause, "unknown")
    assert only_death(front)["confidence"] == "possible"


def test_a_warning_comes_before_a_kill_that_takes_the_whole_group(machine):
    group = cgroup("64M")
    (group / "memory.oom.group").write_text("1")
    script = f"""
hold()
kept = []
while int(open("{group}/memory.stat").read().split()[1]) < {57.7 * MIB}:
    kept.append(b"x" * (1 << 18))
hold()
hog()
"""
    front = jobs_in(machine, group, *AS_USER).start(HOG + script).await_text("holding")
    assert front.err == ""
    os.write(front.stdin.fileno(), b"\n")
    assert front.await_event("memory_low")["limit_bytes"] == 64 * MIB
    front.await_text(f"memory is running out: cgroup /{group.name} uses")
    assert front.finish() == -signal.SIGKILL
    assert front.err.count("memory is running out") == 1


def test_a_limit_that_the_file_cache_fills_is_no_cause_for_alarm(machine):
    group = cgroup("16M")
    # No other test reads this file, so its pages are charged here.
    job = sh('cat "$(command -v qemu-system-x86_64)" /usr/bin/gdb >/dev/null; sleep 1')
    front = jobs_in(machine, group).start_command(*job)
    assert (front.finish(), front.err, front.report["events"]) == (0, "", [])
    assert int((group / "memory.peak").read_text()) > 15 * MIB


def test_each_user_gets_the_best_source_that_the_kernel_allows(machine):
    release = tuple(int(part) for part in os.uname().release.split("-")[0].split(".")[:2])
    root, user, contained = (
        Mortuary(machine, "plain", wrap).source for wrap in ((), AS_USER, CONTAINER)
    )
    unaided = "pidfd" if release >= (6, 15) else "zombie"
    assert (root, contained) == ("connector", unaided)
    assert user in (("connector", unaided) if release >= (6, 6) else (unaided,))


def test_a_status_that_the_kernel_hides_is_unknown_and_not_zero(machine):
    jobs = Mortuary(machine, "plain", AS_USER)
    if jobs.source != "zombie":
        pytest.skip("this source hides nothing")
    setpriv = machine.directory / "setpriv"
    setpriv.write_bytes(Path("/usr/bin/setpriv").read_bytes())
    setpriv.chmod(0o4755)
    become = ["setpriv", f"--reuid={ALICE + 1}", "false"]
    front = jobs.run(f"worker(os.execv, '{setpriv}', {become})")
    assert front.report["exits_unknown"] == 1
