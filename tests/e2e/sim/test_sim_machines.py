"""The simulated machines, and how they match a real H200 with driver 580.178.04."""

import struct
import time
from pathlib import Path

import pytest
from harness import GIB, MIB
from rig import (
    DRIVER_NOT_LOADED,
    FUNCTION_NOT_FOUND,
    INSUFFICIENT_SIZE,
    NOT_FOUND,
    Nvml,
    open_nodes,
    sim,
)


class TestMachines:
    def test_every_listed_machine_starts(self, boot):
        names = [line.split()[0] for line in sim("machines").stdout.splitlines()]
        assert {name: len(boot("-m", name).devices()) for name in names} == {
            "8xh100": 8,
            "8xh200": 8,
            "4xmi210": 4,
            "cpx": 16,
            "apu": 1,
            "2xa770": 2,
            "2xb580": 2,
            "laptop": 2,
            "mixed": 4,
            "bridged": 8,
            "hives": 8,
            "desktop": 1,
            "mig": 1,
            "hybrid": 4,
            "none": 0,
        }

    @pytest.mark.parametrize("name", ["64xh100", "64xmi210"])
    def test_ids_are_distinct_and_the_same_at_every_start(self, name, boot):
        devices = boot("-m", name).devices()
        assert len(set(devices.values())) == 64
        assert boot("-m", name).devices() == devices

    @pytest.mark.parametrize("name", ["none", "4xmi210"])
    def test_nvml_has_no_driver_without_nvidia_gpus(self, name, boot):
        assert Nvml(boot("-m", name)).call("nvmlInit_v2") == (DRIVER_NOT_LOADED,)

    def test_the_desktop_has_an_x_server(self, boot):
        nvml = boot("-m", "desktop").nvml()
        (pid,) = nvml.processes(0, "Graphics")
        assert Path(f"/proc/{pid}/comm").read_text() == "Xorg\n"
        assert nvml.processes(0) == {}

    def test_nvml_works_without_nodes(self, boot):
        machine = boot("--no-nodes")
        user = machine.use()
        assert not list((machine.sysroot / "dev").iterdir())
        assert machine.nvml().processes(0) == {user.pid: 512 * MIB}

    @pytest.mark.parametrize(
        ("driver", "entry_sizes"),
        [
            ("440.33.01", {"": 16}),
            ("470.57.02", {"": 16, "_v2": 24}),
            ("525.147.05", {"": 16, "_v2": 24, "_v3": 24}),
            ("535.54.03", {"": 16, "_v2": 24, "_v3": 32}),
            ("535.98", {"": 16, "_v2": 24}),
            ("535.104.05", {"": 16, "_v2": 24, "_v3": 24}),
        ],
    )
    def test_a_driver_has_only_its_own_process_lists(self, driver, entry_sizes, boot):
        machine = boot("--driver", driver)
        users = {machine.use("--memory", f"{n}G").pid: n * GIB for n in (1, 2, 3)}
        nvml = machine.nvml()
        for suffix in "", "_v2", "_v3":
            listed = nvml.processes(0, suffix=suffix, entry_size=entry_sizes.get(suffix, 32))
            assert listed == (users if suffix in entry_sizes else FUNCTION_NOT_FOUND)


class TestAsOnARealH200:
    def test_idle_memory(self, boot):
        nvml = boot("-m", "1xh200").nvml()
        total, reserved = 150754820096, 644939776
        free = total - reserved
        assert nvml.memory(0) == {"total": total, "reserved": reserved, "free": free, "used": 0}
        assert nvml.get("nvmlDeviceGetMemoryInfo", "3Q", nvml.handle(0)) == (total, free, reserved)

    def test_each_context_takes_8_mib_more_than_is_listed(self, boot):
        machine = boot("-m", "1xh200")
        nvml = machine.nvml()
        for count in 1, 2, 3:
            machine.use("--memory", "1G")
            assert sum(nvml.processes(0).values()) == count * GIB
            assert nvml.memory(0)["used"] == count * (GIB + 8 * MIB)

    def test_only_init_and_handles_open_nodes(self, boot):
        machine = boot("-m", "2xh200")
        nvml = machine.nvml()
        assert open_nodes(nvml.process) == ["nvidia0", "nvidia1", "nvidiactl"]
        nvml.handle(1)
        attached = ["nvidia0", "nvidia1", "nvidia1", "nvidiactl"]
        assert open_nodes(nvml.process) == attached
        nvml.memory(1)
        nvml.processes(1)
        assert open_nodes(nvml.process) == attached
        nvml.call("nvmlShutdown")
        assert open_nodes(nvml.process) == []

    def test_compute_with_graphics_is_in_both_lists_with_one_figure(self, boot):
        machine = boot("-m", "1xh200")
        user, nvml = machine.use("--compute", "--graphics", "--memory", "1G"), machine.nvml()
        assert nvml.processes(0) == nvml.processes(0, "Graphics") == {user.pid: GIB}
        assert nvml.memory(0)["used"] == GIB + 8 * MIB

    def test_process_utilization(self, boot):
        machine = boot("-m", "1xh200")
        nvml = machine.nvml()
        call = "nvmlDeviceGetProcessUtilization", nvml.handle(0)
        room = struct.pack("I", 72)
        machine.use()
        assert nvml.call(*call, 0, bytes(4), 0) == (INSUFFICIENT_SIZE, room)
        assert nvml.call(*call, bytes(72 * 32), room, 0)[0] == NOT_FOUND

        busy = {machine.use("--util", str(percent)).pid: percent for percent in (30, 50)}
        before_us = time.time_ns() // 1000
        result, data, count = nvml.call(*call, bytes(72 * 32), room, 0)
        after_us = time.time_ns() // 1000
        assert (result, count) == (0, struct.pack("I", 2))
        samples = list(struct.iter_unpack("IQ4I", data[: 2 * 32]))
        assert {pid: percent for pid, _, percent, *_ in samples} == busy
        assert all(before_us <= sample[1] <= after_us for sample in samples)
        assert nvml.call(*call, bytes(72 * 32), room, 2 * after_us)[0] == NOT_FOUND

    @pytest.mark.parametrize(
        ("mask", "expected"),
        [
            *((zero, [0]) for zero in (" 0", "+0", "00", "0abc", "0.5")),
            ("", []),
            ("2,0", [2, 0]),
            ("1,2,1", []),
            ("0,00", []),
            ("1,4,2", [1]),
            ("1,-1,2", [1]),
            ("1,,2", [1]),
            ("x,1", []),
            ("GPU-{uuid},GPU-{other}", [2, 1]),
            ("GPU-{uuid},GPU-{uuid}", []),
            ("GPU-{uuid:.4}", [2]),
            ("GPU-{upper}", [2]),
            ("GPU-{dashless}", [2]),
            ("GPU-{uuid}junk", [2]),
            ("GPU-", []),
            ("gpu-{uuid}", []),
            (" GPU-{uuid}", []),
            ("0,GPU-{uuid}", [0]),
            ("GPU-{uuid},0", [2]),
        ],
    )
    def test_cuda_visible_devices(self, mask, expected, boot):
        machine = boot("-m", "4xh200")
        _, other, uuid, _ = (name.removeprefix("GPU-") for name in machine.devices().values())
        forms = {"upper": uuid.upper(), "dashless": uuid.replace("-", "")}
        mask = mask.format(uuid=uuid, other=other, **forms)
        assert list(machine.devices(CUDA_VISIBLE_DEVICES=mask)) == expected


class TestMasks:
    def test_cuda_puts_the_fastest_first_unless_told(self, boot):
        machine = boot("-m", "mixed")
        assert list(machine.devices()) == [1, 3, 2, 0]
        assert list(machine.devices(CUDA_DEVICE_ORDER="PCI_BUS_ID")) == [0, 1, 2, 3]

    @pytest.mark.parametrize(
        ("masks", "expected"),
        [
            ({"ROCR": "3, 0x1"}, [3, 1]),
            ({"ROCR": "1,1,2"}, [1]),
            ({"HIP": "1,1,2"}, [1, 2]),
            ({"HIP": "2,01"}, [2]),
            ({"CUDA": "3"}, [3]),
            ({"HIP": "", "CUDA": "3"}, []),
            ({"ROCR": "2,3", "HIP": "1"}, [3]),
            ({"ROCR": "2", "HIP": "2"}, []),
        ],
    )
    def test_hip_indexes_what_rocr_leaves(self, masks, expected, boot):
        variables = {f"{runtime}_VISIBLE_DEVICES": mask for runtime, mask in masks.items()}
        assert list(boot("-m", "4xmi210").devices(**variables)) == expected

    def test_device_obeys_the_mask_and_gpu_does_not(self, boot):
        machine = boot("-m", "4xh100")
        masked = {**machine.env, "CUDA_VISIBLE_DEVICES": "3,1"}
        first = machine.use(env=masked).pid
        every = machine.use("--device", "all", env=masked).pid
        stray = machine.use("--gpu", "0", env=masked).pid
        nvml = machine.nvml()
        expected = [{stray}, {every}, set(), {first, every}]
        assert [set(nvml.processes(index)) for index in range(4)] == expected
