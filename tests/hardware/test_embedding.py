"""The library inside a process that has the real driver and runtime loaded."""

import sys
import textwrap

from rig import MASK, needs_torch


def script(machine, source):
    source = f"import os, sys, time, gpudibs\n{textwrap.dedent(source)}"
    return machine.start(sys.executable, "-uc", source)


def finished(process):
    status = process.wait(120)
    assert status == 0, process.err
    return process.out


def test_a_cell_that_is_run_again_gets_the_same_gpu(machine):
    source = f"""
        import tenant
        for _ in range(2):
            with gpudibs.lease(1, wait=20) as lease, gpudibs.guard(lease) as guard:
                tenant.context()
                tenant.allocate()
            print(lease.gpus[0].index, guard.verdict)
            os.environ.pop({MASK!r}, None)
    """
    assert finished(script(machine, source)) == "0 clean\n0 clean\n"


def test_an_intruder_raises_an_error_after_the_runtime_has_started(machine):
    source = """
        import tenant
        tenant.context()
        try:
            with gpudibs.guard(gpu_ids=[0], on_intruder="error"):
                print("guarded")
                time.sleep(60)
        except gpudibs.IsolationError as error:
            print(error.event.pid)
    """
    process = script(machine, source).await_text("guarded")
    visitor = machine.visit()
    assert finished(process).split() == ["guarded", str(visitor.pid)]


def test_forks_can_ask_the_driver_while_their_parent_does(machine):
    source = """
        with gpudibs.Monitor("10ms") as monitor:
            monitor.wait()
            for _ in range(20):
                if os.fork() == 0:
                    os._exit(gpudibs.snapshot().gpus[0].state != "free")
                assert os.wait()[1] == 0
            if os.fork() == 0:
                import tenant
                tenant.context()
                os._exit(os.getpid() not in [p.pid for p in gpudibs.snapshot().gpus[0].processes])
            print(os.wait()[1], monitor.wait().gpus[0].fault)
    """
    assert finished(script(machine, source)) == "0 None\n"


@needs_torch
def test_pytorch_trains_inside_a_lease_and_a_guard(machine):
    source = """
        import torch
        with gpudibs.lease(1) as lease, gpudibs.guard(lease, on_intruder="error") as guard:
            data = torch.utils.data.TensorDataset(torch.randn(1024, 512))
            model = torch.nn.Linear(512, 512).cuda()
            for epoch in range(4):
                for (batch,) in torch.utils.data.DataLoader(
                    data, 64, num_workers=4, pin_memory=True, worker_init_fn=gpudibs.worker_init
                ):
                    model(batch.cuda()).sum().backward()
        print(guard.verdict, guard.report.gpus[0].peak_memory_bytes > 0)
    """
    assert finished(script(machine, source)) == "clean True\n"
