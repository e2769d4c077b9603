"""Fits a line with PyTorch on the CPU, fed by loader workers.

Usage: train.py fork|spawn success|worker-error|killed
"""

import os
import signal
import sys

import torch
from torch.utils.data import DataLoader, Dataset


class Line(Dataset):
    def __init__(self):
        self.x = torch.randn(256, 8)
        self.y = self.x @ torch.arange(8.0).unsqueeze(1)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        # A later batch may arrive early and be buffered, which changes the traceback.
        if index == 0 and sys.argv[2] == "worker-error":
            raise ValueError("sample 0 is corrupt")
        return self.x[index], self.y[index]


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.nn.Linear(8, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    loader = DataLoader(
        Line(),
        batch_size=32,
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context=sys.argv[1],
    )
    print("training", file=sys.stderr)
    for epoch in range(3):
        for x, y in loader:
            loss = torch.nn.functional.mse_loss(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.6f}", flush=True)
    if sys.argv[2] == "killed":
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
