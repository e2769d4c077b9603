"""Snapshots: one now, or one after another in the background."""

from __future__ import annotations

import errno
import select
import time
from collections.abc import Iterator

from . import _arguments
from ._arguments import Duration
from ._errors import UsageError, error_for
from ._interrupts import call_aside, slice_s
from ._library import Handle, check, context, library, read_snapshot
from ._records import Snapshot


def snapshot() -> Snapshot:
    """Looks at the machine, as gpudibs status does."""
    taken = Handle("snapshot", library().gpudibs_snapshot_free)
    call_aside(lambda: library().gpudibs_snapshot_take(context(), taken.out()))
    return read_snapshot(taken.pointer)


class Monitor:
    """Takes a snapshot now and at every interval, in the background. Iterating gives each."""

    def __init__(self, interval: Duration = 1) -> None:
        interval_ns = int(min(_arguments.seconds("interval", interval), 1e9) * 1e9)
        self._handle = Handle("monitor", library().gpudibs_monitor_free)
        check(library().gpudibs_monitor_start(context(), interval_ns, self._handle.out()))

    def fileno(self) -> int:
        """Readable from a new result until latest() or wait() has been called."""
        return self._handle.check(library().gpudibs_monitor_get_fd(self._handle.pointer))

    def latest(self) -> Snapshot | None:
        """Never waits. It is None before the first, and raises if the latest attempt failed."""
        taken = Handle("snapshot", library().gpudibs_snapshot_free)
        code = library().gpudibs_monitor_get_latest(self._handle.pointer, taken.out())
        if code == -errno.EAGAIN:
            return None
        self._handle.check(code)
        return read_snapshot(taken.pointer)

    def wait(self, timeout: Duration | None = None) -> Snapshot:
        """The latest snapshot, once there is one that has not been fetched."""
        timeout_s = _arguments.seconds("timeout", timeout)
        deadline = time.monotonic() + timeout_s
        while True:
            poll = select.poll()
            poll.register(self.fileno(), select.POLLIN)
            if poll.poll(slice_s(deadline) * 1000) and (taken := self.latest()):
                return taken
            if time.monotonic() >= deadline:
                raise error_for(errno.ETIMEDOUT, f"there was no new snapshot in {timeout_s:g} s")

    def __iter__(self) -> Iterator[Snapshot]:
        while True:
            try:
                yield self.wait()
            except UsageError:
                if self._handle.pointer is not None:
                    raise
                return

    def close(self) -> None:
        self._handle.close()

    def __enter__(self) -> Monitor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
