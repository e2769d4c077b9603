"""A container on a simulated machine, with its own processes, /dev/shm and loopback network.

It outlasts the jobs in it, so that a test can see what they left. Run as a script, this file is the
container's first process.
"""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

PATIENCE_S = 120
NAMESPACES = ["--mount", "--net", "--pid"]
UNSHARE = ["unshare", "--map-root-user", *NAMESPACES, "--fork", "--kill-child"]
# The host's name resolves to no address of the container's.
VARIABLES = {"GLOO_SOCKET_IFNAME": "lo"}
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def wait_until(condition, describe):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.05)


class Job:
    """Its outputs are files, since an orphan would hold a pipe open."""

    def __init__(self, command, env, directory):
        directory.mkdir()
        self.directory = directory
        with open(directory / "out", "w") as out, open(directory / "err", "w") as err:
            self.process = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    @property
    def out(self):
        return (self.directory / "out").read_text()

    @property
    def err(self):
        return (self.directory / "err").read_text()

    @property
    def said(self):
        """The words of gpudibs, which may begin in the middle of a line of the job's."""
        return [line[line.index("gpudibs: ") :] for line in self.lines_with("gpudibs: ")]

    @property
    def report(self):
        return json.loads((self.directory / "report.json").read_text())

    def lines_with(self, text):
        return [line for line in self.err.splitlines() if text in line]

    def events(self, kind):
        return [event for event in self.report["events"] if event["kind"] == kind]

    def pids(self, word):
        """Of the processes that have printed this word and their pid."""
        return [int(line.split()[1]) for line in self.out.splitlines() if line.startswith(word)]

    def wait_for(self, word, count):
        wait_until(
            lambda: len(self.pids(word)) >= count or self.process.poll() is not None,
            lambda: self.err,
        )
        assert len(self.pids(word)) >= count, self.err
        return self.pids(word)

    def wait(self):
        def has_ended():
            # nsenter stops when its child does, and stays so when that is killed.
            self.process.send_signal(signal.SIGCONT)
            return self.process.poll() is not None

        wait_until(has_ended, lambda: self.err)
        return self.process.returncode


class Container:
    """Every pid here is one of the container's own."""

    def __init__(self, directory, shm_size):
        self.directory = directory
        self.jobs = []
        simulator = ["gpudibs-sim", "--machine", "2xh100", "--"]
        self.holder = subprocess.Popen(
            [*simulator, *UNSHARE, sys.executable, __file__, shm_size],
            env={**os.environ, **VARIABLES, "TMPDIR": os.fspath(directory)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.outer_pid, self.env = json.loads(self.holder.stdout.readline())
        self.root = Path(f"/proc/{self.outer_pid}/root")

    def close(self):
        """The kernel ends whatever outlives the first process."""
        self.holder.stdin.close()
        for job in self.jobs:
            job.wait()
            print(f"$ {job.process.args}\n{job.out}{job.err}")
        self.holder.wait(PATIENCE_S)
        self.holder.stdout.close()

    def next_directory(self):
        return self.directory / f"job-{len(self.jobs)}"

    def start(self, *command):
        enter = ["nsenter", f"--target={self.outer_pid}", "--user", "--preserve-credentials"]
        self.jobs.append(Job([*enter, *NAMESPACES, *command], self.env, self.next_directory()))
        return self.jobs[-1]

    def supervise(self, *command, options=()):
        report = self.next_directory() / "report.json"
        return self.start("gpudibs", "run", "--report", report, *options, "--", *command)

    def kill(self, *pids, signal="KILL"):
        self.start("sh", "-c", f'kill -s {signal} "$@"', "sh", *map(str, pids)).wait()

    def processes(self):
        """The name and the parent of each living process, by pid."""
        found = {}
        for path in (self.root / "proc").glob("[0-9]*"):
            try:
                head, _, tail = (path / "stat").read_text().rpartition(") ")
            except (FileNotFoundError, ProcessLookupError):
                continue
            fields = tail.split()
            state, parent, threads = fields[0], fields[1], int(fields[17])
            # The main thread is a zombie while the others are still on their way out.
            if path.name != "1" and (state not in "ZX" or threads > 1):
                found[int(path.name)] = head.partition("(")[2], int(parent)
        return found

    def parent_of(self, pid):
        return self.processes()[pid][1]

    def segments(self):
        return sorted(os.listdir(self.root / "dev/shm"))

    def leftovers(self):
        return [*self.processes().values(), *self.segments()]


def be_init(shm_size):
    outer_pid = int(os.readlink("/proc/self"))
    subprocess.run(["mount", "-t", "proc", "proc", "/proc"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", f"-osize={shm_size}", "tmpfs", "/dev/shm"], check=True)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    # This reaps the orphans.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print(json.dumps([outer_pid, dict(os.environ)]), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    be_init(sys.argv[1])
