"""Machines from a file, MIG instances and Xids."""

import json
import signal
import struct

import pytest
from harness import PATIENCE_S
from rig import NOT_SUPPORTED, sim

TIMEOUT, UNKNOWN, XID, NO_INSTANCE = 10, 999, 8, 0xFFFFFFFF
EVENT = "P2Q2I"


@pytest.fixture
def write(tmp_path):
    def write(description):
        path = tmp_path / "machine.json"
        path.write_text(description if isinstance(description, str) else json.dumps(description))
        return str(path)

    return write


def test_a_reading_is_fixed_missing_or_failing(boot, write):
    cards = [{"readings": {"power_w": 12.5}}, {"readings": {"power_w": None}}, {}]
    nvml = boot("-m", write({"gpus": cards}), "--fault", "sensor:2:power_w").nvml()
    assert nvml.get("nvmlDeviceGetPowerUsage", "I", nvml.handle(0)) == (12500,)
    for index, result in (1, NOT_SUPPORTED), (2, UNKNOWN):
        assert nvml.call("nvmlDeviceGetPowerUsage", nvml.handle(index), bytes(4))[0] == result


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ('{"gpus": [', "machine.json:1: "),
        ({"gpus": {}}, "gpus is no list"),
        ({"gpus": [{}, {"modle": "t4"}]}, "GPU 1: 1 object item(s) left unpacked: modle"),
        ({"gpus": [{"model": "h101"}]}, "no model 'h101'"),
        ({"gpus": [{"memory": "1M"}]}, "more is reserved"),
        ({"gpus": [{"pci": "18:00.0"}]}, "looks like 0000:18:00.0"),
        ({"gpus": [{"readings": {"power_w": -1}}]}, "power_w needs null"),
        ({"gpus": [{"readings": {"throttle_reasons": [1]}}]}, "no throttle reason"),
        ({"gpus": [{"model": "mi210"}, {}]}, "out of order"),
        ({"gpus": [{"instances": [{"profile": "big"}]}]}, "instance 0: 'big' is not a MIG"),
        ({"gpus": [{"instances": [{"profile": "1g.5gb"}] * 8}]}, "up to 7"),
        ({"gpus": [{}] * 65}, "holds 64 GPUs"),
    ],
)
def test_a_bad_description_is_refused(write, description, cause):
    result = sim("-m", write(description), "true")
    assert result.returncode == 125
    assert cause in result.stderr


def test_an_xid_is_delivered_once_to_those_who_had_registered(boot):
    machine = boot("-m", "mig", "--fault", "xid:0:48")
    nvml = machine.nvml()
    card, (events,) = nvml.handle(0), nvml.get("nvmlEventSetCreate", "P")
    assert nvml.call("nvmlDeviceRegisterEvents", card, XID, events) == (0,)
    assert machine.sim("fault", "xid:1:13", "xid:0:79", "xid:3:31", "clear").returncode == 0

    def wait():
        result, data = nvml.call("nvmlEventSetWait_v2", events, bytes(struct.calcsize(EVENT)), 0)
        return result or struct.unpack(EVENT, data)

    assert [wait() for _ in range(3)] == [
        (card, XID, 79, NO_INSTANCE, NO_INSTANCE),
        (card, XID, 31, 2, 0),
        TIMEOUT,
    ]


def test_a_null_handle_crashes_as_on_a_real_driver(boot):
    nvml = boot("-m", "1xh100").nvml()
    nvml.send("nvmlDeviceGetPowerUsage", 0, bytes(4))
    assert nvml.process.wait(PATIENCE_S) == -signal.SIGSEGV
