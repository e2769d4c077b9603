"""gpudibs-sim does what its man page says, and what a real H200 with driver 580.178.04 did."""

import contextlib
import json
import os
import re
import select
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

MIB = 1 << 20
GIB = 1 << 30
PATIENCE_S = 30
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND, INSUFFICIENT_SIZE = 3, 4, 6, 7
DRIVER_NOT_LOADED, FUNCTION_NOT_FOUND, GPU_IS_LOST, VERSION_MISMATCH = 9, 13, 15, 18

# Makes one call a line. A number is passed as it is, and hex as a buffer that is sent back.
NVML_CLIENT = f"""
import ctypes, json, sys
library = ctypes.CDLL("libnvidia-ml.so.1")
for line in sys.stdin:
    symbol, *words = json.loads(line)
    values = [bytearray.fromhex(w) if isinstance(w, str) else w for w in words]
    buffers = [v for v in values if isinstance(v, bytearray)]
    arguments = [
        ctypes.c_uint64(v) if isinstance(v, int) else (ctypes.c_char * len(v)).from_buffer(v)
        for v in values
    ]
    function = getattr(library, symbol, lambda *_: {FUNCTION_NOT_FOUND})
    print(json.dumps([function(*arguments), *(b.hex() for b in buffers)]), flush=True)
"""


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


def read_line(process):
    assert select.select([process.stdout], [], [], PATIENCE_S)[0], f"no word from {process.args}"
    return process.stdout.readline()


def end(process):
    process.kill()
    process.wait(PATIENCE_S)


def sim(*arguments, **options):
    command = ["gpudibs-sim", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)


def as_user(uid):
    return {"user": uid, "group": uid, "extra_groups": [], "cwd": "/"}


def open_nodes(process):
    links = (os.readlink(fd) for fd in Path(f"/proc/{process.pid}/fd").iterdir())
    return sorted(link.split("/root/dev/")[-1] for link in links if "/root/dev/" in link)


class Nvml:
    """The stand-in library, in a process of its own."""

    def __init__(self, machine):
        library = Path(machine.env["LD_LIBRARY_PATH"].split(":")[0], "libnvidia-ml.so.1")
        env = dict(machine.env)
        # A sanitized library needs its runtime loaded first, and Python leaks by design.
        if asan := re.search(rb"libasan\.so\.\d+", library.read_bytes()):
            env.update(LD_PRELOAD=asan[0].decode(), ASAN_OPTIONS="detect_leaks=0")
        self.process = machine.start(sys.executable, "-IS", "-c", NVML_CLIENT, env=env)

    def send(self, symbol, *arguments):
        words = [a.hex() if isinstance(a, bytes) else a for a in arguments]
        print(json.dumps([symbol, *words]), file=self.process.stdin, flush=True)

    def receive(self):
        result, *buffers = json.loads(read_line(self.process))
        return result, *map(bytes.fromhex, buffers)

    def call(self, symbol, *arguments):
        self.send(symbol, *arguments)
        return self.receive()

    def get(self, symbol, layout, *arguments):
        """Calls a function whose last parameter receives a struct."""
        result, data = self.call(symbol, *arguments, bytes(struct.calcsize(layout)))
        assert result == 0
        return struct.unpack(layout, data)

    def handle(self, index):
        return self.get("nvmlDeviceGetHandleByIndex_v2", "P", index)[0]

    def memory(self, index):
        request = struct.pack("I4Q", 0x02000028, 0, 0, 0, 0)
        result, data = self.call("nvmlDeviceGetMemoryInfo_v2", self.handle(index), request)
        assert result == 0
        return dict(zip(("total", "reserved", "free", "used"), struct.unpack("I4Q", data)[1:]))

    def processes(self, index, kind="Compute", suffix="_v2", entry_size=24):
        """The memory of each pid, or the error."""
        symbol = f"nvmlDeviceGet{kind}RunningProcesses{suffix}"
        room = struct.pack("I", 32), bytes(32 * entry_size)
        result, count, data = self.call(symbol, self.handle(index), *room)
        offsets = range(0, struct.unpack("I", count)[0] * entry_size, entry_size)
        return result or dict(struct.unpack_from("IQ", data, offset) for offset in offsets)


class Machine:
    """A running gpudibs-sim. Whatever has its environment is on it."""

    def __init__(self, stack, arguments, **options):
        self.stack = stack
        dump = "import json, os; print(json.dumps(dict(os.environ)), flush=True); os.read(0, 1)"
        command = ["gpudibs-sim", *arguments, "--", sys.executable, "-IS", "-c", dump]
        self.process = stack.enter_context(subprocess.Popen(command, **PIPES, **options))
        self.env = json.loads(read_line(self.process))
        self.directory = Path(self.env["GPUDIBS_SIM"])
        self.sysroot = Path(self.env["GPUDIBS_SYSROOT"])
        self.kfd = self.sysroot / "sys/class/kfd/kfd"

    def start(self, *command, **options):
        process = subprocess.Popen(command, **{**PIPES, "env": self.env, **options})
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def sim(self, *arguments, **variables):
        return sim(*arguments, env={**self.env, **variables})

    def use(self, *arguments, **options):
        process = self.start("gpudibs-sim", "use", "--ready", *arguments, **options)
        assert re.fullmatch(r"ready \d+\n", read_line(process))
        return process

    def fault(self, *specs):
        result = self.sim("fault", *specs)
        assert result.returncode == 0, result.stderr

    def nvml(self):
        nvml = Nvml(self)
        assert nvml.call("nvmlInit_v2") == (0,)
        return nvml

    def devices(self, **variables):
        result = self.sim("devices", **variables)
        assert result.returncode == 0, result.stderr
        return {int(index): name for index, name in map(str.split, result.stdout.splitlines())}

    def calls(self):
        lines = self.sim("calls").stdout.splitlines()
        return {name: int(count) for name, count in map(str.split, lines)}

    def kfd_pids(self):
        return {int(path.name) for path in (self.kfd / "proc").iterdir()}

    def amd_used_bytes(self, index):
        address = self.devices()[index].removeprefix("pci-").removesuffix("-p0")
        return int((self.sysroot / f"sys/bus/pci/devices/{address}/mem_info_vram_used").read_text())


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """Where machines are built. Unlike tmp_path, other users can reach it."""
    with tempfile.TemporaryDirectory(prefix="gpudibs-sim-test-") as name:
        os.chmod(name, 0o1777)
        monkeypatch.setenv("TMPDIR", name)
        monkeypatch.delenv("GPUDIBS_SIM", raising=False)
        yield Path(name).resolve()


@pytest.fixture
def boot(home):
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: Machine(stack, arguments, **options)


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be other users")


class TestCommand:
    @pytest.mark.parametrize("status", [0, 1, 42, 125, 255])
    def test_its_exit_status_is_passed_on(self, status, home):
        assert sim("--", "sh", "-c", f"exit {status}").returncode == status
        assert not list(home.iterdir())

    @pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV])
    def test_its_death_by_a_signal_is_passed_on(self, number, home):
        assert sim("--", "sh", "-c", f"ulimit -c 0; kill -{number:d} $$").returncode == -number
        assert not list(home.iterdir())

    @pytest.mark.parametrize(("command", "status"), [("no-such-program", 127), ("/", 126)])
    def test_failing_to_start_it_is_told_apart(self, command, status, home):
        result = sim("--", command)
        assert result.returncode == status
        assert f"cannot run {command}" in result.stderr
        assert not list(home.iterdir())

    def test_its_streams_and_umask_are_its_own(self):
        result = sim("sh", "-c", "cat; umask; echo oops >&2", input="hello\n", umask=0o027)
        assert (result.stdout, result.stderr) == ("hello\n0027\n", "oops\n")

    def test_it_is_the_shell_by_default(self, monkeypatch):
        monkeypatch.setenv("SHELL", "/bin/sh")
        assert sim("-m", "3xh100", input="gpudibs-sim devices | wc -l").stdout == "3\n"

    def test_it_receives_a_sigterm_sent_to_the_simulator(self, boot):
        script = "trap 'exit 7' TERM; echo; while :; do sleep 0.01; done"
        inner = boot().start("gpudibs-sim", "sh", "-c", script)
        read_line(inner)
        inner.terminate()
        assert inner.wait(PATIENCE_S) == 7

    def test_a_terminal_is_told_of_the_simulation_unless_quiet(self):
        near, far = os.openpty()
        with open(near, "rb", buffering=0) as screen, open(far, "wb", buffering=0) as terminal:
            for arguments in ["-q", "-m", "mixed"], ["-m", "hybrid"]:
                subprocess.run(["gpudibs-sim", *arguments, "true"], stderr=terminal, check=True)
            terminal.write(b"\n")
            assert b"(hybrid) is simulated" in screen.readline()


class TestEnvironment:
    def test_each_machine_has_a_state_directory_of_its_own(self, boot, home, monkeypatch):
        monkeypatch.setenv("GPUDIBS_DIR", str(home / "real"))
        first, second = boot(), boot()
        assert first.directory != second.directory
        for machine in first, second:
            assert machine.directory.parent == home
            assert machine.directory in Path(machine.env["GPUDIBS_DIR"]).parents

    def test_masks_and_leases_from_outside_are_removed(self, boot):
        stale = {
            "CUDA_VISIBLE_DEVICES": "3",
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            "HIP_VISIBLE_DEVICES": "",
            "ROCR_VISIBLE_DEVICES": "1",
            "GPUDIBS_LEASE_ID": "1234",
        }
        machine = boot(env={**os.environ, **stale, "GPUDIBS_ON_INTRUDER": "kill"})
        assert not stale.keys() & machine.env.keys()
        assert machine.env["GPUDIBS_ON_INTRUDER"] == "kill"

    def test_a_path_that_finds_the_simulator_keeps_its_order(self, boot, home):
        path = f"{home}/venv/bin:{os.environ['PATH']}"
        assert boot(env={**os.environ, "PATH": path}).env["PATH"] == path

    def test_the_simulator_is_put_on_a_path_that_lacks_it(self, boot):
        program = Path(shutil.which("gpudibs-sim")).resolve()
        machine = boot(executable=program, env={**os.environ, "PATH": "/nowhere"})
        assert machine.env["PATH"] == f"{program.parent}:/nowhere"

    def test_the_build_tree_uses_its_own_library(self, boot):
        build = Path(os.environ.get("GPUDIBS_BUILD", Path(__file__).parents[2] / "build")).resolve()
        machine = boot(executable=build / "bin/gpudibs-sim")
        assert machine.env["LD_LIBRARY_PATH"].startswith(f"{build}/")
        assert machine.nvml().get("nvmlDeviceGetCount_v2", "I") == (8,)


class TestCleanUp:
    def test_the_machine_and_its_users_end_with_the_command(self, boot, home):
        machine = boot("-m", "hybrid")
        user, nvml = machine.use("--gpu", "0,2"), machine.nvml()
        Path(machine.env["GPUDIBS_DIR"], "claims").mkdir(parents=True)
        machine.process.stdin.close()
        assert machine.process.wait(PATIENCE_S) == 0
        assert not list(home.iterdir())
        assert user.wait(PATIENCE_S) == 1
        assert nvml.call("nvmlDeviceGetCount_v2", bytes(4))[0] == DRIVER_NOT_LOADED
        assert "cannot reach the simulated machine" in machine.sim("devices").stderr

    def test_it_happens_even_after_a_sigkill_to_the_whole_group(self, boot, home):
        machine = boot("-m", "desktop", start_new_session=True)
        user = machine.use()
        os.killpg(machine.process.pid, signal.SIGKILL)
        assert user.wait(PATIENCE_S) == 1
        wait_for(lambda: not list(home.iterdir()))

    def test_it_follows_no_link(self, home):
        (home / "precious").mkdir()
        (home / "precious/data").touch()
        assert sim("sh", "-c", 'ln -s "$TMPDIR/precious" "$GPUDIBS_DIR"').returncode == 0
        assert sorted(home.rglob("*")) == [home / "precious", home / "precious/data"]


class TestBadInput:
    @pytest.mark.parametrize(
        ("arguments", "complaint"),
        [
            ("--machine 0xh100", "no machine '0xh100'"),
            ("--machine 65xh100", "no machine '65xh100'"),
            ("--driver 418.67", "from 440 on"),
            ("--driver new", "from 440 on"),
            ("--fault melt", "no fault 'melt'"),
            ("--fault lost:8", "no GPU '8'"),
            ("--fault latency:soon", "not a duration"),
            ("--machine 1xmi210 --fault lost:0", "needs an NVIDIA GPU"),
            ("--colour", "unknown option --colour"),
        ],
    )
    def test_a_bad_machine_runs_nothing(self, arguments, complaint, home):
        result = sim(*arguments.split(), "--", "echo", "ran")
        assert (result.returncode, result.stdout) == (125, "")
        assert complaint in result.stderr
        assert not list(home.iterdir())

    def test_a_missing_tmpdir_is_named(self, home):
        result = sim("true", env={**os.environ, "TMPDIR": str(home / "absent")})
        assert result.returncode == 125
        assert f"{home}/absent" in result.stderr

    @pytest.mark.parametrize(
        ("arguments", "complaint"),
        [
            ("use --gpu 4", "no GPU '4'"),
            ("use --gpu 0,", "no GPU ''"),
            ("use --device 4", "no device '4'"),
            ("use --gpu 0 --device 0", "not both"),
            ("use --memory lots", "--memory needs a size"),
            ("use --memory 1T", "out of memory on GPU 0"),
            ("use --util 101", "--util needs a percentage"),
            ("use --for", "--for needs a value"),
            ("use --gpu 2 --mps", "NVIDIA GPUs only"),
            ("use --gpu 0 --no-queue", "AMD GPUs only"),
            ("fault", "needs an argument"),
            ("devices 0", "takes no arguments"),
        ],
    )
    def test_a_bad_command_says_why(self, arguments, complaint):
        result = sim("-m", "hybrid", "gpudibs-sim", *arguments.split())
        assert result.returncode == 1
        assert complaint in result.stderr

    @pytest.mark.parametrize("command", ["use", "fault hang", "devices", "calls"])
    def test_commands_need_a_machine(self, command):
        result = sim(*command.split())
        assert result.returncode == 1
        assert "not a simulated machine" in result.stderr


class TestMachines:
    def test_every_listed_machine_starts(self, boot):
        names = [line.split()[0] for line in sim("machines").stdout.splitlines()]
        assert {name: len(boot("-m", name).devices()) for name in names} == {
            "8xh100": 8,
            "8xh200": 8,
            "4xmi210": 4,
            "mixed": 4,
            "desktop": 1,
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
