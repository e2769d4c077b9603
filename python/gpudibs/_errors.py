"""What the package raises."""

from __future__ import annotations

import errno
from collections.abc import Hashable

from ._records import Event


class Error(Exception):
    """The base of the others. `errno` is the C library's code, if that is what failed."""

    errno: int | None = None


class UsageError(Error, ValueError):
    """A bad argument, or a call that makes no sense now."""


class Timeout(Error, TimeoutError):
    """GPUs or a mutex stayed busy, or a driver did not answer."""

    # OSError's own would not survive a pickle.
    errno: int | None = None


class Unavailable(Error):
    """This machine can never meet the request."""


class RuntimeStarted(Error):
    """A GPU runtime in this process has read its mask, and uses other GPUs."""


class IsolationError(Error):
    """A guard saw what its policy forbids."""

    def __init__(self, event: Event) -> None:
        super().__init__(event)
        self.event = event

    def __str__(self) -> str:
        return str(self.event)


class WorkerDied(Error):
    """A worker exited with a status other than 0, or a signal ended it."""

    def __init__(self, event: Event, group: Hashable = None) -> None:
        super().__init__(event)
        self.event, self.group, self.pid = event, group, event.pid

    def __str__(self) -> str:
        return str(self.event)


class IsolationWarning(RuntimeWarning):
    """Something that keeps a verdict from being clean, or a lost lease."""


_KINDS: dict[int, type[Error]] = {
    errno.EINVAL: UsageError,
    errno.ENAMETOOLONG: UsageError,
    errno.EDEADLK: UsageError,
    errno.ETIMEDOUT: Timeout,
    errno.ETIME: Timeout,
    errno.ENODEV: Unavailable,
    errno.EALREADY: RuntimeStarted,
}


def error_for(number: int, message: str) -> Error:
    error = _KINDS.get(number, Error)(message)
    error.errno = number
    return error
