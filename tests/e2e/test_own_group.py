"""A job that calls setpgid(0, 0), as timeout does, keeps the terminal and the shell's control."""

import json
import os
import shlex
import signal
from pathlib import Path

import pytest
from harness import PATIENCE_S, child_named, is_running, stat_fields, wait_for
from supervised import (
    LISTENER,
    await_end,
    await_sleep,
    await_stop,
    await_taken,
    end_with_test,
    held_up,
    sh,
)
from terminals import BASH, CTRL_C, CTRL_Z, ECHOER, PROMPT, Shell, Terminal, script

TIMEOUT = "timeout", "1000"
SETPGRP = "import os; os.setpgrp()\n"
ECHO = """
import os, sys
print("running", os.getpid(), flush=True)
open("gate").read()
for line in sys.stdin:
    print("got", line, end="", flush=True)
sys.exit(5)
"""
# Tells its first line, and then answers each line of its input with one from the terminal.
PAGER = 'read a; echo "$a"; while read a; do echo "$a"; read b </dev/tty; echo "paged $b"; done'


@pytest.fixture
def machine(simulate):
    machine = simulate("1xh100")
    os.mkfifo(machine.directory / "gate")
    return machine


@pytest.fixture(params=[(), ("--trace",)], ids=["plain", "trace"])
def shell(machine, request):
    return Shell(machine, *request.param)


@pytest.fixture(params=["timeout", "setpgrp"])
def echoer(machine, request):
    if request.param == "timeout":
        return *TIMEOUT, *script(machine, ECHO)
    return script(machine, SETPGRP + ECHO)


class Job:
    """A job that has said "running", once the front has noticed its group."""

    def __init__(self, terminal):
        self.pid = int(terminal.expect(r"running (\d+)\r")[1])
        self.group = os.getpgid(self.pid)
        self.keeper = int(stat_fields(self.group)[1])
        self.front = int(stat_fields(self.keeper)[1])
        self.anchor = child_named(self.front, "gpudibs-anchor")
        wait_for(lambda: os.getpgid(self.anchor) == self.group, "the anchor to join")


def launch(shell, *job, suffix=""):
    shell.type(f"{shell.run} {shlex.join(job)} {suffix}\n")
    return Job(shell)


def open_gate(machine):
    (machine.directory / "gate").write_text("")


def converse(terminal, line="line"):
    terminal.type(f"{line}\n")
    terminal.expect(f"got {line}")


def is_halted(pid):
    """Under --trace a stop shows as the tracer's."""
    return stat_fields(pid)[0] in "Tt"


def suspend(shell, job):
    # Both anchor and keeper tell of a job that wants the terminal, and each word brings a SIGCONT.
    for pid in filter(is_running, (job.anchor, job.keeper, job.front)):
        await_sleep(pid)
    shell.type(CTRL_Z)
    shell.expect("Stopped")
    wait_for(lambda: is_halted(job.pid) and is_halted(job.group), "the job to stop")


def test_an_ordinary_job_has_no_anchor(shell):
    front, _ = shell.launch(*ECHOER)
    converse(shell)
    children = Path(f"/proc/{front}/task/{front}/children").read_text().split()
    assert "gpudibs-anchor\n" not in [Path(f"/proc/{pid}/comm").read_text() for pid in children]
    assert os.tcgetpgrp(shell.fd) == front


def test_inspect_leaves_the_anchor_out(machine):
    job = launch(Shell(machine), *script(machine, SETPGRP + ECHO))
    view = json.loads(machine.call("gpudibs", "inspect", "--json", job.front).out)
    assert [process["pid"] for process in view["processes"]] == [job.front, job.pid]


def test_it_reads_stops_goes_on_and_leaves_the_shell_its_terminal(machine, shell, echoer):
    job = launch(shell, *echoer)
    shell.await_foreground(job.group)
    open_gate(machine)
    for number in range(3):
        converse(shell, number)
        suspend(shell, job)
        assert shell.last_status() == 128 + signal.SIGTSTP
        shell.type("fg\n")
        shell.await_foreground(job.group)
    shell.type("\x04")
    assert "left behind" not in shell.expect("verdict: clean").string
    assert shell.last_status() == 5
    await_end(job.anchor)


def test_pdb_works(machine, shell):
    source = "import os; print('running', os.getpid(), flush=True); open('gate').read()\n"
    launch(shell, *TIMEOUT, *script(machine, source + "breakpoint()\nraise SystemExit(status)"))
    open_gate(machine)
    shell.expect(r"\(Pdb\) ")
    shell.type("!status = 5\ncontinue\n")
    assert shell.last_status() == 5


def test_bg_lets_it_finish_and_leaves_the_terminal_with_the_shell(machine, shell):
    job = launch(shell, *TIMEOUT, *sh("echo running $$; read line <gate; exit 5"))
    suspend(shell, job)
    shell.type("bg\n")
    wait_for(lambda: not is_halted(job.pid), "bg")
    assert os.tcgetpgrp(shell.fd) == shell.process.pid
    shell.type("echo >gate; wait $!; echo status $?\n")
    assert shell.expect(r"status (\d+)\r")[1] == "5"


def test_fg_gives_the_terminal_to_one_that_runs_in_the_background(machine, shell, echoer):
    job = launch(shell, *echoer, suffix="&")
    assert os.tcgetpgrp(shell.fd) == shell.process.pid
    shell.type("fg\n")
    shell.await_foreground(job.group)
    open_gate(machine)
    converse(shell)


@pytest.mark.parametrize("suffix", ["&", "| cat &"])
def test_one_that_reads_in_the_background_stops_until_fg(machine, shell, suffix):
    job = launch(shell, *script(machine, SETPGRP + ECHO), suffix=suffix)
    open_gate(machine)
    await_stop(job.front)
    shell.type("wait %1; jobs -l\n")
    shell.expect(r"Stopped \(tty input\)")
    shell.type("fg\n")
    shell.await_foreground(job.group)
    converse(shell)


@pytest.mark.parametrize("suffix", ["", "| (trap '' INT TERM; cat)"], ids=["alone", "piped"])
def test_ctrl_c_and_a_signal_to_the_shells_job_reach_each_process_once(machine, shell, suffix):
    listener = LISTENER.replace('print("running"', 'os.fork() and print("running"').replace(
        'print("heard", number, flush=True)', 'os.write(1, b"heard %d\\n" % number)'
    )
    job = launch(shell, *script(machine, SETPGRP + listener), suffix=suffix)
    # They block the hang-up that ends the other tests' jobs.
    for pid in job.pid, int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text()):
        end_with_test(machine, pid)

    def next_heard():
        return [int(shell.expect(r"heard (\d+)\r")[1]) for _ in range(2)]

    for _ in range(5):
        shell.type(CTRL_C)
        assert next_heard() == [signal.SIGINT] * 2
        os.killpg(job.front, signal.SIGTERM)
        assert next_heard() == [signal.SIGTERM] * 2


def test_a_pipeline_stops_goes_on_and_is_interrupted_as_one(machine, shell, echoer):
    job = launch(shell, *echoer, suffix="| sh -c 'cat; exec sleep 1000'")
    assert os.tcgetpgrp(shell.fd) == job.front
    open_gate(machine)
    converse(shell)
    suspend(shell, job)
    shell.type("fg\n")
    shell.await_foreground(job.group)
    converse(shell)
    shell.type(CTRL_C)
    assert shell.last_status() == 128 + signal.SIGINT


def test_a_pager_gets_the_terminal_back(machine, shell):
    source = "echo running $$; read a <gate; read line; echo got $line; exec sleep 1000"
    launch(shell, *TIMEOUT, *sh(source), suffix=f"| {shlex.join(sh(PAGER))}")
    open_gate(machine)
    converse(shell)
    shell.type("key\n")
    assert "Stopped" not in shell.expect("paged key").string


def test_a_shell_as_the_job_can_suspend_itself(shell):
    shell.type(f"{shell.run} env PS1='inner> ' {shlex.join(BASH)}\n")
    shell.expect("inner> ")
    shell.type("suspend\n")
    shell.expect(f"(?s)Stopped.*{PROMPT}")
    shell.type("fg\n")
    shell.expect("inner> ")
    shell.type(f"exec {shlex.join(ECHOER)}\n")
    shell.expect("running")
    converse(shell)
    shell.type("\x04")
    assert shell.last_status() == 5


def test_with_no_shell_above_ctrl_z_leaves_it_running(machine, echoer):
    """As under ssh -t."""
    terminal = Terminal(machine, "gpudibs", "run", "--", *echoer)
    job = Job(terminal)
    open_gate(machine)
    converse(terminal)
    terminal.type(CTRL_Z)
    converse(terminal)
    terminal.type(CTRL_C)
    assert terminal.process.wait(PATIENCE_S) == -signal.SIGINT
    await_end(job.pid, job.anchor)


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
def test_a_hang_up_ends_it(shell, echoer, stopped):
    job = launch(shell, *echoer)
    if stopped:
        suspend(shell, job)
    shell.hang_up()
    await_end(job.pid, job.front, job.anchor)


def test_killing_the_front_ends_it_and_leaves_the_shell_its_terminal(shell, echoer):
    job = launch(shell, *echoer)
    shell.await_foreground(job.group)
    os.kill(job.front, signal.SIGKILL)
    await_end(job.pid, job.anchor)
    assert shell.last_status() == 128 + signal.SIGKILL


def test_it_keeps_the_terminal_when_the_keeper_is_killed(machine, echoer):
    shell = Shell(machine)
    job = launch(shell, *echoer)
    os.kill(job.keeper, signal.SIGKILL)
    shell.expect("the keeper process died")
    open_gate(machine)
    suspend(shell, job)
    shell.type("fg\n")
    shell.await_foreground(job.group)
    converse(shell)
    shell.type("\x04")
    assert "left behind" not in shell.expect("verdict").string
    assert shell.last_status() == 5


def test_a_slow_witness_does_not_delay_the_terminal_until_it_undoes_ctrl_z(machine):
    shell = Shell(machine)
    job = launch(shell, *script(machine, SETPGRP + ECHO), suffix="| cat")
    open_gate(machine)
    converse(shell)
    witness = child_named(job.front, "signal-witness")
    with held_up(witness):
        # As the kernel tells the anchor, whose word may come second to the keeper's.
        os.kill(job.anchor, signal.SIGTTIN)
        await_taken(job.anchor)
        suspend(shell, job)
