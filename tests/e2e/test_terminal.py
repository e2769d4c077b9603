"""On a real terminal, under an interactive shell, a wrapped job behaves as a bare one does."""

import contextlib
import fcntl
import os
import re
import select
import shlex
import signal
import termios

import pytest
from harness import PATIENCE_S, is_running, stat_fields, wait_for
from supervised import LISTENER, USE, await_end, await_stop, end_with_test, is_stopped, python, sh

PROMPT = "prompt> "
CTRL_C, CTRL_Z, CTRL_BACKSLASH = "\x03", "\x1a", "\x1c"
GRANT = r"gpudibs: got GPU 0 \(NVIDIA H100 80GB HBM3\), lease \w+\r\n"
VERDICT = r"gpudibs: verdict: clean \(GPU 0, \w+\)\r\n"
ECHOER = sh('echo running $$; while read line; do echo "got $line"; done; exit 5')


class Terminal:
    """A command that leads a session on a new pseudo-terminal, which does not echo."""

    def __init__(self, machine, *command, env=None):
        def take_terminal():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        self.fd, inner = os.openpty()
        settings = termios.tcgetattr(inner)
        settings[3] &= ~termios.ECHO
        termios.tcsetattr(inner, termios.TCSANOW, settings)
        self.unread = ""
        self.process = machine.start(
            *command,
            env={"TERM": "dumb", "NO_COLOR": "", "PS1": PROMPT, "HISTFILE": "", **(env or {})},
            start_new_session=True,
            preexec_fn=take_terminal,
            **dict.fromkeys(["stdin", "stdout", "stderr"], inner),
        )
        os.close(inner)
        machine.stack.callback(self.hang_up)

    def hang_up(self):
        if self.fd is not None:
            os.close(self.fd)
        self.fd = None

    def type(self, text):
        os.write(self.fd, text.encode())

    def read(self):
        """Returns false once nothing has the terminal open."""
        assert select.select([self.fd], [], [], PATIENCE_S)[0], f"silence after {self.unread!r}"
        with contextlib.suppress(OSError):
            self.unread += os.read(self.fd, 4096).decode()
            return True
        return False

    def expect(self, pattern):
        """Reads past the next match. Its string is all that was passed, and perhaps more."""
        while not (match := re.search(pattern, self.unread)):
            assert self.read(), f"no {pattern!r} in {self.unread!r}"
        self.unread = self.unread[match.end() :]
        return match

    def rest(self):
        while self.read():
            pass
        return self.unread

    def launch(self, *job, prefix="", suffix=""):
        """Types a gpudibs run, and returns the pids of the front and of the job."""
        self.type(f"{prefix} gpudibs run -- {shlex.join(job)} {suffix}\n")
        pid = int(self.expect(r"running (\d+)\r")[1])
        return int(stat_fields(pid)[2]), pid

    def last_status(self):
        self.expect(PROMPT)
        self.type("echo status $?\n")
        return int(self.expect(r"status (\d+)\r")[1])

    def await_foreground(self, group):
        wait_for(lambda: os.tcgetpgrp(self.fd) == group and not is_stopped(group), "fg")


@pytest.fixture
def machine(simulate):
    return simulate("1xh100")


@pytest.fixture
def shell(machine):
    terminal = Terminal(machine, "bash", "--norc", "--noprofile", "--noediting", "-i")
    terminal.expect(PROMPT)
    return terminal


def script(machine, source):
    """A Python job whose command fits on one line."""
    path = machine.directory / "job.py"
    path.write_text(source)
    return *python("")[:2], str(path)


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
    """Case S2."""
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
    """Case S2."""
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
    """Case L4, without nohup."""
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
    """Case L4, with nohup."""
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
    """Case L4, as under ssh -t, where only the session's leader is told."""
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
