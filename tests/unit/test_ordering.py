"""Run order. The cases on priorities and their changes follow those of the web's `scheduler.postTask`."""

from itertools import pairwise, permutations

import pytest

from offmain._scheduler import outcomes
from simulation import Simulation, create_lane

PRIORITIES = ("user-blocking", "normal", "background")


def create_busy_simulation(seconds=1, **settings):
    sim = Simulation(**settings)
    sim.submit(seconds)
    sim.start_order.clear()
    return sim


@pytest.mark.parametrize("arrival", [*permutations(PRIORITIES)])
def test_priority_then_arrival(arrival):
    sim = create_busy_simulation()
    pairs = {priority: [sim.submit(0.01, priority=priority) for _ in range(2)] for priority in arrival}
    sim.run_until_idle()
    assert sim.start_order == [caller for priority in PRIORITIES for caller in pairs[priority]]


def test_the_earlier_deadline_goes_first_and_none_counts_as_30_seconds():
    sim = create_busy_simulation()
    late_deadline, no_deadline, soon, sooner = (
        sim.submit(0.01, timeout=timeout) for timeout in (60, None, 20, 10)
    )
    sim.run_until_idle()
    assert sim.start_order == [sooner, soon, late_deadline, no_deadline]


def test_tasks_with_one_timeout_each_expire_at_their_own_deadline():
    sim = create_busy_simulation(100)
    callers = []
    for _ in range(4):
        callers.append(sim.submit(timeout=10))
        sim.run_for(1)
    sim.send_event(sim.scheduler.end_task, callers[0].task, outcomes.CANCELLED)
    sim.run_until_idle()
    assert [caller.end_time for caller in callers] == [4, 11, 12, 13]


def test_a_queued_task_expires_on_time_and_is_never_posted():
    sim = create_busy_simulation(100)
    late = sim.submit(timeout=3)
    sim.run_until_idle()
    assert (late.status, late.end_time, late.starts) == ("expired", 3, [])


def test_a_task_with_no_time_at_all_is_never_posted_to_an_idle_worker():
    late = Simulation().submit(timeout=0)
    assert (late.status, late.starts) == ("expired", [])


@pytest.mark.parametrize(("priority", "index"), [("user-blocking", 0), ("background", 4)])
def test_a_changed_priority_moves_a_task_now(priority, index):
    sim = create_busy_simulation()
    callers = [sim.submit(0.01) for _ in range(5)]
    sim.set_priority(callers[2], priority)
    sim.run_until_idle()
    assert sim.start_order.index(callers[2]) == index


def test_a_task_keeps_its_arrival_through_repeated_changes():
    sim = create_busy_simulation()
    callers = [sim.submit(0.01) for _ in range(3)]
    for priority in ("background", "user-blocking", "normal"):
        sim.set_priority(callers[1], priority)
    sim.run_until_idle()
    assert sim.start_order == callers


def test_cancelling_some_leaves_the_others_in_order():
    sim = create_busy_simulation()
    callers = [sim.submit(0.01, timeout=20 if index % 2 else None) for index in range(60)]
    for caller in callers[:50]:
        sim.cancel(caller)
    sim.run_until_idle()
    assert sim.start_order == callers[51::2] + callers[50::2]


def test_every_two_seconds_raise_a_task_one_priority_level():
    sim = create_busy_simulation(2.5)
    aged = sim.submit(0.01, priority="background")
    sim.run_for(2.4)
    fresh_background = sim.submit(0.01, priority="background", timeout=10)
    normal, urgent = sim.submit(0.01), sim.submit(0.01, priority="user-blocking")
    sim.run_until_idle()
    assert sim.start_order == [urgent, aged, normal, fresh_background]


@pytest.mark.parametrize(("timeout", "latest"), [(None, 4.2), (1, 30)])
def test_a_background_task_starts_under_an_endless_urgent_stream(timeout, latest):
    sim = create_busy_simulation(0.1)
    unlimited = sim.submit(0.1, priority="background")
    for _ in range(400):
        sim.submit(0.1, priority="user-blocking", timeout=timeout)
        sim.run_for(0.099)
    assert 4 <= unlimited.started <= latest


def test_an_aged_backlog_takes_one_start_in_five():
    sim = create_busy_simulation(10)
    backlog = [sim.submit(0.01, priority="background") for _ in range(50)]
    sim.run_for(9.9)
    fresh = [sim.submit(0.01, priority="user-blocking") for _ in range(40)]
    sim.run_until_idle()
    interleaved = sim.start_order[: sim.start_order.index(fresh[-1])]
    indices = [index for index, caller in enumerate(interleaved) if caller in backlog]
    assert {later - earlier for earlier, later in pairwise(indices)} == {5}


@pytest.mark.parametrize("held_by", ["page", "lane"])
def test_blocked_time_does_not_age_a_task(held_by):
    sim, slow = Simulation(), create_lane(rate=0.1)
    sim.set_hidden(held_by == "page")
    sim.submit(10.5, lane=slow)
    held = sim.submit(priority="background", lane=slow if held_by == "lane" else None)
    sim.run_for(10)
    sim.set_hidden(False)
    fresh = sim.submit()
    sim.run_until_idle()
    assert sim.start_order[1:] == [fresh, held]


def test_an_urgent_task_starts_at_once_on_the_reserved_worker():
    sim = Simulation(workers=2, reserved=1)
    sim.submit(0, priority="user-blocking")
    sim.start_workers(2)
    backlog = [sim.submit(100) for _ in range(5)]
    sim.run_for(50)
    urgent = sim.submit(priority="user-blocking")
    assert (urgent.started, urgent.workers[0].is_reserved) == (50, True)
    sim.run_until_idle()
    assert not any(caller.workers[0].is_reserved for caller in backlog)


def test_background_work_leaves_one_worker_free_however_old_it_is():
    sim = Simulation(workers=3)
    sim.start_workers(3)
    background = [sim.submit(100, priority="background") for _ in range(5)]
    sim.run_for(50)
    assert [caller.started for caller in background] == [0, 0, None, None, None]
    assert sim.submit().started == 50


def test_one_worker_runs_every_priority():
    sim = Simulation(workers=1, reserved=1)
    callers = [sim.submit(priority=priority) for priority in PRIORITIES]
    sim.run_until_idle()
    assert {caller.status for caller in callers} == {"completed"}


def test_an_actor_keeps_arrival_order_whatever_the_options():
    sim = create_busy_simulation(actor=True)
    options = [
        {"priority": "background"},
        {},
        {"timeout": 5},
        {"priority": "user-blocking"},
        {"timeout": 2},
        {},
    ]
    callers = [sim.submit(0.0001, **option) for option in options * 5]
    sim.run_until_idle()
    assert sim.start_order == callers
