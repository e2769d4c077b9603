import contextlib
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import Machine  # noqa: E402


@pytest.fixture
def simulate():
    """Starts a machine, such as simulate("4xh100", "--fault", "hidden"), for this test."""
    with contextlib.ExitStack() as stack:

        def start(name, *arguments):
            # Not tmp_path, which other users cannot reach.
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpudibs-")))
            directory.chmod(0o777)
            return Machine(stack, directory, ["--machine", name, *arguments])

        yield start
