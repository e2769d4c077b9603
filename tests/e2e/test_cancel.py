"""Waiters that gpudibs release takes out of the queue."""

import json
import os
import re
import signal

from harness import ALICE, BOB, PATIENCE_S, as_user, needs_root, wait_for
from queueing import NOT_GRANTED, assert_refused, enqueue, queued
from reserving import release, start_reserve


@needs_root
def test_waiters_are_cancelled_by_their_owner_or_root_and_told_by_whom(simulate):
    machine = simulate("1xh100")
    holder = machine.hold()
    stopped, own = (enqueue(machine, **as_user(ALICE)) for _ in range(2))
    other = start_reserve(machine, **as_user(BOB)).await_text("waiting for")
    apart = enqueue(machine, prefix=("unshare", "--pid", "--fork", "--mount-proc"))
    stopped.send_signal(signal.SIGSTOP)
    assert "cancelled 2 waiters" in release(machine, "--queued", **as_user(ALICE)).err
    # One that runs is seen again for a moment, between taking the word and leaving.
    assert own.wait(PATIENCE_S) == NOT_GRANTED
    assert queued(machine) == [other.pid, None]
    assert release(machine, machine.status()["queue"][1]["id"]).returncode == 0
    assert apart.wait(PATIENCE_S) == NOT_GRANTED
    assert "cancelled 1 waiter" in release(machine, "--queued").err
    assert holder.finish() == 0
    stopped.send_signal(signal.SIGCONT)
    for waiter, who in (stopped, ALICE), (own, ALICE), (other, "root"), (apart, "root"):
        assert (waiter.finish(), waiter.out) == (NOT_GRANTED, "")
        assert f"cancelled by {who}" in waiter.err
    assert not list((machine.state / "claims").iterdir())


def test_a_waiter_is_cancelled_by_the_id_that_status_shows(simulate):
    machine = simulate("1xh100")
    machine.hold()
    waiter = enqueue(machine)
    shown = re.search(r"1\. for 1 GPU: .*, id (\w+)", machine.call("gpudibs", "status").out)
    assert release(machine, shown[1]).returncode == 0
    assert waiter.finish() == NOT_GRANTED


def test_a_waiter_of_an_earlier_release_is_left_in_its_place(simulate):
    machine = simulate("1xh100")
    machine.hold()
    claims = machine.state / "claims"
    os.mkfifo(claims / "old.pipe")
    with open(claims / "old.pipe", "r+b", buffering=0):
        (claims / "old.json").write_text(json.dumps({"version": 1, "state": "waiting"}))
        assert_refused(release(machine, "old"), "earlier gpudibs", status=1)
        assert len(queued(machine)) == 1


def test_a_wait_in_the_library_is_cancelled_too(python):
    scripts = python("1xh100")
    scripts.hold()
    script = scripts.start(
        """
        import errno
        try:
            gpudibs.lease(1).__enter__()
        except gpudibs.Error as error:
            assert error.errno == errno.ECANCELED, error
            print(error)
        """
    )
    wait_for(lambda: queued(scripts.machine))
    assert release(scripts.machine, "--queued").returncode == 0
    assert "cancelled by" in scripts.finish(script, quiet=False).out
