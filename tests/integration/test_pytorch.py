"""Real PyTorch jobs: the sound ones cannot tell that gpudibs runs them, and the others get the
right diagnosis and leave nothing behind.

Which worker dies first, what PyTorch prints about it and whether its helpers survive all vary from
run to run, so nothing here depends on them.
"""

import sys
from pathlib import Path

import pytest
from container import wait_until

SCRIPT = Path(__file__).with_name("train.py")
TRAIN = [sys.executable, SCRIPT]
# The port is free, since the network is the container's own.
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
TORCHRUN += ["--master-addr=127.0.0.1", SCRIPT, "--workers=1"]

# A second spawned worker could still be importing torch when the job ends, and the loader would
# then complain of having killed it.
SPAWN = ["--start=spawn", "--workers=1"]
FILE_SYSTEM = ["--sharing=file_system"]
BATCH_TOO_BIG = ["--batch-mib=32"]
BATCHES_PILE_UP = ["--batch-mib=3", "--hoard"]


def cases(name, **values):
    return pytest.mark.parametrize(name, values.values(), ids=list(values))


def root_of(job):
    (root,) = (death for death in job.events("worker_death") if death["root"])
    return root


def says(job, *phrases):
    return any(all(phrase in line for phrase in phrases) for line in job.said)


def paths(job, kind):
    return {Path(event["path"]).name for event in job.events(kind)}


@cases(
    "arguments",
    fork=[],
    spawn=SPAWN,
    file_system=FILE_SYSTEM,
    fork_error=["--workers=1", "--fault=corrupt"],
    spawn_error=[*SPAWN, "--fault=corrupt"],
)
def test_output_and_status_are_as_without_gpudibs(box, arguments):
    fails = "--fault=corrupt" in arguments
    job = box.supervise(*TRAIN, *arguments)
    assert job.wait() == int(fails)
    assert box.leftovers() == []
    assert job.report["verdict"] == "clean"
    assert {event["kind"] for event in job.report["events"]} <= {"shm_removed"}

    bare = box.start(*TRAIN, *arguments)
    assert bare.wait() == int(fails)
    assert "sample 0 is corrupt" in bare.err if fails else "epoch 1: loss" in bare.out
    assert job.out == bare.out
    # Forked workers leave OpenMP's segments behind, and after a failure that is mentioned.
    mentions = job.lines_with("gpudibs: removed") if fails else []
    assert [line for line in job.err.splitlines() if line not in mentions] == bare.err.splitlines()


def test_a_sound_torchrun_is_not_commented_on(box):
    job = box.supervise(*TORCHRUN, options=["--gpus=2"])
    assert job.wait() == 0
    assert job.out.count("epoch 1: loss") == 2
    assert job.said == []
    assert {event["kind"] for event in job.report["events"]} <= {"shm_removed"}
    assert box.leftovers() == []


SHORTAGES = cases(
    "arguments",
    big=BATCH_TOO_BIG,
    big_file_system_spawn=[*BATCH_TOO_BIG, *FILE_SYSTEM, *SPAWN],
    many=BATCHES_PILE_UP,
    many_file_system=[*BATCHES_PILE_UP, *FILE_SYSTEM],
)


@SHORTAGES
def test_sigbus_is_put_down_to_a_small_dev_shm(box, exact, python_that_gets, arguments):
    job = box.supervise(python_that_gets("SIGBUS"), SCRIPT, *arguments, options=exact)
    assert job.wait() != 0
    root = root_of(job)
    assert (root["signal"], root["cause"]) == ("SIGBUS", "shm_full")
    assert says(job, f"{root['pid']} (", "died of SIGBUS", "/dev/shm is full (16 MiB", "--shm-size")
    assert box.leftovers() == []


@SHORTAGES
def test_a_failure_after_enospc_is_put_down_to_a_small_dev_shm(box, python_that_gets, arguments):
    job = box.supervise(python_that_gets("ENOSPC"), SCRIPT, *arguments)
    assert job.wait() != 0
    assert "unable to allocate shared memory" in job.err
    assert root_of(job)["cause"] == "shm_full"
    assert says(job, "exited with status 1", "because /dev/shm is", "(16 MiB", "--shm-size")
    assert box.leftovers() == []


def test_without_gpudibs_enospc_leaves_segments(box, python_that_gets):
    assert box.start(python_that_gets("ENOSPC"), SCRIPT, *BATCH_TOO_BIG).wait() == 1
    wait_until(lambda: not box.processes(), box.processes)
    assert box.segments()


def test_a_hang_after_enospc_is_put_down_to_a_small_dev_shm(box, python_that_gets):
    command = python_that_gets("ENOSPC"), SCRIPT, *BATCH_TOO_BIG, "--own-collate"
    # On a busy machine the time may be up before the first batch.
    for timeout_s in 6, 20, 90:
        job = box.supervise(*command, options=[f"--timeout={timeout_s}"])
        assert job.wait() == 124
        if "unable to allocate shared memory" in job.err.partition("gpudibs: time is up")[0]:
            break
    assert says(job, "may have hung because /dev/shm was too small", "(16 MiB", "--shm-size")
    assert box.leftovers() == []


@cases("arguments", fork=[], spawn=SPAWN, file_system=FILE_SYSTEM)
def test_a_worker_that_segfaults_is_named(box, exact, arguments):
    job = box.supervise(*TRAIN, *arguments, "--fault=segfault", options=exact)
    assert job.wait() != 0
    (worker,) = job.pids("failing")
    root = root_of(job)
    assert (root["pid"], root["signal"]) == (worker, "SIGSEGV")
    assert (root["cause"], root["confidence"]) == ("crash", "confirmed")
    assert says(job, f"worker {worker} (", "died of SIGSEGV")
    assert says(job, f"root of the failure is worker {worker} (")
    assert not says(job, "because /dev/shm")
    assert box.leftovers() == []


@cases("arguments", fork=["--workers=2"], spawn=SPAWN, file_system=[*FILE_SYSTEM, "--workers=2"])
def test_blocked_workers_end_with_a_killed_trainer(box, arguments):
    job = box.supervise(*TRAIN, *arguments, "--fault=stall")
    workers = job.wait_for("stalled", 2 if "--workers=2" in arguments else 1)
    trainer = box.parent_of(workers[0])
    box.kill(trainer)
    job.wait()
    assert job.report["exit"] == {"code": None, "signal": "SIGKILL"}
    assert (root_of(job)["pid"], root_of(job)["signal"]) == (trainer, "SIGKILL")
    assert says(job, f"first process {trainer} (", "died of SIGKILL")
    # The resource tracker and torch_shm_manager are left to finish their work.
    assert {orphan["pid"] for orphan in job.events("orphan")} == set(workers)
    assert box.leftovers() == []


def test_without_gpudibs_blocked_workers_outlive_a_killed_trainer(box):
    job = box.start(*TRAIN, "--fault=stall")
    workers = job.wait_for("stalled", 2)
    box.kill(box.parent_of(workers[0]))
    job.wait()
    assert set(box.processes()) == set(workers)


def hoard_and_stall(start):
    job = start(*TRAIN, *FILE_SYSTEM, "--hoard", "--fault=stall")
    # Until then a worker may be talking to its manager, and would not outlive it.
    job.wait_for("starved", 1)
    return job, job.wait_for("stalled", 2)


def batches(box):
    return {name for name in box.segments() if name.startswith("torch_")}


def kill_at_once(box, pids):
    """Stopped first, or the last to die would have time to clean up after the first."""
    box.kill(*pids, signal="STOP")
    box.kill(*pids)
    wait_until(lambda: not set(pids) & set(box.processes()), box.processes)


def test_file_system_segments_go_when_their_manager_is_killed_too(box):
    job, _ = hoard_and_stall(box.supervise)
    ours = [pid for pid, (name, _) in box.processes().items() if not name.startswith("gpudibs")]
    kill_at_once(box, ours)
    job.wait()
    assert any(name.startswith("torch_") for name in paths(job, "shm_removed"))
    assert says(job, "removed", "that the job left in /dev/shm")
    assert box.leftovers() == []


def test_without_gpudibs_file_system_segments_stay_when_their_manager_is_killed_too(box):
    hoard_and_stall(box.start)
    kill_at_once(box, box.processes())
    assert batches(box)


@pytest.mark.parametrize("workers_survive", [False, True])
def test_clean_finishes_the_work_of_a_killed_supervisor(box, workers_survive):
    job, workers = hoard_and_stall(box.supervise)

    def all_on_record():
        ledgers = Path(box.env["GPUDIBS_DIR"]).glob("gpudibs-job-*")
        try:
            text = "".join(path.read_text() for path in ledgers)
        except FileNotFoundError:
            return False
        return all(name in text for name in box.segments())

    wait_until(all_on_record, box.segments)
    survivors = set(workers) if workers_survive else set()
    kill_at_once(box, set(box.processes()) - survivors)
    job.wait()
    left = box.leftovers()
    assert set(box.processes()) == survivors
    assert batches(box)

    preview = box.start("gpudibs", "clean", "--dry-run")
    assert preview.wait() == 0
    assert all(f"would remove /dev/shm/{name} " in preview.out for name in batches(box))
    assert box.leftovers() == left

    clean = box.start("gpudibs", "clean")
    assert clean.wait() == 0
    assert all(f"ending pid {pid} " in clean.out for pid in survivors)
    assert box.leftovers() == []


def kill_the_agent(box, job):
    """Returns it, and the ranks with their workers."""
    workers = job.wait_for("stalled", 2)
    ranks = [box.parent_of(worker) for worker in workers]
    (agent,) = {box.parent_of(rank) for rank in ranks}
    box.kill(agent)
    job.wait()
    return agent, {*ranks, *workers}


def test_ranks_and_their_workers_end_with_a_killed_agent(box):
    job = box.supervise(*TORCHRUN, "--fault=stall", options=["--gpus=2"])
    agent, rest = kill_the_agent(box, job)
    assert (root_of(job)["pid"], root_of(job)["signal"]) == (agent, "SIGKILL")
    assert says(job, f"first process {agent} (", "died of SIGKILL")
    orphans = {orphan["pid"] for orphan in job.events("orphan")}
    assert len(orphans) >= 2
    assert orphans <= rest
    assert box.leftovers() == []


def test_without_gpudibs_ranks_outlive_a_killed_agent(box):
    _, rest = kill_the_agent(box, box.start(*TORCHRUN, "--fault=stall"))
    assert set(box.processes()) == rest


# With its process group still open, an interpreter may abort on its way out.
@pytest.mark.parametrize(
    ("fault", "ends"), [("rank-error", [1, "SIGABRT"]), ("rank-segfault", ["SIGSEGV"])]
)
def test_the_rank_that_failed_is_the_root_and_not_its_peer(box, exact, fault, ends):
    job = box.supervise(*TORCHRUN, f"--fault={fault}", options=["--gpus=2", *exact])
    assert job.wait() == 1
    (rank,) = job.pids("failing")
    root = root_of(job)
    assert root["pid"] == rank
    assert (root.get("signal") or root["code"]) in ends
    assert says(job, f"root of the failure is worker {rank} (")
    assert not says(job, "SIGTERM")
    assert box.leftovers() == []
