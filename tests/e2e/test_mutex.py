"""The mutex, through the shared library. The trials are in tests/mutex."""

import pytest
from harness import IN_GUEST
from trials import list_trials, run_trial

THOUSANDS = {"one_thread_too_many_is_an_error", "a_thousand_wait_at_once"}


@pytest.mark.parametrize("policy", ["fast", "fifo", "fast,no-waitv", "fifo,no-waitv"])
@pytest.mark.parametrize("trial", list_trials())
def test_trial(trial, policy, tmp_path):
    if IN_GUEST and trial in THOUSANDS:
        pytest.skip("an emulated CPU cannot keep up with the beat of so many waiters")
    run_trial(trial, policy, 20 if IN_GUEST else 200, tmp_path)
