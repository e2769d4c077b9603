"""Fits a line with PyTorch on the CPU, fed by loader workers. It can be told to go wrong."""

import argparse
import ctypes
import os
import sys
import time

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

BATCH = 4
FAULTS = {
    "corrupt": "the samples raise an exception",
    "segfault": "a worker reads address 0",
    "stall": "the workers block for ever",
    "rank-error": "rank 1 raises an exception while rank 0 is busy",
    "rank-segfault": "rank 1 reads address 0 while rank 0 is busy",
}


def say(line):
    """In one write, since other processes share the output."""
    os.write(1, f"{line}\n".encode())


class Line(Dataset):
    def __init__(self, options):
        self.options = options

    def __len__(self):
        return 16 * BATCH

    def __getitem__(self, index):
        fault = self.options.fault
        if fault == "corrupt":
            raise ValueError(f"sample {index} is corrupt")
        if fault == "segfault" and index == 8 * BATCH:
            say(f"failing {os.getpid()}")
            ctypes.string_at(0)
        if fault == "stall" and index >= 8 * BATCH:
            say(f"stalled {os.getpid()}")
            time.sleep(3600)
        x = torch.randn(8, generator=torch.Generator().manual_seed(index))
        padding = torch.ones(max(1, self.options.batch_mib * 2**20 // BATCH), dtype=torch.uint8)
        return x, x @ torch.arange(8.0).unsqueeze(1), padding


def stack(samples):
    """Unlike the default, it leaves the move into shared memory to the queue's own thread."""
    return [torch.stack(column) for column in zip(*samples)]


def fail_as_a_rank(fault):
    dist.barrier()
    if dist.get_rank() == 0:
        time.sleep(3600)
    say(f"failing {os.getpid()}")
    if fault == "rank-segfault":
        ctypes.string_at(0)
    raise ValueError("the loss is not finite")


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", choices=["fork", "spawn"], default="fork")
    parser.add_argument("--sharing", choices=["file_descriptor", "file_system"])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--batch-mib", type=int, default=0)
    parser.add_argument("--own-collate", action="store_true")
    parser.add_argument("--hoard", action="store_true", help="keep every batch")
    parser.add_argument("--fault", choices=FAULTS, help=str(FAULTS))
    return parser.parse_args()


class Sharing:
    """A spawned worker does not inherit the strategy."""

    def __init__(self, strategy):
        self.strategy = strategy

    def __call__(self, worker=None):
        if self.strategy:
            torch.multiprocessing.set_sharing_strategy(self.strategy)


def main():
    options = parse()
    share = Sharing(options.sharing)
    share()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    distributed = "RANK" in os.environ
    if distributed:
        dist.init_process_group("gloo")
    weights = torch.zeros(8, 1, requires_grad=True)
    loader = DataLoader(
        Line(options),
        batch_size=BATCH,
        num_workers=options.workers,
        collate_fn=stack if options.own_collate else None,
        worker_init_fn=share,
        persistent_workers=True,
        multiprocessing_context=options.start,
    )
    hoard = []
    print("training", file=sys.stderr)
    for epoch in range(2):
        for step, (x, y, padding) in enumerate(loader):
            if options.hoard:
                hoard.append(padding)
            if step == 4 and (options.fault or "").startswith("rank-"):
                fail_as_a_rank(options.fault)
            loss = torch.nn.functional.mse_loss(x @ weights, y)
            (gradient,) = torch.autograd.grad(loss, weights)
            if distributed:
                dist.all_reduce(gradient)
            with torch.no_grad():
                weights -= 0.02 * gradient
            if step == 7 and options.fault == "stall":
                say(f"starved {os.getpid()}")
        say(f"epoch {epoch}: loss {loss.item():.6f}")
    if distributed:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
