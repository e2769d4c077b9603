"""The trials of tests/mutex that take too long for every run."""

import pytest
from trials import KILLS, run_trial


@pytest.mark.parametrize("policy", ["fast", "fifo"])
def test_ten_thousand_kills_leave_one_holder_at_a_time(policy, tmp_path):
    run_trial(KILLS, policy, 10_000, tmp_path)
