"""--private-shm: a /dev/shm for the job alone."""

import os
import signal

import pytest
from harness import ALICE, GIB, MIB, needs_root
from sharing import kill_supervisor
from supervised import sh

USERS = pytest.mark.parametrize(
    "uid", [None, pytest.param(ALICE, marks=needs_root)], ids=["caller", "plain-user"]
)
SIZE = "space = os.statvfs('/dev/shm'); value = space.f_blocks * space.f_frsize"


def private_job(shm, option, uid=None):
    if uid and shm.machine.call(*shm.enter(uid), "unshare", "-Urm", "true").returncode != 0:
        pytest.skip("a plain user may not make namespaces")
    return shm.job(option, uid=uid, lease=True)


@USERS
def test_the_job_has_its_own_shm_and_is_otherwise_the_same(shm, uid):
    outside = shm.neighbour(uid)
    outside.do("make('outside')")
    job = private_job(shm, "--private-shm=1G", uid)
    assert job.do(SIZE) == GIB
    assert job.do("value = len(os.listdir('/dev/shm'))") == 0
    for same in "os.getuid()", "os.getgid()", "os.stat('.').st_ino":
        assert job.do(f"value = {same}") == outside.do(f"value = {same}")
    powers = "value = int(open('/proc/self/status').read().split('CapEff:')[1].split()[0], 16)"
    assert job.do(powers) == outside.do(powers)
    job.do("make('lasting', 2 * MIB), make(f'torch_{pid}_1_0')")
    assert shm.names() == {"outside"}
    job.exit(7)
    assert (job.err, shm.names(), shm.ledgers()) == ("", {"outside"}, [])


def test_without_a_size_it_is_half_the_memory(shm):
    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    assert private_job(shm, "--private-shm").do(SIZE) == pytest.approx(half, rel=0.1)


@USERS
def test_a_full_private_shm_is_explained(shm, uid):
    job = private_job(shm, "--private-shm=8M", uid)
    job.send("fill(share('batch', 16 * MIB))")
    assert job.finish() == -signal.SIGBUS
    assert job.await_event("worker_death")["cause"] == "shm_full"
    assert "(8 MiB, peak 8 MiB" in job.err and "Raise --private-shm=SIZE" in job.err


def test_nothing_leaks_even_if_all_of_gpudibs_is_killed(shm):
    job = private_job(shm, "--private-shm=8M")
    job.do(f"make('lasting', {MIB})")
    kill_supervisor(job)
    assert shm.names() == set()


@pytest.mark.parametrize("limit", ["max_mnt_namespaces", "max_user_namespaces"])
def test_it_is_refused_before_any_queueing_where_namespaces_are_forbidden(shm, limit):
    # The limit belongs to a user namespace that is made here.
    script = f'echo 0 >/proc/sys/user/{limit} && exec setpriv --bounding-set=-all "$0" "$@"'
    inside = "unshare", "--map-root-user", *sh(script)
    if shm.machine.call(*shm.enter(inside=inside), "true").returncode != 0:
        pytest.skip("this user may not make user namespaces")
    shm.machine.hold("--gpus", "all")
    job = shm.guard("--private-shm", "--", "echo", "ran", lease=True, inside=inside)
    assert (job.finish(), job.out) == (125, "")
    assert "--private-shm: cannot give the job a /dev/shm of its own" in job.err
    assert "leave the option out" in job.err and "waiting" not in job.err


@pytest.mark.parametrize("size", ["=", "=0", "=8", "=-1G", "=lots", "=50%", "=99999999999T", " 8G"])
def test_a_bad_size_is_refused(shm, size):
    job = shm.guard(*f"--private-shm{size}".split(), "echo", "ran")
    assert (job.finish(), job.out) == (125, "")
    assert "--private-shm" in job.err
