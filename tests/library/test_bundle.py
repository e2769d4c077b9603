"""The hardware tests, from their bundle. A simulated GPU shows only that they can run."""

import json
import os
import subprocess
import sys
from pathlib import Path

from trials import ROOT

BUILD = Path(os.environ.get("GPUDIBS_BUILD", ROOT / "build"))
# Their seconds are for a real driver to show its faults in.
SLOW = "tolerated or own_memory or many_brief or another_users"


def test_it_runs_unpacked_elsewhere_and_passes_only_on_a_real_gpu(tmp_path):
    (tmp_path / "packed").mkdir()
    pack = ROOT / "scripts/hardware-bundle", BUILD, tmp_path / "packed"
    subprocess.run(pack, env={**os.environ, "PYTHON": sys.executable}, check=True)
    subprocess.run(["tar", "-xf", "packed/gpudibs-hardware.tar.gz"], cwd=tmp_path, check=True)

    def run(machine):
        script = sys.executable, "gpudibs-hardware/run", "--visits", "3", "-k", f"not ({SLOW})"
        command = "gpudibs-sim", "--machine", machine, "--", *script, "--results", machine
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert done.returncode == 1
        return done

    assert "not passed: no GPU found" in run("none").stderr
    assert not (tmp_path / "none").exists()

    for machine in "2xh100", "2xmi210":
        done = run(machine)
        assert done.stderr.endswith("no test failed, but the GPU is simulated\n"), done.stdout
        results = json.loads((tmp_path / machine / "results.json").read_text())
        assert results["simulated"] and results["speed"]["intruders"]["visits"] == 3
        assert results["tests"]["test_verify_proves_the_free_gpus"] == "passed"
        edges = results["questions"]["What does the pinned allocator return for edge inputs?"]
        assert edges["null pointer"] == {"result": 1}
        replay = "gpudibs-sim", "--replay", tmp_path / machine / "capture.json", "--", "gpudibs"
        assert results["gpu"] in subprocess.check_output(replay, text=True)
