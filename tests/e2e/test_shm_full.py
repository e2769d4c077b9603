"""A /dev/shm that fills up: the warning, and the explanation of what follows."""

import signal

import pytest
from harness import ALICE, MIB, needs_root
from sharing import Shm

FIX = "docker run --shm-size"


def death(job):
    return job.await_event("worker_death")


def blames_shm(job, *parts):
    event = death(job)
    assert event["cause"] == "shm_full", event["message"]
    for part in "/dev/shm is full (64 MiB, peak ", FIX, *parts:
        assert part in event["message"]
    job.await_text(event["message"])
    return event


def test_sigbus_in_a_named_segment_is_explained_with_size_peak_user_and_fix(shm):
    job = shm.job()
    worker = job.fork("fill(share(f'torch_{pid}_1_0', 100 * MIB))")
    event = blames_shm(job, "peak 64 MiB", f"largest: torch_{worker}_1_0 (", ") 64 MiB")
    assert (event["pid"], event["signal"], event["confidence"]) == (worker, "SIGBUS", "likely")
    job.exit()
    assert shm.names() == set()


def test_sigbus_is_explained_though_the_segment_went_with_its_worker(shm):
    job = shm.job()
    worker = job.fork("fill(share(f'torch_{pid}_1_0', 100 * MIB, unlink=True))")
    assert blames_shm(job)["pid"] == worker


@pytest.mark.parametrize("unlink", [False, True])
def test_a_job_that_fills_it_bit_by_bit_is_warned_before_it_dies(shm, unlink):
    job = shm.job()
    for number in range(7):
        job.do(f"fill(share('batch{number}', 8 * MIB, {unlink}))")
    warning = job.await_event("shm_low")
    assert warning["limit_bytes"] == 64 * MIB
    assert 51 * MIB < warning["used_bytes"] <= 56 * MIB
    job.await_text("/dev/shm is filling up (64 MiB")
    assert FIX in job.err and not job.events("worker_death")

    job.send(f"fill(share('torch_{job.job}_1_0', 16 * MIB, {unlink}))")
    assert job.finish() == -signal.SIGBUS
    blames_shm(job, f"largest: pid {job.job} (" if unlink else "largest: ")
    assert len(job.events("shm_low")) == 1


def test_the_workers_that_hold_the_room_are_named(shm):
    job = shm.job()
    holders = [job.fork(f"fill(share('a', {mib} * MIB, unlink=True))", True) for mib in (36, 27)]
    job.await_event("shm_low")
    worker = job.fork("fill(share('b', 16 * MIB))")
    assert blames_shm(job, f"largest: pid {holders[0]} (", f", pid {holders[1]} (")["pid"] == worker


def test_a_neighbour_that_took_the_room_is_named_and_keeps_its_file(shm):
    shm.neighbour().do("make('dataset', 60 * MIB)")
    job = shm.job()
    job.fork("fill(share(f'torch_{pid}_1_0', 8 * MIB))")
    blames_shm(job, "largest: dataset (", ") 60 MiB")
    job.exit()
    assert shm.names() == {"dataset"}


@pytest.mark.parametrize("unlink", [False, True])
def test_trace_confirms_it(shm, unlink):
    job = shm.job("--trace")
    job.fork(f"fill(share('batch', 100 * MIB, {unlink}))")
    assert blames_shm(job, "peak 64 MiB")["confidence"] == "confirmed"


@pytest.mark.parametrize(
    "attempt",
    [
        "fd = hold('batch', 0); os.write(fd, bytes(65 * MIB)); os.write(fd, b'.')",
        "make('first', 60 * MIB); share('next', 8 * MIB); hold('next', 8 * MIB)",
        # As PyTorch does it. The kernel refuses at once, and nothing is ever in use.
        "share(f'torch_{pid}_1_0', 100 * MIB); os.posix_fallocate(held[-2], 0, 100 * MIB)",
    ],
    ids=["write", "fallocate", "fallocate-beyond-the-size"],
)
def test_a_job_that_fails_after_enospc_is_explained(shm, attempt):
    job = shm.job()
    job.send(attempt)
    assert job.finish() == 1
    assert "No space left on device" in job.err
    assert blames_shm(job, "exited with status 1")["code"] == 1


def test_a_job_that_stays_small_hears_nothing_of_shm_when_it_fails(shm):
    job = shm.job()
    job.do("for n in range(20): fill(share(f'torch_{pid}_1_{n}', MIB, unlink=True))")
    job.exit()
    assert (job.err, job.events()) == ("", [])


def test_a_full_shm_is_no_news_to_a_job_that_does_not_use_it(shm):
    shm.neighbour().do("make('dataset', 64 * MIB)")
    job = shm.job()
    job.exit()
    assert (job.err, job.events()) == ("", [])


@pytest.mark.parametrize("trace", [(), ("--trace",)], ids=["plain", "traced"])
@pytest.mark.parametrize("in_shm", [False, True], ids=["elsewhere", "in-shm"])
def test_sigbus_from_a_truncated_file_does_not_blame_shm(shm, in_shm, trace):
    job = shm.job(*trace)
    path = f"/dev/shm/torch_{job.job}_1_0" if in_shm else f"{shm.machine.directory}/data"
    job.do(f"fill(share({path!r}, MIB))")
    job.send("os.ftruncate(held[0], 0); fill(held[1])")
    assert job.finish() == -signal.SIGBUS
    assert death(job)["cause"] == "crash"
    assert "cut short" in job.err and "is full" not in job.err and FIX not in job.err
    assert not trace or path in death(job)["message"]


def test_nor_does_it_if_the_truncated_file_took_most_of_the_room(shm):
    job = shm.job()
    job.do("fill(share('table', 58 * MIB))")
    job.await_event("shm_low")
    job.send("os.ftruncate(held[0], 0); fill(held[1])")
    assert job.finish() == -signal.SIGBUS
    assert death(job)["cause"] == "crash"


@needs_root
def test_a_plain_user_gets_the_same_explanation(shm):
    job = shm.job(uid=ALICE)
    worker = job.fork("fill(share(f'torch_{pid}_1_0', 100 * MIB))")
    assert blames_shm(job, "peak 64 MiB")["pid"] == worker
    job.exit()
    assert shm.names() == set()


def test_a_run_needs_no_shm(simulate):
    shm = Shm(simulate("2xh100"), "mount -t tmpfs tmpfs /dev && touch /dev/null")
    job = shm.job()
    job.exit(0)
    assert job.err == ""

    job = shm.job()
    job.send("os.kill(pid, signal.SIGBUS)")
    assert job.finish() == -signal.SIGBUS
    assert death(job)["cause"] == "crash" and "had room" not in job.err
    assert shm.clean().returncode == 0

    refused = shm.guard("--private-shm", "--", "true")
    assert refused.finish() == 125
    assert "there is no /dev/shm" in refused.err
