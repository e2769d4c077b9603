"""Simulated use of a GPU, and simulated faults."""

import contextlib
import select
import signal
import struct
from pathlib import Path

import pytest
from harness import GIB, MIB, PATIENCE_S, needs_root, wait_for
from rig import (
    GPU_IS_LOST,
    NO_PERMISSION,
    NOT_SUPPORTED,
    VERSION_MISMATCH,
    Nvml,
    as_user,
    end,
    open_nodes,
    sim,
)


class TestUse:
    def test_it_has_left_the_gpu_by_the_time_it_has_ended(self, boot):
        machine = boot()
        nvml = machine.nvml()
        assert machine.use("--for", "1ms").wait(PATIENCE_S) == 0
        assert nvml.processes(0) == {}
        for _ in range(20):
            user = machine.use()
            assert nvml.processes(0) == {user.pid: 512 * MIB}
            end(user)
            assert (nvml.processes(0), nvml.memory(0)["used"]) == ({}, 0)

    def test_memory_runs_out_and_comes_back(self, boot):
        machine = boot()
        nvml = machine.nvml()
        free = nvml.memory(0)["free"]
        assert "out of memory" in machine.sim("use", "--for=0", f"--memory={free}").stderr
        hog = machine.use(f"--memory={free - 8 * MIB}")
        assert nvml.memory(0)["free"] == 0
        assert "out of memory" in machine.sim("use", "--for=0", "--memory=0").stderr
        end(hog)
        assert machine.sim("use", "--for=0").returncode == 0

    def test_it_can_hide_or_pose(self, boot):
        machine = boot()
        machine.use("--hidden", "--memory", "1G")
        machine.use("--as-pid", "4242", "--memory", "2G")
        client = machine.use("--mps", "--name", "trainer", "--memory", "4G")
        nvml = machine.nvml()
        assert nvml.processes(0) == {4242: 2 * GIB}
        assert nvml.processes(0, "MPSCompute") == {client.pid: 4 * GIB}
        assert nvml.memory(0)["used"] == 7 * GIB + 24 * MIB
        assert Path(f"/proc/{client.pid}/comm").read_text() == "trainer\n"

    def test_it_opens_its_node_before_it_appears(self, boot):
        machine = boot("-m", "mixed")
        user = machine.start("gpudibs-sim", "use", "--gpu", "1", "--delay", "1h")

        def holds_only_its_own():
            with contextlib.suppress(FileNotFoundError):
                return open_nodes(user) == ["nvidia3", "nvidiactl"]

        wait_for(holds_only_its_own)
        assert machine.nvml().processes(1) == {}

    def test_on_amd_it_has_files_for_every_gpu_and_queues_on_its_own(self, boot):
        machine = boot("-m", "2xmi210")
        ids = [int((machine.kfd / f"topology/nodes/{n}/gpu_id").read_text()) for n in (2, 3)]
        idle_bytes = machine.amd_used_bytes(1)
        user = machine.use("--gpu", "1", "--memory", "1G")
        files = machine.kfd / f"proc/{user.pid}"
        assert [int((files / f"vram_{gpu}").read_text()) for gpu in ids] == [0, GIB]
        assert [path.read_text() for path in files.glob("queues/*/gpuid")] == [str(ids[1])]
        assert machine.amd_used_bytes(1) == idle_bytes + GIB
        assert open_nodes(user) == ["dri/renderD128", "dri/renderD129", "kfd"]

        monitor = machine.use("--no-queue")
        assert not list((machine.kfd / f"proc/{monitor.pid}/queues").iterdir())
        end(user)
        wait_for(lambda: machine.amd_used_bytes(1) == idle_bytes)
        assert machine.kfd_pids() == {monitor.pid}

    @needs_root
    def test_other_users_can_join_whatever_the_umask(self, boot):
        machine = boot("-m", "hybrid", umask=0o077)
        user = machine.use("--gpu", "0,2", **as_user(60001))
        assert machine.nvml().processes(0) == {user.pid: 512 * MIB}

        script = 'mkdir "$GPUDIBS_DIR" && gpudibs-sim fault lost:1 && cat "$0"/vram_*'
        other = machine.start(
            "sh", "-c", script, machine.kfd / f"proc/{user.pid}", **as_user(60002)
        )
        assert sum(map(int, other.communicate(timeout=PATIENCE_S)[0].split())) == 512 * MIB

    @needs_root
    def test_it_needs_no_privilege(self, home):
        result = sim("-m", "hybrid", "gpudibs-sim", "use", "--gpu=0,2", "--for=0", **as_user(60001))
        assert (result.returncode, result.stderr) == (0, "")
        assert not list(home.iterdir())


class TestFaults:
    @pytest.mark.parametrize(("fault", "error"), [("lost", GPU_IS_LOST), ("denied", NO_PERMISSION)])
    def test_one_gpu_fails_for_a_running_program_until_cleared(self, fault, error, boot):
        machine = boot()
        nvml = machine.nvml()
        call = "nvmlDeviceGetMemoryInfo", nvml.handle(3), bytes(24)
        machine.fault(f"{fault}:3")
        assert nvml.call(*call)[0] == error
        assert nvml.processes(2) == {}
        assert f"GPU 3 is {fault}" in machine.sim("use", "--gpu", "3").stderr
        machine.fault("clear")
        assert nvml.call(*call)[0] == 0

    def test_denied_gpus_are_skipped_and_the_rest_renumbered(self, boot):
        machine = boot("-m", "hybrid", "--fault", "denied:0", "--fault", "denied:2")
        node = machine.sysroot / "dev/dri/renderD128"
        assert list(machine.devices(CUDA_VISIBLE_DEVICES="0")) == [1, 3]
        assert not node.exists()
        machine.fault("clear")
        assert node.exists()

    @pytest.mark.parametrize("fault", ["hang", "hang:1"])
    def test_a_hang_lasts_until_cleared(self, fault, boot):
        machine = boot()
        nvml = machine.nvml()
        handle = nvml.handle(1)
        machine.fault(fault)
        if fault == "hang:1":
            assert nvml.processes(0) == {}
        calls = machine.calls()["calls"]
        nvml.send("nvmlDeviceGetUtilizationRates", handle, bytes(8))
        wait_for(lambda: machine.calls()["calls"] > calls)
        # The answer shows a load that came after the question.
        machine.use("--gpu", "1", "--util", "80")
        machine.fault("clear")
        assert nvml.receive() == (0, struct.pack("2I", 80, 40))

    def test_latency_holds_a_call_back(self, boot):
        machine = boot("--fault", "latency:1h")
        nvml = Nvml(machine)
        nvml.send("nvmlInit_v2")
        wait_for(lambda: machine.calls() == {"inits": 1, "calls": 1})
        assert not select.select([nvml.process.stdout], [], [], 0.05)[0]

    def test_a_crash_kills_the_caller(self, boot):
        machine = boot()
        nvml = machine.nvml()
        machine.fault("crash")
        nvml.send("nvmlDeviceGetCount_v2", bytes(4))
        assert nvml.process.wait(PATIENCE_S) == -signal.SIGSEGV

    def test_a_mismatch_fails_init(self, boot):
        assert Nvml(boot("--fault", "mismatch")).call("nvmlInit_v2") == (VERSION_MISMATCH,)

    def test_mig_mode_has_no_utilization(self, boot):
        nvml = boot("--fault", "mig:1").nvml()
        for index, mode, result in (0, 0, 0), (1, 1, NOT_SUPPORTED):
            handle = nvml.handle(index)
            modes = nvml.call("nvmlDeviceGetMigMode", handle, bytes(4), bytes(4))
            assert modes == (0, struct.pack("I", mode), struct.pack("I", mode))
            assert nvml.call("nvmlDeviceGetUtilizationRates", handle, bytes(8))[0] == result

    def test_the_dead_linger_and_then_their_memory_does(self, boot):
        machine = boot("-m", "hybrid", "--fault", "slow-teardown:1h", "--fault", "slow-free:1h")
        nvml, idle_bytes = machine.nvml(), machine.amd_used_bytes(2)
        user = machine.use("--gpu", "0,2", "--memory", "1G")

        def look():
            used = nvml.memory(0)["used"], machine.amd_used_bytes(2) - idle_bytes
            return set(nvml.processes(0)), machine.kfd_pids(), used

        end(user)
        assert look() == ({user.pid}, {user.pid}, (GIB + 8 * MIB, GIB))
        machine.fault("clear", "slow-free:1h")
        assert look() == (set(), set(), (GIB + 8 * MIB, GIB))
        machine.fault("clear")
        assert look() == (set(), set(), (0, 0))

    def test_lingering_ends_by_itself(self, boot):
        machine = boot("--fault", "slow-teardown:20ms", "--fault", "slow-free:20ms")
        nvml = machine.nvml()
        end(machine.use())
        wait_for(lambda: nvml.memory(0)["used"] == 0)
        assert nvml.processes(0) == {}

    def test_host_pids_name_no_local_process(self, boot):
        machine = boot("-m", "hybrid")
        user, nvml = machine.use("--gpu", "0,2"), machine.nvml()
        machine.fault("host-pids")
        assert set(nvml.processes(0)) == machine.kfd_pids() == {user.pid + 4194304}
        assert nvml.call("nvmlSystemGetDriverVersion", bytes(11), 11) == (0, b"525.147.05\0")

    def test_hidden_processes_still_take_memory(self, boot):
        machine = boot("-m", "hybrid", "--fault", "hidden")
        machine.use("--gpu", "0,2", "--memory", "1G")
        nvml = machine.nvml()
        assert (nvml.processes(0), machine.kfd_pids()) == ({}, set())
        assert min(nvml.memory(0)["used"], machine.amd_used_bytes(2)) > GIB

    def test_process_memory_or_the_whole_list_can_be_unavailable(self, boot):
        machine = boot("--fault", "no-process-memory")
        user, nvml = machine.use(), machine.nvml()
        assert nvml.processes(0) == {user.pid: 2**64 - 1}
        machine.fault("no-process-list")
        assert nvml.processes(0) == NOT_SUPPORTED

    def test_one_bad_fault_applies_none(self, boot):
        machine = boot("-m", "2xh100")
        assert machine.sim("fault", "denied:0", "melt").returncode == 1
        assert list(machine.devices()) == [0, 1]
