"""What the tests of leases and of the queue share."""

import shlex
from pathlib import Path

from harness import HOLD, tell

NOT_GRANTED, TROUBLE = 75, 125

HOLD_LINE = shlex.join(HOLD)

# A job that is on its GPUs from the time it says "ready" until it is given a line.
USE = ("sh", "-c", "gpudibs-sim use --device all --ready & read line; kill $!; wait")


def queued(machine):
    """The pids of the waiters, in order."""
    return [waiter["pid"] for waiter in machine.status()["queue"]]


def enqueue(machine, *arguments, **options):
    """A job that has said that it waits. Once granted, it keeps its GPUs until finish()."""
    return machine.guard(*arguments, "--", *HOLD, **options).await_text("waiting for")


def start_together(machine, count, *command):
    """Starts them behind a gate, and opens it when all are there."""
    gated = ("sh", "-c", 'echo at the gate >&2; read line; exec "$@"', "sh", *command)
    jobs = [machine.start(*gated) for _ in range(count)]
    for job in jobs:
        job.await_text("at the gate")
    for job in jobs:
        tell(job)
    return jobs


def is_granted(process):
    return "running\n" in process.out


def await_grant(process):
    return process.await_text("running\n")


def held_by(machine, process):
    gpus = machine.status()["gpus"]
    return [g["index"] for g in gpus if any(one["pid"] == process.pid for one in g["leases"])]


def indices(process):
    """The GPUs of a run that has ended well, in the order of export."""
    assert process.finish() == 0, process.err
    return [gpu["index"] for gpu in process.report["gpus"]]


def try_once(machine, *arguments, **options):
    return machine.run("--nonblock", *arguments, "--", "true", **options)


def driver_count(machine, what):
    """How many "inits" or "calls" NVML has had."""
    lines = machine.call("gpudibs-sim", "calls").out.splitlines()
    return int(dict(map(str.split, lines))[what])


def environment_of_job(machine, *arguments, **options):
    process = machine.run(*arguments, "--", "env", "-0", **options)
    assert process.returncode == 0, process.err
    return dict(item.split("=", 1) for item in process.out.split("\0") if item)


def messages(process):
    """Less the notice that AMD runs get if the tests themselves are in a container."""
    return [line for line in process.err.splitlines() if not line.endswith("--pid=host")]


def assert_refused(process, *phrases, status=TROUBLE):
    """It gave one message, with all the phrases, and nothing on standard output."""
    assert (process.finish(), process.out) == (status, ""), process.err
    assert process.err.startswith("gpudibs: ") and len(messages(process)) == 1, process.err
    for phrase in phrases:
        assert phrase in process.err


def set_limits(machine, *lines):
    path = Path(machine.env["GPUDIBS_SYSROOT"], "etc", "gpudibs.conf")
    path.with_suffix(".new").write_text("\n".join(["[limits]", *lines, ""]))
    path.with_suffix(".new").chmod(0o644)
    path.with_suffix(".new").rename(path)
    return str(path)


def inside(machine, gpu=0):
    """What makes a run that the test starts draw from the lease on that GPU."""
    return {"env": {"GPUDIBS_LEASE_ID": machine.status()["gpus"][gpu]["leases"][0]["id"]}}
