import contextlib
import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("rig")

from rig import Machine  # noqa: E402


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """Where machines are built. Unlike tmp_path, other users can reach it."""
    with tempfile.TemporaryDirectory(prefix="gpudibs-sim-test-") as name:
        os.chmod(name, 0o1777)
        monkeypatch.setenv("TMPDIR", name)
        monkeypatch.delenv("GPUDIBS_SIM", raising=False)
        yield Path(name).resolve()


@pytest.fixture
def boot(home):
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: Machine(stack, arguments, **options)
