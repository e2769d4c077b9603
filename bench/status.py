"""Measures `gpudibs status --json` beside `nvitop -1`, and how its cost grows.

gpudibs and gpudibs-sim must be on PATH, as they are under `make bench`.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

TARGET_SPEEDUP = 25
STATUS = ["gpudibs", "status", "--json"]
STATUS_RUNS_PER_ROUND = 5


def elapsed_ms(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - began) * 1000


@contextlib.contextmanager
def running(commands: list[list[str]]) -> Iterator[None]:
    processes = [subprocess.Popen(command) for command in commands]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.wait()


def listed_processes() -> int:
    gpus = json.loads(subprocess.check_output(STATUS))["gpus"]
    return sum(len(gpu["processes"]) for gpu in gpus)


def measure(gpus: int, users: int, others: int, rounds: int, nvitop: str | None) -> list[float]:
    """The median of status, and of nvitop if there is one, taken in turns."""
    use = [["gpudibs-sim", "use", "--gpu", str(i % gpus), "--util", "5"] for i in range(users)]
    ours: list[float] = []
    theirs: list[float] = []
    with running(use + [["sleep", "3600"]] * others):
        deadline = time.monotonic() + 60
        while listed_processes() < users:
            if time.monotonic() > deadline:
                sys.exit("The simulated processes did not all appear.")
        for _ in range(rounds):
            ours += [elapsed_ms(STATUS) for _ in range(STATUS_RUNS_PER_ROUND)]
            theirs += [elapsed_ms([nvitop, "-1"])] if nvitop else []
    return [statistics.median(times) for times in (ours, theirs) if times]


def on_machine(model: str, *arguments: object) -> list[float]:
    inner = [sys.executable, __file__, "--inside", json.dumps(arguments)]
    simulator = ["gpudibs-sim", "--quiet", "--machine", f"{arguments[0]}x{model}", "--"]
    medians: list[float] = json.loads(subprocess.check_output(simulator + inner))
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nvitop", default=shutil.which("nvitop"), help="the program")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--inside", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        print(json.dumps(measure(*options.inside)))
        return

    print(f"Simulated GPUs, {os.cpu_count()} cores; medians in ms.")
    print("Model   GPUs  On them  Others   status   nvitop")
    for model in "h100", "mi210":
        for gpus, users, others in (8, 64, 0), (8, 640, 0), (64, 640, 0), (8, 64, 5000):
            nvitop = options.nvitop if (model, users, others) == ("h100", 64, 0) else None
            ours, *theirs = on_machine(model, gpus, users, others, options.rounds, nvitop)
            line = f"{model:6} {gpus:5} {users:8} {others:7} {ours:8.1f}"
            for peer in theirs:
                line += f" {peer:8.1f}   {peer / ours:.0f} times faster; target {TARGET_SPEEDUP}"
            print(line, flush=True)
    if not options.nvitop:
        print("nvitop was not found, so there is no comparison; name it with --nvitop.")


if __name__ == "__main__":
    main()
