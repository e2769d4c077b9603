"""gpudibs.lease()."""

import os
import shutil
import signal

from harness import wait_for


def test_it_sets_the_mask_and_restores_it(python):
    source = """
        before = dict(os.environ)
        with gpudibs.lease(2, wait=600, note="sweep") as lease:
            assert indices(lease) == [1, 2] and lease.held
            assert leases() == [[], [lease.id], [lease.id], []]
            assert gpudibs.snapshot().gpus[1].leases[0].note == "sweep"
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "1,2"
            assert os.environ["GPUDIBS_LEASE_ID"] == lease.id
            with gpudibs.lease(1) as inner:
                assert os.environ["CUDA_VISIBLE_DEVICES"] == "2"
                assert gpudibs.snapshot().gpus[2].leases[-1].parent == lease.id
            assert os.environ == lease.environment
        assert (dict(os.environ), leases(), lease.held) == (before, [[]] * 4, False)
        assert os.system('test -z "$GPUDIBS_LEASE_ID"') == 0
        lease.release()
        with raises(gpudibs.UsageError, "again"), lease:
            pass

        gpus = gpudibs.snapshot().gpus
        for given in [3, 0], "3, 0", (gpus[3], gpus[0].uuid), iter(["3", 0]):
            with gpudibs.lease(gpu_ids=given) as lease:
                assert indices(lease) == [3, 0]
        with gpudibs.lease(gpu_ids=0, uuids=True):
            assert os.environ["CUDA_VISIBLE_DEVICES"] == gpus[0].uuid
        with gpudibs.lease("all", ignore_mask=True):
            assert start_cuda() == 4
    """
    python("4xh100").run(source, env={"CUDA_VISIBLE_DEVICES": "0,1,2"})


def test_a_waiter_says_for_whom_and_can_be_interrupted(python):
    machine = python("1xh100")
    holder = machine.hold("--note", "sweep \x1b[2J14")
    script = machine.start("""
        for wait in 0, "150ms":
            with raises(TimeoutError, "sweep"):
                gpudibs.lease(wait=wait, quiet=True)
        with raises(KeyboardInterrupt), gpudibs.lease():
            pass
        assert not gpudibs.snapshot().queue
        say("interrupted")
        with gpudibs.lease(quiet=True):
            say("granted")
    """).await_text("14")
    script.send_signal(signal.SIGINT)
    script.await_text("interrupted")
    wait_for(lambda: machine.status()["queue"])
    holder.finish()
    machine.finish(script, quiet=False)
    (line,) = script.err.splitlines()
    assert line.startswith("gpudibs: waiting for 1 GPU") and "\x1b" not in line
    assert "granted" in script.out


def test_a_cell_can_be_run_again(python):
    script = python("2xh100").run(
        """
        before = dict(os.environ)
        first = gpudibs.lease(2)
        assert gpudibs.lease(2, wait=0) is first
        with gpudibs.lease(1, wait=0):
            assert first.held
        with raises(gpudibs.Unavailable):
            gpudibs.lease(3)
        assert first.held and os.environ["GPUDIBS_LEASE_ID"] == first.id

        for count in 1, 2, 1:
            lease = gpudibs.lease(count, wait=0)
            assert sum(leases(), []) == [lease.id] * count and not first.held
            assert os.environ["GPUDIBS_LEASE_ID"] == lease.id
        del lease, first
        gc.collect()
        assert sum(leases(), [])
        gpudibs.lease(1).release()
        assert (dict(os.environ), leases()) == (before, [[], []])
        """,
        quiet=False,
    )
    assert script.err.count("which this one replaces\n") == len(script.err.splitlines()) == 3


def test_once_cuda_has_started_it_leases_what_is_in_use_or_refuses(python):
    python("4xh100").run("""
        with gpudibs.lease(gpu_ids=1):
            assert start_cuda() == 1
        with gpudibs.lease(1, wait=0) as again:
            assert indices(again) == [1]
        standing = gpudibs.lease(1)
        for request in {"gpus": 2}, {"gpu_ids": 3}:
            with raises(gpudibs.RuntimeStarted, "GPU 1"):
                gpudibs.lease(**request)
        assert standing.held
        standing.release()
        with gpudibs.lease(gpu_ids=3, export=False) as lease:
            assert lease.environment["CUDA_VISIBLE_DEVICES"] == "3"
    """)


def test_threads_share_the_environment_and_so_may_not_export(python):
    python("3xh100").run("""
        import asyncio, subprocess
        before, barrier = dict(os.environ), threading.Barrier(3)
        def launch():
            with gpudibs.lease(1, export=False, quiet=True) as lease:
                barrier.wait()
                assert dict(os.environ) == before
                return subprocess.check_output(["gpudibs-sim", "devices"], env=lease.environment)
        seen = [finish().split()[0] for finish in [start_thread(launch) for _ in range(3)]]
        assert sorted(seen) == [b"0", b"1", b"2"]

        with gpudibs.lease(1) as lease:
            with raises(gpudibs.UsageError, "export=False"):
                in_thread(gpudibs.lease)
            assert lease.held and os.environ == lease.environment

        async def task():
            with gpudibs.lease(1):
                await asyncio.sleep(0)
        async def both():
            return await asyncio.gather(task(), task(), return_exceptions=True)
        first, second = asyncio.run(both())
        assert first is None and "another task" in str(second)

        gpudibs.lease(1, export=False)
        assert (dict(os.environ), leases()) == (before, [[]] * 3)
    """)


def test_a_child_of_fork_cannot_end_it_and_exit_does(python):
    machine = python("2xh100")
    machine.run("""
        with gpudibs.lease(2) as lease:
            if not (child := os.fork()):
                assert not lease.held and indices(lease) == [0, 1]
                with gpudibs.lease(1, wait=0) as inner:
                    assert inner.held
                sys.exit()
            assert reap(child) == 0
            assert leases() == [[lease.id]] * 2
        gpudibs.lease(1)
    """)
    assert not list((machine.state / "claims").iterdir())


def test_a_lost_lease_is_a_warning(python):
    machine = python("1xh100")
    script = machine.start("""
        with gpudibs.lease() as lease:
            pause("held")
            assert not lease.held
    """).await_text("held")
    script.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, script.pid, os.WSTOPPED)
        shutil.rmtree(machine.state)
        machine.hold()
    finally:
        script.send_signal(signal.SIGCONT)
    machine.finish(script, quiet=False)
    assert "IsolationWarning: lost the lease on GPU 0" in script.err


def test_it_can_choose_by_model_and_memory_and_share(python):
    python("mixed").run("""
        with gpudibs.lease(model="t4", share="4G") as lease:
            assert "T4" in lease.gpus[0].name and lease.gpus[0].leases[0].share_bytes == 4 << 30
        with raises(gpudibs.Unavailable, "min_memory="):
            gpudibs.lease(min_memory="1T")
        with raises(gpudibs.UsageError, "1 MiB"):
            gpudibs.lease(share=10)
        with raises(gpudibs.UsageError, "cuda:0"):
            gpudibs.lease(gpu_ids="cuda:0")
    """)
