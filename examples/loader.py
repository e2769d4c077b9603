"""A data loader that passes batches in shared memory, and explains the death of its worker."""

from __future__ import annotations

import multiprocessing
import os
import sys
from multiprocessing.connection import Connection, wait

import gpudibs

BATCHES = 3


def produce(parent: Connection, parent_pid: int) -> None:
    gpudibs.worker_init()
    for number in range(BATCHES):
        with gpudibs.Segment("1M") as batch:
            batch[:] = bytes([number]) * len(batch)
            batch.hand_over(parent_pid)
            parent.send(batch)


def main() -> None:
    batches, far_end = multiprocessing.Pipe()
    worker = multiprocessing.Process(target=produce, args=[far_end, os.getpid()])
    worker.start()
    with gpudibs.Workers([worker]) as workers:
        for _ in range(BATCHES):
            while batches not in wait([batches, workers.fileno()]):
                workers.check()
            with batches.recv() as batch:
                print(f"batch {batch[0]}: {len(batch)} bytes")
    worker.join()


if __name__ == "__main__":
    try:
        main()
    except gpudibs.WorkerDied as death:
        sys.exit(str(death))
