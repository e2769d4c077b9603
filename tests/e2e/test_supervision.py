"""A job cannot tell that it is wrapped, and no fault of ours ends it."""

import contextlib
import os
import re
import resource
import select
import signal
import socket
from pathlib import Path

import pytest
from harness import (
    HOLD,
    NO_LEAK_CHECK,
    PATIENCE_S,
    child_named,
    is_running,
    stat_fields,
    tell,
    wait_for,
)
from supervised import (
    LISTENER,
    USE,
    await_end,
    await_sleep,
    end_with_test,
    heard,
    in_pid_namespace,
    keeper_of,
    pid_after,
    python,
    sh,
    witness_of,
)

LEASES = pytest.mark.parametrize(
    "lease", [(), ("--no-lease",), ("--gpus", "none"), ("--retry", "1")], ids=str
)
LIST_DESCRIPTORS = sh("ls /proc/$$/fd; :")

# Its first process ends with 7 when it is given a line, and leaves a worker on the GPU.
TREE = sh(f"echo first $$; setsid {USE} & echo worker $!; read line; exit 7")


@pytest.fixture
def machine(simulate):
    return simulate("1xh100")


@pytest.fixture
def pipe():
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as readable, open(writer, "wb", buffering=0) as writable:
        yield readable, writable


def read_soon(file):
    assert select.select([file], [], [], PATIENCE_S)[0], "gave up waiting for data or EOF"
    return file.read(4096)


def fill(file):
    os.set_blocking(file.fileno(), False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(file.fileno(), b"." * 4096)
    os.set_blocking(file.fileno(), True)


def parent_of(pid):
    return int(fields[1]) if (fields := stat_fields(pid)) else None


def start_tree(machine, *options):
    front = machine.guard(*options, "--", *TREE).await_text("ready")
    front.first, front.worker = pid_after(front, "first"), pid_after(front, "worker")
    front.keeper = keeper_of(front)
    for pid in front.first, front.worker:
        end_with_test(machine, pid)
    return front


@pytest.mark.parametrize("status", [0, 1, 75, 125, 255])
def test_the_exit_status_is_the_jobs_and_nothing_is_added_to_its_output(machine, status):
    front = machine.run("--", *sh(f"echo out; echo err >&2; exit {status}"))
    assert (front.returncode, front.out, front.err) == (status, "out\n", "err\n")
    assert front.report["exit"] == {"code": status, "signal": None}


@pytest.mark.parametrize(
    ("command", "status", "remedy"),
    [
        ("no-such-program", 127, "not found; check the name and PATH"),
        ("./missing", 127, "not found"),
        ("", 127, "not found"),
        ("job.sh", 127, "put ./ before it"),
        ("echo hello", 127, "put sh -c before it"),
        ("A=1", 127, "put env before it"),
        ("./data", 126, "chmod +x"),
        ("/", 126, "Is a directory"),
    ],
)
def test_a_command_that_cannot_run_is_refused_before_any_waiting(machine, command, status, remedy):
    (machine.directory / "data").touch(0o644)
    (machine.directory / "job.sh").touch(0o755)
    machine.hold()
    front = machine.run("--", command)
    assert (front.returncode, front.out) == (status, "")
    [line] = front.err.splitlines()
    assert line.startswith(f"gpudibs: cannot run '{command}': ")
    assert remedy in line


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("#!/no/such/python\n", 127, "#! line"),
        ("#!/bin/sh\r\n", 127, "CR LF"),
        ("#!/\n", 126, "Permission denied"),
        ("echo plain >&2; exit 4\n", 4, "plain"),
    ],
)
def test_a_script_fails_or_runs_as_its_first_line_has_it(machine, text, status, message):
    script = machine.directory / "script"
    script.write_bytes(text.encode())
    script.chmod(0o755)
    front = machine.run("--", script)
    assert front.returncode == status
    assert message in front.err
    assert machine.states() == ["free"]


def test_arguments_directory_umask_and_limits_are_the_callers(machine):
    job = *sh('printf "[%s]" "$@"; pwd; umask; ulimit -a'), "sh", "", "a b", "--gpus", "--", "\n"
    assert machine.run("--", *job, umask=0o27).out == machine.call(*job, umask=0o27).out


@LEASES
def test_the_job_has_the_callers_descriptors_and_none_of_ours(machine, pipe, lease):
    passed = {"pass_fds": [pipe[1].fileno()]}
    wrapped = machine.run(*lease, "--", *LIST_DESCRIPTORS, **passed)
    assert wrapped.out == machine.call(*LIST_DESCRIPTORS, **passed).out
    assert str(pipe[1].fileno()) in wrapped.out.split()


@pytest.mark.parametrize("closing", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_standard_descriptors_stay_closed(machine, closing):
    prefix = sh(f'exec "$0" "$@" {closing}')
    job = sh("n=8; for i in 0 1 2; do test -e /proc/$$/fd/$i && n=$((n | 1 << i)); done; exit $n")
    front = machine.run("--verbose", "--", *job, prefix=prefix)
    assert front.returncode == machine.call(*prefix, *job).returncode != 15
    assert (front.report["verdict"], front.events()) == ("clean", [])


def test_input_is_left_whole_for_the_job_while_it_waits(machine):
    holder = machine.hold()
    front = machine.guard("--", "cat")
    tell(front, "early")
    front.await_text("waiting for")
    holder.finish()
    assert (front.finish(), front.out) == (0, "early\n\n")


@pytest.mark.parametrize("way", ["stdout", "extra"])
def test_a_reader_sees_eof_when_the_running_job_closes_its_end(machine, pipe, way):
    reader, writer = pipe
    fd = 1 if way == "stdout" else writer.fileno()
    passed = {"stdout": writer} if way == "stdout" else {"pass_fds": [fd]}
    job = python(f"import os; os.write({fd}, b'all'); os.close({fd}); os.read(0, 1)")
    front = machine.guard("--", *job, **passed)
    writer.close()
    assert (read_soon(reader), read_soon(reader)) == (b"all", b"")
    assert front.poll() is None
    assert front.finish() == 0


def test_a_writer_sees_that_the_running_job_has_closed_its_input(machine):
    front = machine.guard("--", *sh("exec sleep 1000 <&-"))
    poller = select.poll()
    poller.register(front.stdin, 0)
    assert poller.poll(PATIENCE_S * 1000) == [(front.stdin.fileno(), select.POLLERR)]
    assert front.poll() is None


def test_a_job_whose_reader_has_gone_dies_of_sigpipe(machine, pipe):
    reader, writer = pipe
    reader.close()
    front = machine.run("--verbose", "--", "yes", stdout=writer, stderr=writer)
    assert (front.returncode, front.report["verdict"]) == (-signal.SIGPIPE, "clean")


def test_none_of_our_processes_outlives_a_run(machine):
    front = machine.hold()
    helpers = keeper_of(front), witness_of(front), child_named(front.pid, "gpudibs-sampler")
    assert front.finish() == 0
    await_end(*helpers)


@pytest.mark.parametrize("orphans", ["kill", "wait", "keep"])
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["front", "group"])
def test_killing_the_front_ends_the_tree_and_frees_the_gpu(machine, send, orphans):
    front = start_tree(machine, "--orphans", orphans, "--grace", "60m")
    helpers = front.keeper, witness_of(front), child_named(front.pid, "gpudibs-sampler")
    successor = machine.guard("--", "test", "!", "-e", f"/proc/{front.worker}")
    send(front.pid, signal.SIGKILL)
    await_end(front.first, front.worker, *helpers)
    assert front.report["exit"]["signal"] == "SIGKILL"
    assert successor.finish() == 0


@pytest.mark.parametrize("fault", [signal.SIGSEGV, signal.SIGBUS])
def test_the_job_runs_on_under_guard_if_the_front_crashes(machine, fault):
    front = machine.guard("--", *TREE, prefix=sh('ulimit -c 0; exec "$0" "$@"')).await_text("ready")
    first, keeper = end_with_test(machine, pid_after(front, "first")), keeper_of(front)
    front.send_signal(fault)
    assert front.wait(PATIENCE_S) != 0
    wait_for(lambda: f"the job, pid {first}, runs on" in front.err, "word of the crash")
    assert machine.states() == ["leased"]
    intruder = machine.use("--gpu", "0")
    assert front.await_event("intruder")["pid"] == intruder.pid
    front.finish()
    await_end(keeper)
    assert front.report["exit"]["code"] == 7
    assert not is_running(pid_after(front, "worker"))


def test_the_job_runs_on_unverified_and_keeps_its_status_if_the_keeper_is_killed(machine):
    front = start_tree(machine)
    os.kill(front.keeper, signal.SIGKILL)
    assert "keeper" in front.await_event("blind")["reason"]
    assert machine.run("--nonblock", "--", "true").returncode == 75
    assert is_running(front.first)
    assert front.finish() == 7
    assert (front.report["verdict"], front.report["exit"]["code"]) == ("unverified", 7)
    assert [event["pid"] for event in front.events("orphan")] == [front.worker]
    assert not is_running(front.worker)
    assert machine.states() == ["free"]


def hold_before_outfitting(machine, log, prefix=()):
    """Strace holds the job up on its way to a private /dev/shm, from outside the group."""
    log.touch()
    # Stopped at every call, a run would fall ever further behind the news of a busy machine.
    strace = "strace", "--seccomp-bpf", "-DDfo", log
    slowed = *strace, "-e", "unshare", "-e", "inject=unshare:delay_enter=1000000"
    command = "gpudibs", "run", "--private-shm", "--", *sh("exit 7")
    front = machine.start(*slowed, *prefix, *command, env=NO_LEAK_CHECK)

    def held_jobs():
        # A child of the front rehearses it first.
        callers = map(int, re.findall(r"(\d+) +unshare", log.read_text()))
        return [pid for pid in callers if parent_of(parent_of(pid)) == front.pid]

    front.first = wait_for(held_jobs, "the job's process")[0]
    front.keeper = parent_of(front.first)
    return front


def test_a_job_outlives_a_keeper_that_is_killed_before_it_is_outfitted(machine, tmp_path):
    front = hold_before_outfitting(machine, tmp_path / "calls")
    os.kill(front.keeper, signal.SIGKILL)
    assert front.finish() == 7
    assert "keeper" in front.err


@pytest.mark.parametrize("keeper_outlives_job", [False, True])
def test_outfitting_that_fails_says_why_even_without_a_keeper(
    machine, tmp_path, keeper_outlives_job
):
    # Without this right it needs a user namespace, and so a descriptor.
    humbled = ("setpriv", "--bounding-set=-sys_admin") if os.geteuid() == 0 else ()
    front = hold_before_outfitting(machine, tmp_path / "calls", humbled)
    resource.prlimit(front.first, resource.RLIMIT_NOFILE, (3, 3))
    if keeper_outlives_job:
        os.kill(front.keeper, signal.SIGSTOP)
        wait_for(lambda: not is_running(front.first), "the job's end")
    os.kill(front.keeper, signal.SIGKILL)
    assert front.finish() == 125
    assert front.err.count("--private-shm: cannot give the job") == 1


def test_a_start_that_failed_gives_125_however_late_the_front_learns_of_it(machine, tmp_path):
    front = hold_before_outfitting(machine, tmp_path / "calls")
    # Until it has started the witness, it holds the job's end of the gate open.
    witness_of(front)
    await_sleep(front.pid)
    os.kill(front.pid, signal.SIGSTOP)
    os.kill(front.first, signal.SIGKILL)
    wait_for(lambda: not is_running(front.keeper), "the keeper's end")
    os.kill(front.pid, signal.SIGCONT)
    assert front.finish() == 125
    assert "cannot start the job: its process was killed" in front.err
    assert machine.states() == ["free"]


def test_the_front_guards_in_the_place_of_a_dead_keeper(machine):
    front = start_tree(machine, "--on-intruder", "error")
    os.kill(front.keeper, signal.SIGKILL)
    front.await_event("blind")
    intruder = machine.use("--gpu", "0")
    assert front.wait(PATIENCE_S) == 123
    assert [event["pid"] for event in front.events("intruder")] == [intruder.pid]


def test_signals_still_arrive_once_without_the_keeper(machine):
    front = machine.guard("--", *python(LISTENER)).await_text("running")
    end_with_test(machine, pid_after(front, "running"))
    os.kill(keeper_of(front), signal.SIGKILL)
    front.await_event("blind")
    os.killpg(front.pid, signal.SIGRTMIN)
    front.send_signal(signal.SIGRTMIN + 1)
    front.send_signal(signal.SIGRTMAX)
    assert front.finish() == 0
    assert heard(front) == [signal.SIGRTMIN, signal.SIGRTMIN + 1]


def test_a_gpu_is_withheld_while_a_job_that_lost_front_and_keeper_uses_it(machine):
    front = start_tree(machine)
    os.kill(front.keeper, signal.SIGKILL)
    front.await_event("blind")
    front.kill()
    front.wait(PATIENCE_S)
    successor = machine.guard("--", "true").await_text(f"pid {front.worker}")
    assert successor.poll() is None
    os.kill(front.worker, signal.SIGKILL)
    assert successor.finish() == 0


def test_children_that_the_caller_had_before_are_not_the_jobs_orphans(machine):
    prefix = sh('sleep 1000 & echo bystander $!; exec "$0" "$@"')
    front = machine.hold(prefix=prefix)
    bystander = end_with_test(machine, pid_after(front, "bystander"))
    os.kill(keeper_of(front), signal.SIGKILL)
    front.await_event("blind")
    assert front.finish() == 0
    assert is_running(bystander)


def test_nor_are_they_those_of_a_command_under_lock(machine):
    prefix = sh('sleep 1000 & echo bystander $!; exec "$0" "$@"')
    front = machine.start(*prefix, "gpudibs", "lock", "m", "--", *sh("echo job $$; read x || :"))
    bystander = end_with_test(machine, pid_after(front, "bystander"))
    pid_after(front, "job")
    os.kill(keeper := keeper_of(front), signal.SIGKILL)
    await_end(keeper)
    assert front.finish() == 0
    assert is_running(bystander)


@pytest.fixture(params=["pipe", "socket", "terminal"])
def unread(request):
    """An output that is full, and whose reader stays."""
    opened = {
        "pipe": os.pipe,
        "socket": lambda: [end.detach() for end in socket.socketpair()],
        "terminal": os.openpty,
    }[request.param]()
    with open(opened[0], "rb", buffering=0), open(opened[1], "wb", buffering=0) as writer:
        fill(writer)
        yield writer


def test_a_stderr_that_nobody_reads_stalls_neither_guard_nor_queue(machine, unread):
    job = sh("echo running; exec yes >&2")
    front = machine.guard("-v", "--on-intruder", "kill", "--", *job, stderr=unread)
    front.await_text("running")
    intruder = machine.use("--gpu", "0")
    front.await_event("intruder")
    intruder.end()
    assert machine.run("--", "true").returncode == 0
    wait_for(front.stem.with_suffix(".json").exists, "the report")
    assert front.report["stopped_by"] == "policy"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_verdict_that_nobody_reads_does_not_make_us_deaf_to_signals(machine, pipe, number):
    fill(pipe[1])
    front = machine.hold("--verbose", stderr=pipe[1])
    keeper = keeper_of(front)
    front.stdin.close()
    wait_for(front.stem.with_suffix(".json").exists, "the report")
    front.send_signal(number)
    front.wait(PATIENCE_S)
    await_end(keeper)


def test_a_verdict_waits_for_a_reader_that_is_behind(machine, pipe):
    reader, writer = pipe
    fill(writer)
    front = machine.hold("--verbose", stderr=writer)
    writer.close()
    front.stdin.close()
    wait_for(front.stem.with_suffix(".json").exists, "the report")
    assert b"gpudibs: verdict: clean" in b"".join(iter(lambda: read_soon(reader), b""))


@pytest.mark.parametrize("lease", [(), ("--no-lease",)])
def test_as_pid_1_it_passes_on_the_status_and_ends_orphans(machine, lease):
    job = sh("setsid sleep 1000 & exit 3")
    front = machine.run(*lease, "--", *job, prefix=in_pid_namespace(machine))
    assert front.returncode == 3
    assert len(front.events("orphan")) == 1


def test_as_pid_1_it_passes_a_signal_in_and_the_death_out_as_a_status(machine):
    outer = machine.hold(prefix=in_pid_namespace(machine))
    os.kill(child_named(outer.pid, "gpudibs"), signal.SIGTERM)
    assert outer.wait(PATIENCE_S) == 128 + signal.SIGTERM
    assert outer.report["exit"]["signal"] == "SIGTERM"


def test_as_pid_1_it_can_be_ended_while_it_waits(machine):
    machine.hold()
    outer = machine.guard("--", *HOLD, prefix=in_pid_namespace(machine)).await_text("waiting for")
    os.kill(child_named(outer.pid, "gpudibs"), signal.SIGTERM)
    assert outer.wait(PATIENCE_S) == 128 + signal.SIGTERM


@pytest.mark.parametrize(("script", "told"), [("sleep 1000 &", True), (":", False)])
def test_orphans_that_another_namespaces_proc_hides_are_mentioned(machine, script, told):
    prefix = [word for word in in_pid_namespace(machine) if word != "--mount-proc"]
    options = {"prefix": prefix, "env": NO_LEAK_CHECK}
    front = machine.run("--no-lease", "--", *sh(script), **options)
    assert (front.returncode, "mount /proc" in front.err) == (0, told)


def test_orphans_that_end_while_the_job_runs_leave_no_zombies(machine):
    front = machine.guard("--", *sh("(true & echo brief $!); read line"))
    zombie = Path(f"/proc/{pid_after(front, 'brief')}")
    wait_for(lambda: not zombie.exists(), "the orphan to be reaped")
    assert (front.finish(), front.events()) == (0, [])
