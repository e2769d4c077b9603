"""gpudibs beside rocm-smi."""

import json
import shutil

import pytest
from harness import GIB, MIB
from rig import but_the_desktop, only_on

pytestmark = [
    only_on("amd"),
    pytest.mark.skipif(not shutil.which("rocm-smi"), reason="there is no rocm-smi on PATH"),
]


def smi(machine, *options):
    return json.loads(machine.call("rocm-smi", "--json", *options).out)


def test_status_agrees_with_rocm_smi(machine):
    visitor = machine.visit("context allocate fill ready hold")
    gpu = machine.status()["gpus"][0]
    if gpu["memory_used_bytes"] is None:
        pytest.skip("the driver gives no used memory for a partition")
    cards = smi(machine, "--showbus", "--showmeminfo", "vram").values()
    card = next(card for card in cards if card["PCI Bus"].lower() == gpu["pci"])
    assert gpu["memory_total_bytes"] == int(card["VRAM Total Memory (B)"])
    used = int(card["VRAM Total Used Memory (B)"])
    assert gpu["memory_used_bytes"] == pytest.approx(used, abs=16 * MIB)

    (process,) = but_the_desktop(gpu["processes"])
    assert (gpu["state"], process["pid"]) == ("busy", visitor.pid)
    theirs = smi(machine, "--showpids")["system"][f"PID{visitor.pid}"].split(", ")[2]
    # Theirs includes the token allocations on every other GPU.
    assert GIB <= process["memory_bytes"] <= int(theirs)
