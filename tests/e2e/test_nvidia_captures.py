"""Dumps of real NVIDIA machines, loaded into the simulator, give the figures that they hold."""

import json
import os
from pathlib import Path

import pytest
from smi_dumps import read_dump

CAPTURES = os.environ.get("GPUDIBS_TEST_CAPTURES")
DUMPS = sorted(Path(CAPTURES).glob("nvidia-smi-*/*")) if CAPTURES else []
FIRST_WITH_RESERVATION = "510"

pytestmark = pytest.mark.skipif(not DUMPS, reason="GPUDIBS_TEST_CAPTURES names no NVIDIA dumps")


def describe(device):
    return {**device.identity, "memory": str(device.total_bytes), "readings": device.readings}


def load(simulate, path, driver, card):
    """The processes are listed under the pids that they had. Nothing here signals them."""
    instances = [{"profile": "1g.10gb", **describe(each)} for each in card.instances]
    gpu = {**describe(card), "reserved": str(card.reserved_bytes), "instances": instances}
    # Older ones are beyond the simulator, and have their reservation within what is used.
    if not driver or driver < FIRST_WITH_RESERVATION:
        driver = "470.57.02"
    path.write_text(json.dumps({"driver": driver, "gpus": [gpu]}))

    machine = simulate(str(path))
    for index, device in enumerate([card, *card.instances]):
        for process in device.processes:
            kinds = (f"--{kind}" for kind in process["kinds"])
            memory, pid = process["memory_bytes"], process["pid"]
            machine.use("--gpu", index, "--memory", memory, "--as-pid", pid, *kinds)
    return machine


def check(gpu, device):
    wanted = {"memory_total_bytes": device.total_bytes, **device.readings}
    assert {key: gpu[key] for key in wanted} == wanted
    listed = {p["pid"]: (p["kinds"], p["memory_bytes"]) for p in gpu["processes"]}
    assert listed == {p["pid"]: (p["kinds"], p["memory_bytes"]) for p in device.processes}


@pytest.mark.parametrize("dump", DUMPS, ids=[path.stem for path in DUMPS])
def test_status_gives_the_figures_of_the_dump(simulate, tmp_path, dump):
    moments = read_dump(dump)
    assert moments
    for driver, card in moments:
        whole, *instances = load(simulate, tmp_path / "gpus.json", driver, card).status()["gpus"]

        assert {key: whole[key] for key in card.identity} == card.identity
        check(whole, card)
        assert len(instances) == len(card.instances)
        for gpu, instance in zip(instances, card.instances):
            check(gpu, instance)
            assert (gpu["parent"], gpu["utilization"]) == (0, None)
            # What an idle instance has in use must not keep it from being granted.
            assert gpu["state"] == ("busy" if instance.processes else "free")


def test_the_dumps_are_read_in_full():
    """Or the test above would compare nothing with nothing."""
    cards = [card for dump in DUMPS for _, card in read_dump(dump)]
    for name in cards[0].readings:
        assert sum(card.readings[name] is not None for card in cards) > len(cards) / 2, name
    assert any(card.readings["power_w"] is None for card in cards)
    assert any(card.processes for card in cards)
    assert any(instance.processes for card in cards for instance in card.instances)
