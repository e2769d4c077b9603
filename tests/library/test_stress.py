"""The trials of tests/mutex that take too long for every run, or need a build of their own."""

import subprocess

import pytest
from trials import KILLS, ROOT, run_trial

SOURCES = (
    "tests/mutex/*.c src/api/failure.c src/api/mutex.c src/mutex/*.c src/lock/state.c "
    "src/base/clock.c src/base/error.c src/base/file.c src/base/quantity.c src/base/text.c"
)
THREADED = [
    "threads_exclude_each_other",
    "threads_may_outlive_the_handle",
    "two_handles_are_one_mutex",
    "waiters_are_served_in_order",
    "slices_keep_the_place_in_line",
    "thread_exit_is_a_death",
]


@pytest.mark.parametrize("policy", ["fast", "fifo"])
def test_ten_thousand_kills_leave_one_holder_at_a_time(policy, tmp_path):
    run_trial(KILLS, policy, 10_000, tmp_path)


def test_thread_sanitizer_finds_nothing(tmp_path):
    program = tmp_path / "mutex-trial"
    sources = [path for pattern in SOURCES.split() for path in ROOT.glob(pattern)]
    flags = ["-O1", "-g", "-fsanitize=thread", "-D_GNU_SOURCE", "-Iinclude", "-Isrc", "-pthread"]
    flags.append('-DGPUDIBS_VERSION="0"')
    subprocess.run(["cc", *flags, *sources, "-o", program], cwd=ROOT, check=True)
    for policy in "fast", "fifo", "fast,no-waitv":
        for trial in THREADED:
            # Older sanitizers cannot cope with the address randomisation of newer kernels.
            run_trial(trial, policy, 300, tmp_path, ("setarch", "-R", program))
