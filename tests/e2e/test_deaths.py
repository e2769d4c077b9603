"""Each death that matters is told once, with its cause, whichever source its status comes from."""

import os
import signal

import pytest
from harness import IN_GUEST, is_running, tell, wait_for
from mortal import WAYS, Mortuary, deaths, workers
from supervised import await_end, held_up, in_pid_namespace, keeper_of, pid_after

ROOT = "the likely root of the failure is"


@pytest.fixture
def machine(simulate):
    return simulate("1xh100")


@pytest.fixture(params=WAYS)
def jobs(machine, request):
    return Mortuary(machine, request.param)


def test_crashes_are_told_while_the_job_runs_on(jobs):
    names = ["SIGSEGV", "SIGABRT", "SIGILL", "SIGFPE"]
    front = jobs.start(f"for number in {', '.join(names)}: worker(die, number); hold()")
    for count, name in enumerate(names, 1):
        front.await_event("worker_death", count)
        front.await_text(name)
        tell(front)
    assert front.finish() == 0
    assert deaths(front, "pid", "signal", "code", "cause", "confidence") == [
        (pid, name, None, "crash", "confirmed") for pid, name in zip(workers(front), names)
    ]
    lines = front.err.splitlines()
    assert len(lines) == len(names)
    assert lines[0].startswith(f"gpudibs: worker {workers(front)[0]} (python")
    assert "died of SIGSEGV, a crash" in lines[0]
    assert front.report["exit_source"] == jobs.source


def test_a_sigkill_is_from_an_unknown_sender(jobs):
    front = jobs.run("worker(die, SIGKILL); os._exit(0)")
    assert front.returncode == 0
    assert deaths(front, "pid", "signal", "cause") == [(*workers(front), "SIGKILL", "unknown")]
    assert "from an unknown sender" in front.err


def test_an_exit_is_told_only_if_the_job_fails(jobs):
    passed = jobs.run("worker(os._exit, 3)")
    assert (passed.returncode, passed.err, deaths(passed)) == (0, "", [])

    failed = jobs.run("worker(os._exit, 3); os._exit(1)")
    (pid,) = workers(failed)
    assert failed.returncode == 1
    assert deaths(failed, "pid", "code", "cause", "root") == [(pid, 3, "exit", True)]
    (line,) = failed.err.splitlines()
    assert f"{ROOT} worker {pid} (python" in line
    assert "exited with status 3" in line


def test_an_exit_is_named_ahead_of_the_abort_that_it_caused(jobs):
    script = f"""
reader, writer = os.pipe()
peer = spawn(lambda: (os.write(writer, b"."), time.sleep(1000)))
os.read(reader, 1)
worker(lambda: (time.sleep({3 if IN_GUEST else 0}), os._exit(2)))
os.kill(peer, SIGABRT)
reap(peer)
os._exit(1)
"""
    front = jobs.run(script)
    assert deaths(front, "code", "signal", "root") == [(2, None, True), (None, "SIGABRT", False)]
    assert f"{ROOT} worker {workers(front)[0]} " in front.err.splitlines()[-1]


PROBE = "worker(lambda: (rename(b'probe'), os._exit(2)), slowly=True)\n"


@pytest.mark.skipif(IN_GUEST, reason="no command is brief there")
def test_a_command_that_the_job_got_over_is_no_root(jobs):
    front = jobs.run(PROBE + "time.sleep(0.05)\nfor _ in range(8): worker(int)\nos._exit(1)")
    assert (front.returncode, front.err, deaths(front)) == (1, "", [])


@pytest.mark.skipif(IN_GUEST, reason="no command is brief there")
def test_a_failed_command_is_not_named_ahead_of_a_crash(jobs):
    front = jobs.run(PROBE + "worker(die, SIGSEGV); os._exit(1)")
    assert deaths(front, "signal", "root") == [("SIGSEGV", True)]


def test_a_failed_command_stays_the_root_while_the_job_tidies_up(jobs):
    front = jobs.run(PROBE + "worker(int); worker(int); os._exit(1)")
    assert deaths(front, "code", "root") == [(2, True)]


def test_a_job_that_lost_its_reader_has_no_root(jobs):
    front = jobs.run("worker(os._exit, 3); die(SIGPIPE)")
    assert (front.returncode, front.err) == (-signal.SIGPIPE, "")


def test_a_crash_is_named_ahead_of_the_kills_that_followed(jobs):
    front = jobs.run("for number in SIGSEGV, SIGKILL, SIGKILL: worker(die, number)\ndie(SIGABRT)")
    assert front.returncode == -signal.SIGABRT
    assert deaths(front, "signal", "root") == [
        ("SIGSEGV", True),
        ("SIGKILL", False),
        ("SIGKILL", False),
        ("SIGABRT", False),
    ]
    root = workers(front)[0]
    assert f"{ROOT} worker {root} " in front.err.splitlines()[-1]
    assert front.err.endswith("ahead of 3 others\n")


@pytest.mark.parametrize("way", ["plain", "unshared"])
def test_the_root_is_found_by_a_keeper_that_hears_of_it_all_late(machine, way):
    jobs = Mortuary(machine, way)
    if jobs.source == "zombie":
        pytest.skip("the zombie is gone by then")
    script = """
def life():
    say("worker", os.getpid())
    sys.stdin.readline()
    die(SIGKILL)
say("first", FIRST)
reap(spawn(life))
os._exit(1)
"""
    front = jobs.start(script)
    worker, keeper = pid_after(front, "worker"), keeper_of(front)
    with held_up(keeper):
        front.stdin.close()
        await_end(pid_after(front, "first"))
    assert front.finish() == 1
    assert deaths(front, "pid", "signal", "root") == [(worker, "SIGKILL", True)]


def test_a_status_that_was_lost_is_counted_even_at_the_very_end(machine):
    jobs = Mortuary(machine, "unshared")
    if jobs.source != "zombie":
        pytest.skip("this kernel loses none")
    front = jobs.run(
        "signal(SIGCHLD, SIG_IGN); pid = spawn(die, SIGSEGV)\ntry: os.wait()\nfinally: os._exit(0)"
    )
    assert front.report["exits_unknown"] + len(deaths(front)) == 1


def test_routine_endings_raise_no_noise_even_in_a_job_that_fails(jobs):
    script = """
for number in SIGPIPE, SIGTERM, SIGINT, SIGHUP:
    worker(die, number)
worker(os._exit, 128 + SIGPIPE)
worker(os.execvp, "grep", ["grep", "x", "/dev/null"], slowly=True)
os._exit(1)
"""
    front = jobs.run(script, "--on-worker-death", "kill")
    assert (front.returncode, front.err, deaths(front)) == (1, "", [])


STUBBORN = """
signal(SIGTERM, SIG_IGN)
reader, writer = os.pipe()
pids = [spawn(lambda: (os.write(writer, b"."), time.sleep(1000))) for _ in range(2)]
os.read(reader, 1), os.read(reader, 1)
"""


@pytest.mark.parametrize(
    ("options", "end", "status"),
    [(("--timeout", "300ms"), "time.sleep(1000)", 124), ((), "os._exit(1)", 1)],
    ids=["timeout", "orphans"],
)
def test_our_own_signals_are_no_deaths(jobs, options, end, status):
    front = jobs.run(STUBBORN + end, "--grace", "50ms", *options)
    assert (front.returncode, deaths(front)) == (status, [])
    assert "died" not in front.err


def test_a_job_that_kills_its_workers_after_ctrl_c_raises_no_noise(jobs):
    script = """
pthread_sigmask(SIG_BLOCK, [SIGINT])
say("holding")
sigwait([SIGINT])
hold()
worker(die, SIGKILL)
worker(os._exit, 3)
os._exit(1)
"""
    front = jobs.start(script).await_text("holding")
    os.kill(front.pid, signal.SIGINT)
    wait_for(lambda: front.out.count("holding") == 2, "the interrupt")
    assert (front.finish(), front.err, deaths(front)) == (1, "", [])


def test_the_helpers_of_a_nested_run_are_no_workers(jobs):
    inner = ["gpudibs", "run", "--", "true"]
    # LeakSanitizer needs ptrace for itself.
    script = "os.environ['ASAN_OPTIONS'] = 'detect_leaks=0'\n"
    script += f"worker(os.execvp, 'gpudibs', {inner})"
    front = jobs.run(script, "--on-worker-death", "kill", lease=True)
    assert (front.returncode, deaths(front)) == (0, [])


def test_a_sampler_that_dies_is_no_worker(jobs):
    front = jobs.start("hold()", "--on-worker-death", "kill", lease=True).await_text("holding")
    jobs.machine.fault("crash")
    front.await_event("blind")
    jobs.machine.fault("clear")
    assert (front.finish(), deaths(front)) == (0, [])


POOL = """
import multiprocessing
def task(_):
    be_found()
    say("worker", os.getpid())
    die(SIGSEGV)
def wait_slowly(pid, options, wait=os.waitpid):
    return (0, 0) if is_watched(pid) else wait(pid, options)
if SOURCE == "zombie":
    os.waitpid = wait_slowly
multiprocessing.get_context("fork").Pool(1).map(task, [0])
"""


@pytest.mark.parametrize(("reaction", "ended_by"), [("error", "SIGTERM"), ("kill", "SIGKILL")])
def test_a_policy_ends_a_pool_that_would_hang(jobs, reaction, ended_by):
    front = jobs.run(POOL, "--on-worker-death", reaction)
    assert front.returncode == 123
    assert (front.report["stopped_by"], front.report["exit"]["signal"]) == ("policy", ended_by)
    assert deaths(front, "pid", "signal", "root") == [(*workers(front), "SIGSEGV", True)]
    assert "the job (--on-worker-death)" in front.err


def test_a_job_does_not_escape_the_policy_by_ending_at_once(jobs):
    front = jobs.run("worker(die, SIGKILL); os._exit(0)", "--on-worker-death", "error")
    assert front.returncode == 123


THREADS = """
import _thread, ctypes
def beside(life, *arguments):
    for _ in range(3):
        _thread.start_new_thread(time.sleep, (1000,))
    _thread.start_new_thread(life, arguments)
def leave_to(life):
    beside(lambda: (until(lambda: ") Z " in open("/proc/self/stat").read()), life()))
    ctypes.CDLL(None).pthread_exit(None)
"""


def test_a_death_is_told_once_whatever_the_threads_did(jobs):
    script = """
def crash_in_a_thread():
    beside(die, SIGSEGV)
    time.sleep(1000)
def exec_in_a_thread():
    beside(os.execvp, "sh", ["sh", "-c", "kill -ILL $$"])
    time.sleep(1000)
def crash_later():
    until(lambda: SOURCE == "trace" or is_watched(os.getpid()))
    die(SIGFPE)
worker(crash_in_a_thread)
worker(exec_in_a_thread)
worker(leave_to, crash_later, slowly=True)
"""
    front = jobs.run(THREADS + script)
    expected = list(zip(workers(front), ["SIGSEGV", "SIGILL", "SIGFPE"]))
    assert sorted(deaths(front, "pid", "signal")) == sorted(expected)


def test_a_keeper_that_is_late_sees_past_a_first_thread_that_left_well(machine):
    jobs = Mortuary(machine, "plain")
    if jobs.source != "connector":
        pytest.skip("only the connector tells of threads")
    script = """
def crash_once_the_first_is_leaving():
    PF_EXITING, first = 4, os.open("/proc/self/stat", os.O_RDONLY)
    while not int(os.pread(first, 999, 0).split()[8]) & PF_EXITING:
        pass
    die(SIGBUS)
def leave_slowly():
    beside(crash_once_the_first_is_leaving)
    # It has to free a file of its own before it can say that it has left.
    CLONE_FILES, libc = 0x400, ctypes.CDLL(None)
    libc.unshare(CLONE_FILES)
    os.posix_fallocate(os.memfd_create("ballast"), 0, 64 << 20)
    libc.pthread_exit(None)
hold()
worker(lambda: (beside(os.execvp, "sh", ["sh", "-c", "kill -ILL $$"]), time.sleep(1000)))
worker(leave_to, lambda: die(SIGFPE))
worker(leave_slowly)
reap(spawn(leave_to, lambda: (worker(die, SIGSEGV), os._exit(0))), False)
say("buried", FIRST)
hold()
"""
    front = jobs.start(THREADS + script)
    wait_for(lambda: "holding" in front.out, "the job to start")
    with held_up(keeper_of(front)):
        tell(front)
        pid_after(front, "buried")
    assert front.finish() == 0
    signals = "SIGILL", "SIGFPE", "SIGBUS", "SIGSEGV"
    assert deaths(front, "pid", "signal") == list(zip(workers(front), signals))


def test_a_worker_is_followed_through_exec_and_a_double_fork(jobs):
    script = """
reader, writer = os.pipe()
def daemon(parent):
    os.setsid()
    until(lambda: os.getppid() != parent)
    worker(os.execvp, "sh", ["sh", "-c", "kill -SEGV $$"], slowly=True)
    say("daemon", os.getpid())
    die(SIGABRT)
reap(spawn(lambda: spawn(daemon, os.getpid())))
hold()
"""
    front = jobs.start(script)
    front.await_event("worker_death", 2)
    assert front.finish() == 0
    assert sorted(deaths(front, "signal", "pid")) == [
        ("SIGABRT", pid_after(front, "daemon")),
        ("SIGSEGV", *workers(front)),
    ]
    assert jobs.source == "connector" or ("sh",) in deaths(front, "name")


def test_no_name_hides_a_crash_or_reaches_the_terminal(jobs):
    names = [b") Z 1 (", b"\x1b[2J\n\xff%s%n", b"gpudibs-sampler"]
    script = f"for name in {names}: worker(lambda: (rename(name), die(SIGSEGV)), slowly=True)"
    front = jobs.run(script)
    assert sorted(deaths(front, "pid")) == sorted((pid,) for pid in workers(front))
    assert (") Z 1 (",) in deaths(front, "name")
    assert "\x1b" not in front.err
    assert [line[:9] for line in front.err.splitlines()] == ["gpudibs: "] * len(names)


@pytest.mark.parametrize("way", ["plain", "trace"])
def test_deaths_are_told_by_pid_1(machine, way):
    jobs = Mortuary(machine, way, prefix=in_pid_namespace(machine))
    front = jobs.run("worker(die, SIGSEGV); os._exit(1)")
    assert front.returncode == 1
    assert deaths(front, "pid", "signal", "root") == [(*workers(front), "SIGSEGV", True)]


def test_the_front_tells_of_deaths_in_the_place_of_a_dead_keeper(jobs):
    script = """
zombie = spawn(die, SIGSEGV)
hold()
SUPERVISOR, SOURCE = os.getppid(), "zombie"
worker(die, SIGABRT)
os._exit(1)
"""
    front = jobs.start(script).await_text("holding")
    front.await_event("worker_death")
    keeper = keeper_of(front)
    os.kill(keeper, signal.SIGKILL)
    wait_for(lambda: not is_running(keeper), "the keeper's death")
    assert front.finish() == 1
    assert deaths(front, "signal", "root") == [("SIGSEGV", True), ("SIGABRT", False)]
