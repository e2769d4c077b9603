"""On a real NVIDIA GPU: how soon a CUDA program is noticed, and what the guard costs a job."""

from __future__ import annotations

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

TENANT = [sys.executable, "-IS", str(Path(__file__).parent.parent / "tests/hardware/tenant.py")]
VISITS = 40
ROUNDS = 4
# Many small kernels and a wait after each batch, which is what a busy driver would slow down.
LOOP = """
import time, torch
x = torch.ones(512, 512, device="cuda")
def batches(count):
    for _ in range(count):
        for _ in range(20):
            x @ x
        torch.cuda.synchronize()
batches(3000)
start = time.perf_counter()
batches(15000)
print(time.perf_counter() - start)
"""


def measure_notice() -> None:
    noticed_ns: dict[int, int] = {}
    ready_ns: dict[int, int] = {}
    command = ["gpudibs", "run", "--events", "-", "--", "sh", "-c", "echo; read line"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as job:
        assert job.stdin and job.stdout
        lines = job.stdout

        def listen() -> None:
            for event in map(json.loads, lines):
                if event["kind"] == "intruder":
                    noticed_ns[event["pid"]] = time.monotonic_ns()

        lines.readline()
        listener = threading.Thread(target=listen)
        listener.start()
        for _ in range(VISITS):
            time.sleep(random.uniform(0.1, 0.9))
            steps = ["context", "ready", "vanish"]
            with subprocess.Popen(TENANT + steps, stdout=subprocess.PIPE) as visitor:
                ready_ns[visitor.pid] = int(visitor.communicate()[0].split()[1])
        job.stdin.close()
        listener.join()

    delays = [(noticed_ns[pid] - ns) / 1e6 for pid, ns in ready_ns.items() if pid in noticed_ns]
    print(f"Programs that exit as soon as they have a context: {len(delays)} of {VISITS} caught")
    print(
        "From the context being ready until the event (negative: before): "
        f"median {statistics.median(delays):.1f} ms, latest {max(delays):.1f} ms"
    )


def processor_ns(pid: int) -> int:
    """Of pid and those of its descendants that are gpudibs."""
    if not Path(f"/proc/{pid}/comm").read_text().startswith("gpudibs"):
        return 0
    total = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        total += int((task / "schedstat").read_text().split()[0])
        total += sum(processor_ns(int(child)) for child in (task / "children").read_text().split())
    return total


def measure_idle_cost() -> None:
    command = ["gpudibs", "run", "--", *TENANT, "context", "ready", "hold"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout
        job.stdout.readline()
        time.sleep(3)
        before_ns = processor_ns(job.pid)
        time.sleep(10)
        print(f"Guarding a quiet job: {(processor_ns(job.pid) - before_ns) / 1e8:.2f}% of a core")


def measure_slowdown() -> None:
    prefixes = {"bare": [], "guarded": ["gpudibs", "run", "--strict", "--"]}
    times: dict[str, list[float]] = {name: [] for name in prefixes}
    for _ in range(ROUNDS):
        for name, prefix in prefixes.items():
            times[name].append(
                float(subprocess.check_output([*prefix, sys.executable, "-c", LOOP]))
            )
    for name, each in times.items():
        print(
            f"PyTorch loop, {name}: median {statistics.median(each):.3f} s, "
            f"from {min(each):.3f} to {max(each):.3f} s"
        )


def main() -> None:
    query = ["nvidia-smi", "-i", "0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    subprocess.run(query, check=True)
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(
            GPUDIBS_DIR=f"{directory}/state",
            CUDA_DEVICE_ORDER="PCI_BUS_ID",
            CUDA_VISIBLE_DEVICES="0",
        )
        measure_notice()
        measure_idle_cost()
        measure_slowdown()


if __name__ == "__main__":
    main()
