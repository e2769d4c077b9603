"""Each allocation and system call along `run` fails in turn: once, and from there on.

FAULTS=all adds the scenarios that CI has no time for.
"""

import collections
import errno
import os

import pytest
from checkout import BUILD
from scenarios import (
    Busy,
    First,
    Intruder,
    Leased,
    Mute,
    NoLease,
    Outfitted,
    Plain,
    Traced,
    Untidy,
    Waiter,
)

pytestmark = pytest.mark.skipif(
    "GPUDIBS_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text(),
    reason="the sanitizers need their own allocator, and die if their calls fail",
)

NVIDIA, AMD = "1xh100", "1xmi210"
USUAL = [(Plain, NVIDIA), (NoLease, NVIDIA)]
FURTHER = [
    *((kind, NVIDIA) for kind in (First, Mute, Outfitted, Leased, Busy, Waiter, Intruder, Untidy)),
    (Traced, NVIDIA),
    *((kind, AMD) for kind in (Busy, Intruder)),
]
CLEAN_RUNS = 3
# Of the first calls at each place. A few are made only if one process wins a race.
LEAST_STRUCK = 0.9


def find_faults(scenario):
    """How many of a few clean runs can meet each. One before them makes the state directory."""
    faults, verdicts, kinds = collections.Counter(), set(), set()
    for number in range(1 + CLEAN_RUNS):
        with scenario.start("list") as run:
            status = scenario.play(run)
        scenario.judge(run, status)
        assert status == scenario.status, run.story()
        if report := scenario.report():
            verdicts.add(report["verdict"])
            kinds.update(event["kind"] for event in report["events"])
        faults.update(run.faults() if number else ())
    # On a loaded machine, some may be unverified.
    assert (scenario.verdict in verdicts or not report) and kinds >= scenario.kinds, report
    return faults


def attempt(scenario, fault, complaints):
    """Returns whether the fault struck."""
    run = scenario.start(fault)
    try:
        with run:
            scenario.judge(run, scenario.play(run))
    except AssertionError as error:
        complaint = str(error).partition("\n")[0]
        complaints.append(f"{complaint}: {fault} ({errno.errorcode[fault.code]}) {run.story()}")
    return bool(run.said("@struck"))


@pytest.mark.parametrize("mode", ["once", "onward"])
@pytest.mark.parametrize("kind, model", USUAL + FURTHER * (os.environ.get("FAULTS") == "all"))
def test_the_job_never_starts_or_runs_to_its_end(simulate, kind, model, mode):
    scenario = kind(simulate(model))
    seen = find_faults(scenario)
    usual = {fault for fault in seen if fault.mode == mode and seen[fault] == CLEAN_RUNS}
    # A run that is held up goes round its loops any number of times.
    faults = [fault for fault in seen if fault in usual or (fault.mode == mode and not fault.turn)]
    complaints = []
    struck = {fault for fault in faults if attempt(scenario, fault, complaints)}
    # A run that lists its calls is slow, and so makes some that a quick one is spared.
    firsts = {fault for fault in usual if not fault.turn}
    for pause_s, wanted in (0.02, usual), (0.25, firsts):
        scenario.pause_s = pause_s
        struck |= {fault for fault in wanted - struck if attempt(scenario, fault, complaints)}
    print(f"{len(struck)} of {len(faults)} struck; {len(struck & firsts)} of {len(firsts)} firsts")
    assert not complaints, "\n".join(complaints)
    assert len(struck & firsts) > LEAST_STRUCK * len(firsts)
