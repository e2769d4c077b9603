"""A pytest plugin that makes the tests themselves late, now and then, for their next step."""

import os
import random
import subprocess
import time


def pause():
    luck = random.random()
    if luck < 0.08:
        time.sleep(random.uniform(0, 0.4 if luck < 0.01 else 0.05))


def hold_up(owner, name):
    function = getattr(owner, name)

    def late(*arguments, **options):
        pause()
        result = function(*arguments, **options)
        pause()
        return result

    setattr(owner, name, late)


def pytest_configure():
    # Not os.kill(): a sender that sleeps is taken to have signalled all whom it meant to.
    hold_up(subprocess.Popen, "__init__")
    hold_up(subprocess.Popen, "wait")
    hold_up(os, "write")
