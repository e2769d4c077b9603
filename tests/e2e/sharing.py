"""A small /dev/shm for one test, and processes that use it as they are told."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import wait_for
from supervised import await_end, await_stop, end_with_test, keeper_of, pid_after, python, sh

# Runs each line of its input, and then prints its value, "done" and its number.
PUPPET = r"""
import _signal as signal, mmap, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
MIB = 1 << 20
pid, held = os.getpid(), []

def make(name, size=4096):
    "Leaves it as a queued batch is: nobody has it open."
    os.close(hold(name, size))

def hold(name, size=4096):
    fd = os.open(os.path.join("/dev/shm", name), os.O_RDWR | os.O_CREAT, 0o600)
    if size:
        os.posix_fallocate(fd, 0, size)
    held.append(fd)
    return fd

def share(name, size, unlink=False):
    "Maps it, and takes no page yet."
    fd = hold(name, 0)
    os.ftruncate(fd, size)
    if unlink:
        os.unlink("/dev/shm/" + name)
    held.append(mmap.mmap(fd, size))
    return held[-1]

def fill(memory, start=0, end=None):
    for at in range(start, end or len(memory), 4096):
        memory[at] = 1

def fork(source, stay=False):
    "Returns the pid of a worker that has run source, or died of it."
    # Nobody waits for it: its zombie is all that an older kernel shows to a plain user.
    ran, running = os.pipe()
    if (child := os.fork()) == 0:
        try:
            exec(source, {**globals(), "pid": os.getpid()})
            os.close(running)
            while stay:
                signal.pause()
            os._exit(0)
        finally:
            os._exit(3)
    os.close(running)
    os.read(ran, 1)
    os.close(ran)
    return child

print("running", pid, flush=True)
for number, line in enumerate(sys.stdin, 1):
    value = 0
    exec(line)
    print(value, "done", number, flush=True)
"""


class Puppet:
    """Steers a process that runs PUPPET. Its own pid is job; all else is the process's."""

    def __init__(self, process):
        self.process, self.lines = process, 0
        self.job = pid_after(process.await_text("running"), "running")

    def __getattr__(self, name):
        return getattr(self.process, name)

    def send(self, line):
        os.write(self.stdin.fileno(), f"{line}\n".encode())
        self.lines += 1

    def do(self, line):
        """Returns the number that the line puts in value."""
        self.send(line)
        label = f"done {self.lines}\n"
        return int(self.await_text(label).out.partition(label)[0].split()[-1])

    def fork(self, source, stay=False):
        return self.do(f"value = fork({source!r}, {stay})")

    def exit(self, code=1):
        self.send(f"os._exit({code})")
        assert self.finish() == code, self.err

    def crash(self):
        self.send("os.kill(pid, signal.SIGKILL)")
        assert self.finish() == -signal.SIGKILL, self.err

    def swept(self, kind):
        """The message for each segment's name."""
        events = self.events(f"shm_{kind}")
        return {event["path"].removeprefix("/dev/shm/"): event["message"] for event in events}


class Shm:
    """A mount namespace with its own /dev/shm, which the test sees at path."""

    def __init__(self, machine, mount="mount -t tmpfs -o size=64m,mode=1777 tmpfs /dev/shm"):
        self.machine = machine
        root = os.geteuid() == 0
        script = f"{mount} && echo mounted && read line"
        holder = machine.start("unshare", "-m" if root else "-Urm", *sh(script))
        wait_for(lambda: holder.out or holder.poll() is not None, "the mount")
        if not holder.out:
            pytest.skip("this user may not mount a /dev/shm")
        self.made = time.monotonic()
        self.path = Path(f"/proc/{holder.pid}/root/dev/shm")
        self.prefix = "nsenter", f"--target={holder.pid}", "--mount", "--wd"
        self.prefix += () if root else ("--user", "--preserve-credentials")

    def enter(self, uid=None, inside=()):
        user = (f"--setuid={uid}", f"--setgid={uid}") if uid else ()
        return *self.prefix, *user, *inside

    def container(self, *options):
        """For inside=: a new PID namespace, where the first pid is 1."""
        inside = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", *options
        if self.machine.call(*self.enter(inside=inside), "true").returncode != 0:
            pytest.skip("this user may not make PID namespaces")
        return inside

    def names(self):
        return set(os.listdir(self.path))

    def guard(self, *arguments, lease=False, uid=None, inside=(), **options):
        lease = () if lease else ("--no-lease",)
        return self.machine.guard(*lease, *arguments, prefix=self.enter(uid, inside), **options)

    def job(self, *arguments, **options):
        return Puppet(self.guard(*arguments, "--", *python(PUPPET), **options))

    def neighbour(self, uid=None, inside=()):
        """A process outside any job."""
        return Puppet(self.machine.start(*self.enter(uid, inside), *python(PUPPET)))

    def clean(self, *arguments, uid=None, inside=()):
        return self.machine.call(*self.enter(uid, inside), "gpudibs", "clean", *arguments)

    def ledgers(self):
        return sorted(self.machine.state.parent.rglob("gpudibs-job-*"))

    def await_ledger(self, *names, pids=()):
        """Waits until a keeper has written down these segments and processes."""
        words = [f'"{name}"' for name in names] + [f'"pid":{pid},' for pid in pids]

        def written():
            text = "".join(path.read_text() for path in self.ledgers()).replace(" ", "")
            return all(word in text for word in words)

        wait_for(written, f"{words} in a ledger")

    def orphan(self, job, source=""):
        """A worker that stays, and that the ledger knows of."""
        worker = end_with_test(self.machine, job.fork(f"os.setsid(); {source}", stay=True))
        self.await_ledger(pids=[worker])
        return worker


def kill_supervisor(job, and_job=True):
    """As if all at once: neither the front nor the keeper gets to act on the other's death."""
    pids = [keeper_of(job), job.pid]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    await_stop(*pids)
    pids += [job.job] if and_job else []
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    await_end(*pids)
