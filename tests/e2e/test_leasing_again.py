"""A program that is on a GPU already takes a lease: no new process tells the guard of that."""

import pytest
from harness import tell, wait_for
from queueing import inside

CUDA = """
        def enter(ordinal):
            cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
            assert cuda.cuInit(0) == 0
            assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
"""


def intrude(machine, outer):
    """Shows that the guard has looked at the GPU, and at the leases."""
    intruder = machine.use("--gpu", "0")
    outer.await_text(f"pid {intruder.pid} ")
    intruder.end()
    wait_for(
        lambda: intruder.pid not in (p["pid"] for p in machine.status()["gpus"][0]["processes"])
    )
    return "intruder", intruder.pid


def named(outer):
    assert outer.finish() == 0
    return [(event["kind"], event["pid"]) for event in outer.report["events"] if event["pid"]]


@pytest.mark.parametrize("share", [None, "10G"])
def test_its_time_to_leave_counts_from_its_last_lease(python, share):
    scripts = python("1xh100")
    outer = scripts.hold(*(("--share", share) if share else ()))
    # The second lease is over when the first one's 10 s are.
    source = f"""{CUDA}
        with gpudibs.lease(1, share={share!r}):
            enter(0)
            pause("first")
        ended = time.monotonic()
        pause("between")
        with gpudibs.lease(1, share={share!r}, quiet=True):
            time.sleep(max(3, ended + 8 - time.monotonic()))
        time.sleep(3.5)
        pause("after")
    """
    script = scripts.start(source, **({} if share else inside(scripts)))
    intruders = []
    for word in "first", "between":
        script.await_text(word)
        intruders.append(intrude(scripts, outer))
        tell(script)
    script.await_text("after")
    intruders.append(intrude(scripts, outer))
    outer.await_text(f"pid {script.pid} ")
    scripts.finish(script, quiet=False)
    assert named(outer) == [*intruders, ("intruder", script.pid)]


def test_it_may_come_from_another_gpu(python):
    scripts = python("2xh100")
    outer = scripts.hold("--gpu-ids", "0")
    source = f"""{CUDA}
        enter(1)
        pause("elsewhere")
        with gpudibs.lease(1, export=False):
            enter(0)
            pause("inside")
    """
    script = scripts.start(source, **inside(scripts)).await_text("elsewhere")
    intruders = [intrude(scripts, outer)]
    tell(script)
    script.await_text("inside")
    # It is the job's now, and still on a GPU that the job has not leased.
    outer.await_event("stray")
    intruders.append(intrude(scripts, outer))
    scripts.finish(script, quiet=False)
    assert named(outer) == [intruders[0], ("stray", script.pid), intruders[1]]
