"""The machine-wide mutex."""

from __future__ import annotations

import errno
import os
import threading
import time

from . import _arguments
from ._arguments import Duration
from ._errors import UsageError, error_for
from ._interrupts import backstop, slice_s, watched
from ._library import Handle, check, last_error, library

_FIFO, _ALL_USERS = 1 << 0, 1 << 1
_OWNER_DIED = 1


class _Turn:
    """One thread's wait for a mutex, and the hold that follows."""

    def __init__(self, mutex: Mutex) -> None:
        self.mutex, self.pid = mutex, os.getpid()
        self.handle = mutex._handle.share()
        self.codes = [-errno.ETIMEDOUT]
        self.backstop: object = None

    def wait(self, timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        while True:
            timeout_ns = int(slice_s(deadline) * 1e9)
            # With no bytecode between the call and the record of its result.
            self.codes[:] = map(library().gpudibs_mutex_wait, [self.handle.pointer], [timeout_ns])
            if self.codes[0] != -errno.ETIMEDOUT:
                self.handle.check(self.codes[0])
                return True
            if time.monotonic() >= deadline or self.mutex._handle.pointer is None:
                return False

    def end(self, *, as_death: bool = False) -> None:
        """May be cut short anywhere, and called again."""
        if self.codes[0] == -errno.ETIMEDOUT:
            library().gpudibs_mutex_withdraw(self.handle.pointer)
        elif self.codes[0] >= 0 and self.pid == os.getpid():
            if as_death:
                library().gpudibs_mutex_abandon(self.handle.pointer)
            else:
                library().gpudibs_mutex_unlock(self.handle.pointer)
        self.handle.close()
        if _thread.turns.get(self.mutex) is self:
            del _thread.turns[self.mutex]
        self.backstop = None

    def abort(self) -> None:
        """News of a death, which nobody here may have seen, is left for the next holder."""
        self.end(as_death=self.codes[0] == _OWNER_DIED)


class _Thread(threading.local):
    def __init__(self) -> None:
        # These keep a mutex open while it is held, whoever closes it or lets go of it.
        self.turns: dict[Mutex, _Turn] = {}


_thread = _Thread()


class Mutex:
    """A named mutex for the threads and processes of a machine, which no death wedges.

    It is not reentrant, and only the thread that holds it can release it.

    wait: how long `with` waits before it raises Timeout; by default for ever.
    fifo: let no later comer overtake our waits.
    all_users: the mutex of this name that all users share, and not the caller's own.
    """

    def __init__(
        self,
        name: str,
        *,
        wait: Duration | None = None,
        fifo: bool = False,
        all_users: bool = False,
    ) -> None:
        self.name = name
        #: Whether the holder before the latest one in this process died holding it.
        self.owner_died = False
        self._wait_s = _arguments.seconds("wait", wait)
        self._flags = (_FIFO if fifo else 0) | (_ALL_USERS if all_users else 0)
        self._open()

    def _open(self) -> None:
        name = _arguments.text("name", self.name)
        self._in_with: list[int] = []  # Threads.
        self._handle = Handle("mutex", library().gpudibs_mutex_close)
        check(library().gpudibs_mutex_open(name, self._flags, self._handle.out()))

    def _acquire(self, timeout_s: float, *, scoped: bool) -> bool:
        turn = _Turn(self)
        try:
            if scoped:
                turn.backstop = backstop(self, turn.abort)
            if not turn.wait(timeout_s):
                turn.end()
                if self._handle.pointer is None:
                    self._handle.check(-errno.EINVAL)
                return False
            _thread.turns[self] = turn
            self.owner_died = turn.codes[0] == _OWNER_DIED
            return True
        except BaseException:
            turn.abort()
            raise

    def acquire(self, blocking: bool = True, timeout: Duration | None = None) -> bool:
        """Returns whether the mutex is now held, as threading.Lock does."""
        if blocking not in (True, False):
            raise TypeError(f"blocking takes True or False; for a limit, use timeout={blocking!r}")
        timeout_s = _arguments.seconds("timeout", None if timeout == -1 else timeout)
        return self._acquire(timeout_s if blocking else 0, scoped=False)

    def _release(self, *, as_death: bool) -> None:
        turn = _thread.turns.get(self)
        if turn and turn.pid == os.getpid():
            turn.end(as_death=as_death)
        elif as_death:
            self._handle.check(library().gpudibs_mutex_abandon(self._handle.pointer))
        else:
            self._handle.check(library().gpudibs_mutex_unlock(self._handle.pointer))

    def release(self) -> None:
        """Releases the mutex, which the calling thread must hold."""
        self._release(as_death=False)

    def abandon(self) -> None:
        """The same, for work that is left half done: the next holder sees `owner_died`."""
        self._release(as_death=True)

    def close(self) -> None:
        """Abandons this thread's hold, and ends other threads' waits, but not their holds."""
        self._handle.close()
        if turn := _thread.turns.get(self):
            turn.end(as_death=True)

    def __enter__(self) -> Mutex:
        if not self._acquire(self._wait_s, scoped=True):
            raise error_for(errno.ETIMEDOUT, f"{last_error()} after {self._wait_s:g} s")
        self._in_with.append(threading.get_ident())
        return self

    @watched
    def __exit__(self, *_: object) -> None:
        if turn := _thread.turns.get(self):
            turn.end()
        if threading.get_ident() in self._in_with:
            self._in_with.remove(threading.get_ident())
        elif not turn:
            raise UsageError(
                f"the mutex {self.name!r} stays held, since another thread began this with "
                "statement; begin and end it in one thread"
            )

    def __getstate__(self) -> tuple[str, float, int]:
        return self.name, self._wait_s, self._flags

    def __setstate__(self, state: tuple[str, float, int]) -> None:
        self.name, self._wait_s, self._flags = state
        self.owner_died = False
        self._open()

    def __repr__(self) -> str:
        return f"gpudibs.Mutex({self.name!r})"
