"""Ways to drive gpudibs-sim and its stand-in library with none of gpudibs."""

import json
import os
import re
import select
import struct
import subprocess
import sys
from pathlib import Path

import harness
from harness import PATIENCE_S

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND, INSUFFICIENT_SIZE = 3, 4, 6, 7
DRIVER_NOT_LOADED, FUNCTION_NOT_FOUND, GPU_IS_LOST, VERSION_MISMATCH = 9, 13, 15, 18

# Makes one call a line. A number is passed as it is, and hex as a buffer that is sent back.
CLIENT = f"""
import ctypes, json, sys
library = ctypes.CDLL(sys.argv[1])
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
    return {**harness.as_user(uid), "cwd": "/"}


def open_nodes(process):
    links = (os.readlink(fd) for fd in Path(f"/proc/{process.pid}/fd").iterdir())
    return sorted(link.split("/root/dev/")[-1] for link in links if "/root/dev/" in link)


class Library:
    """A stand-in library, in a process of its own."""

    def __init__(self, machine, soname, **variables):
        env = {**machine.env, **harness.loading_stand_ins(machine.env), **variables}
        self.process = machine.start(sys.executable, "-IS", "-c", CLIENT, soname, env=env)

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


class Nvml(Library):
    def __init__(self, machine):
        super().__init__(machine, "libnvidia-ml.so.1")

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
