"""gpudibs top: what it shows in tmux, and how it treats a terminal."""

import os
import re
import signal
import subprocess
import termios

import pytest
from guarding import CONTAINER
from harness import ALICE, PATIENCE_S, as_user, becoming, is_running, needs_root, wait_for
from queueing import enqueue
from reserving import reserve
from supervised import is_stopped
from terminals import CTRL_C, CTRL_Z, PROMPT, Shell, Terminal, columns_of

TOP = "gpudibs", "top", "--interval", "100ms"
USE = "gpudibs-sim", "use", "--ready"
XTERM = {"TERM": "xterm", "LC_ALL": "C"}
ENTER_SCREEN, LEAVE_SCREEN = r"\x1b\[\?1049h", r"\x1b\[\?1049l"
COLOUR = r"\x1b\[[0-9;]*\b(3[0-7]|4[0-7])m"


class Screen:
    """top in a tmux of its own."""

    def __init__(self, machine, size=(120, 36), env=(), prefix=()):
        self.machine = machine
        self.socket = machine.new_stem()
        size = "-x", size[0], "-y", size[1]
        top = "env", "LC_ALL=C.UTF-8", "NO_COLOR=", *env, *prefix, *TOP
        self.tmux("new-session", "-d", *size, *top, ";", "set", "status", "off")
        machine.stack.callback(self.tmux, "kill-server", check=False)

    def tmux(self, *arguments, check=True):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments]
        options = {"env": self.machine.env, "cwd": self.machine.directory, "timeout": PATIENCE_S}
        return subprocess.run(
            list(map(str, command)), capture_output=True, encoding="utf-8", check=check, **options
        ).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def expect(self, *patterns, without=None):
        """Waits for a screen that has them all, and returns it."""
        text = None

        def shown():
            nonlocal text
            text = self.tmux("capture-pane", "-p")
            unwanted = without and re.search(without, text, re.M)
            return not unwanted and all(re.search(one, text, re.M) for one in patterns)

        try:
            wait_for(shown)
        except AssertionError:
            pytest.fail(f"no {patterns} without {without!r} in:\n{text}")
        return text

    def select(self, pid):
        """Leaves only that process in the list, and moves to it."""
        self.expect(rf"[├└] *{pid} ")
        self.press("/", str(pid), "Enter", "End")
        self.expect(rf"^>└ *{pid} ")


@needs_root
def test_a_reservation_has_its_owners_processes_and_no_others(simulate):
    machine = simulate("1xh100")
    held = reserve(machine, **as_user(ALICE))
    own, other = machine.use("--gpu", "0", **as_user(ALICE)), machine.use("--gpu", "0")
    Screen(machine, size=(160, 36)).expect(
        rf"{held.id} · reserved until .*\n.*└ *{own.pid} ", rf"others have leased.*\n.*{other.pid} "
    )


def test_it_shows_the_budgets_of_shares_and_the_ids_of_waiters(simulate):
    machine = simulate("1xh100")
    machine.hold("--share", "50G")
    enqueue(machine, "--share", "40G")
    (waiter,) = machine.status()["queue"]
    Screen(machine).expect(r" · 50\.0 GiB of GPU 0", rf"wants 40\.0 GiB of 1 GPU.*{waiter['id']}")


def test_it_follows_jobs_intruders_idle_leases_and_the_queue(simulate):
    machine = simulate("4xh100")
    screen = Screen(machine)
    screen.expect("4 free", "No lease, and no process")
    work = *USE, "--device", "all", "--memory", "40G", "--util", "80", "--name", "trainer"
    job = machine.guard("--gpu-ids", "0-1", "--note", "sweep 14", "--", *work).await_text("ready")
    machine.hold("--gpu-ids", "2", "--note", "forgotten")
    intruder = machine.use("--gpu", "1", "--name", "notebook")
    enqueue(machine, "--gpus", "4", "--note", "big one")
    screen.expect(
        "1 intruder  1 free  3 leased  1 waiting",
        r"^ +0 +H100.* leased .* 80% +━+.*40\.0/79\.6 +\d+°C +\d+W",
        r"^ +1 +H100.* leased! ",
        r"^ +2 +H100.* IDLE ",
        rf"Intruders.*\n └ *{intruder.pid} .* 512 MiB .*\[intruder\] notebook",
        r'"sweep 14" · GPU 0,1 .* 1 INTRUDER\n ├.* 0 +40\.0 GiB +80% .*\n └.* 1 +40\.0 GiB',
        r'"forgotten" · GPU 2 .* IDLE \d',
        r'Queue.*\n 1\. \S+ "big one" · wants 4 GPUs',
        r"Use 40% · GPU 0-3",
    )
    assert re.search(COLOUR, screen.tmux("capture-pane", "-pe"))
    job.end()
    screen.expect("No lease", without="sweep 14|intruder")


def test_keys_sort_filter_explain_and_quit(simulate):
    machine = simulate("2xh100")
    machine.use("--gpu", "0", "--memory", "1G", "--name", "small")
    machine.use("--gpu", "1", "--memory", "9G", "--name", "large")
    screen = Screen(machine)
    pid = int(screen.tmux("display", "-p", "#{pane_pid}"))
    screen.expect(r"small.*\n.*large")
    screen.press("s")
    screen.expect("▾MEMORY", r"large.*\n.*small")
    screen.press("/", "SMAx", "BSpace", "Enter")
    screen.expect("matching SMA ", "small", without="large")
    screen.press("Escape")
    screen.expect("large")
    screen.press("Tab", "Down", "Enter")
    screen.expect("GPU 1: NVIDIA H100", r"memory +9\.0 GiB of 79\.6 GiB", r"Use 0% · GPU 1 ")
    screen.press("q", "?")
    screen.expect("Keys and words")
    screen.press("q", "q")
    wait_for(lambda: not is_running(pid))


def test_instances_throttling_and_faults_are_shown(simulate):
    machine = simulate("mig")
    screen = Screen(machine)
    screen.expect(r"^ +0 .* split .*\n +2 +├ MIG .*\n.*\n.*\n +5 +└ MIG .* free +- .*\n +1 +H100")
    machine.fault("throttle:1:thermal", "xid:1:79")
    screen.expect("SLOWED", r"^ +1 .* thermal", r"! GPU 1, \S+ ago: Xid 79")
    machine.fault("lost:1")
    screen.expect(r"^ +1 .* unknown .*lost")


def test_gtt_and_unlisted_memory_are_shown(simulate):
    machine = simulate("1xmi210")
    machine.use("--gpu", "0", "--memory", "2G", "--gtt", "3G", "--hidden")
    Screen(machine).expect(
        r"GTT .*\n +0 +MI210 .* 3\.0 GiB ",
        r"Unattributed.*\n └ +- +- +0 +2\.0 GiB +- +- +- .*no visible process",
    )


@needs_root
def test_on_intel_a_user_is_told_that_others_are_left_out(simulate):
    Screen(simulate("1xb580"), prefix=becoming(ALICE)).expect("processes that we may not inspect")


def test_a_signal_needs_confirmation_and_goes_to_the_selected_process(simulate):
    machine = simulate("1xh100")
    bystander, target = machine.use(), machine.use()
    screen = Screen(machine)
    screen.select(target.pid)
    screen.press("-l", "ky")  # As if pasted.
    screen.expect(rf"Send SIGTERM to pid {target.pid}\?")
    screen.press("Enter")
    screen.expect("No signal was sent")
    screen.press("k")
    screen.expect("Send SIGTERM")
    screen.press("Right", "y")
    screen.expect(f"Sent SIGKILL to pid {target.pid}")
    assert target.wait(PATIENCE_S) == -signal.SIGKILL
    assert bystander.poll() is None


def test_a_signal_does_not_pass_to_the_next_row(simulate):
    machine = simulate("2xh100")
    target, bystander = machine.use("--gpu", "0"), machine.use("--gpu", "1")
    screen = Screen(machine)
    screen.expect("No lease\n.*\n.*use")
    screen.press("Down", "Down", "k")
    screen.expect(rf"to pid {target.pid}\?")
    target.end()
    screen.expect("1 free")
    screen.press("y")
    screen.expect("it has ended")
    screen.press("k", "?")
    screen.expect("Keys and words")
    assert bystander.poll() is None


def test_a_pid_from_another_namespace_is_never_signalled(simulate):
    machine = simulate("1xh100")
    if machine.call(*CONTAINER, "true").returncode != 0:
        pytest.skip("needs user namespaces")
    # In the container, 2 is a bystander.
    machine.use("--as-pid", "2")
    screen = Screen(machine, prefix=(*CONTAINER, "sh", "-c", 'sleep 600 & "$@"', "sh"))
    screen.select(2)
    screen.press("k")
    screen.expect("Cannot signal pid 2")


@needs_root
def test_the_process_of_another_user_is_refused(simulate):
    machine = simulate("1xh100")
    target = machine.use()
    own = machine.use("--name", "mine", **as_user(ALICE))
    screen = Screen(machine, prefix=becoming(ALICE))
    screen.expect(rf" {target.pid} ")
    screen.press("u")
    screen.expect(rf"{own.pid} +{ALICE} ", without=rf" {target.pid} ")
    screen.press("u")
    screen.select(target.pid)
    screen.press("k")
    screen.expect("Send SIGTERM")
    screen.press("y")
    screen.expect("Cannot signal .* another user")
    assert target.poll() is None


def test_a_hung_driver_leaves_keys_and_leases_alive(simulate):
    machine = simulate("1xh100")
    job = machine.hold("--note", "short")
    screen = Screen(machine)
    screen.expect('"short"', "H100")
    machine.fault("hang")
    job.end()
    screen.expect(r"STALE for \S+: the GPU driver", "H100", without='"short"')
    screen.press("?")
    screen.expect("Keys and words")
    screen.press("q")
    machine.fault("clear")
    screen.expect("1 free", without="STALE")


def test_64_gpus_fit_scroll_and_survive_any_size(simulate):
    screen = Screen(simulate("64xh100"), size=(80, 24))
    screen.expect(r"^ +0 free .* free .* free ", r"GPUs 1-\d+ of 64")
    screen.press("Up")
    screen.expect("> 63 free", r"GPUs \d+-64 of 64")
    for size in (1, 1), (300, 2), (3, 90), (20, 6):
        screen.resize(*size)
        screen.press("?", "q")
    screen.resize(200, 50)
    screen.expect(r" 0 .* free ", r"> 63 .* free ", r"\n q quit.*\n\Z", without="of 64")


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_hostile_text_is_inert_and_keeps_the_columns(simulate, locale):
    machine = simulate("1xh100")
    note = "\x1b[2J\n\u202e" + "日本語" * 40
    work = *USE, "--name", os.fsdecode(b"\x1b[31m\xff\xe6\x97\xa5")
    machine.guard("--note", note, "--", *work).await_text("ready")
    screen = Screen(machine, env=(f"LC_ALL={locale}", "NO_COLOR=1"))
    text = screen.expect(r'"\\x1b\[2J\\x0a\\xe2\\x80\\xae.* IDLE \d', r"\\x1b\[31m\\xff", "q quit")
    heading = next(line for line in text.splitlines() if "x0a" in line)
    assert columns_of(heading) == 118
    assert text.isascii() == (locale == "C")
    assert not re.search(COLOUR, screen.tmux("capture-pane", "-pe"))


def is_cooked(terminal):
    return bool(termios.tcgetattr(terminal.fd)[3] & termios.ICANON)


@pytest.mark.parametrize(
    ("how", "status"), [("q", 0), (CTRL_C, -signal.SIGINT), (None, -signal.SIGTERM)]
)
def test_the_terminal_is_restored_even_while_the_driver_hangs(simulate, how, status):
    terminal = Terminal(simulate("1xh100", "--fault", "hang"), *TOP, env=XTERM)
    terminal.expect("quit")
    assert not is_cooked(terminal)
    if how:
        terminal.type(how)
    else:
        terminal.process.terminate()
    terminal.expect(LEAVE_SCREEN)
    assert terminal.process.wait(PATIENCE_S) == status
    assert is_cooked(terminal)


def test_it_can_be_suspended_resumed_and_killed_while_stopped(simulate):
    shell = Shell(simulate("1xh100"))
    shell.type("LC_ALL=C TERM=xterm gpudibs top\n")
    shell.expect("free")
    pid = os.tcgetpgrp(shell.fd)
    for command in "fg", "kill %1":
        shell.type(CTRL_Z)
        shell.expect(f"(?s){LEAVE_SCREEN}.*{PROMPT}")
        assert is_stopped(pid)
        shell.type(f"{command}\n")
        if command == "fg":
            shell.expect(f"(?s){ENTER_SCREEN}.*quit")
            wait_for(lambda: not is_cooked(shell))
    wait_for(lambda: not is_running(pid))
    assert is_cooked(shell)


@pytest.mark.parametrize("trap", ["", "trap '' HUP;"])
def test_it_ends_when_the_terminal_hangs_up(simulate, trap):
    terminal = Terminal(simulate("1xh100"), "sh", "-c", f"{trap} exec gpudibs top", env=XTERM)
    terminal.expect("free")
    terminal.hang_up()
    assert terminal.process.wait(PATIENCE_S) == -signal.SIGHUP


@pytest.mark.parametrize("name", ["dumb", "no-such-terminal", ""])
def test_an_unfit_terminal_is_pointed_to_status(simulate, name):
    terminal = Terminal(simulate("1xh100"), *TOP, env={"TERM": name})
    assert re.search(r"gpudibs: .*TERM=.*gpudibs status", terminal.rest())
    assert terminal.process.wait(PATIENCE_S) == 1
    assert is_cooked(terminal)


def test_without_a_gpu_the_reason_stays_on_the_screen(simulate):
    terminal = Terminal(simulate("none"), *TOP, env=XTERM)
    assert re.search(f"(?s){LEAVE_SCREEN}.*no GPU found", terminal.rest())
    assert terminal.process.wait(PATIENCE_S) == 1


def test_bad_usage_and_no_terminal_are_explained(simulate):
    machine = simulate("1xh100")
    for arguments, status, message in [
        ((), 1, "needs a terminal for its input and output; use gpudibs status"),
        (("--interval", "0"), 2, "not between 100ms and 1h"),
        (("--interval", "soon"), 2, "not a duration"),
        (("3",), 2, "takes no '3'"),
    ]:
        process = machine.call("gpudibs", "top", *arguments)
        assert (process.returncode, process.out) == (status, "")
        assert message in process.err
