"""Real programs under the guard, and beside it."""

import signal
import sys

import pytest
from harness import BOB, GIB, needs_root, wait_for
from rig import SIMULATED, as_another_user, needs_torch, only_on, outcome

TRAINING = """
import torch
data = torch.utils.data.TensorDataset(torch.randn(4096, 2048))
model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(16))).cuda()
for epoch in range(8):
    for (batch,) in torch.utils.data.DataLoader(data, 64, num_workers=4, pin_memory=True):
        model(batch.cuda()).sum().backward()
    torch.cuda.empty_cache()
print("trained")
"""


@needs_root
def test_another_users_visit_is_reported_once(machine):
    job = machine.hold()
    visitor = machine.visit("context allocate ready linger", **as_another_user())
    visitor.finish()
    assert outcome(job) == (0, "disturbed", ["intruder"])
    (event,) = [event for event in job.report["events"] if event["kind"] == "intruder"]
    assert (event["pid"], event["user"]) == (visitor.pid, str(BOB))
    assert machine.is_apu() or event["memory_bytes"] > GIB
    assert event["until_s"] - event["at_s"] > 1.5


def test_an_intruder_stops_the_job_under_error(machine):
    job = machine.hold("--on-intruder", "error")
    machine.visit()
    assert job.wait(30) == 123


def test_an_intruder_is_evicted(machine):
    job = machine.hold("--on-intruder", "evict")
    assert machine.start(*machine.tenant("context hold")).wait(30) == -signal.SIGTERM
    assert outcome(job) == (0, "disturbed", ["intruder"])


@only_on("nvidia")
@pytest.mark.parametrize(("steps", "verdict"), [("linger", "clean"), ("work", "disturbed")])
def test_a_tolerated_process_disturbs_only_when_it_works(machine, steps, verdict):
    if verdict == "disturbed" and SIMULATED:
        pytest.skip("the simulated runtime does no work")
    visitor = machine.visit(f"context allocate ready hold {steps}")
    job = machine.guard(
        "--tolerate",
        f"pid:{visitor.pid}",
        "--",
        *machine.tenant("context allocate ready work hold"),
    ).await_text("ready")
    visitor.finish()
    assert outcome(job)[:2] == (0, verdict)


def test_many_brief_processes_of_the_job_raise_no_alarm(machine):
    script = 'for i in 1 2 3 4; do for j in 1 2 3 4 5 6; do setsid "$@" & done; wait; done'
    job = machine.run("--", "sh", "-c", script, "sh", *machine.tenant("context allocate vanish"))
    assert outcome(job) == (0, "clean", [])


@pytest.mark.parametrize("steps", ["context churn", "context allocate daemonize linger linger"])
def test_the_jobs_own_memory_raises_no_alarm(machine, steps):
    job = machine.run("--orphans", "wait", "--", *machine.tenant(steps))
    assert outcome(job) == (0, "clean", [])


@needs_torch
def test_pytorch_with_loader_workers_is_clean(machine):
    job = machine.guard("--", sys.executable, "-c", TRAINING)
    job.wait(120)
    assert (*outcome(job), job.out) == (0, "clean", [], "trained\n")


def test_watch_claims_the_gpu_of_a_running_job(machine):
    visitor = machine.visit()
    watch = machine.guard("--pid", visitor.pid, command="watch")
    wait_for(lambda: machine.states()[0] == "leased")
    visitor.finish()
    assert outcome(watch) == (0, "clean", [])
