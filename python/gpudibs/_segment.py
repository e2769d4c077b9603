"""Shared memory that is reserved up front, and cannot leak."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import mmap
import os
from collections.abc import Callable
from ctypes import c_char, c_int, c_size_t, c_void_p
from typing import Any, NoReturn

from . import _arguments
from ._arguments import Pid
from ._errors import UsageError, error_for
from ._library import Handle, check, library

_ADOPT = 1 << 0
_MREMAP_MAYMOVE, _MREMAP_FIXED = 1, 2


@functools.cache
def _mremap() -> Any:
    signature = c_void_p, c_void_p, c_size_t, c_size_t, c_int, c_void_p
    return ctypes.CFUNCTYPE(*signature, use_errno=True)(("mremap", ctypes.CDLL(None)))


class Segment(mmap.mmap):
    """Zeroed shared memory of `size` bytes, or text such as "512M", as an mmap object.

    A full /dev/shm is an error here, and not a SIGBUS later. The process that makes it owns it.
    Its name goes when the owner closes it or dies, and the memory when nobody has it open.
    A pickle holds the name, and opens the segment when it is loaded.
    """

    name: str
    _handle: Handle

    def __new__(cls, size: int | str) -> Segment:
        size = _arguments.size("size", size)
        return cls._map(lambda out: library().gpudibs_shm_create(size, 0, out))

    def __init__(self, size: int | str) -> None:
        pass

    @classmethod
    def open(cls, name: str, *, adopt: bool = False) -> Segment:
        """The segment that another process has made. With `adopt`, this one becomes its owner."""
        encoded, flags = _arguments.text("name", name), _ADOPT if adopt else 0
        return cls._map(lambda out: library().gpudibs_shm_open(encoded, flags, out))

    @classmethod
    def _map(cls, construct: Callable[[object], int]) -> Segment:
        """mmap counts its views, so it gets a mapping of its own, which can outlast the handle."""
        handle = Handle("segment", library().gpudibs_shm_close)
        try:
            check(construct(handle.out()))
            size = library().gpudibs_shm_get_size(handle.pointer)
            self = super().__new__(cls, -1, size, mmap.MAP_PRIVATE)
            source = library().gpudibs_shm_get_data(handle.pointer)
            target = ctypes.addressof(c_char.from_buffer(self))
            if _mremap()(source, 0, size, _MREMAP_MAYMOVE | _MREMAP_FIXED, target) != target:
                code = ctypes.get_errno()
                raise error_for(code, f"cannot map the segment: {os.strerror(code)}")
            self.name = os.fsdecode(library().gpudibs_shm_get_name(handle.pointer))
            self._handle = handle
            return self
        except BaseException:
            handle.close()
            raise

    @property
    def buf(self) -> memoryview:
        """A new view of all of it."""
        if self._handle.pointer is None:
            raise UsageError("the segment is closed")
        return memoryview(self)

    @property
    def size(self) -> int:  # type: ignore[override]
        """In bytes."""
        return len(self)

    def hand_over(self, pid: Pid) -> None:
        """Makes another process the owner, so that this one can close it or die at once."""
        pid = _arguments.process_id(pid)
        self._handle.check(library().gpudibs_shm_hand_over(self._handle.pointer, pid))

    def close(self) -> None:
        """Views and arrays that are left stay valid, and keep the memory with the object."""
        self._handle.close()
        with contextlib.suppress(BufferError):
            super().close()

    def resize(self, newsize: int) -> NoReturn:
        raise UsageError("a segment cannot be resized; make another")

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self).open, (self.name,)

    def __repr__(self) -> str:
        state = "closed" if self._handle.pointer is None else f"{len(self)} bytes"
        return f"<gpudibs.Segment {self.name!r}, {state}>"


def reclaim_segments() -> int:
    """Removes this user's segments whose owners have died, and returns how many."""
    return check(library().gpudibs_shm_reclaim())
