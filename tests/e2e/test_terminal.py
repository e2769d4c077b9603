"""On a real terminal, under an interactive shell, a wrapped job behaves as a bare one does."""

import os
import re
import shlex
import signal

import pytest
from harness import PATIENCE_S, is_running, wait_for
from supervised import LISTENER, USE, await_end, await_stop, end_with_test, is_stopped, python, sh
from terminals import CTRL_BACKSLASH, CTRL_C, CTRL_Z, ECHOER, Shell, Terminal, script

GRANT = r"gpudibs: got GPU 0 \(NVIDIA H100 80GB HBM3\), lease \w+\r\n"
VERDICT = r"gpudibs: verdict: clean \(GPU 0, [\w.]+\)\r\n"


@pytest.fixture
def machine(simulate):
    return simulate("1xh100")


@pytest.fixture
def shell(machine):
    return Shell(machine)


@pytest.mark.parametrize(
    ("options", "pattern"), [((), f"{GRANT}job\r\n{VERDICT}"), (("--quiet",), "job\r\n")]
)
def test_a_terminal_is_told_the_grant_and_the_verdict_unless_quiet(machine, options, pattern):
    terminal = Terminal(machine, "gpudibs", "run", *options, "--", "echo", "job")
    assert re.fullmatch(pattern, terminal.rest())


def test_verbose_tells_both_without_a_terminal_and_without_colour(machine):
    front = machine.run("--verbose", "--", "echo", "job", env={"TERM": "xterm", "NO_COLOR": ""})
    assert front.out == "job\n"
    assert re.fullmatch(GRANT + VERDICT, front.err.replace("\n", "\r\n"))


@pytest.mark.parametrize(
    ("term", "no_color", "coloured"),
    [("xterm", "", True), ("xterm", "1", False), ("dumb", "", False)],
)
def test_colour_needs_a_capable_terminal_and_no_no_color(machine, term, no_color, coloured):
    env = {"TERM": term, "NO_COLOR": no_color}
    text = Terminal(machine, "gpudibs", "run", "--", "true", env=env).rest()
    assert "verdict: clean" in text
    assert ("\033[32mverdict" in text, "\033" in text) == (coloured, coloured)


def test_the_job_owns_the_terminal(machine):
    job = python("import os; print(os.tcgetpgrp(os.open('/dev/tty', 0)) == os.getpgrp(), input())")
    terminal = Terminal(machine, "gpudibs", "run", "--quiet", "--", *job)
    terminal.type("typed\n")
    assert terminal.rest() == "True typed\r\n"


@pytest.mark.parametrize(
    ("key", "number"), [(CTRL_C, signal.SIGINT), (CTRL_BACKSLASH, signal.SIGQUIT)]
)
def test_each_key_press_is_one_signal(machine, shell, key, number):
    front, _ = shell.launch(*script(machine, LISTENER))
    for _ in range(10):
        shell.type(key)
        assert int(shell.expect(r"heard (\d+)\r")[1]) == number
        os.kill(front, signal.SIGRTMIN)
        assert int(shell.expect(r"heard (\d+)\r")[1]) == signal.SIGRTMIN
    os.kill(front, signal.SIGRTMAX)
    assert shell.last_status() == 0


def test_ctrl_c_ends_the_job_and_the_shells_loop_and_the_verdict_is_given(machine, shell):
    job = sh("echo running $$; exec sleep 1000")
    shell.launch(*job, prefix="while :; do", suffix="; done")
    shell.type(CTRL_C)
    shell.expect(VERDICT)
    assert shell.last_status() == 128 + signal.SIGINT
    assert machine.states() == ["free"]


def test_ctrl_z_gives_the_prompt_and_keeps_the_lease_and_fg_goes_on(machine, shell):
    front, job = shell.launch(*ECHOER)
    for number in range(3):
        shell.type(CTRL_Z)
        shell.expect("Stopped")
        assert shell.last_status() == 128 + signal.SIGTSTP
        assert is_stopped(job)
        assert machine.states() == ["leased"]
        shell.type("fg\n")
        shell.await_foreground(front)
        shell.type(f"{number}\n")
        shell.expect(f"got {number}")
    shell.type("\x04")
    shell.expect(VERDICT)
    assert shell.last_status() == 5


def test_a_background_job_that_reads_the_terminal_stops_until_fg(shell):
    front, job = shell.launch(*ECHOER, suffix="&")
    await_stop(front, job)
    shell.type("wait %1; jobs -l\n")
    shell.expect(r"Stopped \(tty input\)")
    shell.type("fg\n")
    shell.await_foreground(front)
    shell.type("line\n")
    shell.expect("got line")


def test_stop_and_cont_to_the_jobs_pid_show_in_the_shell(machine, shell):
    front, job = shell.launch(*script(machine, LISTENER))
    os.kill(job, signal.SIGSTOP)
    shell.expect("Stopped")
    os.kill(job, signal.SIGCONT)
    wait_for(lambda: not is_stopped(front), "the front to go on")
    os.kill(front, signal.SIGRTMAX)
    shell.expect(VERDICT)


def test_ctrl_c_while_waiting_leaves_the_queue(machine, shell):
    machine.hold()
    shell.type("gpudibs run -- true\n")
    shell.expect("waiting for")
    shell.type(CTRL_C)
    assert shell.last_status() == 128 + signal.SIGINT
    assert machine.status()["queue"] == []


def successor_of(machine, pid):
    """A waiter that fails if it is granted the GPU while pid is there."""
    return machine.guard("--", "test", "!", "-e", f"/proc/{pid}").await_text("waiting for")


@pytest.mark.parametrize("worker", ["", "setsid", "nohup"])
@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
def test_a_hang_up_ends_the_job_before_its_gpu_is_granted_again(machine, shell, worker, stopped):
    job = sh(f"{worker} {USE} >ready & echo worker $!; echo running $$; wait")
    shell.type(f"gpudibs run -- {shlex.join(job)}\n")
    user = end_with_test(machine, int(shell.expect(r"worker (\d+)\r")[1]))
    wait_for(lambda: machine.status()["gpus"][0]["processes"], "the worker to use the GPU")
    successor = successor_of(machine, user)
    if stopped:
        shell.type(CTRL_Z)
        shell.expect("Stopped")
    shell.hang_up()
    assert (successor.finish(), successor.report["verdict"]) == (0, "clean")


def test_under_nohup_the_job_outlives_a_hang_up_and_keeps_its_gpu(machine, shell):
    shell.type(f"nohup gpudibs run --report report.json -- {USE}\n")
    [process] = wait_for(lambda: machine.status()["gpus"][0]["processes"], "the job")
    job = end_with_test(machine, process["pid"])
    front = os.tcgetpgrp(shell.fd)
    successor = successor_of(machine, job)
    shell.hang_up()
    shell.process.wait(PATIENCE_S)
    assert machine.run("--wait", "300ms", "--", "true").returncode == 75
    assert is_running(job) and is_running(front)
    assert (machine.states(), successor.poll()) == (["leased"], None)
    os.kill(job, signal.SIGTERM)
    assert successor.finish() == 0
    await_end(front)
    assert '"verdict": "clean"' in (machine.directory / "report.json").read_text()


def test_a_job_that_handles_the_hang_up_of_our_own_session_keeps_its_gpu(machine):
    """As under ssh -t, where only the session's leader is told."""
    job = sh("trap 'echo >told' HUP; echo running $$; while :; do sleep 0.05; done")
    terminal = Terminal(machine, "gpudibs", "run", "--", *job)
    pid = int(terminal.expect(r"running (\d+)\r")[1])
    successor = successor_of(machine, pid)
    terminal.hang_up()
    wait_for((machine.directory / "told").exists, "the hang-up to reach the job")
    assert (machine.states(), successor.poll()) == (["leased"], None)
    terminal.process.terminate()
    assert terminal.process.wait(PATIENCE_S) == -signal.SIGTERM
    assert successor.finish() == 0
