"""Use that neither blocks a grant nor counts as an intrusion."""

import os
import pwd
from pathlib import Path

import pytest
from guarding import (
    BLIND,
    CLEAN,
    INTRUDED,
    UNATTRIBUTED,
    both_vendors,
    obedient,
    outcome,
    pick,
    reported,
    spawn,
)
from harness import BOB, MIB, as_user, is_running, needs_root
from supervised import USE

# Long enough for anything that lasts a second to count.
BUSY_JOB = ("--", "gpudibs-sim", "use", "--util", 90, "--for", "1500ms")


def test_an_idle_x_server_is_recorded_and_tolerated(simulate):
    machine = simulate("desktop")
    job = machine.run("--nonblock", "--on-intruder", "evict", *BUSY_JOB)
    assert outcome(job) == CLEAN
    (event,) = job.report["events"]
    assert pick(event, "kind", "name") == ("tolerated", "Xorg")
    assert event["until_s"] >= 1.5
    assert job.err == ""
    assert is_running(event["pid"])


@pytest.mark.parametrize("action", ["evict", "kill"])
def test_an_x_server_at_work_disturbs_but_nobody_is_killed(simulate, action):
    machine = simulate("1xh100")
    server = machine.use("--gpu", 0, "--graphics", "--name", "Xorg", "--util", 40)
    job = machine.hold("--nonblock", "--on-intruder", action)
    assert job.await_event("tolerated", 2)["utilization"] == 0.4
    assert outcome(job) == (0, "disturbed", ["tolerated"])
    assert "40% busy" in job.err
    assert server.poll() is None


def test_work_is_noticed_though_the_driver_names_the_job_in_every_other_sample(simulate):
    machine = simulate("1xh100")
    job = obedient(machine, "--tolerate", "viewer")
    spawn(job, f"{USE} --util 50")
    machine.use("--gpu", 0, "--name", "viewer", "--util", 50)
    job.await_event("tolerated", 2)
    assert outcome(job) == (0, "disturbed", ["tolerated"])


# Beside a busy job it is named in every other sample, with twice its load.
@pytest.mark.parametrize(("percent", "job"), [(10, ("--", "sleep", "1.5")), (5, BUSY_JOB)])
def test_a_tolerated_process_may_work_up_to_ten_percent(simulate, percent, job):
    machine = simulate("1xh100")
    machine.use("--gpu", 0, "--name", "monitor", "--util", percent)
    assert outcome(machine.run("--nonblock", "--tolerate", "monitor", *job)) == CLEAN


def test_on_amd_a_busy_gpu_leaves_a_tolerated_process_in_doubt(simulate):
    machine = simulate("1xmi210")
    machine.use("--gpu", 0, "--name", "monitor")
    job = obedient(machine, "--nonblock", "--tolerate", "monitor")
    spawn(job, f"{USE} --util 90")
    assert "tolerated process" in job.await_event("blind")["reason"]
    assert outcome(job) == BLIND


def test_a_tolerated_process_on_a_gpu_with_no_load_figure_is_in_doubt(simulate):
    machine = simulate("1xmi210")
    machine.use("--gpu", 0, "--name", "monitor")
    Path(
        machine.env["GPUDIBS_SYSROOT"], "sys/class/drm/renderD128/device/gpu_busy_percent"
    ).unlink()
    job = machine.hold("--nonblock", "--tolerate", "monitor")
    job.await_event("blind")
    assert outcome(job) == BLIND


def test_on_a_desktop_only_drawing_is_tolerated(simulate):
    machine = simulate("desktop")
    browser = machine.use("--gpu", 0, "--graphics", "--name", "browser")
    job = machine.hold("--nonblock")
    trainer = machine.use("--gpu", 0, "--graphics", "--compute")
    assert outcome(job) == INTRUDED
    assert browser.pid in [event["pid"] for event in reported(job, "tolerated")]
    assert [event["pid"] for event in reported(job, "intruder")] == [trainer.pid]


@both_vendors
@pytest.mark.parametrize("rule", ["side*", "/opt/bin/sidecar", "user:{name}", "USER: {uid}", "pid"])
def test_a_rule_lets_a_job_run_beside_a_process(simulate, model, rule):
    machine = simulate(model)
    sidecar = machine.use("--gpu", 1, "--name", "sidecar")
    rule = rule.format(name=pwd.getpwuid(os.getuid()).pw_name, uid=os.getuid())
    rules = "--tolerate", "other", "--tolerate", f"pid:{sidecar.pid}" if rule == "pid" else rule
    job = machine.run("--gpu-ids", 1, "--nonblock", "--on-intruder", "kill", *rules, "--", "true")
    assert outcome(job) == CLEAN
    assert [pick(event, "kind", "pid") for event in job.events()] == [("tolerated", sidecar.pid)]


@pytest.mark.parametrize("rule", ["side", "pid:1", f"user:{BOB}", "memory:10G"])
def test_a_rule_covers_nobody_else(simulate, rule):
    machine = simulate("1xh100")
    job = machine.hold("--tolerate", rule)
    machine.use("--gpu", 0, "--name", "sidecar")
    assert outcome(job) == INTRUDED


@needs_root
def test_a_user_rule_tells_users_apart(simulate):
    machine = simulate("1xh100")
    theirs = machine.use("--gpu", 0, **as_user(BOB))
    job = machine.hold("--nonblock", "--tolerate", f"user:{BOB}")
    ours = machine.use("--gpu", 0)
    assert outcome(job) == INTRUDED
    seen = [pick(event, "kind", "pid") for event in job.report["events"]]
    assert seen == [("tolerated", theirs.pid), ("intruder", ours.pid)]


@pytest.mark.parametrize(
    ("model", "size", "rules"),
    [("1xh100", "200M", []), ("1xmi210", "2G", ["--tolerate", "memory:3 GiB"])],
)
def test_some_unexplained_memory_is_tolerated(simulate, model, size, rules):
    machine = simulate(model)
    machine.use("--gpu", 0, "--hidden", "--memory", size)
    assert outcome(machine.run("--nonblock", *rules, *BUSY_JOB)) == CLEAN


def test_none_drops_the_allowance_of_memory(simulate):
    machine = simulate("1xh100")
    job = machine.hold("--nonblock", "--tolerate", "none")
    hidden = machine.use("--gpu", 0, "--hidden", "--memory", "100M")
    assert job.await_event("unattributed")["memory_bytes"] >= 100 * MIB
    hidden.end()
    assert outcome(job) == UNATTRIBUTED


def test_none_drops_the_default_programs_but_not_the_users_rules(simulate):
    machine = simulate("desktop")
    none = "--nonblock", "--tolerate", "none"
    assert machine.run(*none, "--", "true").returncode == 75
    assert outcome(machine.run("--tolerate", "Xorg", *none, "--", "true")) == CLEAN


def test_a_rule_does_not_excuse_the_jobs_own_stray(simulate):
    machine = simulate("2xh100")
    job = obedient(machine, "--gpu-ids", 1, "--tolerate", "*")
    spawn(job, f"{USE} --gpu 0")
    job.await_event("stray")


@pytest.mark.parametrize("rule", ["", "4242", "pid:x", "pid:0", "user:no such", "memory:lots"])
def test_a_bad_rule_is_refused_before_the_job_starts(simulate, rule):
    job = simulate("1xh100").run("--tolerate", rule, "--", "echo", "started")
    assert (job.returncode, job.out, job.err.count("\n")) == (125, "", 1)
    assert "--tolerate" in job.err
