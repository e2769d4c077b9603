"""These tests change the whole machine, so they run one at a time, and only in scripts/guest."""

import contextlib
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "e2e"))

from harness import IN_GUEST, Machine


@pytest.fixture(autouse=True)
def machine():
    if not IN_GUEST:
        pytest.skip("only under make test-kernel")
    directory = Path(tempfile.mkdtemp(prefix="gpudibs-"))
    directory.chmod(0o777)
    with contextlib.ExitStack() as stack:
        yield Machine(stack, directory, ["--machine", "1xh100"])
