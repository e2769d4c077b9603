"""Jobs whose workers die, and the ways to run them that reach each source of exit statuses."""

import pytest
from supervised import python

# The connector does not speak into a user namespace, so there it is pidfds or zombies.
UNSHARED = "unshare", "--map-root-user"
WAYS = {"plain": ((), ()), "unshared": (UNSHARED, ()), "trace": ((), ("--trace",))}

PRELUDE = """
import os, resource, sys, time
from _signal import *
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
SOURCE = os.environ["SOURCE"]
FIRST = os.getpid()
# The keeper, or the front once that has died. Only the first process can tell.
SUPERVISOR = os.getppid()

def say(*words):
    os.write(1, (" ".join(map(str, words)) + "\\n").encode())

def until(condition):
    while not condition():
        time.sleep(0.01)

def is_watched(pid):
    for fd in os.listdir(f"/proc/{SUPERVISOR}/fdinfo"):
        try:
            with open(f"/proc/{SUPERVISOR}/fdinfo/{fd}") as info:
                if f"Pid:\\t{pid}\\n" in info.read():
                    return True
        except OSError:
            pass
    return False

def be_found():
    until(lambda: SOURCE in ("connector", "trace") or is_watched(os.getpid()))

def rename(name):
    with open("/proc/self/comm", "wb") as comm:
        comm.write(name)

def die(number):
    if number in (SIGINT, SIGPIPE, SIGHUP):
        signal(number, SIG_DFL)
    os.kill(os.getpid(), number)
    time.sleep(1000)

def spawn(life, *arguments):
    if pid := os.fork():
        return pid
    be_found()
    life(*arguments)
    os._exit(0)

def reap(pid, slowly=False):
    if slowly or SOURCE == "zombie":
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        until(lambda: not is_watched(pid))
    os.waitpid(pid, 0)

def worker(life, *arguments, slowly=False):
    pid = spawn(life, *arguments)
    say("worker", pid)
    reap(pid, slowly)

def hold():
    say("holding")
    sys.stdin.readline()
"""


class Mortuary:
    """Runs Python jobs that start with PRELUDE, whose workers no source can miss."""

    def __init__(self, machine, way, prefix=()):
        self.machine = machine
        self.prefix, self.options = WAYS[way]
        self.prefix = prefix or self.prefix
        probe = self.start_command("true")
        if probe.finish() != 0:
            assert way != "plain", probe.err
            pytest.skip(f"not allowed here: {probe.err}")
        self.source = probe.report["exit_source"]
        if self.source == "children":
            pytest.skip("this kernel has no pidfds")

    def start_command(self, *command, options=("--no-lease",), **more):
        words = *self.options, *options, "--", *command
        return self.machine.guard(*words, prefix=self.prefix, **more)

    def start(self, script, *options, lease=False, **more):
        options = options if lease else ("--no-lease", *options)
        job = python(PRELUDE + script)
        return self.start_command(*job, options=options, env={"SOURCE": self.source}, **more)

    def run(self, script, *options, **more):
        front = self.start(script, *options, **more)
        front.finish()
        return front


def workers(front):
    return [int(line.split()[1]) for line in front.out.splitlines() if line.startswith("worker ")]


def deaths(front, *fields):
    """Those in the report, whole or as tuples of the fields."""
    found = [event for event in front.report["events"] if event["kind"] == "worker_death"]
    return [tuple(event[field] for field in fields) for event in found] if fields else found
