"""Runs of several kinds, and what has to hold of each whatever fails."""

import contextlib
import errno
import json
import os
import shutil
import subprocess
from pathlib import Path

import harness
from injection import Run

OWN_STATUS, NOT_GRANTED, TROUBLE = 7, 75, 125
OUTPUTS = "--report", "report", "--events", "events"
# By this long a silence, a front that has begun to sleep is taken to be waiting in line.
ASLEEP_S = 0.005


@contextlib.contextmanager
def neighbour(machine, *command):
    """A process that has said that it is ready, and stays until it is killed or its input ends."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=machine.env, **pipes) as process:
        try:
            assert process.stdout.readline(), f"{command} did not start"
            yield process
        finally:
            process.terminate()


def holder(machine):
    return neighbour(machine, "gpudibs", "run", "--", *harness.HOLD)


@contextlib.contextmanager
def squatter(machine):
    with neighbour(machine, "gpudibs-sim", "use", "--gpu", "0", "--ready") as process:
        yield process
    # AMD's simulated driver takes a moment to notice.
    harness.wait_for(lambda: machine.states() != ["busy"], "the GPU to be vacated")


class Plain:
    """The machine has one GPU."""

    options = OUTPUTS
    work = ":"
    prefix = ()
    speaks = True
    # What a run with no fault gives. With one, the verdict may also be unverified, or be lost.
    status, verdict, kinds = OWN_STATUS, "clean", frozenset()

    def __init__(self, machine):
        self.machine, self.pause_s = machine, 0

    def play(self, run):
        return run.finish()

    def start(self, plan):
        for name in "report", "events":
            (self.machine.directory / name).unlink(missing_ok=True)
        pause = f"sleep {self.pause_s}" if self.pause_s else ":"
        job = f"echo started; {self.work}; {pause}; echo finished; exit {OWN_STATUS}"
        arguments = *self.options, "--", shutil.which("sh"), "-c", job
        return Run(self.machine, plan, arguments, self.prefix)

    def report(self):
        path = self.machine.directory / "report"
        try:
            # With no room for a file beside it, it is opened in place at the start.
            return json.loads(path.read_text() or "null") if path.exists() else None
        except ValueError as error:
            raise AssertionError("the report is no JSON") from error

    def judge(self, run, status):
        assert not run.said("@crashed"), "a process of ours crashed"
        assert status in (self.status, TROUBLE), f"the status is {status}"
        interrupted = run.plan.endswith(f":{errno.EINTR}")
        assert status == self.status or not interrupted, "an interrupted call was not made again"
        times = int(status == OWN_STATUS)
        assert len(run.said("started")) == times, f"the job started, and the status is {status}"
        assert len(run.said("finished")) == times, "the job was cut short"
        assert times or not self.speaks or run.said("gpudibs: "), "it gave no reason"

        if report := self.report():
            assert report["exit"]["code"] == status, "the report has another status"
            # Nobody intrudes on a job that could not start.
            verdicts = self.verdict, "unverified", *["clean"] * (not times)
            assert report["verdict"] in verdicts, f"it is {report['verdict']}"
        elif times and "--report" in self.options and self.speaks:
            assert any("report" in line for line in run.said("gpudibs: ")), "no word of the report"

        after = ["gpudibs", "run", "--nonblock", "--", "true"]
        done = subprocess.run(after, env=self.machine.env, capture_output=True)
        assert done.returncode == 0, f"the next run failed: {done.stderr}"


class NoLease(Plain):
    options = "--no-lease", *OUTPUTS
    verdict = None


class Outfitted(Plain):
    """The job makes its mounts at the gate, and tells the keeper how that went."""

    options = "--fence", "--private-shm", "--retry", "1", *OUTPUTS


class Traced(Plain):
    """The calls of the tracer fail too, but not those of the job's process once it is invited."""

    options = "--trace", *OUTPUTS
    work = "ulimit -c 0; sh -c 'kill -SEGV $$'"
    kinds = frozenset({"worker_death"})


class First(Plain):
    """There is no state directory yet."""

    def start(self, plan):
        shutil.rmtree(self.machine.state, ignore_errors=True)
        return super().start(plan)


class Mute(Plain):
    """With standard error closed, the next file to be opened would get the messages."""

    options = "--verbose", *OUTPUTS
    prefix = "sh", "-c", 'exec "$@" 2>&-', "sh"
    speaks = False

    def judge(self, run, status):
        super().judge(run, status)
        for path in self.machine.directory / "events", *self.machine.state.rglob("*"):
            assert not path.is_file() or b"gpudibs: " not in path.read_bytes(), (
                f"it spoke to {path}"
            )


class Leased(Plain):
    """The GPU is someone else's, so the job must not start."""

    options = "--nonblock", *OUTPUTS
    status = NOT_GRANTED
    occupy = staticmethod(holder)

    def start(self, plan):
        self.stack = contextlib.ExitStack()
        self.occupant = self.stack.enter_context(self.occupy(self.machine))
        return super().start(plan)

    def play(self, run):
        with self.stack:
            status = run.finish()
            assert self.occupant.poll() is None, "it ended another's process"
        return status


class Busy(Leased):
    occupy = staticmethod(squatter)


class Waiter(Leased):
    options = OUTPUTS
    status = OWN_STATUS

    def play(self, run):
        with self.stack:
            run.await_line("@sleeps")
            while not run.is_quiet_for(ASLEEP_S) and run.read("it never rests"):
                pass
            assert not run.said("started"), "the GPU was granted twice"
        return run.finish()


class Intruder(Plain):
    """It stays to the end, so only a guard that is blind can miss it."""

    work = "read line"
    verdict, kinds = "disturbed", frozenset({"intruder"})

    def play(self, run):
        if not run.await_line("started"):
            return run.finish()
        with squatter(self.machine) as intruder:
            run.release()
            status = run.finish()
            assert intruder.poll() is None, "it ended another's process"
        return status


class Untidy(Plain):
    """The job uses its GPU, loses a worker, and leaves an orphan that holds a segment."""

    # The workers of pytest may share a /dev/shm, so each puts its pid in the names.
    ending = f"_{os.getpid()}_0"
    theirs = Path(f"/dev/shm/torch_1{ending}")
    work = f"""
        exec 3<&0 4>/dev/shm/torch_$${ending}; ulimit -c 0
        (read line <&3; echo survived) &
        sh -c 'gpudibs-sim use --for 20ms; kill -SEGV $$'"""
    kinds = frozenset({"worker_death", "orphan", "shm_removed"})

    def start(self, plan):
        for left in self.theirs.parent.glob(f"torch_*{self.ending}"):
            left.unlink()
        self.theirs.touch()
        return super().start(plan)

    def judge(self, run, status):
        super().judge(run, status)
        assert self.theirs.exists(), "it removed another's segment"
        if status == OWN_STATUS and not run.plan.startswith("onward"):
            assert not run.said("survived"), "the orphan was left"
