"""Waiting for a real GPU, and for its driver to let go."""

import json

from harness import GIB
from rig import but_the_desktop, outcome


def test_queued_jobs_never_meet(machine):
    jobs = [machine.guard("--", *machine.tenant("context allocate vanish")) for _ in range(8)]
    assert [outcome(job) for job in jobs] == [(0, "clean", [])] * 8


def test_a_gpu_in_use_is_granted_only_once_it_is_free(machine):
    visitor = machine.visit()
    job = machine.guard("--", "true").await_text(f"--tolerate pid:{visitor.pid}")
    visitor.finish()
    assert outcome(job) == (0, "clean", [])


def test_the_gpu_of_a_killed_wrapper_is_drained_for_the_next_job(machine):
    first = machine.guard("--", *machine.tenant("context allocate ready hold")).await_text("ready")
    second = machine.guard("--", "gpudibs", "status", "--json").await_text("waiting")
    first.kill()
    assert outcome(second) == (0, "clean", [])
    gpu = json.loads(second.out)["gpus"][0]
    assert but_the_desktop(gpu["processes"]) == []
    # An MI300's partition has no such figure.
    assert gpu["memory_used_bytes"] is None or gpu["memory_used_bytes"] < GIB
