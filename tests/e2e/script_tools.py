"""What the scripts of scripting.py start with."""

# ruff: noqa: F401
import contextlib
import ctypes
import gc
import glob
import os
import pickle
import signal
import sys
import threading
import time
import types
import warnings

import gpudibs

PATIENCE_S = 30


def say(*words):
    print(*words, flush=True)


def open_text(path):
    with open(path) as file:
        return file.read()


def pause(word):
    """Until the test gives a line."""
    say(word)
    sys.stdin.readline()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return value


@contextlib.contextmanager
def raises(kind, words=""):
    caught = types.SimpleNamespace()
    try:
        yield caught
    except kind as error:
        assert words in str(error), error
        caught.error = error
    else:
        raise AssertionError(f"there was no {kind.__name__}")


def start_thread(work):
    """Returns a function that waits for it, and returns or raises what it did."""
    results, errors = [], []

    def run():
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    def finish():
        thread.join()
        if errors:
            raise errors[0]
        return results[0]

    (thread := threading.Thread(target=run, daemon=True)).start()
    return finish


def in_thread(work):
    return start_thread(work)()


def fork(work):
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def reap(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def is_free(name):
    """As another thread finds it."""
    mutex = gpudibs.Mutex(name)
    return in_thread(lambda: mutex.acquire(False) and not mutex.release())


def count_waiters(name):
    with open(f"{os.environ['GPUDIBS_DIR']}/mutexes/{os.geteuid()}.{name}", "rb") as file:
        slots = memoryview(file.read(128 + 32 * 2048)[128:]).cast("Q")
    return sum(map(bool, slots[1::4]))


def leases():
    return [[claim.id for claim in gpu.leases] for gpu in gpudibs.snapshot().gpus]


def indices(lease):
    return [gpu.index for gpu in lease.gpus]


def start_cuda(device=0):
    """Makes a context on it, and returns how many GPUs the runtime sees."""
    cuda, count, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    assert cuda.cuInit(0) == cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
    return count.value


def handlers():
    return [signal.getsignal(number) for number in signal.valid_signals()]


# The library's own threads are ready for a fork.
warnings.filterwarnings("ignore", ".*multi-threaded.*", DeprecationWarning)
