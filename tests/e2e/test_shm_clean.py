"""gpudibs clean finishes the work of a supervisor that was killed."""

import json
import os

import pytest
from harness import ALICE, BOB, is_running, needs_root
from sharing import Shm, kill_supervisor
from supervised import end_with_test

NOTHING = "nothing to clean: no dead job of yours is on record\n"


def busy_job(shm, *arguments, **options):
    """Returns the job, a worker of it, and the names of their segments."""
    job = shm.job(*arguments, **options)
    worker = shm.orphan(job, "hold('nccl-held'); make(f'torch_{pid}_1_0')")
    names = {"nccl-held", f"torch_{worker}_1_0"}
    shm.await_ledger(*names)
    return job, worker, names


def dead_job(shm, *arguments, **options):
    job, worker, names = busy_job(shm, *arguments, **options)
    kill_supervisor(job)
    return worker, names


def rewrite(shm, change):
    """Has change() alter each record of the only ledger."""
    (ledger,) = shm.ledgers()
    records = [json.loads(line) for line in ledger.read_text().splitlines()]
    ledger.write_text("".join(json.dumps(change(record)) + "\n" for record in records))


@pytest.mark.parametrize("lease", [False, True])
def test_it_ends_the_orphans_and_removes_the_segments_once(shm, lease):
    worker, names = dead_job(shm, lease=lease)
    shm.neighbour().do("make('nccl-neighbour')")

    rehearsal = shm.clean("--dry-run")
    assert rehearsal.returncode == 0 and f"would end pid {worker} " in rehearsal.out
    assert all(f"would remove /dev/shm/{name} (4 KiB)" in rehearsal.out for name in names)
    assert is_running(worker) and shm.names() > names and shm.ledgers()

    clean = shm.clean()
    assert (clean.returncode, clean.err) == (0, "")
    assert f"ending pid {worker} " in clean.out and not is_running(worker)
    assert all(f"removed /dev/shm/{name} (4 KiB)" in clean.out for name in names)
    assert (shm.names(), shm.ledgers()) == ({"nccl-neighbour"}, [])
    assert shm.clean().out == NOTHING


def test_it_finds_a_job_from_before_there_was_a_state_directory(shm):
    dead_job(shm)
    assert not shm.machine.state.exists()
    assert shm.machine.run("--", "true").returncode == 0
    shm.clean()
    assert (shm.names(), shm.ledgers()) == (set(), [])


def test_it_follows_the_rules_of_the_run(shm):
    dead_job(shm, "--keep-shm", "nccl-*")
    assert "--keep-shm names it" in shm.clean().out
    assert (shm.names(), shm.ledgers()) == ({"nccl-held"}, [])


def test_it_leaves_a_supervised_job_alone(shm):
    job, worker, names = busy_job(shm)
    assert shm.clean().out == NOTHING
    assert is_running(worker) and shm.names() == names
    job.exit(0)
    assert (shm.names(), shm.ledgers()) == (set(), [])


def test_it_leaves_a_job_that_still_runs_alone(shm):
    job = shm.job()
    # Or the kernel would hang up on it when its group is orphaned with a member stopped.
    job.do("signal.signal(signal.SIGHUP, signal.SIG_IGN), os.setsid()")
    job.do("make(f'torch_{pid}_1_0')")
    shm.await_ledger(*shm.names())
    end_with_test(shm.machine, job.job)
    kill_supervisor(job, and_job=False)
    assert "still runs, with no supervisor" in shm.clean().out
    assert is_running(job.job) and shm.names() and shm.ledgers()


@needs_root
def test_it_leaves_another_users_job_alone(shm):
    worker, names = dead_job(shm, uid=ALICE)
    assert shm.clean(uid=BOB).out == shm.clean().out == NOTHING
    assert is_running(worker) and shm.names() == names
    assert shm.clean(uid=ALICE).returncode == 0
    assert not is_running(worker) and shm.names() == set()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda record: {**record, "version": 2}, "a later gpudibs wrote it"),
        (lambda record: {**record, "first": None}, "it is damaged"),
        (lambda record: "garbage", "it is damaged"),
    ],
    ids=["later", "no-first-process", "garbled"],
)
def test_it_leaves_a_ledger_that_it_cannot_read_alone(shm, change, complaint):
    worker, names = dead_job(shm)
    rewrite(shm, change)
    clean = shm.clean()
    assert clean.returncode == 1 and f"{shm.ledgers()[0]}: {complaint}" in clean.err
    assert is_running(worker) and shm.names() == names


@pytest.mark.parametrize("field", ["start_ticks", "boot_id", "pid_namespace"])
def test_it_signals_no_pid_that_may_be_another_process_by_now(shm, field):
    worker, _ = dead_job(shm)
    rewrite(shm, lambda record: {**record, field: 1} if field in record else record)
    assert shm.clean().returncode == 0
    assert is_running(worker) and "nccl-held" in shm.names()


def test_it_ignores_a_ledger_that_others_could_have_written(shm):
    worker, _ = dead_job(shm)
    shm.ledgers()[0].chmod(0o666)
    assert shm.clean().out == NOTHING
    assert is_running(worker)


def test_it_leaves_a_segment_that_was_replaced(shm):
    _, names = dead_job(shm)
    shm.neighbour().do(f"for n in {names}: make('n'), os.rename('/dev/shm/n', '/dev/shm/' + n)")
    shm.clean()
    assert (shm.names(), shm.ledgers()) == (names, [])


def test_it_leaves_the_same_names_in_another_shm(shm):
    _, names = dead_job(shm)
    other = Shm(shm.machine)
    other.neighbour().do(f"for name in {sorted(names)}: make(name)")
    assert "its segments are in another /dev/shm" in other.clean().out
    assert other.names() == shm.names() == names
    shm.clean()
    assert (shm.names(), shm.ledgers()) == (set(), [])


def test_it_keeps_the_doubts_that_the_keeper_had(shm):
    job = shm.job()
    names = {f"torch_{job.job}_1_0", f"torch_{job.job}_2_0"}
    job.do(f"for name in {names}: make(name)")
    shm.await_ledger(*names)
    kill_supervisor(job)
    # As if the second had been made before that pid was the job's.
    rewrite(shm, lambda it: {**it, "tie": "none"} if it.get("segment") == max(names) else it)
    assert f"is pid {job.job} too" in shm.clean().out
    assert shm.names() == names


def test_an_empty_ledger_goes_once_it_is_too_old_to_be_a_new_one(shm):
    ledger = shm.machine.state.with_name("gpudibs-job-0")
    ledger.touch(0o600)
    assert shm.clean().out == NOTHING and ledger.exists()
    os.utime(ledger, (0, 0))
    assert shm.clean().out == NOTHING and not ledger.exists()


def test_it_takes_no_operand(shm):
    assert shm.clean("1234").returncode == 2
