"""What a run used, as its report gives it."""

import pytest
from harness import GIB, MIB
from supervised import USE, python, sh


def hints(front):
    return {hint["kind"]: hint for hint in front.report["hints"]}


def ranks(*commands):
    """A job that runs them together, and ends them a while after all are on their GPUs."""
    source = """
import subprocess, sys, time
ranks = [subprocess.Popen(c.split(), stdout=subprocess.PIPE) for c in sys.argv[1:]]
for rank in ranks:
    rank.stdout.readline()
time.sleep(1.5)
for rank in ranks:
    rank.terminate()
    rank.wait()
"""
    return python(source, *(f"{USE} {command}" for command in commands))


@pytest.mark.parametrize("name", ["2xh100", "2xmi210"])
def test_each_gpu_and_each_process_has_its_line(simulate, name):
    machine = simulate(name)
    job = ranks("--device 0 --memory 8G --util 60 --name big", "--device 1 --memory 1G --name idle")
    report = machine.run("--gpus", "2", "--", *job).report
    busy, idle = report["gpus"]

    (big,), (small,) = busy["processes"], idle["processes"]
    assert (big["name"], small["name"]) == ("big", "idle")
    assert big["peak_memory_bytes"] == big["mean_memory_bytes"] == 8 * GIB
    assert small["peak_memory_bytes"] == GIB
    assert 0 <= big["at_s"] < big["until_s"]
    assert 0 < busy["mean_memory_bytes"] < busy["peak_memory_bytes"] < 8 * GIB + 64 * MIB
    assert 0 < busy["mean_utilization"] <= busy["peak_utilization"] == 0.6
    assert idle["peak_utilization"] == 0
    # KFD has no figure for one process's load.
    assert big["peak_utilization"] == (0.6 if "h100" in name else None)
    assert (report["hints"], report["processes_omitted"]) == ([], 0)

    course = report["timeline"]["gpus"][0]
    assert course["index"] == busy["index"] and len(course["utilization"]) <= 64
    assert max(filter(None, course["memory_bytes"])) == busy["peak_memory_bytes"]
    assert max(filter(None, course["utilization"])) == 0.6


def test_an_intruder_is_marked_on_the_timeline_and_is_not_on_the_bill(simulate):
    machine = simulate("1xh100")
    front = machine.hold()
    machine.use("--gpu", "0")
    event = front.await_event("intruder")
    front.finish()
    timeline = front.report["timeline"]
    (mark,) = (mark for mark in timeline["marks"] if mark["kind"] == "intruder")
    assert abs(event["at_s"] / timeline["step_s"] - mark["step"] - 0.5) < 0.51
    assert front.report["gpus"][0]["processes"] == []


def test_the_hosts_share_counts_workers_and_orphans(simulate):
    work = """
import os, time
def work():
    ballast = b"x" * (200 << 20)
    while time.process_time() < 0.3:
        pass
    os._exit(0)
os.waitpid(os.fork() or work(), 0)
os.fork() or work()
"""
    front = simulate("none").run("--no-lease", "--orphans", "wait", "--", *python(work))
    report = front.report
    assert report["cpu_user_s"] + report["cpu_system_s"] >= 0.55
    assert report["peak_rss_bytes"] >= 200 * MIB


def test_what_a_watch_cannot_know_is_null(simulate):
    machine = simulate("1xh100")
    job = machine.use("--gpu", "0", "--memory", "2G")
    watch = machine.guard("--pid", job.pid, "-v", command="watch").await_text("claimed GPU 0")
    job.end()
    watch.finish()
    report = watch.report
    assert report["cpu_user_s"] is report["peak_rss_bytes"] is report["peak_shm_bytes"] is None
    assert report["gpus"][0]["processes"][0]["peak_memory_bytes"] == 2 * GIB


def test_contexts_on_the_first_gpu_earn_a_hint_and_are_no_violation(simulate):
    job = ranks("--device 0 --memory 9G", *(f"--device 0,{n} --memory 400M" for n in (1, 2)))
    front = simulate("4xh100").run("-v", "--strict", "--gpus", "3", "--", *job)
    assert (front.returncode, front.report["verdict"], front.report["events"]) == (0, "clean", [])
    hint = hints(front)["stray_contexts"]
    assert (hint["gpus"], hint["wasted_bytes"]) == ([1], 800 * MIB)
    assert f"gpudibs: hint: {hint['message']}\n" in front.err and "800 MiB" in front.err


def test_a_gpu_that_was_never_used_earns_a_hint_but_no_noise_in_a_log(simulate):
    front = simulate("3xh100").run("--gpus", "3", "--", *ranks("--device 0"))
    assert (hints(front)["unused_gpu"]["gpus"], front.err) == ([1, 2], "")
    assert "--gpus 1" in hints(front)["unused_gpu"]["message"]


def test_use_that_cannot_be_attributed_earns_no_hint(simulate):
    front = simulate("1xh100", "--fault", "host-pids").run("--", *ranks("--device 0"))
    assert front.report["hints"] == []


def test_a_job_that_fails_before_it_reaches_its_gpu_earns_no_hint(simulate):
    assert simulate("1xh100").run("--", *sh("sleep 0.5; exit 1")).report["hints"] == []


def test_throttling_and_faults_are_told_once_and_leave_the_verdict_alone(simulate):
    machine = simulate("2xh100", "--fault", "throttle:1:power")
    front = machine.hold("--strict")
    front.await_event("throttled")
    machine.fault("throttle:1:thermal", "xid:1:48", "throttle:0:thermal", "xid:0:79")
    front.await_event("throttled", 2), front.await_event("gpu_fault")
    assert (front.finish(), front.report["verdict"]) == (0, "clean")

    assert [(e["gpu"], e["reason"]) for e in front.events("throttled")] == [
        (1, "power"),
        (1, "thermal"),
    ]
    (fault,) = front.events("gpu_fault")
    assert (fault["gpu"], "Xid 48" in fault["reason"]) == (1, True)
    assert "throttled (thermal)" in front.err and "Xid 48" in front.err and "power" not in front.err
    (gpu,) = front.report["gpus"]
    assert (gpu["throttle_reasons"], gpu["faults"]) == (["power", "thermal"], 1)
    assert gpu["throttled_s"] == pytest.approx(front.report["ran_s"], abs=0.01)


@pytest.mark.parametrize(
    ("name", "source", "faults"), [("1xh100", "counter", 0), ("1xmi210", "power", None)]
)
def test_energy_comes_from_the_counter_or_else_from_the_power(simulate, name, source, faults):
    report = simulate(name).run("--", *USE.split(), "--util", "100", "--for", "1s").report
    (gpu,) = report["gpus"]
    assert (gpu["energy_source"], gpu["faults"]) == (source, faults)
    assert 0 < gpu["energy_j"] < 2 * gpu["peak_power_w"] * report["ran_s"]
