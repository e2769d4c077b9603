"""Scripts that use the Python package on a simulated machine. They do their own asserting."""

import sys
import textwrap
from pathlib import Path

from harness import PATIENCE_S
from package import package_variables

PRELUDE = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from script_tools import *"


class Scripts:
    def __init__(self, machine, prefix):
        self.machine, self.variables = machine, package_variables(prefix)

    def __getattr__(self, name):
        return getattr(self.machine, name)

    def command(self, source):
        path = self.machine.new_stem().with_suffix(".py")
        path.write_text(PRELUDE + textwrap.dedent(source))
        return sys.executable, "-X", "faulthandler", "-W", "default", path

    def start(self, source, env=None):
        return self.machine.start(*self.command(source), env={**self.variables, **(env or {})})

    def finish(self, script, *, quiet=True):
        """It has to succeed, and with nothing on standard error, such as a leak's warning."""
        assert script.finish() == 0, script.err
        assert not quiet or script.err == ""
        return script

    def run(self, source, *, quiet=True, **options):
        script = self.start(source, **options)
        script.wait(PATIENCE_S)
        return self.finish(script, quiet=quiet)

    def leases(self):
        return [[lease["pid"] for lease in gpu["leases"]] for gpu in self.status()["gpus"]]
