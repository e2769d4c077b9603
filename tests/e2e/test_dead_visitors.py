"""A driver lists a process for a while after its death, and that is still the same visit."""

import pytest
from guarding import obedient, spawn
from harness import tell, wait_for
from queueing import inside
from supervised import USE, await_end, held_up, keeper_of

VISITS = "intruder", "stray", "tolerated", "unattributed"
TASK = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0"}


def whole(machine, *arguments):
    return obedient(machine, "--gpu-ids", 0, *arguments)


def share(machine):
    return whole(machine, "--share", "20G")


def task(machine):
    return obedient(machine, env={**TASK, "CUDA_VISIBLE_DEVICES": "0"})


def inside_a_share(machine):
    share(machine)
    return obedient(machine, **inside(machine))


every_lease = pytest.mark.parametrize("lease", [whole, share, task, inside_a_share])


def log_in(machine, job):
    server = machine.use("--gpu", 0, "--graphics", "--name", "Xorg")
    job.await_event("tolerated")
    window = machine.use("--gpu", 0, "--graphics")
    job.await_event("tolerated", 2)
    return server, window


def findings(job):
    """The last look comes after the job's end, so the guard has seen all that is listed now."""
    assert job.finish() == 0, job.err
    visits = (event for event in job.report["events"] if event["kind"] in VISITS)
    return [(event["kind"], event["pid"]) for event in visits]


@every_lease
def test_each_is_reported_once_as_what_it_was(simulate, lease):
    machine = simulate("2xh100", "--fault", "slow-teardown:1h")
    job = lease(machine)
    server, window = log_in(machine, job)
    intruder = machine.use("--gpu", 0)
    job.await_event("intruder")
    stray = spawn(job, f"{USE} --gpu 1")
    job.await_event("stray")

    for visitor in server, window, intruder:
        visitor.end()
    tell(job, "kill -9 $!; wait")
    await_end(stray)
    assert findings(job) == [
        ("tolerated", server.pid),
        ("tolerated", window.pid),
        ("intruder", intruder.pid),
        ("stray", stray),
    ]


@every_lease
def test_an_intruder_that_is_a_zombie_is_no_other_visitor(simulate, lease):
    machine = simulate("2xh100", "--fault", "slow-teardown:1h")
    job = lease(machine)
    intruder = machine.use("--gpu", 0)
    job.await_event("intruder")
    intruder.kill()
    await_end(intruder.pid)
    assert findings(job) == [("intruder", intruder.pid)]


def test_a_window_that_is_listed_after_its_display_server_does_not_end_the_job(simulate):
    machine = simulate("1xh100", "--fault", "slow-teardown:1h")
    job = whole(machine, "--on-intruder", "kill")
    server, window = log_in(machine, job)
    window.end()
    machine.fault("slow-teardown:1ms")
    server.end()
    wait_for(lambda: len(machine.status()["gpus"][0]["processes"]) == 1, "the server to be gone")
    assert findings(job) == [("tolerated", server.pid), ("tolerated", window.pid)]
    assert job.report["verdict"] == "clean"


def test_a_window_that_lives_on_without_its_display_server_intrudes(simulate):
    machine = simulate("1xh100")
    job = whole(machine)
    server, window = log_in(machine, job)
    server.end()
    assert job.await_event("intruder")["pid"] == window.pid


def test_a_window_that_computed_and_died_between_two_looks_has_intruded(simulate):
    machine = simulate("1xh100", "--fault", "slow-teardown:1h")
    job = whole(machine)
    _, window = log_in(machine, job)
    with held_up(keeper_of(job)):
        machine.use("--gpu", 0, "--as-pid", window.pid).end()
        window.end()
    assert ("intruder", window.pid) in findings(job)
