"""A real CUDA or HIP program that needs no toolkit. It takes its steps from its arguments."""

import contextlib
import ctypes
import os
import sys
import time
import uuid

IS_HIP = os.environ.get("GPUDIBS_TEST_VENDOR") == "amd"
pointer = ctypes.c_uint64()
size = ctypes.c_size_t(1 << 30)


def load():
    if not IS_HIP:
        return ctypes.CDLL("libcuda.so.1")
    for directory in "", os.environ.get("ROCM_PATH", "/opt/rocm") + "/lib/":
        for suffix in ".7", ".6", ".5", "":
            with contextlib.suppress(OSError):
                return ctypes.CDLL(f"{directory}libamdhip64.so{suffix}")
    sys.exit("there is no libamdhip64; set ROCM_PATH")


def call(cuda_name, hip_name, *arguments):
    name = hip_name if IS_HIP else cuda_name
    if result := getattr(runtime, name)(*arguments):
        sys.exit(f"{name} failed with {result}")


def start():
    call("cuInit", "hipInit", 0)


def context():
    handle = ctypes.c_void_p()
    start()
    if IS_HIP:
        # It makes its queue at the first piece of work.
        call(None, "hipMalloc", ctypes.byref(handle), ctypes.c_size_t(4096))
        call(None, "hipMemset", handle, 0, ctypes.c_size_t(4096))
        call(None, "hipDeviceSynchronize")
    else:
        call("cuDevicePrimaryCtxRetain", None, ctypes.byref(handle), 0)
        call("cuCtxSetCurrent", None, handle)


def count():
    number = ctypes.c_int()
    call("cuDeviceGetCount", "hipGetDeviceCount", ctypes.byref(number))
    print(number.value, flush=True)


def identify():
    raw = ctypes.create_string_buffer(16)
    call("cuDeviceGetUuid_v2", "hipDeviceGetUuid", raw, 0)
    print(f"GPU-{raw.raw.decode() if IS_HIP else uuid.UUID(bytes=raw.raw)}", flush=True)


def allocate():
    call("cuMemAlloc_v2", "hipMalloc", ctypes.byref(pointer), size)


def fill():
    call("cuMemsetD8_v2", "hipMemset", pointer, 1, size)
    call("cuCtxSynchronize", "hipDeviceSynchronize")


def work():
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline:
        fill()


def churn():
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline:
        allocate()
        call("cuMemFree_v2", "hipFree", pointer)


STEPS = {
    "start": start,
    "context": context,
    "count": count,
    "identify": identify,
    "allocate": allocate,
    "manage": lambda: call("cuMemAllocManaged", "hipMallocManaged", ctypes.byref(pointer), size, 1),
    "fill": fill,
    "work": work,
    "churn": churn,
    "ready": lambda: print("ready", time.monotonic_ns(), flush=True),
    "hold": sys.stdin.readline,
    "linger": lambda: time.sleep(2),
    "daemonize": lambda: os._exit(0) if os.fork() else os.setsid(),
    "vanish": lambda: os._exit(0),
}

runtime = load()
if __name__ == "__main__":
    for step in sys.argv[1:]:
        STEPS[step]()
