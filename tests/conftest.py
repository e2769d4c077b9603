"""Every test runs the product as installed, from a place that any user can read."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session", autouse=True)
def prefix():
    """The tree in $GPUDIBS_BUILD, installed and then moved, with its bin first on PATH."""
    build = Path(os.environ.get("GPUDIBS_BUILD", ROOT / "build"))
    top = Path(tempfile.mkdtemp(prefix="gpudibs-prefix-"))
    top.chmod(0o755)
    install = ["cmake", "--install", build, "--prefix", top / "first"]
    subprocess.run(install, check=True, stdout=subprocess.DEVNULL, umask=0o022)
    moved = (top / "first").rename(top / "moved")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(moved / "bin"), prepend=os.pathsep)
        yield moved
    shutil.rmtree(top)
