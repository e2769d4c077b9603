"""One message with the cause and the remedy, before any waiting and before the job starts."""

import os
import re

import pytest
from harness import ALICE, as_user, needs_root
from queueing import assert_refused, enqueue, queued, try_once

JOB = ("--", "echo", "started")

BAD_OPTIONS = {
    "--gpus 3": ("has 2", "at most 2"),
    "--gpus 99999999999999999999": ("no machine has", "fewer"),
    "--gpus 0,1": ("'0,1'", "--gpu-ids"),
    "--gpus 0-1": ("--gpu-ids",),
    "--gpus 0 1": ("--gpu-ids 0,1",),
    "--gpus -1": ("'-1'", "all or none"),
    "--gpus 1.5": ("'1.5'", "all or none"),
    "--gpus": ("needs a value", "--gpus N"),
    "--gpus= ": ("needs a value",),
    "--gpu-ids all": ("--gpus all",),
    "--tolerate mem:1G": ("'mem:'", "memory:SIZE"),
    "--tolerate pid:1,2": ("pid:2",),
    "--tolerate /opt/x/*": ("a program's name",),
    "--gpu-ids 2": ("no GPU 2", "gpudibs status"),
    "--gpu-ids 0-7": ("no GPU 7",),
    "--gpu-ids 1-0": ("backwards", "0-1"),
    "--gpu-ids 0 1": ("--gpu-ids 0,1",),
    "--gpu-ids GPU-zz": ("'GPU-zz'", "gpudibs status"),
    "--gpu-ids 0000:ff:00.0": ("no GPU is called",),
    "--gpu-ids 1,1": ("GPU 1 is named twice", "once"),
    "--gpu-ids 0-1,1": ("named twice",),
    "--gpu-ids ,": ("empty", "0,1"),
    "--gpu-ids 0 --gpu-ids 1": ("twice", "0,1"),
    "--gpus 2 --gpu-ids 0": ("--gpu-ids names 1", "leave out --gpus"),
    "--gpus none --gpu-ids 0": ("leave out one",),
    "--no-lease --gpus 1": ("leave out --gpus",),
    "--vendor amd": ("no amd GPU", "leave out --vendor"),
    "--vendor amd --gpu-ids 0": ("nvidia", "leave out --vendor"),
    "--vendor acme": ("'acme'", "nvidia, amd or intel"),
    "--wait soon": ("--wait", "'soon'", "90s"),
    "--wait -5": ("--wait", "90s"),
    "--timeout 5x": ("--timeout", "1h30m"),
    "--timeout 99999999999d": ("too long",),
    "--grace 1h1h1": ("--grace", "not a duration"),
    "--on-intruder shout": ("warn, error, kill or evict",),
    "--on-stray evict": ("warn, error or kill",),
    "--orphans adopt": ("kill, wait or keep",),
    "--export pci": ("index or uuid",),
    "--signal NOPE": ("'NOPE'", "TERM"),
    "--retry -1": ("--retry", "from 0"),
    "--tolerate memory:lots": ("--tolerate", "lots"),
    "--tolerate user:no-such-user": ("no-such-user",),
    "--strict=yes": ("takes no value",),
    "--gpu 1": ("unknown option --gpu", "--gpus?"),
    "--frobnicate": ("unknown option", "--help"),
    "--report missing/run.json": ("missing/run.json", "create its directory"),
    "--report .": ("Is a directory", "name a file"),
    "--events missing/events": ("missing/events", "create its directory"),
    "--report same --events same": ("both name", "its own file"),
}


def test_bad_options_are_refused_though_there_is_a_queue(simulate):
    machine = simulate("2xh100")
    machine.hold("--gpus", "2")
    waiter = enqueue(machine, "--gpus", "2")
    for options, phrases in BAD_OPTIONS.items():
        assert_refused(machine.start("gpudibs", "run", *options.split(), *JOB), *phrases)
    assert queued(machine) == [waiter.pid]


def test_ambiguous_ids_and_mixed_vendors_are_refused(simulate):
    machine = simulate("hybrid")
    uuid = machine.status()["gpus"][0]["uuid"]
    assert_refused(machine.run("--gpu-ids", f"0,{uuid}", *JOB), "GPU 0 is named twice")
    assert_refused(machine.run("--gpu-ids", "1,2", *JOB), "one vendor")
    assert_refused(machine.run("--gpus", "3", *JOB), "2 of one vendor")

    machine = simulate("17xh100")
    starts = [gpu["uuid"][:5] for gpu in machine.status()["gpus"]]
    assert_refused(machine.run("--gpu-ids", max(starts, key=starts.count), *JOB), "give more of it")


@pytest.mark.parametrize("wish", [(), ("--gpus", "all"), ("--gpu-ids", "0"), ("--nonblock",)])
def test_without_a_gpu_the_message_points_to_no_lease_and_the_simulator(simulate, wish):
    machine = simulate("none")
    assert_refused(machine.run(*wish, *JOB), "no GPU found", "--no-lease", "gpudibs-sim")
    assert list(machine.state.glob("claims/*")) == []


def test_a_driver_mismatch_is_refused_even_after_it_has_worked(simulate):
    machine = simulate("2xh100")
    try_once(machine)
    machine.fault("mismatch")
    for process in [machine.guard(*JOB) for _ in range(4)]:
        assert_refused(process, "version mismatch", "reboot")


def test_a_state_directory_that_cannot_exist_is_refused(simulate):
    machine = simulate("1xh100")
    (machine.directory / "file").touch()
    remedies = {"missing/state": "create the directory", "file": "where a directory should"}
    for path, remedy in remedies.items():
        process = machine.run(*JOB, env={"GPUDIBS_DIR": path})
        assert_refused(process, str(machine.directory / path), remedy, "GPUDIBS_DIR")


@needs_root
@pytest.mark.parametrize("part", ["claims", "gpus"])
def test_an_unwritable_state_directory_is_refused_before_the_wait(simulate, part):
    machine = simulate("1xh100")
    machine.use("--gpu", "0")
    try_once(machine)
    (machine.state / part).chmod(0o755)
    assert_refused(machine.run(*JOB, **as_user(ALICE)), str(machine.state), "writable")


@needs_root
@pytest.mark.parametrize("option", ["--report", "--events"])
def test_a_file_that_may_not_be_written_is_refused_before_the_wait(simulate, option):
    machine = simulate("1xh100")
    machine.hold()
    (machine.directory / "theirs").mkdir(0o755)
    process = machine.start("gpudibs", "run", option, "theirs/file", *JOB, **as_user(ALICE))
    assert_refused(process, "theirs/file", "Permission denied", "that you may write")


def test_a_command_that_cannot_run_is_refused_before_the_wait(simulate):
    machine = simulate("1xh100")
    machine.hold()
    (machine.directory / "script").touch()
    assert_refused(machine.run(), "no command", "gpudibs run -- python")
    assert_refused(machine.run("--", "no-such-program"), "not found", status=127)
    assert_refused(machine.run("--", "./script"), "chmod +x", status=126)


def test_other_bad_usage_is_status_2(simulate):
    machine = simulate("none")
    remedies = {
        "stauts": "did you mean status?",
        "python train.py": "gpudibs run",
        "status --jsno": "--json?",
        "status extra": "--json",
        "help nonsense": "--help",
    }
    for words, remedy in remedies.items():
        assert_refused(machine.call("gpudibs", *words.split()), remedy, status=2)


def test_values_that_end_like_a_short_option_are_values(simulate):
    durations = "--wait", "2h", "--timeout", "1h", "--grace", "1h"
    job = simulate("1xh100").run(*durations, "--note", "qv", "--tolerate", "xq", "--", "true")
    assert (job.returncode, job.err, job.report["note"]) == (0, "", "qv")


def test_the_options_of_the_job_are_not_taken_for_ours(simulate):
    process = simulate("1xh100").call("gpudibs", "run", "echo", "x", "--gpus", "9", "--help", "--")
    assert (process.returncode, process.out, process.err) == (0, "x --gpus 9 --help --\n", "")


@pytest.mark.parametrize("command", [(), ("run",), ("status",), ("watch",)])
def test_help_has_examples_and_needs_no_gpu(simulate, command):
    machine = simulate("none")
    shown = machine.call("gpudibs", *command, "--help")
    assert (shown.returncode, shown.err) == (0, "")
    assert shown.out.startswith("Usage: gpudibs") and "Examples:\n  gpudibs" in shown.out
    assert machine.call("gpudibs", *command, "-h").out == shown.out
    assert machine.call("gpudibs", "help", *command).out == shown.out
    assert not machine.state.exists()


def test_the_version_is_printed(simulate):
    assert re.fullmatch(r"gpudibs \d+\.\d+\.\d+\n", simulate("none").call("gpudibs", "-V").out)


def test_a_fifo_that_nobody_reads_is_refused(simulate):
    machine = simulate("1xh100")
    os.mkfifo(machine.directory / "fifo")
    assert_refused(machine.call("gpudibs", "run", "--events", "fifo", *JOB), "start its reader")


def test_a_request_that_mig_mode_rules_out_is_refused(simulate):
    machine = simulate("2xh100", "--fault", "mig:1")
    assert_refused(machine.run("--gpus", "2", *JOB), "MIG mode on GPU 1", "ask for fewer")
    assert machine.run("--gpus", "1", "--", "true").report["gpus"][0]["index"] == 0


def test_strict_with_nothing_to_guard_says_so_before_the_job(simulate):
    job = simulate("none").hold("--no-lease", "--strict")
    assert "--strict will turn a success into status 123" in job.err
    assert job.finish() == 123
