"""gpudibs lock."""

import os
import signal

import pytest
from harness import ALICE, BOB, HOLD, as_user, child_named, is_running, needs_root, wait_for

TELL = ("sh", "-c", "echo ${GPUDIBS_OWNER_DIED-no}")


@pytest.fixture
def machine(simulate):
    return simulate("2xh100")


def lock(machine, *arguments, **options):
    return machine.start("gpudibs", "lock", *arguments, **options)


def hold(machine, *arguments, **options):
    return lock(machine, *arguments, "m", *HOLD, **options).await_text("running\n")


def attempt(machine, *arguments, **options):
    return machine.call("gpudibs", "lock", "--nonblock", *arguments, "m", *TELL, **options)


def queue(machine, *arguments):
    return lock(machine, *arguments).await_text("waiting for the mutex 'm'")


def files(machine):
    return sorted(path.name for path in (machine.state / "mutexes").iterdir())


@pytest.mark.parametrize("words", ["m", "m --", "--fifo m --wait 1m --"])
def test_the_command_keeps_its_arguments_streams_and_status(machine, words):
    script = 'read line; echo "[$line] $1"; echo oops >&2; exit 7'
    job = lock(machine, *words.split(), "sh", "-c", script, "sh", "--fifo")
    assert (job.finish(), job.out, job.err) == (7, "[] --fifo\n", "oops\n")
    assert files(machine) == []


def test_the_command_inherits_no_descriptor_or_blocked_signal(machine):
    for show in ("ls", "/proc/self/fd"), ("grep", "^Sig[BI]", "/proc/self/status"):
        assert machine.call("gpudibs", "lock", "m", *show).out == machine.call(*show).out


def test_a_second_waits_or_gives_up(machine):
    holder = hold(machine)
    refused = attempt(machine)
    assert (refused.returncode, refused.out) == (75, "")
    assert "'m' is not free" in refused.err
    assert lock(machine, "--wait", "50ms", "m", "true").finish() == 75
    assert lock(machine, "--nonblock", "other", "true").finish() == 0

    waiter = queue(machine, "m", *TELL)
    assert waiter.out == ""
    assert (holder.finish(), waiter.finish(), waiter.out) == (0, 0, "no\n")


def test_a_signal_ends_the_wait(machine):
    hold(machine)
    waiter = queue(machine, "m", *TELL)
    waiter.terminate()
    assert (waiter.finish(), waiter.out) == (-signal.SIGTERM, "")


def test_it_is_held_until_the_whole_tree_has_ended(machine):
    holder = lock(machine, "m", "sh", "-c", "exec 3<&0; setsid head -n 1 <&3 & echo $$ is first")
    first = int(holder.await_text("is first").out.split()[0])
    wait_for(lambda: not is_running(first))
    assert attempt(machine).returncode == 75
    assert holder.finish() == 0
    assert attempt(machine).out == "no\n"


def test_a_command_that_is_killed_is_a_holder_that_died(machine):
    assert lock(machine, "m", "sh", "-c", "kill -KILL $$").finish() == -signal.SIGKILL
    told = attempt(machine)
    assert (told.returncode, told.out) == (0, "1\n")
    assert "died holding it" in told.err
    assert attempt(machine, env={"GPUDIBS_OWNER_DIED": "1"}).out == "no\n"


def test_a_tree_that_is_cut_short_is_a_holder_that_died(machine):
    holder = lock(machine, "m", "sh", "-c", "exec 3<&0; head -n 1 <&3 & echo $$ is first")
    first = int(holder.await_text("is first").out.split()[0])
    wait_for(lambda: not is_running(first))
    holder.terminate()
    wait_for(lambda: not is_running(holder.pid))
    assert attempt(machine).out == "1\n"


def test_a_command_that_never_ran_leaves_a_death_for_the_next(machine, tmp_path):
    script = tmp_path / "script"
    script.write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    assert lock(machine, "m", str(script)).finish() == 127
    assert attempt(machine).out == "no\n"
    lock(machine, "m", "sh", "-c", "kill -KILL $$").finish()
    assert lock(machine, "m", str(script)).finish() == 127
    assert attempt(machine).out == "1\n"


def test_killing_gpudibs_ends_the_job_before_the_next_starts(machine):
    holder = lock(machine, "m", "sh", "-c", "echo $$ runs; read line").await_text("runs")
    waiter = queue(machine, "m", "sh", "-c", f"test ! -e /proc/{holder.out.split()[0]}")
    holder.kill()
    assert waiter.finish() == 0
    assert "died holding it" in waiter.err


def test_it_stays_held_if_the_keeper_is_killed(machine):
    holder = hold(machine)
    keeper = child_named(holder.pid, "gpudibs-keeper")
    os.kill(keeper, signal.SIGKILL)
    wait_for(lambda: not is_running(keeper))
    assert attempt(machine).returncode == 75
    assert holder.finish() == 0
    assert attempt(machine).out == "no\n"


def test_it_stays_held_if_the_front_crashes(machine):
    holder = hold(machine)
    holder.send_signal(signal.SIGSEGV)
    wait_for(lambda: not is_running(holder.pid))
    assert attempt(machine).returncode == 75
    holder.finish()
    assert lock(machine, "m", "true").finish() == 0


@needs_root
def test_users_share_only_what_is_for_all(machine):
    alice, bob = {**as_user(ALICE), "umask": 0o077}, as_user(BOB)
    private, shared = hold(machine, **alice), hold(machine, "--all-users", **alice)
    assert attempt(machine, **bob).returncode == 0
    assert attempt(machine, "--all-users", **bob).returncode == 75
    assert (private.finish(), shared.finish()) == (0, 0)
    assert attempt(machine, "--all-users", **bob).returncode == 0
    assert files(machine) == ["all.m"]


@needs_root
def test_another_users_file_is_not_taken_for_ones_own(machine):
    attempt(machine)
    planted = machine.state / "mutexes/0.m"
    planted.touch(0o600)
    os.chown(planted, BOB, BOB)
    refused = attempt(machine)
    assert refused.returncode == 125
    assert "wrong owner" in refused.err


@pytest.mark.parametrize(
    ("content", "message"), [(b"rubbish", "damaged"), (b"GDMUTEX\x02", "another version")]
)
def test_a_bad_file_is_named(machine, content, message):
    attempt(machine, "--all-users")
    (machine.state / "mutexes/all.m").write_bytes(content)
    refused = attempt(machine, "--all-users")
    assert refused.returncode == 125
    assert "mutexes/all.m" in refused.err
    assert message in refused.err


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ((), 125),
        (("m",), 125),
        (("--", "echo", "true"), 125),
        (("", "true"), 125),
        (("a/b", "true"), 125),
        (("n" * 201, "true"), 125),
        (("--wait", "soon", "m", "true"), 125),
        (("--gpus", "1", "m", "true"), 125),
        (("m", "/"), 126),
        (("m", "no-such-command"), 127),
    ],
)
def test_bad_usage_is_one_line(machine, arguments, status):
    job = lock(machine, *arguments)
    assert job.finish() == status
    assert job.err.startswith("gpudibs: ")
    assert job.err.count("\n") == 1
