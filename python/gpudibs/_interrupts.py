"""Ctrl-C: waits that heed it, and clean-up that survives it."""

from __future__ import annotations

import _thread
import functools
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._library import check

Method = TypeVar("Method", bound=Callable[..., Any])

# The library's waits outlast signals, and a signal may go to another thread than the one asleep.
SLICE_S = 0.1

_latest = threading.local()


def slice_s(deadline: float) -> float:
    return max(0.0, min(SLICE_S, deadline - time.monotonic()))


def in_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


class Latch:
    """Opens once. Unlike threading.Event, it has no state that an exception could leave torn."""

    def __init__(self) -> None:
        self.is_open = False
        self._lock = threading.Lock()
        self._lock.acquire()

    def open(self) -> None:
        if not self.is_open:
            self.is_open = True
            self._lock.release()

    def wait(self) -> None:
        while not self.is_open:
            self._lock.acquire(timeout=SLICE_S)


def call_aside(call: Callable[[], int]) -> None:
    """Makes a call that a driver can hold up in a thread, which an interruption leaves behind."""
    done, failures = Latch(), []

    def work() -> None:
        try:
            check(call())
        except BaseException as failure:
            failures.append(failure)
        done.open()

    if not in_main_thread():
        work()
    else:
        try:
            _thread.start_new_thread(work, ())
        except RuntimeError:  # Python is exiting, or has no thread to give.
            work()
    done.wait()
    if failures:
        raise failures.pop()


class _WatchedExit:
    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        if instance is None:
            return self.method
        bound = functools.partial(self.method, instance)
        _latest.exit = weakref.ref(bound)
        return bound


def watched(method: Method) -> Method:
    """Marks the __exit__ of a class whose __enter__ calls backstop()."""
    return cast(Method, _WatchedExit(method))


def backstop(instance: object, clean_up: Callable[[], object]) -> object:
    """Has clean_up() called as the with statement ends, unless the result has been dropped.

    An exception from a signal handler can land before the first line of __exit__, where no try
    block reaches. But the statement fetches __exit__ before it calls __enter__, holds the only
    reference to it, and lets go of that however it ends.
    """
    bound = getattr(_latest, "exit", lambda: None)()
    _latest.exit = lambda: None
    if bound is None or bound.args[0] is not instance:
        return None
    here = os.getpid(), threading.get_ident()

    def ended(_: object) -> None:
        if here == (os.getpid(), threading.get_ident()):
            clean_up()

    return weakref.ref(bound, ended)
