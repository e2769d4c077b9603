"""verify, the fence, doctor and captures, against the real driver and runtime."""

import json
import os

import pytest
from harness import GIB, needs_root
from rig import LEASED, MASK, as_another_user, outcome


@pytest.fixture(params=["us", pytest.param("other", marks=needs_root)])
def user(request):
    return {} if request.param == "us" else as_another_user()


def fenced(machine, *arguments, **options):
    doctor = json.loads(machine.call("gpudibs", "doctor", "--json", **options).out)
    check = next(check for check in doctor["checks"] if check["name"] == "namespaces")
    if check["result"] != "pass":
        pytest.skip(check["detail"])
    return machine.run("--fence", *arguments, **options)


def test_verify_proves_the_free_gpus(machine):
    verify = machine.start("gpudibs", "verify", "--json", "--gpu-ids", ",".join(LEASED))
    status = verify.wait(120)
    if results := os.environ.get("GPUDIBS_TEST_RESULTS"):
        with open(f"{results}/verify.json", "w") as file:
            file.write(verify.out)
    checks = json.loads(verify.out)["checks"]
    # MIG, an MI300's partitions and an APU each cost a skip, and are proven all the same.
    assert status == 0, [check for check in checks if check["result"] != "pass"]


def test_a_fenced_job_has_its_gpu_alone_though_it_drops_the_mask(machine, user):
    gpu = [gpu for gpu in machine.leased_gpus() if "parent" not in gpu][-1]
    unmasked = "env", "-u", MASK, "-u", "CUDA_VISIBLE_DEVICES"
    steps = machine.tenant("context count identify allocate fill linger")
    job = fenced(machine, "--gpu-ids", gpu["index"], "--", *unmasked, *steps, **user)
    assert job.returncode == 0, job.err
    assert outcome(job) == (0, "clean", [])
    assert job.out.split()[0] == "1" and job.out.split()[1] == (gpu["uuid"] or job.out.split()[1])
    peak = max(process["peak_memory_bytes"] for process in job.report["gpus"][0]["processes"])
    assert machine.is_apu() or peak > GIB


def test_a_fenced_job_with_no_gpu_cannot_get_one(machine, user):
    unmasked = "env", *(f"-u{name}_VISIBLE_DEVICES" for name in ("CUDA", "HIP", "ROCR"))
    command = "--gpus", "none", "--", *unmasked, *machine.tenant("context")
    assert machine.run(*command, **user).returncode == 0
    job = fenced(machine, *command, **user)
    assert job.returncode == 1 and " failed with " in job.err


def test_a_capture_replays_to_the_same_status(machine):
    def lasting(status):
        fields = "pci", "name", "state", "memory_total_bytes", "memory_used_bytes", "power_limit_w"
        gpu = status["gpus"][0]
        uses = [(each["role"], each["kinds"], each["memory_bytes"]) for each in gpu["processes"]]
        return [gpu[field] for field in fields], uses, len(status["gpus"])

    job = machine.guard("--", *machine.tenant("context allocate ready hold")).await_text("ready")
    machine.call("gpudibs", "doctor", "--capture", "capture.json")
    before = machine.status()
    assert before["gpus"][0]["processes"]
    job.finish()

    replay = "gpudibs-sim", "--replay", "capture.json", "--", "gpudibs", "status", "--json"
    replayed = machine.call(*replay)
    assert replayed.returncode == 0, replayed.err
    assert lasting(json.loads(replayed.out)) == lasting(before)
    secret = before["gpus"][0]["uuid"]
    assert not secret or secret not in (machine.directory / "capture.json").read_text()
