"""Containers, and the releases of PyTorch that run in them."""

import contextlib
import functools
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from container import PATIENCE_S, UNSHARE, Container

PYTHONS = [Path(sys.executable), Path(sys.prefix, "pytorch-2.8/bin/python")]
OVERFILL = "import torch; torch.empty(32 << 20, dtype=torch.uint8).share_memory_()"


@pytest.fixture(scope="session")
def open_container(prefix, tmp_path_factory):
    probe = [*UNSHARE, "--mount-proc", "mount", "-t", "tmpfs", "tmpfs", "/dev/shm"]
    refusal = subprocess.run(probe, capture_output=True, text=True, timeout=PATIENCE_S)
    if refusal.returncode != 0:
        pytest.skip(f"cannot give the job namespaces of its own: {refusal.stderr.strip()}")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    return lambda: contextlib.closing(Container(tmp_path_factory.mktemp("box"), "16m"))


@pytest.fixture
def box(open_container):
    """A container with 16 MiB in /dev/shm."""
    with open_container() as container:
        yield container


@pytest.fixture(scope="session")
def exact(open_container):
    """The options with which no worker's death is missed on this kernel."""
    with open_container() as container:
        job = container.supervise("sh", "-c", "sleep 0.3; true")
        assert job.wait() == 0
        return [] if job.report["exit_source"] in ("pidfd", "connector") else ["--trace"]


@pytest.fixture(scope="session")
def python_that_gets(open_container):
    """Finds a PyTorch by what a full /dev/shm does to it: "SIGBUS" or "ENOSPC"."""

    @functools.cache
    def fate_of(python):
        with open_container() as container:
            job = container.start("sh", "-c", '"$@"; echo $?', "sh", python, "-c", OVERFILL)
            job.wait()
            if job.out == "135\n":
                return "SIGBUS"
            assert "unable to allocate shared memory" in job.err
            return "ENOSPC"

    def find(fate):
        for python in PYTHONS:
            if python.exists() and fate_of(python) == fate:
                return python
        assert not all(map(Path.exists, PYTHONS)), f"neither release gets {fate}"
        pytest.skip(f"no PyTorch here gets {fate}; with micromamba, a new environment has both")

    return find
