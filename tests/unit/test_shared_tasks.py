"""`dedupe` and `coalesce`."""

import pytest

from simulation import Simulation


@pytest.mark.parametrize("cancelled_index", [0, 1])
def test_when_one_subscriber_cancels_the_other_still_gets_the_result(cancelled_index):
    sim = Simulation()
    callers = [sim.submit(dedupe="k") for _ in range(2)]
    sim.cancel(callers.pop(cancelled_index))
    sim.run_until_idle()
    assert (callers[0].status, len(sim.start_order)) == ("completed", 1)


@pytest.mark.parametrize("limit", ["timeout", "run_timeout"])
def test_each_subscriber_has_its_own_time_limit(limit):
    sim = Simulation()
    short_limit, unlimited = sim.submit(5, dedupe="k", **{limit: 1}), sim.submit(5, dedupe="k")
    sim.run_until_idle()
    assert (short_limit.status, short_limit.end_time, unlimited.status) == ("timed-out", 1, "completed")


def test_a_shared_task_is_cancelled_when_its_last_subscriber_cancels_and_is_then_closed_to_subscribers():
    sim = Simulation()
    first = sim.submit(100, dedupe="k", cancel_delay=1)
    sim.cancel(first)
    second = sim.submit(1, dedupe="k")
    sim.run_until_idle()
    assert (first.task.shared_task.release, second.status, second.end_time) == ("stopped", "completed", 2)


def test_an_urgent_subscriber_raises_the_priority_while_it_is_subscribed():
    for leaves in (False, True):
        sim = Simulation()
        sim.submit()
        shared, other = sim.submit(0.1, dedupe="k", priority="background"), sim.submit(0.1)
        urgent = sim.submit(dedupe="k", priority="user-blocking")
        if leaves:
            sim.cancel(urgent)
        sim.run_until_idle()
        assert sim.start_order[1:] == ([other, shared] if leaves else [shared, other])


def test_a_shared_task_runs_while_hidden_if_any_subscriber_allows_it():
    sim = Simulation()
    sim.set_hidden(True)
    paused = sim.submit(dedupe="k", priority="background")
    sim.run_for(5)
    sim.submit(dedupe="k", priority="background", when_hidden="run")
    sim.run_until_idle()
    assert (paused.started, paused.status) == (5, "completed")


def test_subscribing_precedes_superseding_and_keeps_the_shared_task():
    sim = Simulation()
    old = sim.submit(2, dedupe="k", supersedes="search")
    sim.run_for(1)
    new = sim.submit(2, dedupe="k", supersedes="search")
    sim.run_until_idle()
    assert (old.status, new.status, new.end_time) == ("superseded", "completed", 2)


def test_a_subscriber_needs_no_capacity():
    sim = Simulation(max_queued=1)
    sim.submit()
    assert [sim.submit(dedupe=key).status for key in "aab"] == [None, None, "rejected"]


def test_a_coalescer_calls_when_its_window_closes_or_it_is_full():
    sim = Simulation()
    callers = [sim.add_item(window=0.5, max_items=3, duration=0.1) for _ in range(4)]
    sim.run_until_idle()
    assert [caller.end_time for caller in callers] == pytest.approx([0.1, 0.1, 0.1, 0.6])


def test_every_item_receives_the_rejection_or_failure_of_its_call():
    sim = Simulation(max_queued=1)
    sim.submit(), sim.submit()
    rejected = [sim.add_item() for _ in range(3)]
    sim.run_for(5)
    failed = [sim.add_item(failure_count=1) for _ in range(3)]
    sim.run_until_idle()
    assert [caller.status for caller in rejected + failed] == ["rejected"] * 3 + ["failed"] * 3


def test_close_flushes_a_coalescer():
    sim = Simulation()
    caller = sim.add_item(window=100)
    sim.close()
    sim.run_until_idle()
    assert (caller.status, caller.end_time) == ("completed", 1)
