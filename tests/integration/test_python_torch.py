"""The Python package in one process with PyTorch."""

import json
import sys

import pytest
from package import package_variables

BESIDE = """
import sys
for name in sys.argv[1:]:
    __import__(name)
    if name == "gpudibs":
        mutex = sys.modules[name].Mutex("m")
import gpudibs, torch
with mutex, gpudibs.lease(1) as lease, gpudibs.guard(lease) as guard, gpudibs.Segment(16) as shared:
    tensor = torch.frombuffer(shared.buf, dtype=torch.int32).fill_(7)
    assert shared[0] == 7
del shared
print(guard.verdict, tensor.sum().item())
"""

LOADER = """
import ctypes, json, multiprocessing, sys
import gpudibs, torch

class Doomed(torch.utils.data.Dataset):
    def __init__(self, go):
        self.go = go

    def __len__(self):
        return 1

    def __getitem__(self, index):
        self.go.wait()
        if sys.argv[1] == "segfault":
            ctypes.string_at(0)
        return torch.ones(32 << 20, dtype=torch.uint8)

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[2])
    go = context.Event()
    batches = iter(torch.utils.data.DataLoader(
        Doomed(go), num_workers=1, multiprocessing_context=context,
        worker_init_fn=gpudibs.worker_init,
    ))
    workers = gpudibs.Workers(batches._workers)
    try:
        try:
            go.set()
            next(batches)
        except RuntimeError:
            workers.check()
            raise
    except gpudibs.WorkerDied as death:
        assert death.pid == batches._workers[0].pid
        print(json.dumps(death.event.to_dict()))
"""


def run(box, prefix, python, source, *arguments):
    (script := box.directory / "script.py").write_text(source)
    variables = [f"{name}={value}" for name, value in package_variables(prefix).items()]
    job = box.start("env", *variables, python, script, *arguments)
    assert job.wait() == 0, job.err
    return job.out


@pytest.mark.parametrize("order", ["torch gpudibs", "gpudibs torch"])
def test_the_library_loads_beside_torch(box, prefix, order):
    assert run(box, prefix, sys.executable, BESIDE, *order.split()) == "clean 28\n"


@pytest.mark.parametrize("start", ["fork", "spawn", "forkserver"])
def test_a_workers_crash_is_explained(box, prefix, start):
    death = json.loads(run(box, prefix, sys.executable, LOADER, "segfault", start))
    assert (death["signal"], death["cause"]) == ("SIGSEGV", "crash")
    assert "workers" in death["message"]


def test_a_worker_that_fills_shared_memory_is_explained(box, prefix, python_that_gets):
    death = json.loads(run(box, prefix, python_that_gets("SIGBUS"), LOADER, "fill", "fork"))
    assert (death["signal"], death["cause"]) == ("SIGBUS", "shm_full")
    assert "16 MiB" in death["message"] and "prefetch" in death["message"]
