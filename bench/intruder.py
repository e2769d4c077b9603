"""Measures how soon `gpudibs run` notices an intruder, and what guarding costs.

gpudibs and gpudibs-sim must be on PATH, as they are under `make bench`.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import random
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TARGET_MEDIAN_MS = 10
TARGET_CAUGHT = 0.99
VISIT = "20ms"
# The guard samples fast for 2 s after a node is opened. A visit after that finds it at rest.
REST_S = (2.1, 2.4)
PAUSE_S = (0.02, 0.12)
RESTED_EVERY = 50
QUIET_S = 5
PATIENCE_S = 10


@dataclass(frozen=True)
class Setting:
    name: str
    machine: tuple[str, ...]
    opens_node: bool


SETTINGS = [
    Setting("NVIDIA", ("--machine", "8xh100"), opens_node=True),
    Setting("AMD", ("--machine", "4xmi210"), opens_node=True),
    Setting("NVIDIA, no nodes", ("--machine", "8xh100", "--no-nodes"), opens_node=False),
]


@dataclass(frozen=True)
class Visit:
    pid: int
    visible_ns: int
    rested: bool


class GuardedJob:
    """An idle job on GPU 0, whose --events are a pipe to us."""

    def __init__(self, env: dict[str, str], front_pid: int, events_fd: int) -> None:
        self.env, self.front_pid, self.events_fd = env, front_pid, events_fd
        self.noticed_ns: dict[int, int] = {}
        self.unread = b""

    def listen(self, timeout_s: float, *others: int) -> bool:
        """Notes when intruders are reported. Returns whether one of `others` is readable."""
        ready = select.select([self.events_fd, *others], [], [], max(timeout_s, 0))[0]
        now_ns = time.monotonic_ns()
        if self.events_fd in ready:
            data = os.read(self.events_fd, 1 << 16)
            if not data:
                sys.exit("gpudibs ended during the measurement")
            *lines, self.unread = (self.unread + data).split(b"\n")
            for event in map(json.loads, lines):
                if event["kind"] == "intruder":
                    self.noticed_ns.setdefault(event["pid"], now_ns)
        return any(fd in ready for fd in others)

    def pause(self, duration_s: float, until_noticed: int | None = None) -> None:
        deadline = time.monotonic() + duration_s
        while time.monotonic() < deadline and until_noticed not in self.noticed_ns:
            self.listen(deadline - time.monotonic())

    def visit(self, *, brief: bool, rested: bool) -> Visit:
        """A brief visitor leaves after 20 ms, and any other once it has been noticed."""
        self.pause(random.uniform(*(REST_S if rested else PAUSE_S)))
        command = ["gpudibs-sim", "use", "--gpu", "0", "--ready", *(["--for", VISIT] * brief)]
        with subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, bufsize=0) as visitor:
            assert visitor.stdout
            while not self.listen(PATIENCE_S, visitor.stdout.fileno()):
                pass
            visible_ns = int(visitor.stdout.read(64).split()[1])
            if not brief:
                self.pause(PATIENCE_S, until_noticed=visitor.pid)
                visitor.terminate()
        return Visit(visitor.pid, visible_ns, rested)

    def visits(self, count: int, *, brief: bool) -> list[Visit]:
        visits = [self.visit(brief=brief, rested=i % RESTED_EVERY == 0) for i in range(count)]
        self.pause(0.3)
        return visits

    def delay_ms(self, visit: Visit) -> float:
        return (self.noticed_ns.get(visit.pid, math.inf) - visit.visible_ns) / 1e6


@contextlib.contextmanager
def guarded_job(setting: Setting) -> Iterator[GuardedJob]:
    dump = "import json, os; print(json.dumps(dict(os.environ)), flush=True); os.read(0, 1)"
    boot = ["gpudibs-sim", "--quiet", *setting.machine, "--", sys.executable, "-c", dump]
    pipe = subprocess.PIPE
    with contextlib.ExitStack() as stack:
        machine = stack.enter_context(subprocess.Popen(boot, stdin=pipe, stdout=pipe))
        assert machine.stdout
        env = json.loads(machine.stdout.readline())

        events_fd, writer_fd = os.pipe()
        stack.callback(os.close, events_fd)
        messages = stack.enter_context(tempfile.TemporaryFile("w+"))
        run = ["gpudibs", "run", "--gpu-ids", "0", "--events", f"/dev/fd/{writer_fd}", "--"]
        run += ["sh", "-c", "echo running; read line"]
        front = stack.enter_context(
            subprocess.Popen(
                run, env=env, stdin=pipe, stdout=pipe, stderr=messages, pass_fds=[writer_fd]
            )
        )
        os.close(writer_fd)
        assert front.stdout
        if not front.stdout.readline():
            messages.seek(0)
            sys.exit(f"the job did not start: {messages.read()}")
        yield GuardedJob(env, front.pid, events_fd)


def our_processes(pid: int) -> list[Path]:
    """The /proc directories of the front and its helpers, but not of the job."""
    process = Path(f"/proc/{pid}")
    if not (process / "comm").read_text().startswith("gpudibs"):
        return []
    children = (process / f"task/{pid}/children").read_text().split()
    return [process, *(found for child in children for found in our_processes(int(child)))]


def cpu_ns(processes: list[Path]) -> int:
    files = [file for process in processes for file in process.glob("task/*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files)


def pss_mib(processes: list[Path]) -> float:
    texts = [(process / "smaps_rollup").read_text() for process in processes]
    return sum(int(text.split("\nPss:")[1].split()[0]) for text in texts) / 1024


def measure_cost(job: GuardedJob) -> list[str]:
    job.pause(REST_S[1])
    processes = our_processes(job.front_pid)
    began_ns, spent_ns = time.monotonic_ns(), cpu_ns(processes)
    job.pause(QUIET_S)
    share = (cpu_ns(processes) - spent_ns) / (time.monotonic_ns() - began_ns)
    return [f"{share:.3%}" if spent_ns else "-", f"{pss_mib(processes):.1f} MiB"]


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]


def print_row(name: str, cells: list[str]) -> None:
    print(f"{name:<17}" + "".join(f"{cell:>11}" for cell in cells), flush=True)


def measure(setting: Setting, brief_count: int) -> bool:
    """Prints a row, and returns whether it meets the targets."""
    if not setting.opens_node:
        brief_count = math.ceil(brief_count / 5)
    with guarded_job(setting) as job:
        cost = measure_cost(job)
        # Timing only the brief visits that were caught would leave out the slowest answers.
        stays = job.visits(math.ceil(brief_count / 3), brief=False)
        briefs = job.visits(brief_count, brief=True)

    delays_ms = [job.delay_ms(visit) for visit in stays]
    median_ms = statistics.median(delays_ms)
    caught = [visit for visit in briefs if visit.pid in job.noticed_ns]
    timing = [str(len(stays)), f"{median_ms:.1f} ms", f"{percentile(delays_ms, 0.99):.1f} ms"]
    catch = [
        f"{len(caught)}/{len(briefs)}",
        f"{len(caught) / len(briefs):.1%}",
        f"{sum(visit.rested for visit in caught)}/{sum(visit.rested for visit in briefs)}",
    ]
    print_row(setting.name, timing + catch + cost)
    return median_ms <= TARGET_MEDIAN_MS and len(caught) >= TARGET_CAUGHT * len(briefs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visits", type=int, default=300, help="of 20 ms, in each row (300)")
    visits = parser.parse_args().visits
    if visits < 1:
        parser.error("--visits must be at least 1")
    if not (shutil.which("gpudibs") and shutil.which("gpudibs-sim")):
        sys.exit("gpudibs and gpudibs-sim are not on PATH; run make bench")

    print("The GPU driver is SIMULATED. A real one takes longer to answer, and more memory.")
    print(f"Linux {os.uname().release}, {os.cpu_count()} CPUs, load {os.getloadavg()[0]:.1f}.\n")
    print(f"{'':<17}{'Until noticed':>33}{'Visits of 20 ms':>33}{'Guarding a quiet job':>22}")
    print_row("", ["visits", "median", "p99", "caught", "share", "after 2 s", "of a core", "PSS"])
    met = {setting: measure(setting, visits) for setting in SETTINGS}

    print("\nUntil noticed: from the driver listing an intruder to its line in --events.")
    print("After 2 s: the visits that followed more than 2 s of quiet.")
    print("With no nodes, as under WSL, there is only the steady poll, and no target.\n")
    print(f"Targets: median {TARGET_MEDIAN_MS} ms or less, {TARGET_CAUGHT:.0%} of visits caught.")
    for setting in SETTINGS:
        if setting.opens_node:
            print(f"  {setting.name}: {'met' if met[setting] else 'NOT met'}")


if __name__ == "__main__":
    main()
