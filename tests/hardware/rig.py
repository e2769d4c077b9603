"""The machine's first GPU, which nobody else may use meanwhile."""

import importlib.util
import itertools
import os
import shutil
import sys
from pathlib import Path

import pytest
from harness import Machine

# The script `run` says which runtime to drive.
VENDOR = os.environ.get("GPUDIBS_TEST_VENDOR", "nvidia")
SIMULATED = "GPUDIBS_SIM" in os.environ
MASK = {"nvidia": "CUDA_VISIBLE_DEVICES", "amd": "HIP_VISIBLE_DEVICES"}[VENDOR]

needs_torch = pytest.mark.skipif(
    SIMULATED or not importlib.util.find_spec("torch"), reason="there is no PyTorch for this GPU"
)


def only_on(vendor):
    return pytest.mark.skipif(vendor != VENDOR, reason=f"the GPU is not {vendor}'s")


class RealMachine(Machine):
    def __init__(self, stack, directory):
        self.stack, self.directory, self.numbers = stack, directory, itertools.count()
        self.entrance = []
        self.env = {**os.environ, "GPUDIBS_DIR": str(directory / "state"), MASK: "0"}
        self.program = shutil.copy(Path(__file__).with_name("tenant.py"), directory)

    def tenant(self, steps):
        return sys.executable, "-IS", self.program, *steps.split()

    def visit(self, steps="context allocate ready hold", **options):
        return self.start(*self.tenant(steps), **options).await_text("ready")


def outcome(job):
    """A card that is held at its power limit is no fault of ours."""
    status = job.finish()
    kinds = [event["kind"] for event in job.report["events"] if event["kind"] != "throttled"]
    return status, job.report["verdict"], kinds
