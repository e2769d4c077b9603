"""A run inside another's lease draws from that lease."""

import pytest
from guarding import CLEAN, obedient, outcome, spawn
from harness import HOLD, wait_for
from queueing import (
    HOLD_LINE,
    NOT_GRANTED,
    TROUBLE,
    assert_refused,
    await_grant,
    enqueue,
    indices,
    inside,
    is_granted,
    try_once,
)
from supervised import USE, end_with_test, pid_after

RUN = ("gpudibs", "run")
SHOW = ("gpudibs-sim", "devices")
# As sudo and tox do, but for what keeps the job on the simulated machine.
FORGET = ("env", "-uGPUDIBS_LEASE_ID", "-uGPUDIBS_LEASE_GPUS", "-uCUDA_VISIBLE_DEVICES")


def seen(process):
    assert process.finish() == 0, process.err
    return [int(line.split()[0]) for line in process.out.splitlines()]


def open_lease(machine, *arguments):
    """A lease, and the options that put a process inside it."""
    show = "env | grep -E 'LEASE|_DEVICE'; " + HOLD_LINE
    outer = await_grant(machine.guard(*arguments, "--", "sh", "-c", show))
    return outer, {"env": dict(line.split("=", 1) for line in outer.out.splitlines()[:-1])}


@pytest.mark.parametrize("name", ["4xh100", "4xmi210"])
@pytest.mark.parametrize("form", ["index", "uuid"])
def test_an_inner_run_gets_gpus_of_the_outer_lease(simulate, name, form):
    machine = simulate(name)
    outer = ("--gpu-ids", "1,2", "--export", form, "--", *RUN)
    requests = {(): [1, 2], ("--gpus", "1"): [2], ("--gpu-ids", "1"): [1]}
    requests[("--gpus", "all", "--ignore-mask")] = [1, 2]
    assert {r: seen(machine.run(*outer, *r, *SHOW)) for r in requests} == requests


def test_an_inner_run_stays_with_the_vendor_of_the_outer_lease(simulate):
    machine = simulate("hybrid")
    outer = ("--gpus", "2", "--vendor", "amd", "--", *RUN)
    assert seen(machine.run(*outer, "--gpus", "1", *SHOW)) == [3]
    assert_refused(machine.run(*outer, "--vendor", "nvidia", *SHOW), "inside lease")


@pytest.mark.parametrize("between", [(), FORGET], ids=["variable", "ancestry"])
def test_an_inner_run_does_not_queue_behind_those_who_wait_for_the_outer(simulate, between):
    machine = simulate("1xh100")
    gate = ("sh", "-c", 'echo running >&2; read line; exec "$@"', "sh")
    outer = machine.guard("--", *gate, *between, *RUN, *RUN, *SHOW).await_text("running")
    waiter = enqueue(machine)
    assert seen(outer) == [0]
    await_grant(waiter)


def test_a_run_that_is_given_an_older_lease_id_does_not_wait_for_its_own_parent(simulate):
    machine = simulate("1xh100")
    script = 'gpudibs run env "GPUDIBS_LEASE_ID=$GPUDIBS_LEASE_ID" gpudibs run gpudibs-sim devices'
    assert seen(machine.run("--", "sh", "-c", script)) == [0]


def test_siblings_exclude_each_other(simulate):
    machine = simulate("4xh100")
    _, inside = open_lease(machine, "--gpu-ids", "0,1")
    first, second = (machine.hold("--gpus", "1", **inside) for _ in range(2))
    assert try_once(machine, "--gpus", "1", **inside).returncode == NOT_GRANTED
    third = enqueue(machine, "--gpus", "1", **inside)
    assert f"1 GPU of lease {inside['env']['GPUDIBS_LEASE_ID']}" in third.err
    assert indices(try_once(machine, "--gpus", "2")) == [2, 3]
    assert indices(second) == [0]
    assert (indices(await_grant(third)), indices(first)) == ([0], [1])


def test_a_sweep_inside_a_lease_never_overlaps_and_is_clean(simulate):
    machine = simulate("4xh100")
    trial = 'mkdir "$GPUDIBS_LEASE_GPUS" && gpudibs-sim use --for 10ms && rmdir $GPUDIBS_LEASE_GPUS'
    sweep = f"seq 24 | xargs -P 12 -n 1 gpudibs run --gpus 1 -- sh -c '{trial}'"
    outer = machine.run("--gpus", "2", "--", "sh", "-c", sweep)
    assert outer.returncode == 0, outer.err
    assert outer.report["verdict"] != "disturbed" and "intruder" not in outer.err, outer.err


@pytest.mark.parametrize("between", [(), FORGET], ids=["variable", "ancestry"])
@pytest.mark.parametrize("wish", [("--gpus", "3"), ("--gpu-ids", "0"), ("--gpu-ids", "2,1")])
def test_asking_for_more_than_the_outer_lease_has_is_refused(simulate, between, wish):
    machine = simulate("4xh100")
    outer = machine.run("--gpus", "2", "--", *between, *RUN, "--ignore-mask", *wish, *SHOW)
    assert (outer.returncode, outer.out) == (TROUBLE, "")
    assert outer.report["lease_id"] in outer.err and "outer lease" in outer.err


def test_the_id_of_a_lease_that_has_ended_means_nothing(simulate):
    machine = simulate("2xh100")
    outer, inside = open_lease(machine)
    outer.finish()
    machine.hold("--gpu-ids", "1")
    assert try_once(machine, **inside).returncode == NOT_GRANTED
    assert indices(try_once(machine, "--ignore-mask", **inside)) == [0]


def test_an_inner_lease_that_outlives_the_outer_keeps_its_gpu(simulate):
    machine = simulate("2xh100")
    outer, inside = open_lease(machine, "--gpus", "2")
    inner = machine.hold("--gpus", "1", **inside)
    outer.finish()
    assert machine.states() == ["free", "leased"]
    waiter = enqueue(machine, "--gpus", "2")
    assert not is_granted(waiter)
    inner.finish()
    await_grant(waiter)


def test_a_lease_that_outlives_the_middle_one_keeps_its_gpu_from_its_uncles(simulate):
    machine = simulate("1xh100")
    _, inside = open_lease(machine)
    middle = machine.guard("--", "sh", "-c", "echo $GPUDIBS_LEASE_ID; " + HOLD_LINE, **inside)
    innermost = {"GPUDIBS_LEASE_ID": await_grant(middle).out.split()[0]}
    survivor = machine.hold(env=innermost)
    middle.finish()
    uncle = machine.guard("--", *HOLD, **inside).await_text("waiting for")
    survivor.finish()
    await_grant(uncle)


def test_the_gpu_that_the_outer_job_is_on_is_granted_last(simulate):
    machine = simulate("2xh100")
    outer = obedient(machine, "--gpus", "2")
    spawn(outer, f"{USE} --gpu 1")
    assert indices(try_once(machine, "--gpus", "1", **inside(machine))) == [0]
    assert indices(try_once(machine, "--gpus", "2", **inside(machine))) == [0, 1]


def test_a_nested_run_waits_for_an_intruder_to_leave(simulate):
    machine = simulate("1xh100")
    machine.hold()
    intruder = machine.use("--gpu", "0")
    inner = enqueue(machine, **inside(machine))
    assert f"pid {intruder.pid}" in inner.err
    intruder.end()
    assert outcome(await_grant(inner)) == CLEAN


def test_a_nested_run_tolerates_what_the_outer_one_does(simulate):
    machine = simulate("1xh100")
    machine.use("--gpu", "0", "--name", "viewer")
    machine.hold("--tolerate", "other, viewer")
    inner = try_once(machine, **inside(machine))
    assert outcome(inner) == CLEAN
    assert [event["kind"] for event in inner.report["events"]] == ["tolerated"]


def test_a_nested_run_waits_for_a_killed_sibling_to_leave(simulate):
    machine = simulate("1xh100", "--fault", "slow-teardown:1h")
    machine.hold()
    first = machine.guard("--", *USE.split(), **inside(machine)).await_text("ready")
    first.kill()
    wait_for(lambda: len(machine.status()["gpus"][0]["leases"]) == 1)
    assert try_once(machine, **inside(machine)).returncode == NOT_GRANTED
    machine.fault("clear")
    assert try_once(machine, **inside(machine)).returncode == 0


@pytest.mark.parametrize("amount", [(), ("--share", "10G")])
def test_a_run_that_names_the_lease_is_no_intruder_while_it_leaves(simulate, amount):
    machine = simulate("1xh100", "--fault", "slow-teardown:1h")
    outer = machine.hold(*amount)
    inner = machine.guard(*amount, "--", *USE.split(), **inside(machine)).await_text("ready")

    def intrude():
        """Shows that the guard has looked at the GPU, and at the leases."""
        pid = machine.use("--gpu", "0").pid
        outer.await_text(f"pid {pid} ")
        return pid

    intruders = [intrude()]
    inner.kill()
    wait_for(lambda: len(machine.status()["gpus"][0]["leases"]) == 1)
    intruders.append(intrude())
    machine.fault("clear")
    assert outer.finish() == 0
    assert [event["pid"] for event in outer.report["events"] if event["pid"]] == intruders


def test_what_stays_behind_of_a_run_that_named_the_lease_is_an_intruder(simulate):
    machine = simulate("1xh100")
    outer = machine.hold()
    script = f"{USE} & echo left $!; read line"
    inner = machine.guard("--orphans", "keep", "--", "sh", "-c", script, **inside(machine))
    left = end_with_test(machine, pid_after(inner.await_text("ready"), "left"))
    # This shows that the guard has seen it. Nobody arrives later to make it look again.
    machine.use("--gpu", "0")
    outer.await_event("intruder")
    assert inner.finish() == 0
    assert outer.await_event("intruder", 2)["pid"] == left


def test_a_run_that_names_the_lease_is_no_intruder_to_it(simulate):
    machine = simulate("2xh100")
    outer = machine.hold("--gpus", "2", "--on-intruder", "evict")
    inner = machine.guard("--gpus", "1", "--", *USE.split(), **inside(machine))
    inner.await_text("ready")
    assert [process["role"] for process in machine.status()["gpus"][1]["processes"]] == ["job"]
    assert outcome(outer) == CLEAN
    assert inner.poll() is None


def test_a_nested_run_does_not_wait_for_ever_for_an_intruder(simulate):
    """It may be a container that the outer job started, and that waits for this run."""
    machine = simulate("1xh100")
    machine.hold()
    machine.use("--gpu", "0")
    inner = await_grant(enqueue(machine, **inside(machine)))
    assert outcome(inner) == (0, "disturbed", ["intruder"])
