"""Raising an exception in a with block, on behalf of another thread."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import threading
from types import FrameType

from . import _caller
from ._interrupts import SLICE_S, in_main_thread


def _free_signal() -> int | None:
    """signal.getsignal() would overlook a handler that C code has installed."""
    handler_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    for number in range(signal.SIGRTMAX - 1, signal.SIGRTMIN, -1):
        if not handler_of(number) and number not in blocked:
            return number
    return None


def _is_delicate(frame: FrameType | None) -> bool:
    """Whether an exception here would be swallowed, or would break off some clean-up."""
    module = str(frame and frame.f_globals.get("__name__"))
    if module.partition(".")[0] in ("asyncio", "weakref", "_weakrefset"):
        return True
    while frame and frame.f_code.co_name not in ("__del__", "__exit__"):
        frame = frame.f_back
    return frame is not None


class Alarm:
    """Belongs to the thread and the task that make it, and raises there once at most.

    The main thread is reached by a signal, which also ends a sleep. A task that is suspended is
    cancelled. Any other thread learns of the exception only by asking.
    """

    def __init__(self) -> None:
        #: Only while this is true is anything interrupted.
        self.armed = False
        self._errors: list[BaseException] = []
        self._first: BaseException | None = None
        self._thread, self._task = threading.get_ident(), _caller.current_task()
        self._pid = os.getpid()
        self._signal: int | None = None
        self._sending = threading.RLock()
        self._cancelled = False

    def listen(self) -> None:
        if in_main_thread() and (number := _free_signal()):
            self._signal = number
            signal.signal(number, self._handle_signal)

    def stop_listening(self) -> None:
        self.armed = False
        if self._pid == os.getpid():
            self._sending.acquire(timeout=SLICE_S * 10)  # For good, so that no more is sent.
        if self._signal and in_main_thread():
            if signal.getsignal(self._signal) in (self._handle_signal, signal.SIG_IGN):
                # Ignoring it discards one that is on its way, which would now be fatal.
                signal.signal(self._signal, signal.SIG_IGN)
                signal.signal(self._signal, signal.SIG_DFL)
            self._signal = None

    def set(self, error: BaseException) -> bool:
        """Returns whether it is the first, and so will be raised."""
        if self._first is not None:
            return False
        self._first = error
        self._errors.append(error)
        return True

    @property
    def can_interrupt(self) -> bool:
        """A block can outlast its task, as one that spans a notebook's cells does."""
        return not self._task.done() if self._task else bool(self._signal)

    @property
    def is_pending(self) -> bool:
        return bool(self._errors)

    def take(self) -> BaseException | None:
        try:
            return self._errors.pop()
        except IndexError:
            return None

    def ring(self) -> None:
        """To be repeated while it is pending, since the moment may be a bad one."""
        if not self.armed or not self._sending.acquire(blocking=False):
            return
        try:
            if self._signal and signal.getsignal(self._signal) == self._handle_signal:
                signal.pthread_kill(self._thread, self._signal)
            if self._task and not self._cancelled:
                with contextlib.suppress(RuntimeError):  # The loop is closed.
                    self._task.get_loop().call_soon_threadsafe(self._cancel)
        finally:
            self._sending.release()

    def _handle_signal(self, _: int, frame: FrameType | None) -> None:
        if not self.armed or self._cancelled or _is_delicate(frame):
            return
        if self._task in (None, _caller.current_task()) and (error := self.take()):
            raise error

    def _cancel(self) -> None:
        if self.armed and self._task and self.is_pending and not self._cancelled:
            self._cancelled = self._task.cancel()

    def take_back_cancellation(self, error: BaseException | None) -> bool:
        """Returns whether the block was left by a cancellation that was ours alone."""
        if not self._cancelled:
            return False
        others = getattr(self._task, "uncancel", lambda: 0)()
        return not others and isinstance(error, sys.modules["asyncio"].CancelledError)
