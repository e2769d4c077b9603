"""libgpudibs, and the life of its objects."""

from __future__ import annotations

import ctypes
import errno
import functools
import json
import os
import sys
import weakref
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from ._errors import Error, UsageError, error_for
from ._messages import reword
from ._records import Event, Snapshot

SONAME = "libgpudibs.so.0"

# The result, and then the arguments.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "last_error": (c_char_p,),
    "context_new": (c_int, c_void_p),
    "snapshot_take": (c_int, c_void_p, c_void_p),
    "snapshot_free": (None, c_void_p),
    "snapshot_get_json": (c_char_p, c_void_p),
    "gpu_get_index": (c_int, c_void_p),
    "monitor_start": (c_int, c_void_p, c_int64, c_void_p),
    "monitor_free": (None, c_void_p),
    "monitor_get_fd": (c_int, c_void_p),
    "monitor_get_latest": (c_int, c_void_p, c_void_p),
    "request_new": (c_int, c_void_p),
    "request_free": (None, c_void_p),
    "request_set_gpus": (c_int, c_void_p, c_uint),
    "request_set_gpu_ids": (c_int, c_void_p, c_char_p),
    "request_set_vendor": (c_int, c_void_p, c_char_p),
    "request_set_model": (c_int, c_void_p, c_char_p),
    "request_set_min_memory": (c_int, c_void_p, c_uint64),
    "request_set_share": (c_int, c_void_p, c_uint64),
    "request_set_ignore_mask": (c_int, c_void_p, c_int),
    "request_set_export": (c_int, c_void_p, c_char_p),
    "request_set_note": (c_int, c_void_p, c_char_p),
    "request_set_for_children": (c_int, c_void_p, c_int),
    "request_tolerate": (c_int, c_void_p, c_char_p),
    "lease_enqueue": (c_int, c_void_p, c_void_p, c_void_p),
    "lease_wait": (c_int, c_void_p, c_int64),
    "lease_release": (None, c_void_p),
    "lease_get_id": (c_char_p, c_void_p),
    "lease_get_gpu": (c_void_p, c_void_p, c_size_t),
    "lease_get_snapshot": (c_void_p, c_void_p),
    "lease_get_variable": (c_char_p, c_void_p, c_size_t),
    "lease_check": (c_int, c_void_p),
    "event_free": (None, c_void_p),
    "event_get_json": (c_char_p, c_void_p),
    "event_affects_verdict": (c_int, c_void_p),
    "guard_start": (c_int, c_void_p, c_void_p, c_int, c_void_p),
    "guard_start_on_lease": (c_int, c_void_p, c_void_p),
    "guard_get_fd": (c_int, c_void_p),
    "guard_next_event": (c_int, c_void_p, c_void_p),
    "guard_get_verdict": (c_int, c_void_p),
    "guard_stop": (c_int, c_void_p),
    "guard_get_report": (c_char_p, c_void_p),
    "guard_free": (None, c_void_p),
    "workers_new": (c_int, c_void_p),
    "workers_free": (None, c_void_p),
    "workers_add": (c_int, c_void_p, c_uint64, c_void_p, c_size_t),
    "workers_forget": (c_int, c_void_p, c_uint64),
    "workers_get_fd": (c_int, c_void_p),
    "workers_check": (c_int, c_void_p, c_void_p, c_void_p),
    "worker_install_handlers": (c_int, c_uint),
    "worker_set_parent": (c_int, c_int),
    "worker_register_segment": (c_int, c_char_p),
    "worker_unregister_segment": (c_int, c_char_p),
    "shm_create": (c_int, c_size_t, c_uint, c_void_p),
    "shm_open": (c_int, c_char_p, c_uint, c_void_p),
    "shm_hand_over": (c_int, c_void_p, c_int),
    "shm_close": (None, c_void_p),
    "shm_get_name": (c_char_p, c_void_p),
    "shm_get_data": (c_void_p, c_void_p),
    "shm_get_size": (c_size_t, c_void_p),
    "shm_reclaim": (c_int,),
    "mutex_open": (c_int, c_char_p, c_uint, c_void_p),
    "mutex_wait": (c_int, c_void_p, c_int64),
    "mutex_withdraw": (None, c_void_p),
    "mutex_unlock": (c_int, c_void_p),
    "mutex_abandon": (c_int, c_void_p),
    "mutex_close": (None, c_void_p),
}

# The weak references whose callbacks free what handles own.
_endings: dict[object, object] = {}


class _Library(ctypes.CDLL):
    def __getitem__(self, name: str) -> Any:
        function = super().__getitem__(name)
        function.restype, *function.argtypes = SIGNATURES[name.removeprefix("gpudibs_")]
        return function

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("gpudibs_"):
            raise AttributeError(name)
        return super().__getattr__(name)


@functools.cache
def library() -> _Library:
    """The copy in the package, or else the system's."""
    folders = sys.modules[__name__.partition(".")[0]].__path__
    copies = [os.path.join(folder, SONAME) for folder in folders]
    # It has to outlast the modules, or what is still open at exit would not be freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_endings))
    try:
        return _Library(next(filter(os.path.exists, copies), SONAME))
    except OSError as error:
        raise Error(f"cannot load {error}; install the package with pip") from None


@functools.cache
def context() -> c_void_p:
    pointer = c_void_p()
    check(library().gpudibs_context_new(ctypes.byref(pointer)))
    return pointer


def last_error() -> str:
    return reword(library().gpudibs_last_error().decode(errors="replace"))


def check(code: int) -> int:
    if code < 0:
        raise error_for(-code, last_error() or os.strerror(-code))
    return code


class Handle:
    """Owns an object of the library, which is freed with the last reference to `pointer`.

    A call that is under way has such a reference, so any thread may close a handle at any time.
    The freeing runs no bytecode, so no exception can cut it short. `pointer` must never be put in
    a local variable, where a traceback would keep it.
    """

    pointer: c_void_p | None = None

    def __init__(self, what: str, free: Callable[[c_void_p], None] | None) -> None:
        self.what = what
        if free:
            address, key = c_void_p(), object()
            self.pointer = c_void_p.from_buffer(address)
            # Each callback is given the reference, which it takes for a default.
            _endings[key] = (
                weakref.ref(self.pointer, functools.partial(next, map(free, [address]))),
                weakref.ref(self.pointer, functools.partial(_endings.pop, key)),
            )

    def out(self) -> object:
        """The argument through which a constructor gives the object."""
        return ctypes.byref(self.pointer)  # type: ignore[arg-type]

    def share(self) -> Handle:
        """Another owner of the same object."""
        other = Handle(self.what, None)
        other.pointer = self.pointer
        return other

    def close(self) -> None:
        self.pointer = None

    def check(self, code: int) -> int:
        """For a call on the object, which takes a closed one for a null pointer."""
        if code == -errno.EINVAL and self.pointer is None:
            raise UsageError(f"the {self.what} is closed")
        return check(code)


def read_snapshot(pointer: object) -> Snapshot:
    return Snapshot(json.loads(library().gpudibs_snapshot_get_json(pointer)))


def read_event(handle: Handle) -> Event:
    return Event(json.loads(library().gpudibs_event_get_json(handle.pointer)))
