"""The machine's first GPU, which nobody else may use meanwhile."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BOB, GIB, Machine, as_user

# The script `run` says which runtime to drive, which GPUs it has leased, and if PyTorch works.
VENDOR = os.environ.get("GPUDIBS_TEST_VENDOR", "nvidia")
LEASED = os.environ.get("GPUDIBS_TEST_GPUS", "0").split(",")
SIMULATED = "GPUDIBS_SIM" in os.environ
MASK = {"nvidia": "CUDA_VISIBLE_DEVICES", "amd": "HIP_VISIBLE_DEVICES"}[VENDOR]

needs_torch = pytest.mark.skipif(
    "GPUDIBS_TEST_TORCH" not in os.environ, reason="there is no PyTorch for this GPU"
)


def only_on(vendor):
    return pytest.mark.skipif(vendor != VENDOR, reason=f"the GPU is not {vendor}'s")


def as_another_user():
    """With the groups of the nodes: AMD's are open only to `render`."""
    patterns = "kfd", "dri/render*", "nvidia*"
    groups = {node.stat().st_gid for pattern in patterns for node in Path("/dev").glob(pattern)}
    options = {**as_user(BOB), "extra_groups": sorted(groups - {0})}
    if subprocess.run(["env", sys.executable, "-IS", "-c", ""], cwd="/", **options).returncode:
        pytest.skip(f"other users may not run {sys.executable}")
    return options


def but_the_desktop(processes):
    return [process for process in processes if process["role"] != "tolerated"]


class RealMachine(Machine):
    def __init__(self, stack, directory):
        self.stack, self.directory, self.numbers = stack, directory, itertools.count()
        self.entrance = []
        self.env = {**os.environ, "GPUDIBS_DIR": str(directory / "state"), MASK: "0"}
        self.program = shutil.copy(Path(__file__).with_name("tenant.py"), directory)

    def leased_gpus(self):
        return [gpu for gpu in self.status()["gpus"] if str(gpu["index"]) in LEASED]

    def is_apu(self):
        """Its few megabytes are no place for an allocation, which goes to the host's memory."""
        return VENDOR == "amd" and self.status()["gpus"][0]["memory_total_bytes"] < 3 * GIB

    def tenant(self, steps):
        return sys.executable, "-IS", self.program, *steps.split()

    def visit(self, steps="context allocate ready hold", **options):
        return self.start(*self.tenant(steps), **options).await_text("ready")


def outcome(job):
    """A card that is held at its power limit, or has a display server, is no fault of ours."""
    status = job.finish()
    kinds = [event["kind"] for event in job.report["events"]]
    return status, job.report["verdict"], [k for k in kinds if k not in ("throttled", "tolerated")]
