"""For data loaders: the parent's watchdog, and a worker's handlers."""

from __future__ import annotations

import ctypes
import errno
import itertools
import sys
from collections.abc import Hashable, Iterable
from typing import Union

from . import _arguments
from ._arguments import Pid
from ._errors import UsageError, WorkerDied
from ._library import Handle, check, library, read_event

Children = Union[Pid, Iterable[Pid]]


class Workers:
    """A watchdog for children of this process, given as pids or processes. It never reaps one."""

    def __init__(self, pids: Children = ()) -> None:
        self._handle = Handle("watchdog", library().gpudibs_workers_free)
        self._numbers: dict[Hashable, int] = {}
        self._counter = itertools.count()
        check(library().gpudibs_workers_new(self._handle.out()))
        self.add(pids)

    def add(self, pids: Children, group: Hashable = None) -> None:
        """Watches all of them, or none. A group is any key, such as a loader's name."""
        children = [_arguments.process_id(child) for child in _arguments.one_or_many(pids)]
        number = self._numbers.setdefault(group, next(self._counter))
        if children:
            array = (ctypes.c_int * len(children))(*children)
            code = library().gpudibs_workers_add(self._handle.pointer, number, array, len(array))
            self._handle.check(code)

    def forget(self, group: Hashable = None) -> None:
        """Stops watching a group, as before shutting it down, and drops its unread deaths."""
        if (number := self._numbers.pop(group, None)) is None:
            raise UsageError(f"there is no group {group!r}")
        code = library().gpudibs_workers_forget(self._handle.pointer, number)
        if code != -errno.ENOENT:  # The library knows of no group that is empty.
            self._handle.check(code)

    def check(self) -> None:
        """Raises WorkerDied for one death that has not been told yet, if any. Never waits."""
        found, number = Handle("event", library().gpudibs_event_free), ctypes.c_uint64()
        look = library().gpudibs_workers_check
        if self._handle.check(look(self._handle.pointer, ctypes.byref(number), found.out())):
            groups = {known: group for group, known in self._numbers.copy().items()}
            raise WorkerDied(read_event(found), groups.get(number.value))

    def fileno(self) -> int:
        """Readable when check() may have something to tell."""
        return self._handle.check(library().gpudibs_workers_get_fd(self._handle.pointer))

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def worker_init(worker_id: object = None) -> None:
    """In a worker: on SIGSEGV, SIGBUS or SIGTERM, remove its segments before it dies.

    SIGTERM from the parent is then an exit with 0. It can be a DataLoader's worker_init_fn, or a
    Pool's initializer, and ignores its argument.
    """
    # A fork server's worker is not the child of the process that asked for it.
    multiprocessing = sys.modules.get("multiprocessing")
    parent = multiprocessing and multiprocessing.parent_process()
    check(library().gpudibs_worker_set_parent(parent.pid if parent else 0))
    check(library().gpudibs_worker_install_handlers(0))


def register_segment(name: str) -> None:
    """Has worker_init()'s handlers also remove a segment that is no Segment, by its name."""
    check(library().gpudibs_worker_register_segment(_arguments.text("name", name)))


def unregister_segment(name: str) -> None:
    """Takes register_segment() back."""
    check(library().gpudibs_worker_unregister_segment(_arguments.text("name", name)))
