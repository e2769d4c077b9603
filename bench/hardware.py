"""On a real GPU: how soon a program is noticed, and what the guard costs a job. Prints JSON.

Usage: hardware.py [VISITS]. With GPUDIBS_TEST_TORCH set, it times a PyTorch loop too.
"""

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
ROUNDS = 8
QUIET_S = 6
# Many small kernels and a wait after each batch, which is what a busy driver would slow down.
LOOP = """
import sys, time, torch
x = torch.ones(512, 512, device="cuda")
for line in sys.stdin:
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < 1.5:
        for _ in range(20):
            x @ x
        torch.cuda.synchronize()
        count += 1
    print(count / (time.perf_counter() - start), flush=True)
"""


def spread(values: list[float]) -> dict[str, float] | None:
    if not values:
        return None
    figures = {"least": min(values), "median": statistics.median(values), "most": max(values)}
    return {name: round(value, 1) for name, value in figures.items()}


def measure_notice(visits: int) -> dict[str, object]:
    """The visitors exit as soon as they have a context. Negative: noticed before it was ready."""
    noticed_ns: dict[int, int] = {}
    ready_ns: dict[int, int] = {}
    command = ["gpudibs", "run", "--events", "-", "--", "sh", "-c", "echo; read line; true"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as job:
        assert job.stdin and job.stdout
        lines = job.stdout

        def listen() -> None:
            for event in map(json.loads, lines):
                if event["kind"] == "intruder":
                    noticed_ns.setdefault(event["pid"], time.monotonic_ns())

        # A display server's event may come before the job's empty line.
        while lines.readline().strip():
            pass
        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        for _ in range(visits):
            time.sleep(random.uniform(0.1, 0.9))
            steps = ["context", "ready", "vanish"]
            with subprocess.Popen(TENANT + steps, stdout=subprocess.PIPE) as visitor:
                ready_ns[visitor.pid] = int(visitor.communicate()[0].split()[1])
        job.stdin.close()
        listener.join()

    delays = [(noticed_ns[pid] - ns) / 1e6 for pid, ns in ready_ns.items() if pid in noticed_ns]
    return {"visits": visits, "caught": len(delays), "ms_from_context_to_event": spread(delays)}


def processor_ns(pid: int) -> int:
    """Of pid and those of its descendants that are gpudibs."""
    if not Path(f"/proc/{pid}/comm").read_text().startswith("gpudibs"):
        return 0
    total = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        total += int((task / "schedstat").read_text().split()[0])
        total += sum(processor_ns(int(child)) for child in (task / "children").read_text().split())
    return total


def measure_quiet_cost() -> float | None:
    """In percent of a core."""
    if not Path("/proc/self/schedstat").exists():
        return None
    command = ["gpudibs", "run", "--", *TENANT, "context", "ready", "hold"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout
        job.stdout.readline()
        time.sleep(2.5)
        before_ns = processor_ns(job.pid)
        time.sleep(QUIET_S)
        return round((processor_ns(job.pid) - before_ns) / QUIET_S / 1e7, 2)


def measure_loop() -> dict[str, object] | None:
    """One process is timed with and without a watch in turn, since processes differ far more."""
    if "GPUDIBS_TEST_TORCH" not in os.environ:
        return None
    command = [sys.executable, "-c", LOOP]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as loop:

        def speed() -> float:
            assert loop.stdin and loop.stdout
            os.write(loop.stdin.fileno(), b"\n")
            return float(loop.stdout.readline())

        def guarded_speed() -> float:
            watch = ["gpudibs", "watch", "--verbose", "--gpu-ids", "0", "--pid", str(loop.pid)]
            with subprocess.Popen(watch, stderr=subprocess.PIPE) as guard:
                try:
                    assert guard.stderr and b"claimed" in guard.stderr.readline()
                    return speed()
                finally:
                    guard.terminate()

        speed()
        bare, guarded = zip(*((speed(), guarded_speed()) for _ in range(ROUNDS)))
    return {"bare": spread(list(bare)), "guarded": spread(list(guarded))}


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(
            GPUDIBS_DIR=f"{directory}/state",
            CUDA_DEVICE_ORDER="PCI_BUS_ID",
            CUDA_VISIBLE_DEVICES="0",
        )
        figures = {
            "intruders": measure_notice(int(sys.argv[1]) if sys.argv[1:] else 30),
            "quiet_guard_percent_of_a_core": measure_quiet_cost(),
            "pytorch_batches_per_s": measure_loop(),
        }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
