"""gpudibs.Mutex."""

import signal

from harness import HOLD


def test_it_excludes_threads_and_processes(python):
    python("none").run("""
        import mmap
        counter, mutex = memoryview(mmap.mmap(-1, 8)).cast("q"), gpudibs.Mutex("m")
        def count():
            for _ in range(50):
                with mutex:
                    seen = counter[0]
                    time.sleep(0)
                    counter[0] = seen + 1
        children = [fork(count) for _ in range(2)]
        for finish in [start_thread(count) for _ in range(3)]:
            finish()
        assert (list(map(reap, children)), counter[0]) == ([0, 0], 250)
    """)


def test_it_is_the_commands_mutex_and_tells_of_a_death(python):
    machine = python("none")
    holder = machine.machine.start("gpudibs", "lock", "m", *HOLD).await_text("running")
    script = machine.start("""
        mutex = gpudibs.Mutex("m", wait="20ms")
        assert not mutex.acquire(False) and not mutex.acquire(timeout=0.01)
        with raises(TimeoutError, "the mutex 'm' is not free") as caught, mutex:
            pass
        assert isinstance(caught.error, gpudibs.Error) and count_waiters("m") == 0
        say("refused")
        with gpudibs.Mutex("m") as other:
            assert other.owner_died
        with mutex:
            assert not mutex.owner_died
            mutex.abandon()
        with pickle.loads(pickle.dumps(mutex)) as copy:
            assert copy.owner_died
    """).await_text("refused")
    holder.send_signal(signal.SIGTERM)
    machine.finish(script)
    assert not list((machine.state / "mutexes").iterdir())


def test_waiters_keep_their_order_over_many_slices(python):
    python("none").run("""
        gpudibs._interrupts.SLICE_S = 0.002
        mutex, order = gpudibs.Mutex("m", fifo=True), []
        def sign_in(number):
            with mutex:
                order.append(number)
        for attempt in range(3):  # A machine that stalls makes a waiter look stopped.
            order.clear()
            with mutex:
                threads = []
                for number in range(6):
                    threads.append(start_thread(lambda number=number: sign_in(number)))
                    wait_for(lambda: count_waiters("m") > number)
            [finish() for finish in threads]
            if order == sorted(order):
                break
        assert order == list(range(6))
    """)


def test_ctrl_c_ends_a_wait_and_leaves_the_line(python):
    python("none").run("""
        held, done = threading.Event(), threading.Event()
        def hold_and_interrupt():
            with gpudibs.Mutex("m"):
                held.set()
                wait_for(lambda: count_waiters("m"))
                os.kill(os.getpid(), signal.SIGINT)
                done.wait()
        finish = start_thread(hold_and_interrupt)
        held.wait()
        with raises(KeyboardInterrupt), gpudibs.Mutex("m"):
            pass
        assert count_waiters("m") == 0
        done.set()
        finish()
        assert is_free("m")
    """)


def test_a_with_statement_that_ends_in_another_thread_says_so(python):
    python("none").run("""
        mutex, stack = gpudibs.Mutex("m"), contextlib.ExitStack()
        stack.enter_context(mutex)
        with raises(gpudibs.UsageError, "stays held"):
            in_thread(stack.close)
        assert not is_free("m")
        mutex.release()
        assert is_free("m")
    """)


def test_a_hold_outlasts_what_others_do_to_the_object(python):
    python("none").run("""
        import inspect
        mutex = gpudibs.Mutex("m")
        with mutex:
            with raises(gpudibs.UsageError, "already"), mutex:
                pass
            with raises(gpudibs.Error, "does not hold"):
                in_thread(mutex.release)
            inspect.getmembers(mutex)
            if not (child := os.fork()):
                sys.exit()
            assert reap(child) == 0
            waiter = start_thread(mutex.acquire)
            wait_for(lambda: count_waiters("m"))
            in_thread(mutex.close)
            with raises(gpudibs.UsageError, "closed"):
                waiter()
            assert not is_free("m")
        mutex.close()
        assert is_free("m")

        gpudibs.Mutex("dropped").acquire()
        gc.collect()
        assert not is_free("dropped")

        with contextlib.ExitStack() as stack:
            stack.enter_context(gpudibs.Mutex("stacked"))
            assert not is_free("stacked")
        assert is_free("stacked")

        in_thread(gpudibs.Mutex("orphaned").acquire)
        with gpudibs.Mutex("orphaned") as orphaned:
            assert orphaned.owner_died

        start_thread(gpudibs.Mutex("dropped").acquire)  # Python exits while it waits.
        wait_for(lambda: count_waiters("dropped"))
    """)
