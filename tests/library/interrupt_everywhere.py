"""Lands a KeyboardInterrupt on each bytecode of a with statement in turn, and looks for leaks.

A real signal is heeded at some of these only, and which they are depends on the version of Python.
"""

import glob
import itertools
import os
import signal
import sys
import threading
import time

import gpudibs

PACKAGE = os.path.dirname(gpudibs.__file__)


def interrupt(work, tried):
    """At the first bytecode that is not in tried. Returns the exception, which pins its frames."""
    interrupted = []

    def trace(frame, event, _):
        code = frame.f_code
        if not code.co_filename.startswith(PACKAGE):
            return None
        frame.f_trace_opcodes = True
        place = code, frame.f_lasti, frame.f_back.f_code, frame.f_back.f_lasti
        if event in ("call", "opcode") and place not in tried:
            tried.add(place)
            interrupted.append(f"{code.co_filename}:{frame.f_lineno}, at {frame.f_lasti}")
            raise KeyboardInterrupt(*interrupted)
        return trace

    sys._getframe().f_trace_opcodes = True  # Python 3.12 looks at this.
    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.settrace(None)
    assert not interrupted, f"it was swallowed: {interrupted}"
    return None


def sweep(work, check, prepare=lambda: None):
    prepare()
    work()
    tried = set()
    for count in itertools.count():
        prepare()
        error = interrupt(work, tried)
        assert check(), error
        if not error:
            assert count > 100, count
            return print(f"{work.__name__}: {count}")


def in_thread(work):
    results = []
    (thread := threading.Thread(target=lambda: results.append(work()))).start()
    thread.join()
    return results[0]


def sweep_mutex():
    mutex, other = gpudibs.Mutex("m", wait=0), gpudibs.Mutex("m")
    seen = []

    def is_free():
        return in_thread(lambda: other.acquire(False) and not other.release())

    def nobody_waits():
        with open(f"{os.environ['GPUDIBS_DIR']}/mutexes/{os.geteuid()}.m", "rb") as file:
            return not any(memoryview(file.read(4096)[128:]).cast("Q")[1::4])

    def hold():
        with mutex:
            seen.append(mutex.owner_died)

    def leave_a_death():
        seen.clear()
        other.acquire()
        other.abandon()

    def time_out():
        try:
            hold()
        except gpudibs.Timeout:
            return

    sweep(hold, is_free)
    sweep(hold, lambda: is_free() and (other.owner_died or seen == [True]), leave_a_death)
    held = threading.Event()
    holder = threading.Thread(target=lambda: (other.acquire(), held.set(), time.sleep(600)))
    holder.daemon = True
    holder.start()
    held.wait()
    sweep(time_out, nobody_waits)


def claims():
    return glob.glob(f"{os.environ['GPUDIBS_DIR']}/claims/*.json")


def sweep_lease():
    def state():
        return dict(os.environ), claims(), list(gpudibs._lease._exporting)

    def hold():
        with gpudibs.lease(1, wait=0):
            pass

    def time_out():
        try:
            hold()
        except gpudibs.Timeout:
            return

    before = state()
    sweep(hold, lambda: state() == before)
    with gpudibs.lease(1, export=False):
        before = state()
        sweep(time_out, lambda: state() == before)


def sweep_guard():
    def state():
        return os.listdir("/proc/self/task"), list(map(signal.getsignal, signal.valid_signals()))

    def settles():
        deadline = time.monotonic() + 30
        while state() != before and time.monotonic() < deadline:
            time.sleep(0.001)
        return state() == before

    def watch():
        with gpudibs.guard(gpu_ids=0, on_intruder="error"):
            pass

    before = state()
    sweep(watch, settles)


globals()[f"sweep_{sys.argv[1]}"]()
