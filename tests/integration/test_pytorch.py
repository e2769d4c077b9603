"""A real PyTorch script with loader workers cannot tell that gpudibs runs it."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

PATIENCE_S = 300
TRAIN = Path(__file__).with_name("train.py")
METHODS = pytest.mark.parametrize("method", ["fork", "spawn"])

# Segments that the job leaks then vanish with its mount namespace.
PRIVATE_SHM = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
PRIVATE_SHM += ['mount -t tmpfs tmpfs /dev/shm && exec "$0" "$@"']


@pytest.fixture(scope="module", autouse=True)
def namespaces():
    probe = subprocess.run([*PRIVATE_SHM, "true"], capture_output=True, text=True)
    if probe.returncode != 0:
        pytest.skip(f"cannot give the job a /dev/shm of its own: {probe.stderr}")


def on_simulator(*command):
    """Returns once every process has closed the outputs, with the status and what they said."""
    simulator = ["gpudibs-sim", "--machine", "2xh100", "--"]
    done = subprocess.run(
        [*simulator, *PRIVATE_SHM, *command], capture_output=True, text=True, timeout=PATIENCE_S
    )
    return done.returncode, done.stdout, done.stderr


def guarded(directory, *command):
    report = directory / "report.json"
    result = on_simulator("gpudibs", "run", "--report", report, "--", *command)
    return result, json.loads(report.read_text())


@METHODS
@pytest.mark.parametrize(
    ("outcome", "status", "sign"),
    [("success", 0, "epoch 2: loss"), ("worker-error", 1, "sample 0 is corrupt")],
)
def test_output_and_status_are_as_without_gpudibs(tmp_path, method, outcome, status, sign):
    command = sys.executable, TRAIN, method, outcome
    bare = on_simulator(*command)
    assert bare[0] == status, bare[2]
    assert sign in bare[1] + bare[2]

    result, report = guarded(tmp_path, *command)
    assert result == bare
    assert report["exit"] == {"code": status, "signal": None}
    assert (report["verdict"], report["events"]) == ("clean", [])


@METHODS
def test_the_workers_of_a_killed_trainer_are_ended_and_its_tracker_is_not(tmp_path, method):
    (status, _, _), report = guarded(tmp_path, sys.executable, TRAIN, method, "killed")
    assert status == -signal.SIGKILL
    assert report["verdict"] == "clean"
    # A worker looks for its parent every 5 s, so it may also have left by itself.
    assert len(report["events"]) <= 2
    assert all(event["name"] == "pt_data_worker" for event in report["events"])
