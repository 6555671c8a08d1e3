from collections import Counter
from random import Random

import pytest

from offmain import Dropped, PayloadTooLarge, PoolClosed, QueueFull
from simulation import Simulation, create_lane


def test_the_third_waiting_task_is_rejected_when_two_may_wait():
    sim = Simulation(max_queued=2)
    _, *waiting, rejected = [sim.submit() for _ in range(4)]
    assert (rejected.status, rejected.error) == ("rejected", QueueFull)
    assert rejected.task.outcome.message.startswith("The queue for priority='normal' is full (max_queued=2)")
    sim.run_until_idle()
    assert [caller.status for caller in waiting] == ["completed"] * 2


def test_bytes_bound_the_queue_and_one_payload_over_the_budget_is_never_posted():
    sim = Simulation(max_queued_bytes=100)
    oversized = sim.submit(size=101)
    _, fits, does_not = sim.submit(), sim.submit(size=60), sim.submit(size=41)
    sim.run_until_idle()
    assert (oversized.error, oversized.starts) == (PayloadTooLarge, [])
    assert (fits.status, does_not.error) == ("completed", QueueFull)


def test_submitting_a_group_together_gives_the_schedule_of_single_submissions():
    def simulate(seed, *, together):
        random, sim, grouped_count = (
            Random(seed),
            Simulation(workers=2, max_queued=60, max_queued_bytes=900),
            0,
        )
        lanes = [create_lane(max_queued=30, overload=overload) for overload in (None, "drop-oldest")]
        choices = [
            *({"priority": priority} for priority in ("normal", "background", "user-blocking")),
            *({"lane": lane} for lane in (*lanes, create_lane(max_running=1))),
            *({"timeout": 0.002}, {"supersedes": "key"}, {"when_hidden": "cancel"}, {"run_timeout": 1}),
        ]
        for _ in range(12):
            sizes = [random.randint(1, 30) for _ in range(random.randint(1, 40))]
            grouped_count += sim.submit_group(sizes, together=together, **random.choice(choices))
            sim.set_hidden(random.random() < 0.2)
            sim.run_for(random.choice([0, 0.001, 0.1]))
        sim.set_hidden(False)
        sim.run_until_idle()
        return [(caller.status, caller.starts) for caller in sim.callers], grouped_count

    for seed in range(40):
        schedule, grouped_count = simulate(seed, together=True)
        assert schedule == simulate(seed, together=False)[0], seed
        assert grouped_count > 0


def test_a_backlog_in_one_priority_never_rejects_another():
    sim = Simulation(max_queued=2)
    backlog = [sim.submit(priority="background") for _ in range(10)]
    assert (backlog[-1].status, sim.submit().status, sim.submit(priority="user-blocking").status) == (
        "rejected",
        None,
        None,
    )


def test_a_full_queue_admits_the_task_that_replaces_one_of_its_own():
    sim = Simulation(max_queued=1)
    sim.submit(10)
    old, new = sim.submit(supersedes="search"), sim.submit(supersedes="search")
    sim.run_until_idle()
    assert (old.status, new.status, old.starts) == ("superseded", "completed", [])


def test_a_rejected_task_supersedes_nothing():
    sim = Simulation(max_queued=1, max_queued_bytes=100)
    running = sim.submit(supersedes="search")
    sim.submit()
    rejected = [sim.submit(supersedes="search"), sim.submit(supersedes="search", size=101)]
    sim.run_until_idle()
    assert [caller.status for caller in (running, *rejected)] == ["completed", "rejected", "rejected"]
    assert not running.task.is_superseded


def test_a_finished_task_is_marked_superseded_by_a_later_task():
    sim = Simulation()
    first = sim.submit(supersedes="search")
    sim.run_until_idle()
    sim.send_event(sim.scheduler.supersede, "search")
    assert (first.status, first.task.is_superseded) == ("completed", True)


def test_callers_of_run_get_capacity_in_order_and_are_serialized_only_then():
    sim = Simulation(max_queued=1)
    callers = [sim.submit(wait=True) for _ in range(6)]
    assert [caller.task.size for caller in callers] == [10, 10, None, None, None, None]
    sim.run_until_idle()
    assert sim.start_order == callers


def test_a_small_caller_of_run_does_not_pass_a_large_one():
    sim = Simulation(max_queued_bytes=100)
    callers = [sim.submit(wait=True, size=size) for size in (10, 50, 90, 10)]
    sim.run_until_idle()
    assert sim.start_order == callers


def test_a_caller_that_waits_for_capacity_can_expire_be_superseded_or_prove_too_large():
    sim = Simulation(max_queued=1, max_queued_bytes=100)
    sim.submit(5), sim.submit()
    late, oversized = sim.submit(wait=True, timeout=1), sim.submit(wait=True, size=101)
    old, new = sim.submit(wait=True, supersedes="k"), sim.submit(wait=True, supersedes="k")
    sim.run_until_idle()
    assert [caller.status for caller in (late, oversized, old, new)] == [
        "expired",
        "rejected",
        "superseded",
        "completed",
    ]


def test_drop_oldest_drops_only_its_own_oldest():
    sim, frames = Simulation(), create_lane(max_queued=2, overload="drop-oldest")
    sim.submit()
    other_task = sim.submit()
    callers = [sim.submit(lane=frames) for _ in range(5)]
    sim.run_until_idle()
    assert [caller.status for caller in callers] == ["dropped"] * 3 + ["completed"] * 2
    assert (callers[0].error, other_task.status) == (Dropped, "completed")


def test_drop_oldest_drops_as_many_as_the_bytes_need():
    sim, frames = Simulation(), create_lane(max_bytes=100, overload="drop-oldest")
    sim.submit()
    callers = [sim.submit(lane=frames, size=size) for size in (30, 30, 30, 70)]
    assert [caller.status for caller in callers] == ["dropped", "dropped", None, None]


def test_sample_keeps_early_and_late_tasks_alike():
    kept = Counter()
    for seed in range(300):
        sim, events = Simulation(), create_lane(max_queued=10, overload="sample", seed=seed)
        sim.submit()
        callers = [sim.submit(lane=events) for _ in range(40)]
        survivors = [index for index, caller in enumerate(callers) if caller.status is None]
        assert len(survivors) == 10
        kept.update(index // 10 for index in survivors)
    assert [kept[quarter] for quarter in range(4)] == pytest.approx([750] * 4, rel=0.1)


def test_a_lane_has_bounds_of_its_own():
    sim, small = Simulation(max_queued=1), create_lane(max_queued=2)
    sim.submit(), sim.submit()
    assert [sim.submit(lane=small).status for _ in range(3)] == [None, None, "rejected"]


def test_rate_spaces_a_lanes_starts_and_delays_no_other_task():
    sim, rate_limited = Simulation(), create_lane(rate=2)
    callers = [sim.submit(0.01, lane=rate_limited) for _ in range(4)]
    other_task = sim.submit(0.01)
    sim.run_until_idle()
    assert [caller.started for caller in callers] == pytest.approx([0, 0.5, 1, 1.5])
    assert other_task.started == pytest.approx(0.01)


def test_max_running_bounds_a_lanes_workers():
    sim, concurrency_limited = Simulation(workers=4), create_lane(max_running=2)
    sim.start_workers(4)
    callers = [sim.submit(lane=concurrency_limited) for _ in range(5)]
    sim.run_until_idle()
    assert [caller.started for caller in callers] == [0, 0, 1, 1, 2]


def test_close_finishes_admitted_tasks_and_rejects_new_ones():
    sim = Simulation(max_queued=1)
    admitted = [sim.submit(), sim.submit(), sim.submit(wait=True)]
    sim.close()
    assert sim.submit().error is PoolClosed
    sim.run_until_idle()
    assert [caller.status for caller in admitted] == ["completed"] * 3
    assert (sim.scheduler.is_closed, sim.alive) == (True, set())


def test_a_mass_cancellation_is_spread_over_steps_and_starts_nothing_meanwhile():
    sim = Simulation()
    callers = [sim.submit() for _ in range(5000)]
    sim.close(cancel=True)
    assert 0 < sum(caller.outcome_count for caller in callers) <= 500
    sim.run_until_idle()
    assert {caller.error for caller in callers} == {PoolClosed}
    assert sim.start_order == callers[:1]
