"""The new interpreter: runs one test with its parent's options, and writes down what happens."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import socket
import sys
import warnings
from collections.abc import Generator
from typing import IO, Any

import pytest
from _pytest.config import create_terminal_writer

from . import INSIDE
from .order import Order, names_of, send

# The parent writes the reports, and has chosen the test. Some of these belong to other plugins.
OVERRIDES: dict[str, object] = {
    "pyargs": False,
    "lf": False,
    "failedfirst": False,
    "stepwise": False,
    "stepwise_skip": False,
    "stepwise_reset": False,
    "cacheclear": False,
    "xmlpath": None,
    "pastebin": None,
    "debug": None,
    "log_file": os.devnull,
    "numprocesses": 0,
    "dist": "no",
    "distload": False,
    "tx": [],
    "looponfail": False,
    "htmlpath": None,
    "report_log": None,
    "json_report": False,
    "cov_fail_under": 0,
}


class Inside:
    __name__ = INSIDE

    def __init__(self, order: Order, news: IO[bytes], line: socket.socket) -> None:
        self.order, self.news, self.line, self.pid = order, news, line, os.getpid()

    def tell(self, kind: str, content: object) -> None:
        # A test may fork, and its child come back here.
        if os.getpid() == self.pid:
            send(self.news, kind, content)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        self.config = config
        vars(config.option).update(OVERRIDES, basetemp=self.order.basetemp)
        getattr(config.known_args_namespace, "cov_report", {}).clear()
        config.args = [self.order.path]
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if reporter := config.pluginmanager.get_plugin("terminalreporter"):
            self.terminal = reporter._tw
            reporter._tw = create_terminal_writer(config, io.StringIO())

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        wanted = [item for item in items if names_of(item) == self.order.names][:1]
        yield
        items[:] = wanted

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.tell("trouble", report.longreprtext)

    def pytest_internalerror(self, excrepr: object) -> None:
        self.tell("trouble", str(excrepr))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        """Hands over the files that capture the output, which a crash would take with it."""
        if self.config.getoption("capture", None) == "fd":
            with contextlib.suppress(OSError):
                socket.send_fds(self.line, [b"."], [1, 2])
        self.line.close()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        hook = self.config.hook
        self.tell("report", hook.pytest_report_to_serializable(config=self.config, report=report))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            w = warning_message
            self.tell("warning", (str(w.message), w.category, w.filename, w.lineno))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if isinstance(excinfo.value, pytest.exit.Exception):
            self.tell("exit", (excinfo.value.msg, excinfo.value.returncode))
        elif excinfo.type is KeyboardInterrupt:
            self.tell("interrupt", None)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_exception_interact(self) -> Generator[None, Any, None]:
        """--pdb shows the failure through the terminal that is otherwise silent."""
        reporter = self.config.pluginmanager.get_plugin("terminalreporter")
        with pytest.MonkeyPatch.context() as patch:
            if reporter:
                patch.setattr(reporter, "_tw", self.terminal)
            yield


def main(order_fd: int, news_fd: int, line_fd: int) -> int:
    with open(order_fd, "rb") as file:
        order: Order = pickle.load(file)
    for fd in news_fd, line_fd:
        os.set_inheritable(fd, False)
    sys.argv = ["pytest", *order.arguments]
    with open(news_fd, "wb") as news, socket.socket(fileno=line_fd) as line:
        return pytest.main(order.arguments, [*order.plugins, Inside(order, news, line)])
