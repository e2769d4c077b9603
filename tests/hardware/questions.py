"""Asks the real driver what no vendor documents, and prints the answers as JSON.

Each question gets a new process. None changes a setting, and mounts are made only in namespaces.
"""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

TENANT = [sys.executable, "-IS", str(Path(__file__).with_name("tenant.py"))]
AS_ROOT = ["unshare", *(["--map-root-user"] if os.geteuid() else [])]
EGL_PLATFORM_DEVICE, EGL_OPENGL_API, EGL_NONE = 0x313F, 0x30A2, 0x3038


def ask(name, prefix=(), **variables):
    command = [*prefix, sys.executable, __file__, name]
    try:
        done = subprocess.run(
            command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=30
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        return {"unanswered": str(error)}
    if done.returncode:
        return {"unanswered": (done.stderr.strip() or f"status {done.returncode}").splitlines()[-1]}
    return json.loads(done.stdout)


def open_nodes():
    names = set()
    for link in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            names.add(Path(os.readlink(link)).name)
    return sorted(name for name in names if name.startswith(("nvidia", "renderD", "kfd")))


def timed(function, *arguments):
    began = time.monotonic()
    result = function(*arguments)
    return {"result": result, "ms": round(1000 * (time.monotonic() - began)), "open": open_nodes()}


class Nvml:
    def __init__(self):
        self.library, self.device, count = ctypes.CDLL("libnvidia-ml.so.1"), c_void_p(), c_uint()
        self.steps = {"nvmlInit_v2": timed(self.library.nvmlInit_v2)}
        self.library.nvmlDeviceGetCount_v2(byref(count))
        self.steps["count"] = count.value
        self.steps["handle"] = timed(
            self.library.nvmlDeviceGetHandleByIndex_v2, 0, byref(self.device)
        )

    def ask_device(self, function, *arguments):
        if not self.device:  # The driver would crash on it.
            sys.exit(f"NVML gives no handle: error {self.steps['handle']['result']}")
        if result := getattr(self.library, function)(self.device, *arguments):
            sys.exit(f"{function} failed with {result}")

    def listed(self, kind):
        """Memory by pid."""
        entries, count = (c_uint64 * 4096)(), c_uint(1024)
        self.ask_device(f"nvmlDeviceGet{kind}RunningProcesses_v2", byref(count), entries)
        return {entries[3 * i] & 0xFFFFFFFF: entries[3 * i + 1] for i in range(count.value)}

    def sampled_pids(self):
        entries, count = (c_uint64 * 4096)(), c_uint(1024)
        self.ask_device("nvmlDeviceGetProcessUtilization", entries, byref(count), c_uint64(0))
        return sorted({entries[4 * i] & 0xFFFFFFFF for i in range(count.value)})


def nvml_start():
    return Nvml().steps


def cuda_start():
    cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    before = cuda.cuDeviceGetCount(byref(count))
    start = timed(cuda.cuInit, 0)
    after = cuda.cuDeviceGetCount(byref(count))
    return {"cuInit": start, "count_results": [before, after], "count": count.value}


def both_starts():
    return {"cuda": cuda_start(), "nvml": nvml_start()}


def behind_a_closed_node():
    """A last namespace, which maps no user, takes away the power to open it anyway."""
    with tempfile.NamedTemporaryFile() as cover:
        os.chmod(cover.name, 0)
        dev = Path(os.environ.get("GPUDIBS_SYSROOT", "/"), "dev")
        node = min(dev.glob("nvidia[0-9]*"), default=dev / "nvidia0")
        script = 'mount --bind "$0" "$1" && shift && exec unshare --user "$@"'
        return ask("both_starts", [*AS_ROOT, "--mount", "sh", "-c", script, cover.name, node])


def with_denied_gpus():
    """Only where a cgroup denies some already, as under Slurm."""
    denied = 0
    for node in Path("/dev").glob("nvidia[0-9]*"):
        try:
            os.close(os.open(node, os.O_RDONLY))
        except PermissionError:
            denied += 1
    if not denied:
        sys.exit("no GPU is denied to this process")
    present = len(list(Path("/proc/driver/nvidia/gpus").iterdir()))
    return {"present": present, "denied": denied, **nvml_start()}


def pids_of_samples():
    steps = "context", "allocate", "ready", "work"
    with subprocess.Popen([*TENANT, *steps], stdout=subprocess.PIPE) as tenant:
        tenant.stdout.readline()
        time.sleep(1.5)
        nvml = Nvml()
        listed, sampled = list(nvml.listed("Compute")), nvml.sampled_pids()
    return {"pid_in_namespace": tenant.pid, "listed": listed, "sampled": sampled}


def make_graphics_context():
    egl = ctypes.CDLL("libEGL.so.1")
    egl.eglGetProcAddress.restype = egl.eglCreateContext.restype = c_void_p

    def extension(name, *signature):
        return ctypes.CFUNCTYPE(*signature)(egl.eglGetProcAddress(name))

    device, count = c_void_p(), c_uint()
    extension(b"eglQueryDevicesEXT", c_uint, c_uint, c_void_p, c_void_p)(
        1, byref(device), byref(count)
    )
    get_display = extension(b"eglGetPlatformDisplayEXT", c_void_p, c_uint, c_void_p, c_void_p)
    display = c_void_p(get_display(EGL_PLATFORM_DEVICE, device, None))
    egl.eglInitialize(display, None, None)
    egl.eglBindAPI(EGL_OPENGL_API)
    context = egl.eglCreateContext(display, None, None, byref(c_uint(EGL_NONE)))
    if not context or not egl.eglMakeCurrent(display, None, None, c_void_p(context)):
        sys.exit("EGL gives no context")


def memory_in_both_lists():
    import tenant

    tenant.context()
    tenant.allocate()
    make_graphics_context()
    return {kind: Nvml().listed(kind).get(os.getpid()) for kind in ("Compute", "Graphics")}


def pinned_edges():
    import tenant

    tenant.context()
    allocate = getattr(tenant.runtime, "hipHostMalloc" if tenant.IS_HIP else "cuMemHostAlloc")
    answers = {"null pointer": {"result": allocate(None, c_size_t(4096), 0)}}
    for name, size, flags in (
        ("size 0", 0, 0),
        ("SIZE_MAX", 2**64 - 1, 0),
        ("all flags", 4096, 2**32 - 1),
        ("flag 1 << 20", 4096, 1 << 20),
        ("size 0, all flags", 0, 2**32 - 1),
    ):
        pointer = c_void_p(1)
        result = allocate(byref(pointer), c_size_t(size), c_uint(flags))
        left = {None: "null", 1: "untouched"}.get(pointer.value, "set")
        answers[name] = {"result": result, "pointer": left}
    return answers


def vram_of_an_idle_process():
    import tenant

    def by_gpu():
        kfd = Path(os.environ.get("GPUDIBS_SYSROOT", "/"), f"sys/class/kfd/kfd/proc/{os.getpid()}")
        return {path.name: int(path.read_text()) for path in sorted(kfd.glob("vram_*"))}

    tenant.start()
    started = by_gpu()
    tenant.context()
    return {"after hipInit": started, "with a queue on the first GPU": by_gpu()}


def answer_all():
    answers = {"What does the pinned allocator return for edge inputs?": ask("pinned_edges")}
    if os.environ.get("GPUDIBS_TEST_VENDOR") == "amd":
        answers["How much VRAM does an idle process hold?"] = ask("vram_of_an_idle_process")
        return answers
    container = [*AS_ROOT, "--pid", "--fork", "--mount-proc", "--kill-child"]
    return {
        # The first is cold if the GPU is idle and not in persistence mode.
        "Which nodes does NVML open, and how soon, twice?": [ask("nvml_start") for _ in range(2)],
        "And cuInit?": ask("cuda_start"),
        "And cuInit with every GPU masked?": ask("cuda_start", CUDA_VISIBLE_DEVICES=""),
        "Is a GPU whose node gives EACCES skipped?": ask("behind_a_closed_node"),
        "Does NVML count GPUs that a cgroup denies?": ask("with_denied_gpus"),
        "Whose pids are in utilisation samples?": ask("pids_of_samples", container),
        "Do the compute and graphics lists give the same memory?": ask("memory_in_both_lists"),
        **answers,
    }


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1] if sys.argv[1:] else "answer_all"](), indent=1))
