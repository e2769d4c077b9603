"""Ctrl-C leaks nothing, whatever bytecode it lands on."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from package import package_variables

SCRIPT = Path(__file__).with_name("interrupt_everywhere.py")


@pytest.mark.parametrize("what", ["mutex", "lease", "guard"])
def test_an_interrupt_anywhere_leaks_nothing(prefix, what):
    result = subprocess.run(
        ["gpudibs-sim", "--machine", "1xh100", "--", sys.executable, SCRIPT, what],
        env={**os.environ, **package_variables(prefix)},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    print(result.stdout, end="")
