"""Owned segments, through the shared library and the command. Trials are in tests/workers."""

import os
import signal
import struct

import pytest
from harness import loading_stand_ins
from loading import list_trials, run_trial
from sharing import PUPPET, Puppet, kill_supervisor
from supervised import python

OWNER = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.gpudibs_shm_get_name.restype = ctypes.c_char_p

def create(size=1 << 20, heir=0):
    "Returns the number in its name, or an error."
    shm = ctypes.c_void_p()
    if code := library.gpudibs_shm_create(ctypes.c_size_t(size), 0, ctypes.byref(shm)):
        return code
    assert not heir or library.gpudibs_shm_hand_over(shm, heir) == 0
    return int(library.gpudibs_shm_get_name(shm)[-16:], 16)
"""


@pytest.mark.parametrize("trial", list_trials("segments", "owners", "limits"))
def test_trial(trial):
    run_trial(trial)


@pytest.fixture
def owner(shm, prefix):
    """The command of a puppet that can create()."""
    variables = [f"{name}={value}" for name, value in loading_stand_ins(shm.machine.env).items()]
    return "env", *variables, *python(OWNER + PUPPET, next(prefix.glob("**/libgpudibs.so")))


def create(puppet, arguments=""):
    return f"gpudibs-shm-{puppet.do(f'value = create({arguments})'):016x}"


def outsider(shm, owner, inside=()):
    return Puppet(shm.machine.start(*shm.enter(inside=inside), *owner))


def test_the_file_is_as_documented(shm, owner):
    puppet, heir = outsider(shm, owner), shm.neighbour()
    content = (shm.path / create(puppet, f"100, {heir.job}")).read_bytes()
    assert len(content) == os.sysconf("SC_PAGESIZE") + 280
    title, size, *heirs = struct.unpack("34Q", content[-280:-8])
    assert (title, size, content[-8:]) == (3, 100, b"GDOWNED\1")
    assert (heirs[4], heirs[6]) == (os.stat("/proc/self/ns/pid").st_ino, heir.job)


def test_run_reclaims_a_killed_jobs_and_no_living_owners(shm, owner):
    job, neighbour = Puppet(shm.guard("--clean-shm", "*", "--", *owner)), outsider(shm, owner)
    own, handed, foreign = create(job), create(job, f"heir={neighbour.job}"), create(neighbour)
    job.crash()
    assert shm.names() == {handed, foreign}
    assert set(job.swept("removed")) == {own}
    assert foreign not in job.swept("left")


def test_run_leaves_what_it_is_told_to_keep(shm, owner):
    job = Puppet(shm.guard("--keep-shm", "gpudibs-*", "--", *owner))
    name = create(job)
    job.crash()
    assert shm.names() == {name}


def test_run_blames_shm_for_an_exit_after_a_refusal(shm, owner):
    job = Puppet(shm.guard("--", *owner))
    shm.await_ledger(create(job))
    assert job.do("value = create(100 << 20)") == -28
    job.exit()
    assert [death["cause"] for death in job.events("worker_death")] == ["shm_full"]
    assert "a segment needed 100 MiB" in job.err


def test_clean_reclaims_with_no_ledger(shm, owner):
    living, dead = outsider(shm, owner), outsider(shm, owner)
    kept, name = create(living), create(dead)
    dead.crash()
    line = f"/dev/shm/{name} (1 MiB)\n"
    assert shm.clean("--dry-run").out == f"owned segments\n  would remove {line}"
    assert shm.names() == {kept, name}
    assert shm.clean().out == f"owned segments\n  removed {line}"
    assert shm.names() == {kept}
    assert "nothing to clean" in shm.clean().out


def test_clean_lists_a_dead_jobs_once(shm, owner):
    job = Puppet(shm.guard("--", *owner))
    shm.await_ledger(name := create(job))
    kill_supervisor(job)
    assert shm.clean("--dry-run").out.count(name) == 1
    assert shm.clean().returncode == 0
    assert not shm.names()
    assert not shm.ledgers()


def test_clean_says_why_it_cannot_judge_an_heir_in_another_container(shm, owner):
    puppet = outsider(shm, owner)
    name = create(puppet, "heir=pid")
    os.kill(puppet.job, signal.SIGKILL)
    puppet.finish()
    assert "cannot be seen from here" in shm.clean(inside=shm.container()).out
    assert shm.names() == {name}
    assert f"removed /dev/shm/{name}" in shm.clean().out
