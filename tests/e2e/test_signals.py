"""Signals reach a job as they would with no wrapper, and its death reaches the caller."""

import contextlib
import os
import signal
from pathlib import Path
from signal import SIGCONT, SIGHUP, SIGINT, SIGRTMAX, SIGRTMIN, SIGSTOP, SIGTERM, SIGUSR1

import pytest
from harness import PATIENCE_S, wait_for
from supervised import (
    LISTENER,
    await_sleep,
    await_stop,
    await_taken,
    heard,
    is_stopped,
    keeper_of,
    pid_after,
    python,
    sh,
    witness_of,
)

CATCHABLE = [SIGHUP, SIGINT, signal.SIGQUIT, SIGTERM, SIGUSR1, signal.SIGWINCH, SIGRTMIN + 2]
MARK = SIGRTMIN + 9
LEASES = pytest.mark.parametrize("lease", [(), ("--no-lease",)], ids=["lease", "no_lease"])


@pytest.fixture
def machine(simulate):
    return simulate("1xh100")


def listen(machine, before="", lease=()):
    front = machine.guard(*lease, "--", *python(before + LISTENER))
    front.job = pid_after(front, "running")
    return front


def settle(front):
    """Sends a signal after all that are on their way, and returns what the job heard before it."""
    count = heard(front).count(MARK)
    front.send_signal(MARK)
    wait_for(lambda: heard(front).count(MARK) > count, "the mark")
    return [number for number in heard(front) if number != MARK]


def await_heard(front, number):
    wait_for(lambda: number in heard(front), f"signal {number}")


@pytest.mark.parametrize(
    "number", [SIGINT, SIGTERM, signal.SIGKILL, signal.SIGSEGV, signal.SIGPIPE, SIGRTMIN]
)
def test_death_by_a_signal_is_passed_on_as_that_death(machine, number):
    front = machine.run("--", *sh(f"ulimit -c 0; kill -{int(number)} $$"))
    assert front.returncode == -number
    assert front.err.count("\n") == (number in (signal.SIGKILL, signal.SIGSEGV))
    assert front.report["exit"] == {"code": None, "signal": signal.Signals(number).name}


def test_the_front_dumps_no_core_to_be_mistaken_for_the_jobs(machine):
    unlimited = sh('ulimit -c "$(ulimit -Hc)"; exec "$0" "$@"')
    front = machine.guard("--", *sh("ulimit -c 0; kill -ABRT $$"), prefix=unlimited)
    end = wait_for(lambda: os.waitid(os.P_PID, front.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG))
    assert (end.si_code, end.si_status) == (os.CLD_KILLED, signal.SIGABRT)


@LEASES
@pytest.mark.parametrize(
    ("ignored", "blocked"),
    [([], []), ([SIGHUP, signal.SIGCHLD, signal.SIGPIPE], [SIGUSR1, SIGTERM, SIGRTMIN])],
)
def test_the_job_inherits_the_callers_ignored_and_blocked_signals(machine, lease, ignored, blocked):
    def prepare():
        os.setpgrp()
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    show = "grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"
    wrapped = machine.run(*lease, "--", *show, preexec_fn=prepare)
    assert wrapped.out == machine.call(*show, preexec_fn=prepare).out != ""
    assert wrapped.report["exit"]["code"] == 0


@LEASES
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["front", "group"])
@pytest.mark.parametrize("before", ["", "import os; os.setsid()"], ids=["in_group", "setsid"])
def test_each_signal_reaches_the_job_exactly_once(machine, send, before, lease):
    front = listen(machine, before, lease)
    for count, number in enumerate(CATCHABLE * 3, 1):
        send(front.pid, number)
        assert settle(front) == (CATCHABLE * 3)[:count]
    front.send_signal(SIGRTMAX)
    assert (front.finish(), front.err) == (0, "")


def test_a_signal_to_the_group_does_not_cancel_the_next_to_the_front(machine):
    front = listen(machine)
    for count, send in enumerate([os.killpg, os.kill] * 10, 1):
        send(front.pid, SIGTERM)
        assert settle(front) == [SIGTERM] * count


def test_group_signals_that_merged_in_the_front_do_not_cancel_a_later_one(machine):
    front = listen(machine)
    front.send_signal(SIGSTOP)
    await_stop(front.pid)
    for _ in range(2):
        os.killpg(front.pid, SIGUSR1)
        await_taken(witness_of(front))
        await_taken(front.job)
    front.send_signal(SIGCONT)
    settle(front)
    front.send_signal(SIGUSR1)
    assert settle(front).count(SIGUSR1) == 3


def test_a_stopped_witness_doubles_no_signal(machine):
    front = listen(machine)
    os.kill(witness_of(front), SIGSTOP)
    await_stop(witness_of(front))
    os.killpg(front.pid, SIGRTMIN)
    assert settle(front) == [SIGRTMIN]


def test_a_signal_that_the_job_sends_to_its_group_at_once_is_not_echoed(machine):
    script = "trap 'echo heard 15' TERM; trap exit USR2; kill -TERM 0; echo sent; read a; read b"
    for _ in range(10):
        front = machine.guard("--no-lease", "--", *sh(script)).await_text("sent")
        await_taken(keeper_of(front))
        await_taken(front.pid)
        front.finish()
        assert heard(front) == [SIGTERM]


def tree_of(pid):
    """Parents first."""
    lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    return [pid, *(each for child in " ".join(lists).split() for each in tree_of(int(child)))]


@pytest.mark.parametrize("order", [1, -1], ids=["front_first", "front_last"])
@pytest.mark.parametrize("name", ["comm", "cmdline"])
def test_a_signal_to_gpudibs_by_name_reaches_the_job_once(machine, name, order):
    """As pkill gpudibs and pkill -f gpudibs send it."""
    front = listen(machine)
    ours = [pid for pid in tree_of(front.pid) if pid != front.job]
    for pid in ours[::order]:
        if "gpudibs" in Path(f"/proc/{pid}/{name}").read_text():
            os.kill(pid, SIGTERM)
    await_heard(front, SIGTERM)
    await_taken(keeper_of(front))
    assert settle(front) == [SIGTERM]


@pytest.mark.parametrize("order", [1, -1], ids=["front_first", "front_last"])
def test_a_request_to_end_that_goes_by_the_executable_reaches_the_job_once(machine, order):
    """As killall /usr/bin/gpudibs sends it. Only root finds the witness so."""
    front = listen(machine)
    program = os.readlink(f"/proc/{front.pid}/exe")
    for pid in tree_of(front.pid)[::order]:
        with contextlib.suppress(PermissionError):
            if os.readlink(f"/proc/{pid}/exe") == program:
                os.kill(pid, SIGTERM)
    await_heard(front, SIGTERM)
    await_taken(keeper_of(front))
    assert settle(front) == [SIGTERM]


def test_a_request_to_end_that_only_the_keeper_gets_reaches_the_job(machine):
    front = listen(machine)
    os.kill(keeper_of(front), SIGTERM)
    await_heard(front, SIGTERM)
    assert settle(front) == [SIGTERM]


@LEASES
@pytest.mark.parametrize("order", [1, -1], ids=["parents_first", "children_first"])
@pytest.mark.parametrize("before", ["", "import os; os.setsid()"], ids=["in_group", "setsid"])
def test_a_signal_to_every_pid_reaches_the_job_once_and_ends_none(machine, before, order, lease):
    """As systemd and Slurm send it."""
    front = listen(machine, before, lease)
    everyone = tree_of(front.pid)
    name = Path("/proc/self/comm")
    machine.stack.callback(name.write_text, name.read_text().strip())
    name.write_text("systemd" if lease else "slurmstepd")
    for number in CATCHABLE:
        for pid in everyone[::order]:
            os.kill(pid, number)
        await_heard(front, number)
        assert settle(front).count(number) == 1
    assert tree_of(front.pid) == everyone
    front.send_signal(SIGRTMAX)
    assert (front.finish(), front.err) == (0, "")


@LEASES
@pytest.mark.parametrize("order", [1, -1], ids=["parents_first", "children_first"])
def test_a_manager_can_suspend_and_resume_every_pid(machine, order, lease):
    front = listen(machine, lease=lease)
    everyone = tree_of(front.pid)[::order]
    for _ in range(5):
        for pid in everyone:
            os.kill(pid, SIGSTOP)
        await_stop(*everyone)
        for pid in everyone:
            os.kill(pid, SIGCONT)
        # The keeper continues the front until that has answered its news of the job's stop.
        # The news comes before the first mark, and the answer before the third.
        for _ in range(3):
            settle(front)
        wait_for(lambda: not any(map(is_stopped, everyone)), "all to go on")
    front.send_signal(SIGRTMAX)
    assert front.finish() == 0


@pytest.mark.parametrize("continued", ["job", "front", "group"])
@pytest.mark.parametrize("stopped", ["job", "group"])
def test_the_front_stops_and_goes_on_with_the_job(machine, stopped, continued):
    front = listen(machine)
    targets = {"job": front.job, "front": front.pid, "group": -front.pid}
    for _ in range(3):
        os.kill(targets[stopped], SIGSTOP)
        await_stop(front.pid, front.job)
        await_taken(keeper_of(front))
        await_sleep(keeper_of(front))  # Or it may learn of the job's going on, and of no stop.
        os.kill(targets[continued], SIGCONT)
        wait_for(lambda: not is_stopped(front.pid) and not is_stopped(front.job), "both to go on")
        settle(front)
    front.send_signal(SIGRTMAX)
    assert front.finish() == 0


def test_a_stop_that_is_at_once_undone_leaves_nobody_stopped(machine):
    front = listen(machine)
    for target, number in [(front.job, SIGSTOP), (-front.pid, signal.SIGTSTP)] * 100:
        os.kill(target, number)
        os.sched_yield()
        os.kill(target, SIGCONT)
    front.send_signal(SIGRTMAX)
    assert front.finish() == 0


def test_a_job_that_is_killed_while_stopped_ends_the_front_too(machine):
    front = listen(machine)
    os.kill(front.job, SIGSTOP)
    await_stop(front.pid)
    os.kill(front.job, signal.SIGKILL)
    assert front.wait(PATIENCE_S) == -signal.SIGKILL
    assert not Path(f"/proc/{front.job}").exists()


@pytest.mark.parametrize("forks", [1, 2])
def test_an_interrupt_while_the_helpers_are_forked_is_not_lost(machine, forks):
    # It holds the front up after each fork, from outside the group.
    slowed = "strace", "-DD", "-o", "/dev/null", "-e", "inject=clone:delay_exit=200000"
    front = machine.start(*slowed, "gpudibs", "run", "--no-lease", "--", "sleep", "1000")
    task = Path(f"/proc/{front.pid}/task/{front.pid}")
    wait_for(lambda: (task / "comm").read_text() == "gpudibs\n", "the front")
    wait_for(lambda: len((task / "children").read_text().split()) >= forks, "the fork")
    os.killpg(front.pid, SIGINT)
    assert front.finish() == -SIGINT
