"""gpudibs.Workers and gpudibs.Segment."""

import os


def test_each_death_is_raised_once_and_nobody_is_reaped(python):
    python("none").run("""
        import multiprocessing, select
        idle = multiprocessing.get_context("fork").Process(target=signal.pause)
        with raises(gpudibs.UsageError, "start it"):
            gpudibs.Workers([idle])
        idle.start()
        victim, failure, success = fork(signal.pause), fork(lambda: os._exit(3)), fork(int)
        with gpudibs.Workers([victim, idle]) as workers:
            workers.check()
            workers.add([failure, success], group=("eval", 1))

            def next_death():
                with raises(gpudibs.WorkerDied) as caught:
                    while select.select([workers], [], [], PATIENCE_S)[0]:
                        workers.check()
                return caught.error

            death = next_death()
            assert (death.pid, death.group, death.event.code) == (failure, ("eval", 1), 3)
            os.kill(victim, signal.SIGKILL)
            death = pickle.loads(pickle.dumps(next_death()))
            assert (death.pid, death.group, death.event.signal) == (victim, None, "SIGKILL")
            assert f"{victim}" in str(death)
            workers.forget()
            idle.terminate()
            idle.join()
            workers.check()
        assert list(map(reap, (victim, failure, success))) == [-9, 3, 0]
        workers.close()
        with raises(gpudibs.UsageError, "closed"):
            workers.check()
    """)


def test_a_worker_removes_its_segments_as_it_dies(python):
    python("none").run(
        """
        import faulthandler, resource
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        reading, writing = os.pipe()
        def work():
            gpudibs.worker_init(0)
            segment, other = gpudibs.Segment(1), f"other-{os.getpid()}"
            open(f"/dev/shm/{other}", "w").close()
            gpudibs.register_segment(other)
            os.write(writing, f"{segment.name} {other}".encode())
            signal.pause()
        for number, status in (signal.SIGTERM, 0), (signal.SIGBUS, -signal.SIGBUS):
            worker = fork(work)
            paths = [f"/dev/shm/{name}" for name in os.read(reading, 999).decode().split()]
            assert list(map(os.path.exists, paths)) == [True, True]
            os.kill(worker, number)
            assert reap(worker) == status and not any(map(os.path.exists, paths))
    """,
        env={"ASAN_OPTIONS": "detect_leaks=0:handle_sigbus=0"},
    )


def test_a_fork_servers_worker_takes_its_loader_for_its_parent(python):
    python("none").run("""
        import multiprocessing
        def work(ready):
            gpudibs.worker_init()
            with gpudibs.Segment(1) as batch:
                batch.hand_over(multiprocessing.parent_process())
            ready.send(batch)
            signal.pause()
        if __name__ == "__main__":
            ours, its = multiprocessing.Pipe()
            worker = multiprocessing.get_context("forkserver").Process(target=work, args=(its,))
            worker.start()
            with ours.recv() as batch:
                pass
            assert not os.path.exists(f"/dev/shm/{batch.name}")
            worker.terminate()
            worker.join()
            assert worker.exitcode == 0
    """)


def test_a_segment_is_a_buffer_that_never_dangles(python):
    script = python("none").run("""
        def exists(segment):
            return os.path.exists(f"/dev/shm/{segment.name}")
        def mappings(name):
            return open_text("/proc/self/maps").count(name.lstrip("/"))

        with gpudibs.Segment("6 KiB") as segment:
            assert bytes(segment) == bytes(6144) and segment.size == len(segment) == 6144
            segment.buf[-2:] = b"hi"
            with pickle.loads(pickle.dumps(segment)) as copy:
                assert copy[-2:] == b"hi"
                copy[0] = 7
            assert exists(segment) and segment[0] == 7
            with raises(gpudibs.UsageError, "resized"):
                segment.resize(1)
            view = memoryview(segment)
        assert not exists(segment) and view[0] == 7
        with raises(gpudibs.UsageError, "closed"):
            segment.buf
        with raises(gpudibs.Error, segment.name):
            gpudibs.Segment.open(segment.name)
        assert mappings(segment.name) == 1
        view.release()
        segment.close()
        assert mappings(segment.name) == 0

        view = gpudibs.Segment(8).buf
        name = view.obj.name
        gc.collect()
        view[0] = 1
        del view
        assert mappings(name) == 0 and not os.path.exists(f"/dev/shm/{name}")

        left_open = gpudibs.Segment(8)
        if not (child := os.fork()):
            sys.exit()
        assert reap(child) == 0 and exists(left_open)
        say(left_open.name)
    """)
    assert script.out.strip().lstrip("/") not in os.listdir("/dev/shm")


def test_a_segment_can_be_handed_over_and_is_reclaimed_after_a_kill(python):
    python("none").run("""
        reading, writing = os.pipe()
        def produce():
            with gpudibs.Segment(5) as batch:
                batch[:] = b"batch"
                batch.hand_over(os.getppid())
                os.write(writing, pickle.dumps(batch))
        assert reap(fork(produce)) == 0
        with pickle.loads(os.read(reading, 999)) as batch:
            assert batch[:] == b"batch"
        assert not os.path.exists(f"/dev/shm/{batch.name}")

        def leak():
            segment = gpudibs.Segment(5)
            os.write(writing, segment.name.encode())
            os.kill(os.getpid(), signal.SIGKILL)
        assert reap(fork(leak)) == -9
        gpudibs.reclaim_segments()
        assert not os.path.exists(f"/dev/shm/{os.read(reading, 999).decode()}")
    """)
