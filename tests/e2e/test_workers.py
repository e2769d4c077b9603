"""The watchdog and a worker's handlers, through the shared library. Trials are in tests/workers."""

import os
import signal
from pathlib import Path

import pytest
from harness import loading_stand_ins, wait_for
from loading import LOADER, list_trials, run_trial
from supervised import python


@pytest.mark.parametrize("kernel", ["as-is", "no-exit-info", "no-pidfd"])
@pytest.mark.parametrize("trial", list_trials("watching"))
def test_watching(trial, kernel):
    run_trial(trial, kernel)


@pytest.mark.parametrize("trial", list_trials("deaths", "handlers"))
def test_trial(trial):
    run_trial(trial)


def test_the_example_delivers_every_batch(shm):
    result = shm.machine.call(*shm.enter(), LOADER, "50", "1")
    assert (result.returncode, result.out) == (0, f"50 batches, sum {sum(range(50))}\n")
    assert not shm.names()


def test_the_example_explains_batches_that_do_not_fit(shm):
    result = shm.machine.call(*shm.enter(), LOADER, "50", "100")
    assert result.returncode == 1
    assert "exited with status 1, most likely because /dev/shm is full (64 MiB" in result.err
    assert not shm.names()


def test_the_example_does_not_hang_for_a_killed_worker(shm):
    loader = shm.machine.start(*shm.enter(), LOADER, "1000000000", "1")
    wait_for(shm.names, "a batch")
    worker = int(Path(f"/proc/{loader.pid}/task/{loader.pid}/children").read_text().split()[0])
    os.kill(worker, signal.SIGKILL)
    assert loader.finish() == 1
    assert f"worker {worker} (loader-example) died of SIGKILL" in loader.err


PYTHON_WORKER = """
import ctypes, faulthandler, resource, signal, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
library = ctypes.CDLL(sys.argv[1])
signal.signal(signal.SIGSEGV, signal.SIG_DFL)
for step in sys.argv[2:]:
    if step == "install":
        assert library.gpudibs_worker_install_handlers(0) == 0
        assert library.gpudibs_shm_create(ctypes.c_size_t(1), 0, (ctypes.c_void_p * 1)()) == 0
    else:
        exec(step)
"""
ENABLE, CRASH = "faulthandler.enable()", "signal.raise_signal(signal.SIGSEGV)"
CATCH, TERM = "signal.signal(15, lambda *_: print('caught'))", "signal.raise_signal(15)"


def python_worker(shm, prefix, *steps, under=()):
    library = next(prefix.glob("**/libgpudibs.so"))
    variables = [f"{name}={value}" for name, value in loading_stand_ins(shm.machine.env).items()]
    return shm.machine.call(
        *shm.enter(), *under, "env", *variables, *python(PYTHON_WORKER, library, *steps)
    )


@pytest.mark.parametrize("steps", [(ENABLE, "install"), ("install", ENABLE)], ids=["first", "last"])
def test_pythons_faulthandler_still_writes_its_traceback(shm, prefix, steps):
    result = python_worker(shm, prefix, *steps, CRASH)
    assert result.returncode == -signal.SIGSEGV
    assert result.err.count("Fatal Python error: Segmentation fault") == 1
    assert not shm.names()


def test_a_python_handler_for_term_runs_only_if_it_is_set_last(shm, prefix):
    result = python_worker(shm, prefix, CATCH, "install", TERM)
    assert (result.returncode, result.out, shm.names()) == (-signal.SIGTERM, "", set())
    result = python_worker(shm, prefix, "install", CATCH, TERM)
    assert (result.returncode, result.out) == (0, "caught\n")


def test_a_worker_that_is_ended_as_it_complains_of_no_room_leaves_no_file(shm, prefix):
    strace = "strace", "-e", "trace=/mknod", "-e", "inject=/mknod:signal=SIGTERM"
    create = "library.gpudibs_shm_create(ctypes.c_size_t(100 << 20), 0, (ctypes.c_void_p * 1)())"
    result = python_worker(shm, prefix, create, under=strace)
    assert "gpudibs-no-room-" in result.err
    assert (result.returncode, shm.names()) == (-signal.SIGTERM, set())
