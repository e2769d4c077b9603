"""The stand-ins for libcuda and libamdhip64, as a program sees them and as the drivers show it."""

import sys
import uuid

import pytest
from harness import GIB, MIB, loading_stand_ins, wait_for
from rig import Library, end, open_nodes, read_line

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED = 1, 2, 3
NO_DEVICE, INVALID_DEVICE, INVALID_CONTEXT = 100, 101, 201
CONTEXT = 520 * MIB


def cuda_on(machine, **variables):
    cuda = Library(machine, "libcuda.so.1", **variables)
    assert cuda.call("cuInit", 0) == (0,)
    return cuda


def uuids(cuda, symbol="cuDeviceGetUuid_v2"):
    raws = (cuda.call(symbol, bytes(16), i)[1] for i in range(*cuda.get("cuDeviceGetCount", "i")))
    return [str(uuid.UUID(bytes=raw)) for raw in raws]


def enter(cuda, device):
    result, handle = cuda.call("cuDevicePrimaryCtxRetain", bytes(8), device)
    assert result == 0
    assert cuda.call("cuCtxSetCurrent", int.from_bytes(handle, sys.byteorder)) == (0,)


def allocate(library, symbol, size):
    result, address = library.call(symbol, bytes(8), size)
    assert result == 0
    return int.from_bytes(address, sys.byteorder)


def addresses(hip):
    count = hip.get("hipGetDeviceCount", "i")[0]
    raws = (hip.call("hipDeviceGetPCIBusId", bytes(16), 16, i)[1] for i in range(count))
    return [f"pci-{raw.rstrip(bytes(1)).decode()}-p0" for raw in raws]


def test_cuda_is_listed_from_its_context_on_with_what_it_holds(boot):
    machine = boot("--machine", "3xh100")
    nvml = machine.nvml()
    cuda = Library(machine, "libcuda.so.1", CUDA_VISIBLE_DEVICES="2,1")
    pid = cuda.process.pid
    assert cuda.call("cuDeviceGetCount", bytes(4))[0] == NOT_INITIALIZED
    assert open_nodes(cuda.process) == []

    assert cuda.call("cuInit", 0) == (0,)
    assert open_nodes(cuda.process) == ["nvidia0", "nvidia1", "nvidia2", "nvidiactl"]
    assert uuids(cuda) == [machine.devices()[index][4:] for index in (2, 1)]
    assert cuda.call("cuDeviceGet", bytes(4), 2)[0] == INVALID_DEVICE
    assert cuda.call("cuMemAlloc_v2", bytes(8), MIB)[0] == INVALID_CONTEXT
    assert [nvml.processes(index) for index in range(3)] == [{}, {}, {}]

    enter(cuda, 0)
    big = allocate(cuda, "cuMemAlloc_v2", 5 * GIB)
    assert cuda.call("cuMemAlloc_v2", bytes(8), 76 * GIB)[0] == OUT_OF_MEMORY
    assert cuda.call("cuMemsetD8_v2", big, 1, 5 * GIB) == (0,)
    assert cuda.call("cuMemsetD8_v2", big + 1, 1, 5 * GIB) == (INVALID_VALUE,)
    enter(cuda, 1)
    allocate(cuda, "cuMemAlloc_v2", 1)
    assert [nvml.processes(index) for index in range(3)] == [
        {},
        {pid: CONTEXT + 2 * MIB},
        {pid: CONTEXT + 5 * GIB},
    ]

    assert cuda.call("cuMemFree_v2", big) == (0,)
    assert cuda.call("cuMemFree_v2", big) == (INVALID_VALUE,)
    assert cuda.call("cuDevicePrimaryCtxRelease", 1) == (0,)
    assert [nvml.processes(index) for index in range(3)] == [{}, {}, {pid: CONTEXT}]
    end(cuda.process)
    wait_for(lambda: nvml.memory(2)["used"] == 0)


def test_hip_has_a_token_everywhere_and_a_queue_where_it_works(boot):
    machine = boot("--machine", "3xmi210")
    hip = Library(machine, "libamdhip64.so.6", HIP_VISIBLE_DEVICES="2,0")
    process = machine.kfd / f"proc/{hip.process.pid}"
    assert addresses(hip) == [machine.devices()[index] for index in (2, 0)]
    assert open_nodes(hip.process) == [*(f"dri/renderD{n}" for n in (128, 129, 130)), "kfd"]
    assert [path.read_text() for path in process.glob("vram_*")] == ["4096\n"] * 3
    assert not list((process / "queues").iterdir())

    before = [machine.amd_used_bytes(index) for index in range(3)]
    allocate(hip, "hipMalloc", 5 * GIB)
    gained = [machine.amd_used_bytes(index) - before[index] for index in range(3)]
    assert gained == [0, 0, 5 * GIB + 12 * MIB]
    (queue,) = (process / "queues").iterdir()
    assert int((process / f"vram_{(queue / 'gpuid').read_text()}").read_text()) == gained[2] + 4096
    end(hip.process)
    wait_for(lambda: not machine.kfd_pids())


def test_a_gpu_without_a_node_is_skipped_and_the_rest_renumbered(boot):
    machine = boot("--machine", "hybrid")
    ids = machine.devices()
    (machine.sysroot / "dev/nvidia0").unlink()
    (machine.sysroot / "dev/dri/renderD128").unlink()
    assert uuids(cuda_on(machine, CUDA_VISIBLE_DEVICES="0")) == [ids[1][4:]]
    assert addresses(Library(machine, "libamdhip64.so.7", HIP_VISIBLE_DEVICES="0")) == [ids[3]]
    beyond = Library(machine, "libcuda.so.1", CUDA_VISIBLE_DEVICES="1")
    assert beyond.call("cuInit", 0) == (NO_DEVICE,)


def test_only_the_second_uuid_call_names_a_mig_instance(boot):
    machine = boot("--machine", "mig")
    (instance,) = machine.devices().values()
    cuda = cuda_on(machine, CUDA_VISIBLE_DEVICES=instance)
    assert uuids(cuda) == [instance[4:]] != uuids(cuda, "cuDeviceGetUuid")


LATE_MASK_AND_FORK = """
import ctypes, os
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
os.environ["CUDA_VISIBLE_DEVICES"] = "0,1"
cuda.cuInit(0)
os.environ["CUDA_VISIBLE_DEVICES"] = "0"
cuda.cuInit(0), cuda.cuDeviceGetCount(ctypes.byref(count))
if os.fork() == 0:
    print(count.value, cuda.cuInit(0), cuda.cuDeviceGetCount(ctypes.byref(count)), flush=True)
else:
    os.wait()
"""


def test_the_mask_is_read_once_and_a_fork_cannot_use_cuda(boot):
    machine = boot()
    env = {**machine.env, **loading_stand_ins(machine.env)}
    process = machine.start(sys.executable, "-IS", "-c", LATE_MASK_AND_FORK, env=env)
    assert read_line(process) == f"2 {NOT_INITIALIZED} {NOT_INITIALIZED}\n"


@pytest.mark.parametrize(
    "soname, init", [("libcuda.so.1", "cuInit"), ("libamdhip64.so.5", "hipInit")]
)
def test_there_is_no_device_on_a_machine_without_gpus(boot, soname, init):
    assert Library(boot("--machine", "none"), soname).call(init, 0) == (NO_DEVICE,)


def test_a_slow_driver_counts_a_context_before_it_lists_it(boot):
    machine = boot("--machine", "1xh100", "--fault", "slow-listing:1h")
    nvml = machine.nvml()
    enter(cuda_on(machine), 0)
    assert (nvml.processes(0), nvml.memory(0)["used"]) == ({}, CONTEXT + 8 * MIB)

    machine.fault("slow-listing:10ms")
    cuda = cuda_on(machine)
    enter(cuda, 0)
    assert wait_for(lambda: nvml.processes(0)) == {cuda.process.pid: CONTEXT}


AS_ON_AN_H200 = """
import ctypes, os
cuda, nvml = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnvidia-ml.so.1")
count, pointer = ctypes.byref(ctypes.c_int()), ctypes.c_void_p()
answers = [nvml.nvmlInit_v2()]
if os.fork() == 0:
    os._exit(10 * nvml.nvmlDeviceGetCount_v2(count) + nvml.nvmlInit_v2())
answers.append(os.wait()[1] >> 8)
for mask in "", "0":
    os.environ["CUDA_VISIBLE_DEVICES"] = mask
    answers += cuda.cuInit(0), cuda.cuDeviceGetCount(count)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(pointer), 0)
cuda.cuCtxSetCurrent(pointer)
print(*answers, cuda.cuMemHostAlloc(ctypes.byref(pointer), ctypes.c_size_t(-1), 0), pointer.value)
"""


def test_forks_second_tries_and_failures_are_as_on_real_hardware(boot):
    machine = boot()
    env = {**machine.env, **loading_stand_ins(machine.env)}
    process = machine.start(sys.executable, "-IS", "-c", AS_ON_AN_H200, env=env)
    assert read_line(process) == f"0 10 {NO_DEVICE} {NOT_INITIALIZED} 0 0 {OUT_OF_MEMORY} None\n"
