"""Times something on a GPU of its own, and says whether the figure can be trusted.

With no GPU at hand: gpudibs-sim -- python benchmark.py
"""

import sys
import time

import gpudibs


def benchmark() -> None:
    """Import torch or jax here, once the lease has set the mask."""
    time.sleep(0.2)


with gpudibs.lease(1, wait="10m", note="benchmark") as lease:
    (gpu,) = lease.gpus
    try:
        with gpudibs.guard(lease, on_intruder="error") as guard:
            start = time.perf_counter()
            benchmark()
            elapsed = time.perf_counter() - start
    except gpudibs.IsolationError as error:
        sys.exit(f"no result: {error}")

print(f"{elapsed:.2f} s on GPU {gpu.index} ({gpu.name}): {guard.verdict}")
