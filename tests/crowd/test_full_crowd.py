"""The queue at the size of a busy machine."""

import os

import pytest
from crowds import check_crowd


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")
def test_five_hundred_jobs_of_eight_users_are_served_through_kills_and_stops():
    check_crowd(jobs=500, job_ms=1000, waiters=400)
