"""What is particular to NVIDIA, and gpudibs beside nvidia-smi."""

import re
import shutil
import subprocess

import pytest
from harness import GIB, MIB, is_running, needs_root, wait_for
from rig import but_the_desktop, only_on, outcome

pytestmark = [
    only_on("nvidia"),
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no nvidia-smi"),
]


def smi(fields):
    command = ["nvidia-smi", "-i", "0", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    return subprocess.check_output(command, text=True).strip().split(", ")


def test_status_agrees_with_nvidia_smi(machine):
    visitor = machine.visit()
    gpu = machine.status()["gpus"][0]
    uuid, name, pci, total, used = smi("uuid,name,pci.bus_id,memory.total,memory.used")
    assert (gpu["id"], gpu["name"], gpu["state"]) == (uuid, name, "busy")
    assert pci.lower().endswith(gpu["pci"])
    assert gpu["memory_total_bytes"] / MIB == pytest.approx(int(total), abs=1)
    assert gpu["memory_used_bytes"] / MIB == pytest.approx(int(used), abs=1)
    (process,) = but_the_desktop(gpu["processes"])
    assert (process["pid"], process["role"]) == (visitor.pid, "unleased")


@pytest.mark.parametrize(
    ("ours", "theirs", "slack"),
    [
        ("power_w", "power.draw", 15),
        ("power_limit_w", "enforced.power.limit", 0.01),
        ("temperature_c", "temperature.gpu", 2),
        ("core_clock_mhz", "clocks.sm", 0),
        ("memory_clock_mhz", "clocks.mem", 0),
    ],
)
def test_a_sensor_agrees_with_nvidia_smi(machine, ours, theirs, slack):
    def agree():
        reading, (text,) = machine.status()["gpus"][0][ours], smi(theirs)
        return reading == (None if "N/A" in text else pytest.approx(float(text), abs=slack))

    machine.visit()
    # The two are read at different moments, and the card takes a while to settle.
    wait_for(agree, f"{ours} to agree with {theirs}")


def test_throttle_reasons_agree_with_nvidia_smi(machine):
    causes = {
        "sw_power_cap": "power",
        "sw_thermal_slowdown": "thermal",
        "hw_thermal_slowdown": "thermal",
        "hw_power_brake_slowdown": "power_brake",
        "hw_slowdown": "hardware",
        "sync_boost": "sync_boost",
    }

    def agree():
        states = smi(",".join(f"clocks_throttle_reasons.{cause}" for cause in causes))
        active = {name for name, state in zip(causes.values(), states) if state == "Active"}
        return set(machine.status()["gpus"][0]["throttle_reasons"]) == active

    wait_for(agree, "the throttle reasons to agree")


def test_each_process_has_its_own_memory_and_load(machine):
    idle, busy = machine.visit(), machine.visit("context allocate ready" + " work" * 8)
    query = "nvidia-smi", "-i", "0", "--query-compute-apps=pid,used_memory"
    rows = machine.call(*query, "--format=csv,noheader,nounits").out.splitlines()

    def processes():
        listed = {p["pid"]: p for p in machine.status()["gpus"][0]["processes"]}
        # To make a context is a little work, which shows for a second.
        idles = listed[idle.pid]["utilization"] == 0
        return listed if idles and (listed[busy.pid]["utilization"] or 0) > 0.5 else None

    listed = wait_for(processes, "the load of each process")
    assert listed[busy.pid]["media_utilization"] == 0
    assert f"{idle.pid}, {listed[idle.pid]['memory_bytes'] // MIB}" in rows


def test_mig_instances_are_those_of_nvidia_smi(machine):
    uuids = re.findall(r"UUID: (MIG-[^)]+)", machine.call("nvidia-smi", "-L").out)
    if not uuids:
        pytest.skip("no other GPU has MIG instances")
    assert [gpu["uuid"] for gpu in machine.status()["gpus"] if "parent" in gpu] == uuids
    ours = [gpu["uuid"] for gpu in machine.leased_gpus() if "parent" in gpu]
    if not ours:
        pytest.skip("no MIG instance is free")
    job = machine.run("--gpu-ids", ours[0], "--", *machine.tenant("context allocate work"))
    assert outcome(job) == (0, "clean", [])
    assert job.report["gpus"][0]["peak_memory_bytes"] > GIB


@pytest.mark.parametrize("form", ["index", "uuid"])
def test_cuda_sees_the_leased_gpu(machine, form):
    job = machine.run("--export", form, "--", *machine.tenant("context identify"))
    assert outcome(job) == (0, "clean", [])
    assert job.out.split() == [job.report["gpus"][0]["uuid"]]


def test_cuda_sees_no_gpu_under_gpus_none(machine):
    job = machine.run("--gpus", "none", "--", *machine.tenant("context"))
    assert job.err == "cuInit failed with 100\n"


def test_the_report_has_the_gpus_readings(machine):
    job = machine.run("--", *machine.tenant("context allocate work"))
    assert outcome(job) == (0, "clean", [])
    gpu = job.report["gpus"][0]
    assert GIB < gpu["peak_memory_bytes"] < 2 * GIB
    assert gpu["mean_utilization"] > 0.5
    assert 5 < gpu["energy_j"] / job.report["ran_s"] < float(*smi("power.limit"))


@pytest.mark.parametrize(("rule", "verdict"), [("memory:1M", "unverified"), ("memory:2G", "clean")])
def test_managed_memory_is_charged_to_nobody(machine, rule, verdict):
    job = machine.run("--tolerate", rule, "--", *machine.tenant("context manage work"))
    assert outcome(job)[:2] == (0, verdict)


@needs_root
@pytest.mark.parametrize("visited", [False, True])
def test_in_a_pid_namespace_an_outsider_shows_as_memory(machine, visited):
    container = "unshare", "--pid", "--fork", "--mount-proc", "--kill-child"
    steps = machine.tenant("context allocate ready linger hold")
    job = machine.guard("--on-intruder", "evict", "--", *steps, prefix=container)
    job.await_text("ready")
    if visited:
        visitor = machine.visit()
        job.await_event("unattributed")
        assert is_running(visitor.pid)
    assert outcome(job)[:2] == (0, "unverified" if visited else "clean")


@pytest.mark.skipif(not shutil.which("nvidia-cuda-mps-control"), reason="there is no MPS")
def test_mps_clients_count_for_their_own_jobs(machine):
    for name in "CUDA_MPS_PIPE_DIRECTORY", "CUDA_MPS_LOG_DIRECTORY":
        machine.env[name] = str(machine.directory)
    daemon = machine.start("nvidia-cuda-mps-control", "-f")
    wait_for((machine.directory / "control").exists)
    try:
        alone = machine.run("--", *machine.tenant("context allocate work"))
        assert outcome(alone) == (0, "clean", [])
        assert alone.events("tolerated")
        job = machine.hold("--wait", "20s")
        visitor = machine.visit()
        assert job.await_event("intruder")["pid"] == visitor.pid
        visitor.finish()
    finally:
        machine.call("sh", "-c", "echo quit | nvidia-cuda-mps-control")
        daemon.finish()
