"""Workers and owned segments at a real limit on memory."""

import pytest
from loading import TRIAL, list_trials, run_trial
from supervised import sh
from test_oom import cgroup


@pytest.mark.parametrize("trial", list_trials("cgroup"))
def test_trial(trial):
    enter = sh(f'echo $$ >{cgroup("48M")}/cgroup.procs && exec "$0" "$@"')
    run_trial(trial, command=(*enter, TRIAL))
