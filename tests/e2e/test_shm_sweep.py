"""The segments of a job that has ended go, and no others."""

import contextlib
import os
import signal
import time

import pytest
from harness import ALICE, BOB, IN_GUEST, MIB, needs_root, stat_fields, wait_for
from supervised import await_end, end_with_test, held_up, keeper_of, sh


def leak(shm, job):
    """Has it make one segment of each temporary kind, and returns their names."""
    named = [f"torch_{job.job}_77_0", f"__KMP_REGISTERED_LIB_{job.job}_0"]
    held = ["nccl-Ab3dEf", "sem.mp-k2x9q0z", "psm_0a1b2c3d"]
    job.do(f"[make(name) for name in {named}], [hold(name) for name in {held}]")
    shm.await_ledger(*named, *held)
    return {*named, *held}


def tied(shm, job, name):
    job.do(f"hold({name!r})")
    shm.await_ledger(name)
    return name


def test_a_crashed_jobs_segments_are_removed_and_counted(shm):
    job = shm.job(lease=True)
    names = leak(shm, job)
    job.crash()
    assert (shm.names(), shm.ledgers()) == (set(), [])
    assert "removed 5 segments (20 KiB) that the job left in /dev/shm" in job.err
    removed = [event for event in job.report["events"] if event["kind"] == "shm_removed"]
    assert {(it["path"], it["bytes"]) for it in removed} == {(f"/dev/shm/{n}", 4096) for n in names}
    assert job.report["verdict"] != "disturbed"


def test_a_successful_run_is_silent_and_keeps_what_python_was_asked_to_share(shm):
    job = shm.job()
    leak(shm, job)
    job.exit(0)
    assert (job.err, shm.names(), shm.ledgers()) == ("", {"psm_0a1b2c3d"}, [])


def test_a_job_too_brief_to_be_watched_is_cleaned_up_after(shm):
    assert shm.guard("--", *sh(": >/dev/shm/torch_$$_1_0; exit 1")).finish() == 1
    assert shm.names() == set()


def test_they_are_removed_after_a_timeout(shm):
    # The signal is ignored until the job has done its part, however late that is.
    script = ": >/dev/shm/torch_$$_1_0; echo made; read line"
    options = "--timeout", "50ms", "--signal", "WINCH", "--grace", "60s"
    job = shm.guard(*options, "--", *sh(script)).await_text("made").await_text("stopping the job")
    assert job.finish() == 124
    assert (shm.names(), len(job.events("shm_removed"))) == (set(), 1)


def test_they_are_removed_when_the_front_is_killed(shm):
    job = shm.job()
    leak(shm, job)
    shm.orphan(job)
    keeper = keeper_of(job)
    job.kill()
    await_end(keeper)
    assert (shm.names(), shm.ledgers()) == (set(), [])


def test_they_are_removed_when_the_keeper_has_died(shm):
    shm.neighbour().do("make('nccl-older')")
    job = shm.job(lease=True)
    leak(shm, job)
    os.kill(keeper_of(job), signal.SIGKILL)
    job.await_event("blind")
    tied(shm, job, "nccl-later")
    job.exit()
    assert (shm.names(), shm.ledgers()) == ({"nccl-older"}, [])


def test_pythons_own_segments_are_removed_when_its_tracker_is_killed_too(shm):
    job = shm.job()
    job.do("import multiprocessing as mp, multiprocessing.shared_memory as sm")
    job.do("kept = mp.get_context('spawn').Queue(), sm.SharedMemory(create=True, size=MIB)")
    names = shm.names()
    assert sorted(name[:4] for name in names) == ["psm_", "sem.", "sem.", "sem."]
    shm.await_ledger(*names)
    job.do("os.kill(mp.resource_tracker._resource_tracker._pid, signal.SIGKILL)")
    job.crash()
    assert (shm.names(), set(job.swept("removed"))) == (set(), names)


def test_what_was_there_before_the_run_stays_even_under_a_new_name(shm):
    shm.neighbour().do("make('nccl-older'), make('data')")
    job = shm.job()
    job.do("hold('nccl-older'), os.rename('/dev/shm/data', f'/dev/shm/torch_{pid}_1_0')")
    tied(shm, job, "nccl-newer")
    job.exit()
    assert shm.names() == {"nccl-older", f"torch_{job.job}_1_0"}


@needs_root
@pytest.mark.parametrize("uid", [None, ALICE], ids=["root", "user"])
def test_another_users_segment_stays(shm, uid):
    job = shm.job(uid=uid)
    name = f"torch_{job.job}_1_0"
    shm.neighbour(BOB).do(f"os.fchmod(hold('{name}'), 0o666), os.close(held[0])")
    job.do(f"held.append(open('/dev/shm/{name}'))")
    tied(shm, job, "nccl-mine")
    job.exit()
    assert shm.names() == {name}


def test_a_neighbours_queued_batches_stay(shm):
    job, neighbour = shm.job(), shm.neighbour()
    neighbour.do("make(f'torch_{pid}_1_0'), make('nccl-queued')")
    gone = neighbour.do("value = fork(\"make(f'torch_{pid}_1_0')\"); os.waitpid(value, 0)")
    names = shm.names()
    job.exit()
    assert (
        shm.names() == names == {f"torch_{n}_1_0" for n in (neighbour.job, gone)} | {"nccl-queued"}
    )
    assert "no proof of whose it is" in job.swept("left")["nccl-queued"]
    assert "left /dev/shm/nccl-queued (4 KiB): there is no proof" in job.err


def twin(neighbour, pid, source):
    """Has a worker with this pid, in the neighbour's own PID namespace, run source and stay."""
    neighbour.do(f"os.write(os.open('/proc/sys/kernel/ns_last_pid', os.O_WRONLY), b'{pid - 1}')")
    assert neighbour.fork(source, stay=True) == pid


QUEUE = "make(f'torch_{pid}_2_0')"


@pytest.mark.parametrize("groups", [0, pytest.param(1000, marks=needs_root)])
def test_the_batch_of_a_container_with_the_same_pid_stays(shm, groups):
    job, neighbour = shm.job(), shm.neighbour(inside=shm.container())
    if groups:
        # /proc/PID/status lists them before the pids.
        neighbour.do(f"os.setgroups(range(10**9, 10**9 + {groups}))")
    twin(neighbour, job.job, QUEUE)
    tied(shm, job, "nccl-mine")
    job.exit()
    assert shm.names() == {f"torch_{job.job}_2_0"}
    assert f"in another container, is pid {job.job} too" in job.err


def test_in_a_container_with_the_hosts_shm_a_pid_is_no_proof(shm):
    inside = shm.container()
    # It has to be clearly older than the container.
    time.sleep(max(0, shm.made + 0.1 - time.monotonic()))
    if os.readlink("/proc/self/ns/ipc") != "ipc:[4026531839]":
        pytest.skip("the host's IPC namespace is out of reach")
    neighbour, job = shm.neighbour(inside=inside), shm.job(inside=inside)
    twin(neighbour, job.job, QUEUE)
    job.do("hold(f'torch_{pid}_1_0')")
    wait_for(lambda: any('"sight"' in path.read_text() for path in shm.ledgers()), "a sighting")
    job.exit()
    assert shm.names() == {f"torch_{job.job}_2_0"}
    assert "no proof of whose it is" in job.err


def test_in_a_pod_a_pid_is_no_proof_if_a_stranger_uses_a_segment_with_it(shm):
    inside = shm.container("--ipc")
    neighbour, job = shm.neighbour(inside=inside), shm.job(inside=inside)
    twin(neighbour, job.job, QUEUE + "; hold(f'torch_{pid}_2_1')")
    job.exit()
    assert len(shm.names()) == 2
    assert f"is pid {job.job} too" in job.err


@pytest.mark.parametrize("kind", ["own", "pod"])
def test_in_a_container_with_its_own_shm_a_pid_is_proof(shm, kind):
    mount = sh('mount -t tmpfs tmpfs /dev/shm && exec "$0" "$@"')
    job = shm.job(inside=shm.container("--ipc") if kind == "pod" else (*shm.container(), *mount))
    job.do(QUEUE)
    job.exit()
    assert set(job.swept("removed")) == {f"torch_{job.job}_2_0"}


# Python's own mmap would keep a descriptor.
ONLY_MAP = "share('nccl-lent', 4096); os.closerange(3, 64)"


@pytest.mark.parametrize("use", ["held.append(open('/dev/shm/nccl-lent'))", ONLY_MAP])
def test_a_segment_in_use_elsewhere_stays_until_it_is_free(shm, use):
    job, neighbour = shm.job(), shm.neighbour()
    name = tied(shm, job, "nccl-lent")
    neighbour.do(use)
    job.exit()
    assert shm.names() == {name}
    assert f"pid {neighbour.job} (" in job.swept("left")[name] and "has it open" in job.err
    neighbour.exit(0)
    shm.clean()
    assert (shm.names(), shm.ledgers()) == (set(), [])


def test_a_segment_that_was_replaced_stays(shm):
    job = shm.job()
    name = tied(shm, job, "nccl-reused")
    shm.neighbour().do(f"make('new'), os.rename('/dev/shm/new', '/dev/shm/{name}')")
    job.exit()
    assert shm.names() == {name}


def test_only_regular_files_are_removed(shm):
    target = shm.machine.directory / "target"
    target.write_text("precious")
    job = shm.job()
    job.do("stem = f'/dev/shm/torch_{pid}_'")
    job.do(f"os.symlink({str(target)!r}, stem + '1'), os.mkdir(stem + '2'), os.mkfifo(stem + '3')")
    job.do("hold(stem + '1'), hold(stem + '2/nccl-inner')")
    job.exit()
    assert len(shm.names()) == 3
    assert (shm.path / f"torch_{job.job}_2/nccl-inner").exists()
    assert target.read_text().startswith("precious")


@pytest.mark.parametrize("name", ["dataset", "torch_model.pt", "nccl-debug.log"])
def test_a_lasting_name_stays(shm, name):
    job = shm.job()
    tied(shm, job, name)
    job.exit()
    assert (shm.names(), shm.ledgers()) == ({name}, [])
    assert f"left /dev/shm/{name} (4 KiB): its name is not a temporary one; --clean-shm" in job.err


def test_rules_take_names_off_and_add_them_but_prove_nothing(shm):
    job = shm.job("--keep-shm", "nccl-*", "--clean-shm", "/dev/shm/cache*", "--keep-shm", "cache2")
    shm.neighbour().do("make('cache-of-a-neighbour')")
    for name in "nccl-kept", "cache1", "cache2":
        tied(shm, job, name)
    job.exit()
    assert shm.names() == {"nccl-kept", "cache2", "cache-of-a-neighbour"}
    assert "--keep-shm names it" in job.swept("left")["nccl-kept"]


@pytest.mark.parametrize("option", ["--keep-shm", "--clean-shm"])
@pytest.mark.parametrize("glob", ["", "/tmp/*", "../*"])
def test_a_rule_for_another_directory_is_refused(shm, option, glob):
    job = shm.guard(option, glob, "--", "true")
    assert job.finish() == 125
    assert option in job.err


def test_kept_orphans_keep_the_segments_until_they_end(shm):
    job = shm.job("--orphans", "keep")
    names = leak(shm, job)
    worker = shm.orphan(job)
    job.exit()
    assert "some of the job runs on; after that, run gpudibs clean" in job.err
    assert f"sparing pid {worker}" in shm.clean().out
    assert shm.names() == names
    os.kill(worker, signal.SIGKILL)
    await_end(worker)
    shm.clean()
    assert (shm.names(), shm.ledgers()) == (set(), [])


def test_hostile_names_stay_inert(shm):
    job = shm.job()
    job.do(r"odd = '\x1b[2J\n%s%n\udcff$(id)' + 'x' * 200")
    job.do("make(f'torch_{pid}_' + odd), make(f'torch_{pid}_.' + odd, 56 * MIB)")
    job.await_event("shm_low")
    job.exit()
    assert len(shm.names()) == len(job.swept("left")) == len(job.swept("removed")) == 1
    assert "\x1b" not in job.err
    assert all(line.startswith("gpudibs: ") for line in job.err.splitlines())
    assert job.report["events"]


def without_inotify(shm):
    # The limit belongs to a user namespace that is made here.
    forbid = sh('echo 0 >/proc/sys/user/max_inotify_instances && exec "$0" "$@"')
    inside = "unshare", "--map-root-user", *forbid
    if shm.machine.call(*shm.enter(inside=inside), "true").returncode != 0:
        pytest.skip("this user may not make user namespaces")
    return inside


def test_it_works_without_inotify(shm):
    job = shm.job(inside=without_inotify(shm))
    leak(shm, job)
    job.fork("fill(share(f'torch_{pid}_1_0', 100 * MIB))")
    assert job.await_event("worker_death")["cause"] == "shm_full"
    job.exit()
    assert shm.names() == set()


@pytest.mark.parametrize("reaped", [False, True])
def test_a_segment_that_is_seen_before_its_dead_maker_is_removed(shm, reaped):
    """With no inotify, the keeper looks at /dev/shm before it hears of births."""
    job = shm.job(*["--trace"] * reaped, inside=without_inotify(shm))
    tied(shm, job, "nccl-first")
    with held_up(keeper_of(job)):
        worker = job.fork("make(f'torch_{pid}_1_0')")
        await_end(worker)
        job.do(f"os.waitpid({worker}, 0)" if reaped else "")
        time.sleep(0.2)  # Until a look is due.
    tied(shm, job, "nccl-last")
    job.exit()
    assert shm.names() == set()


def test_thousands_of_segments_made_behind_the_keepers_back_are_removed(shm):
    count = 2000 if IN_GUEST else 8000
    job = shm.job()
    tied(shm, job, "nccl-first")
    with held_up(keeper_of(job)):
        job.do(f"for n in range({count}): make(f'torch_{{pid}}_1804289383_{{n:040}}', 0)")
        job.send("os._exit(1)")
        await_end(job.job)
    assert job.finish() == 1
    assert shm.names() == set()
    assert (
        job.err == f"gpudibs: removed {count + 1} segments (4 KiB) that the job left in /dev/shm\n"
    )
    assert job.stem.with_suffix(".json").stat().st_size < MIB


# Keeps a queue of batches that nobody has open, and fails if one is missing when its turn comes.
LOADER = """
import itertools, select
queue = []
for n in itertools.count():
    queue.append([f'torch_{pid}_1_{n}', f'nccl-{n}', f'psm_{n}', f'sem.mp-{n}'][n % 4])
    make(queue[-1])
    if len(queue) > 32:
        os.unlink('/dev/shm/' + queue.pop(0))
    if select.select([0], [], [], 0.025 if slow else 0.002)[0]:
        break
for name in queue:
    os.unlink('/dev/shm/' + name)
"""


def test_a_job_loses_nothing_to_another_that_crashes_again_and_again(shm):
    steady = shm.job(lease=True)
    steady.do(f"slow = {IN_GUEST}")
    steady.send(f"exec({LOADER!r})")
    wait_for(shm.names, "the first batch")
    crash = sh(": >/dev/shm/torch_$$_9_0; : >/dev/shm/torch_$$_9_1; kill -KILL $$")
    for _ in range(10 if IN_GUEST else 200):
        crashing = shm.guard("--", *crash)
        assert crashing.finish() == -signal.SIGKILL
        removed = [event["path"] for event in crashing.events("shm_removed")]
        assert [path[-4:] for path in removed] == ["_9_0", "_9_1"]
    assert steady.finish() == 0, steady.err
    assert (shm.names(), shm.ledgers()) == (set(), [])


# The parent of a vfork() waits uninterruptibly until its child has called exec.
BLOCK = "os.posix_spawn('/', ['-'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'never', 0, 0)])"


def test_a_process_that_hangs_with_its_memory_map_locked_does_not_hang_the_run(shm):
    """A FIFO stands in for the files that block while that lock is held."""
    job = shm.job()
    os.mkfifo(shm.machine.directory / "never")
    orphan = job.do(f"value = os.fork() or {BLOCK}")
    end_with_test(shm.machine, orphan)
    wait_for(lambda: stat_fields(orphan)[0] == "D", "the orphan to block")
    for name in "cmdline", "maps":
        fifo, target = f"/proc/{job.job}/cwd/never", f"/proc/{orphan}/{name}"
        if shm.machine.call(*shm.enter(), "mount", "--bind", fifo, target).returncode != 0:
            job.crash()
            pytest.skip("nothing may be mounted in /proc here")
    shm.neighbour().do("make('nccl-nobodys')")
    job.send("os._exit(1)")
    await_end(orphan)

    def has_ended():
        # A real lock goes with the hang, and the keeper may have come just as a signal ended that.
        with contextlib.suppress(OSError):
            os.close(os.open(shm.machine.directory / "never", os.O_WRONLY | os.O_NONBLOCK))
        return job.poll() is not None

    wait_for(has_ended, "the run to end")
    assert "left /dev/shm/nccl-nobodys" in job.err
