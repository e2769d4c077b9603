"""Gives each test that is marked gpus(n) a lease, and a new interpreter in which its mask holds.

The rest, and gpudibs itself, is imported only for such a test.

PYTEST_DONT_REWRITE, because the new interpreter imports this before pytest starts.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from gpudibs import Gpu

#: The name of the plugin that runs a marked test in its own interpreter.
INSIDE = "gpudibs-inside"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpudibs", "tests marked gpus(n)")
    wait = "fail a test that has not got its GPUs within this time, such as 10m"
    require = "fail, and do not skip, a test that needs more GPUs than the machine has"
    group.addoption("--gpudibs-wait", metavar="DURATION", help=wait)
    group.addoption("--gpudibs-require", action="store_true", help=require)
    parser.addini("gpudibs_wait", wait)
    parser.addini("gpudibs_require", require, type="bool")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "gpus(n=1, **options): run in a new interpreter, under gpudibs.lease(n, **options)",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if not item.get_closest_marker("gpus") or item.config.pluginmanager.has_plugin(INSIDE):
        return None

    from . import outside

    return outside.run_protocol(item, nextitem)


@pytest.fixture(scope="session")
def gpus(request: pytest.FixtureRequest) -> list[Gpu]:
    """The GPUs of a test that is marked gpus(n), in the order in which a runtime numbers them."""
    inside = request.config.pluginmanager.get_plugin(INSIDE)
    if not inside:
        pytest.fail("the gpus fixture is for tests marked @pytest.mark.gpus(n)", pytrace=False)
    return list(inside.order.gpus)
