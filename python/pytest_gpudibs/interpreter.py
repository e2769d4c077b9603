"""Starting the interpreter for a test, and seeing it end."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, Any, NamedTuple

from .order import Order, receive

# How long it may take over its teardown after Ctrl-C.
GRACE_S = 10

# Before anything slow, it ties its life to ours, since the lease ends with us.
BOOT = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import ctypes, json, os
parent, sys.path[:], fds = json.loads(sys.argv[1])
ctypes.CDLL(None).prctl(1, ctypes.c_ulong(9))  # PR_SET_PDEATHSIG, SIGKILL
if os.getppid() == parent:
    from pytest_gpudibs.inside import main
    sys.exit(main(*fds))
"""


class Outcome(NamedTuple):
    status: int
    news: list[tuple[str, Any]]
    #: The output that no report has, by the name of its section.
    output: dict[str, str]
    #: What ended our wait, if the interpreter did not.
    interruption: BaseException | None

    @property
    def ending(self) -> str:
        if self.status >= 0:
            return f"exited with {self.status}"
        with contextlib.suppress(ValueError):
            return f"died of {signal.Signals(-self.status).name}"
        return f"died of signal {-self.status}"


def _read(fd: int) -> str:
    return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")


def _read_captured(line: socket.socket) -> dict[str, str]:
    line.setblocking(False)
    try:
        fds = socket.recv_fds(line, 1, 2)[1]
    except BlockingIOError:
        return {}
    with contextlib.ExitStack() as stack:
        for fd in fds:
            stack.callback(os.close, fd)
        return dict(zip(("Captured stdout", "Captured stderr"), map(_read, fds)))


def _see_out(child: subprocess.Popen[bytes]) -> BaseException | None:
    try:
        child.wait()
        return None
    except KeyboardInterrupt:
        # wait() has given it a moment to act on the terminal's own signal.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(GRACE_S)
        raise
    except BaseException as interruption:  # Such as pytest-timeout's.
        return interruption
    finally:
        child.kill()
        child.wait()


def run(order: Order, directory: Path, environment: dict[str, str], *, captured: bool) -> Outcome:
    with contextlib.ExitStack() as stack:
        files: list[IO[bytes]] = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        given, news, errors = files
        line, far_end = (stack.enter_context(end) for end in socket.socketpair())
        pickle.dump(order, given)
        given.seek(0)

        fds = given.fileno(), news.fileno(), far_end.fileno()
        boot = json.dumps([os.getpid(), list(map(str, sys.path)), fds])
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        child = subprocess.Popen(
            [sys.executable, *flags, "-c", BOOT, boot],
            cwd=directory,
            env=environment,
            pass_fds=fds,
            stderr=errors if captured else None,
        )
        interruption = _see_out(child)
        output = {**_read_captured(line), "The interpreter's stderr": _read(errors.fileno())}
        return Outcome(child.returncode, list(receive(news)), output, interruption)
