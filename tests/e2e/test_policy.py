"""What --on-intruder, --on-stray, --strict and --retry do."""

import re
import signal

import pytest
from guarding import (
    CLEAN,
    INTRUDED,
    both_vendors,
    needs_host_pids,
    obedient,
    outcome,
    pick,
    reported,
    spawn,
)
from harness import ALICE, BOB, as_user, is_running, needs_root, tell, wait_for
from supervised import USE, held_up, keeper_of, python

STOPPED = (123, "disturbed", ["intruder"])

# Names the first signal that it gets, and then leaves or stays.
LISTENER = """
import signal, sys
wanted = {signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("running", flush=True)
print(signal.sigwait(wanted).name, flush=True)
if "stay" in sys.argv:
    signal.pause()
"""


def stubborn(machine, *arguments):
    """A process with no lease that ignores SIGTERM."""
    return machine.start("sh", "-c", f'trap "" TERM; exec {USE} "$@"', "sh", *arguments)


def listener(machine, *arguments, then="leave"):
    job = machine.guard("--gpu-ids", 1, *arguments, "--", *python(LISTENER, then))
    return job.await_text("running")


@both_vendors
@pytest.mark.parametrize(("options", "name"), [([], "SIGTERM"), (["--signal", "usr1"], "SIGUSR1")])
def test_error_lets_the_job_end_by_itself_and_spares_the_intruder(simulate, model, options, name):
    machine = simulate(model)
    job = listener(machine, "--on-intruder", "error", "--grace", "1000s", *options)
    intruder = machine.use("--gpu", 1)
    assert outcome(job) == STOPPED
    assert job.out.split() == ["running", name]
    assert pick(job.report, "exit", "stopped_by") == ({"code": 0, "signal": None}, "policy")
    assert intruder.poll() is None


def test_error_kills_the_job_once_the_grace_is_over(simulate):
    machine = simulate("2xh100")
    job = listener(machine, "--on-intruder", "error", "--grace", "500ms", then="stay")
    machine.use("--gpu", 1)
    assert outcome(job) == STOPPED
    assert job.report["exit"] == {"code": None, "signal": "SIGKILL"}
    assert job.report["ran_s"] - job.report["events"][0]["at_s"] >= 0.49


@both_vendors
def test_kill_ends_the_whole_tree_with_no_grace(simulate, model):
    machine = simulate(model)
    job = obedient(machine, "--gpu-ids", 1, "--on-intruder", "kill", "--grace", "1000s")
    tell(job, "trap '' TERM")
    worker = spawn(job, f"setsid {USE}")
    intruder = machine.use("--gpu", 1)
    wait_for(lambda: job.poll() is not None)
    assert outcome(job) == STOPPED
    assert job.report["exit"]["signal"] == "SIGKILL"
    assert not is_running(worker)
    assert intruder.poll() is None


@needs_host_pids
@both_vendors
def test_evict_asks_with_sigterm_and_the_job_runs_on(simulate, model):
    machine = simulate(model)
    job = machine.hold(
        "--gpus", 2, "--on-intruder", "evict", "--grace", "1000s", "--signal", "USR1"
    )
    assert machine.start("gpudibs-sim", "use", "--gpu", "0,1").finish() == -signal.SIGTERM
    assert outcome(job) == INTRUDED
    assert job.err.count("evicting") == 1


def test_evict_follows_with_sigkill(simulate):
    machine = simulate("2xh100")
    job = machine.hold("--gpus", 2, "--on-intruder", "evict", "--grace", "300ms")
    assert stubborn(machine, "--gpu", "0,1").finish() == -signal.SIGKILL
    assert outcome(job) == INTRUDED


def test_evict_follows_an_intruder_that_leaves_only_one_gpu(simulate):
    machine = simulate("2xh100")
    job = machine.hold("--gpus", 2, "--on-intruder", "evict", "--grace", "1s")
    # Two other processes stand for its contexts, so that they can end one at a time.
    intruder = stubborn(machine, "--gpu", "0,1", "--hidden", "--memory", "1M").await_text("ready")
    with held_up(keeper_of(job)):  # Or the grace could run out between the two.
        first, _ = (machine.use("--gpu", gpu, "--as-pid", intruder.pid) for gpu in (0, 1))
    job.await_event("intruder", 2)
    first.end()
    assert intruder.finish() == -signal.SIGKILL


@needs_root
def test_evict_only_warns_about_another_users_process(simulate):
    machine = simulate("1xh100")
    job = machine.hold("--on-intruder", "evict", "--grace", 0, **as_user(ALICE))
    intruder = machine.use("--gpu", 0, **as_user(BOB))
    job.await_text("it belongs to another user")
    assert outcome(job) == INTRUDED
    assert intruder.poll() is None


@pytest.mark.parametrize("name", ["Xorg", "nvidia-cuda-mps"])
def test_evict_never_kills_a_server_that_others_depend_on(simulate, name):
    machine = simulate("1xh100")
    job = machine.hold("--on-intruder", "evict", "--grace", 0, "--tolerate", "none")
    server = machine.use("--gpu", 0, "--graphics", "--name", name)
    job.await_text(f"cannot evict pid {server.pid}")
    assert job.finish() == 0
    assert server.poll() is None


def test_evict_spares_a_process_that_only_has_the_listed_number(simulate):
    machine = simulate("1xh100")
    job = machine.hold("--on-intruder", "evict", "--grace", 0)
    bystander = machine.start("cat")
    machine.use("--gpu", 0, "--as-pid", bystander.pid)
    wait_for(job.events)
    assert job.finish() == 0
    assert bystander.finish() == 0


@both_vendors
@pytest.mark.parametrize(
    ("action", "status", "death"),
    [("warn", 0, None), ("error", 123, "SIGTERM"), ("kill", 123, "SIGKILL")],
)
def test_on_stray_acts_on_the_job(simulate, model, action, status, death):
    machine = simulate(model)
    job = obedient(machine, "--gpu-ids", 1, "--on-stray", action, "--on-intruder", "kill")
    tell(job, f"{USE} --gpu 0 &")
    job.await_event("stray")
    wait_for(lambda: not death or job.poll() is not None)
    assert outcome(job) == (status, "disturbed", ["stray"])
    assert job.report["exit"]["signal"] == death
    assert [event["gpu"] for event in reported(job, "stray")] == [0]


def test_a_job_does_not_pass_by_ending_before_it_can_be_stopped(simulate):
    machine = simulate("1xh100", "--no-nodes")
    job = machine.hold("--on-intruder", "error")
    machine.use("--gpu", 0)
    assert outcome(job) == STOPPED


@pytest.mark.parametrize(
    ("trouble", "own", "expected"),
    [(None, 0, 0), ("intruder", 0, 123), ("intruder", 7, 7), ("blind", 0, 123)],
)
def test_strict_fails_only_a_success_that_is_not_clean(simulate, trouble, own, expected):
    machine = simulate("1xh100")
    job = obedient(machine, "--strict")
    if trouble == "intruder":
        machine.use("--gpu", 0)
    if trouble == "blind":
        machine.fault("lost:0")
    tell(job, f"exit {own}")
    assert job.finish() == expected
    assert job.report["exit"]["code"] == own


def test_retry_queues_again_until_a_run_is_clean(simulate):
    machine = simulate("1xh100")
    job = machine.hold("--on-intruder", "error", "--retry", 5)
    intruder = machine.use("--gpu", 0)
    job.await_text("waiting")
    assert job.out == "running\n"
    intruder.end()
    job.await_text("running\nrunning\n")

    assert outcome(job) == CLEAN
    assert pick(job.report, "attempt", "events") == (2, [])
    assert [pick(event, "kind", "attempt") for event in job.events()] == [("intruder", 1)]


def test_the_last_verdict_in_a_log_is_that_of_the_last_attempt(simulate, tmp_path):
    machine = simulate("2xh100")
    # It strays, so the second attempt has nobody to wait for and nothing else to say.
    once = f"mkdir {tmp_path}/tried || exit 0; exec gpudibs-sim use --gpu 0"
    job = machine.run("--gpu-ids", 1, "--on-stray", "kill", "--retry", 1, "--", "sh", "-c", once)
    assert outcome(job) == CLEAN
    assert re.findall(r"verdict: (\w+)", job.err) == ["disturbed", "clean"]


def test_retry_gives_up_after_n_more_runs(simulate):
    machine = simulate("2xh100")
    stray = "sh", "-c", "echo attempt; exec gpudibs-sim use --gpu 0"
    job = machine.run("--gpu-ids", 1, "--on-stray", "kill", "--retry", 2, "--", *stray)
    assert outcome(job) == (123, "disturbed", ["stray"])
    assert (job.out.count("attempt"), job.report["attempt"]) == (3, 3)


def test_retry_repeats_neither_a_failure_nor_an_unverified_run(simulate):
    machine = simulate("1xh100", "--fault", "no-process-list")
    job = machine.run("--retry", 2, "--", "sh", "-c", "echo attempt; exit 3")
    assert (job.returncode, job.out) == (3, "attempt\n")


def test_retry_does_not_outlast_an_interrupt(simulate):
    machine = simulate("1xh100")
    job = machine.hold("--retry", 2)
    machine.use("--gpu", 0)
    job.await_event("intruder")
    job.terminate()
    wait_for(lambda: job.poll() is not None)
    assert (job.returncode, job.report["attempt"]) == (-signal.SIGTERM, 1)
