"""The threaded trials of tests/workers, in a build with ThreadSanitizer."""

import subprocess

import pytest
from loading import run_trial
from trials import ROOT

THREADED = [
    ("watching/threads_share_a_watchdog", "as-is"),
    ("watching/threads_share_a_watchdog", "no-pidfd"),
    ("watching/groups_are_forgotten_apart", "as-is"),
    ("watching/one_that_the_caller_reaps_is_told", "as-is"),
    ("deaths/the_evidence_is_that_of_the_death", "as-is"),
    ("segments/threads_lose_and_leak_none", "as-is"),
    ("handlers/a_signal_may_come_amid_busy_threads", "as-is"),
]
SOURCES = (
    "tests/workers/*.c src/workers/*.c src/shm/*.c src/proc/*.c src/base/*.c src/job/diagnosis.c "
    "src/job/event.c src/api/call.c src/api/event.c src/api/failure.c src/api/shm.c "
    "src/api/worker.c src/api/workers.c"
)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("tsan") / "workers-trial"
    sources = [source for pattern in SOURCES.split() for source in ROOT.glob(pattern)]
    flags = ["-O1", "-g", "-fsanitize=thread", "-D_GNU_SOURCE", "-Iinclude", "-Isrc", "-pthread"]
    flags.append('-DGPUDIBS_VERSION="0"')
    subprocess.run(["cc", *flags, *sources, "-ljansson", "-o", path], cwd=ROOT, check=True)
    return path


@pytest.mark.parametrize(("trial", "kernel"), THREADED)
def test_thread_sanitizer_finds_nothing(program, trial, kernel):
    # Older sanitizers cannot cope with the address randomisation of newer kernels.
    run_trial(trial, kernel, ("setarch", "-R", program))
