"""On one simulated machine, gpudibs and nvitop give the same figures."""

import json
import re

import pytest
from test_sim_oracles import boot  # noqa: F401

# In the terms of `gpudibs status --json`.
NVITOP_REPORT = """
import json, sys
from nvitop import NA, Device

def known(value, per_unit=1):
    return None if value is NA else value / per_unit

def describe_process(process):
    video = process.gpu_encoder_utilization(), process.gpu_decoder_utilization()
    # The driver has no load for a process on a MIG instance. nvitop makes that 0, and we null.
    weighed = not process.device.is_mig_device()
    kinds = [kind for kind in ("compute", "graphics") if kind[0].upper() in process.type]
    return {
        "pid": process.pid,
        "user": process.username(),
        "kinds": kinds,
        "memory_bytes": known(process.gpu_memory()),
        "utilization": known(process.gpu_sm_utilization(), 100) if weighed else None,
        "media_utilization": max(video) / 100 if weighed else None,
    }

def describe(device):
    # A card in MIG mode lists the processes of its instances a second time.
    processes = [] if device.is_mig_mode_enabled() else device.processes().values()
    return {
        "uuid": device.uuid(),
        "name": device.name(),
        "memory_total_bytes": known(device.memory_total()),
        "memory_used_bytes": known(device.memory_used()),
        "utilization": known(device.gpu_utilization(), 100),
        "power_w": known(device.power_usage(), 1000),
        "power_limit_w": known(device.power_limit(), 1000),
        "temperature_c": known(device.temperature()),
        "core_clock_mhz": known(device.sm_clock()),
        "memory_clock_mhz": known(device.memory_clock()),
        "processes": [describe_process(process) for process in processes],
    }

cards = Device.all()
instances = [instance for card in cards for instance in card.mig_devices()]
json.dump([describe(device) for device in cards + instances], sys.stdout)
"""

CROWD = [
    "--gpu 1 --memory 2G --util 60",
    "--gpu 1 --memory 1234567 --util 15 --video 40",
    "--gpu 1 --memory 1G --compute --graphics",
    "--gpu 2 --memory 200M --graphics --util 5",
    "--gpu 3 --memory 3G --util 100",
]


def narrowed(ours, theirs):
    """What ours has under the keys that theirs has."""
    if isinstance(theirs, dict):
        return {key: narrowed(ours[key], value) for key, value in theirs.items()}
    if isinstance(theirs, list) and len(ours) == len(theirs):
        return [narrowed(*pair) for pair in zip(ours, theirs)]
    return ours


@pytest.mark.parametrize(
    "arguments",
    [
        "--machine 4xh200",
        "--machine mixed --driver 535.54.03",
        "--machine 4xh100 --driver 525.147.05 --fault throttle:1",
        "--machine 4xh100 --fault sensor:1:power_w --fault sensor:2:temperature_c",
        "--machine 4xh100 --fault sensor:3:utilization --fault sensor:3:core_clock_mhz",
        "--machine mig",
    ],
)
def test_the_figures_are_equal_process_by_process(arguments, boot):  # noqa: F811
    machine = boot(*arguments.split())
    pids = [machine.use(*line.split()) for line in CROWD]
    ours = json.loads(machine.output("gpudibs", "status", "--json"))["gpus"]
    theirs = machine.python("-c", NVITOP_REPORT)

    assert [process["pid"] for gpu in theirs for process in gpu["processes"]] == pids
    assert narrowed(ours, theirs) == theirs


@pytest.mark.parametrize("name", ["4xh100", "mig"])
def test_nvitop_draws_the_machine_without_complaint(name, boot):  # noqa: F811
    machine = boot("--machine", name)
    pid = machine.use("--gpu", "3", "--memory", "2G")
    script = "import os, nvitop.cli; os.dup2(1, 2); raise SystemExit(nvitop.cli.main())"
    screen = machine.python_output("-c", script, "-1")
    assert re.search(rf" {pid} C .* 2048MiB ", screen)
    assert "ERROR" not in screen
