"""A real CUDA program that needs only the driver. It takes its steps from its arguments."""

import ctypes
import os
import sys
import time
import uuid

cuda = ctypes.CDLL("libcuda.so.1")
pointer = ctypes.c_uint64()
size = ctypes.c_size_t(1 << 30)


def call(name, *arguments):
    if result := getattr(cuda, name)(*arguments):
        sys.exit(f"{name} failed with {result}")


def context():
    handle = ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(handle), 0)
    call("cuCtxSetCurrent", handle)


def identify():
    raw = ctypes.create_string_buffer(16)
    call("cuDeviceGetUuid_v2", raw, 0)
    print(f"GPU-{uuid.UUID(bytes=raw.raw)}", flush=True)


def fill():
    call("cuMemsetD8_v2", pointer, 1, size)
    call("cuCtxSynchronize")


def work():
    deadline = time.monotonic() + 4
    while time.monotonic() < deadline:
        fill()


def churn():
    deadline = time.monotonic() + 4
    while time.monotonic() < deadline:
        call("cuMemAlloc_v2", ctypes.byref(pointer), size)
        call("cuMemFree_v2", pointer)


STEPS = {
    "context": context,
    "identify": identify,
    "allocate": lambda: call("cuMemAlloc_v2", ctypes.byref(pointer), size),
    "manage": lambda: call("cuMemAllocManaged", ctypes.byref(pointer), size, 1),
    "fill": fill,
    "work": work,
    "churn": churn,
    "ready": lambda: print("ready", time.monotonic_ns(), flush=True),
    "hold": sys.stdin.readline,
    "linger": lambda: time.sleep(2),
    "daemonize": lambda: os._exit(0) if os.fork() else os.setsid(),
    "vanish": lambda: os._exit(0),
}

for step in sys.argv[1:]:
    STEPS[step]()
