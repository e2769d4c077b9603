"""Snapshots, monitors, leases and guards, from C."""

import pytest
from trials import list_api_trials, run_api_trial


@pytest.mark.parametrize(("name", "machine"), list_api_trials())
def test_trial(name, machine):
    run_api_trial(name, machine)
