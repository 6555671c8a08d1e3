"""Drives the scheduler with every event, in any order, and checks its invariants after each."""

from math import inf

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from offmain._priority import PRIORITIES
from offmain._scheduler import outcomes
from offmain._scheduler.model import BACKGROUND, USER_BLOCKING
from offmain._scheduler.placement import Placement
from offmain._scheduler.quota import QueueQuota
from offmain._scheduler.worker_manager import MAX_DEDICATED_WORKERS
from simulation import Simulation, create_lane

SETTINGS = settings(derandomize=True, database=None, deadline=None, max_examples=250, stateful_step_count=60)

priorities = st.sampled_from(PRIORITIES)
keys = st.sampled_from([None, None, "a", "b"])
limits = st.sampled_from([None, None, None, 0, 0.5, 3])
behaviors = st.fixed_dictionaries(
    {"duration": st.sampled_from([0.0001, 0.0001, 0.3, 2, 20])},
    optional={
        "priority": priorities,
        "timeout": limits,
        "run_timeout": limits,
        "retries": st.integers(0, 2),
        "when_hidden": st.sampled_from(["run", "pause", "cancel"]),
        "size": st.sampled_from([0, 40, 101]),
        "is_async": st.booleans(),
        "cancel_delay": st.sampled_from([0.1, inf]),
        "failure_count": st.integers(0, 2),
        "can_pause": st.booleans(),
    },
)


class SchedulerMachine(RuleBasedStateMachine):
    @initialize(workers=st.integers(1, 3), reserved=st.integers(0, 1), concurrency=st.integers(1, 2))
    def start(self, workers, reserved, concurrency):
        self.sim = Simulation(
            workers=workers,
            reserved=reserved,
            concurrency=concurrency,
            max_queued=4,
            max_queued_bytes=100,
            max_worker_memory=1000,
            idle_timeout=5,
            boot_timeout=8,
        )
        self.scheduler = self.sim.scheduler
        self.lanes = [
            create_lane(max_queued=2, max_bytes=100, overload="drop-oldest", rate=2),
            create_lane(max_queued=2, max_bytes=100, overload="sample"),
            create_lane(max_queued=3, max_bytes=100, max_running=1),
        ]

    def choose_item(self, data, items):
        return items[data.draw(st.integers(0, len(items) - 1))]

    @rule(options=behaviors, key=keys, dedupe=keys, wait=st.booleans(), lane=st.integers(0, 6))
    def submit(self, options, key, dedupe, wait, lane):
        lane = self.lanes[lane] if lane < len(self.lanes) else None
        self.sim.submit(**options, supersedes=key, dedupe=dedupe, wait=wait, lane=lane)

    @rule(count=st.integers(3, 9), slow=st.integers(0, 12), wait=st.booleans())
    def submit_burst(self, count, slow, wait):
        for index in range(count):
            self.sim.submit(2 if index == slow else 0.0001, kind=f"tiny {index // 3 % 2}", wait=wait)

    @rule(priority=priorities, is_async=st.booleans(), wait=st.booleans())
    def submit_backlog(self, priority, is_async, wait):
        for _ in range(5):
            self.sim.submit(2, priority=priority, is_async=is_async, wait=wait)
        self.sim.run_for(0.03)

    @rule(options=behaviors, key=keys)
    def stream(self, options, key):
        self.sim.submit(**options, supersedes=key, step_count=3)

    @rule(options=behaviors)
    def coalesce(self, options):
        self.sim.add_item(window=0.2, max_items=3, **options)

    @rule(seconds=st.sampled_from([0, 0.001, 0.03, 0.4, 2.5, 10]))
    def wait(self, seconds):
        self.sim.run_for(seconds)

    @precondition(lambda self: self.sim.callers)
    @rule(data=st.data(), priority=priorities | st.none())
    def cancel_or_set_priority(self, data, priority):
        caller = self.choose_item(data, self.sim.callers[-8:])
        if priority is None:
            self.sim.cancel(caller)
        else:
            self.sim.set_priority(caller, priority)

    @rule(key=st.sampled_from("ab"))
    def supersede(self, key):
        self.sim.send_event(self.scheduler.supersede, key)

    @rule(hidden=st.booleans())
    def change_visibility(self, hidden):
        self.sim.set_hidden(hidden)

    @rule()
    def freeze(self):
        self.sim.freeze_page(7)
        self.sim.send_event(self.scheduler.handle_page_resume)

    @rule(boot=st.sampled_from([0, 0, 1, None, "a 404"]))
    def change_network(self, boot):
        self.sim.boot = boot

    @precondition(lambda self: any(worker.credits for worker in self.sim.workers))
    @rule(data=st.data(), crashes=st.booleans())
    def crash_or_exceed_memory_limit(self, data, crashes):
        worker = self.choose_item(data, [worker for worker in self.sim.workers if worker.credits])
        if crashes:
            self.sim.crash(worker)
        else:
            self.sim.memory[worker] = 2000

    @precondition(lambda self: len(self.sim.callers) > 25)
    @rule(cancel=st.booleans())
    def close(self, cancel):
        self.sim.close(cancel=cancel)

    def get_queued_tasks(self):
        return [task for subqueue in self.scheduler._queue.subqueues.values() for task in subqueue.tasks]

    @invariant()
    def check_limits(self):
        for quota in [*self.scheduler._admission.quotas, *(lane.quota for lane in self.lanes)]:
            inside = [task for task in self.get_queued_tasks() if task.quota is quota]
            assert quota.task_count == len(inside) <= quota.max_tasks
            assert quota.byte_count == sum(task.size for task in inside) <= quota.max_bytes
        for lane in self.lanes:
            running = [
                task
                for worker in self.sim.workers
                for task in worker.tasks.values()
                if task.policy.lane is lane
            ]
            assert lane.running_count == len(running) <= (lane.max_running or inf)
        limits = self.scheduler.limits
        general = [worker for worker in self.sim.workers if not worker.is_reserved]
        assert len(general) <= limits.workers + MAX_DEDICATED_WORKERS
        assert sum(not worker.is_restricted for worker in general) <= limits.workers
        assert sum(worker.is_reserved for worker in self.sim.workers) <= limits.reserved
        assert sum(worker.runs_background for worker in self.sim.workers) <= max(1, limits.workers - 1)

    @invariant()
    def check_worker_assignments(self):
        for worker in self.sim.workers:
            tasks = [*worker.tasks.values()]
            assert all(task.worker is worker and task.state == "running" for task in tasks)
            assert worker.cancelling_count == sum(task.outcome is not None for task in tasks)
            if len(tasks) > 1 and worker.runs_concurrently:
                assert len(tasks) <= worker.credits
                assert all(task.profile.is_async for task in tasks)
            elif len(tasks) > 1:
                assert [*worker.tasks] == [
                    *range(tasks[0].assignment_id, tasks[0].assignment_id + len(tasks))
                ], "two batches"

    @invariant()
    def check_outcome_and_attempt_counts(self):
        for caller in self.sim.callers:
            assert caller.outcome_count == (caller.status is not None)
            if not caller.can_pause:
                assert len(caller.starts) <= 1 + caller.task.policy.retries

    @invariant()
    def check_no_eligible_worker_is_idle(self):
        cap = max(1, self.scheduler.limits.workers - 1)
        background_is_full = sum(worker.runs_background for worker in self.sim.workers) >= cap
        for worker in (worker for worker in self.sim.workers if worker.state == "idle"):
            for task in self.get_queued_tasks():
                assert (
                    (task.pauses_when_hidden and self.scheduler._queue.is_paused and task.outcome is None)
                    or (task.policy.lane is not None and not task.policy.lane.can_start(self.sim.now))
                    or task.affinity_worker not in {None, worker}
                    or (worker.is_restricted and task.affinity_worker is None)
                    or (
                        worker.is_reserved
                        and task.priority_level != USER_BLOCKING
                        and task.affinity_worker is None
                    )
                    or (task.priority_level == BACKGROUND and background_is_full and not worker.is_reserved)
                )

    @invariant()
    def check_stats(self):
        stats = self.scheduler.get_stats()
        assert sum(stats.outcomes.values()) + len(self.scheduler._pending_tasks) == len(self.sim.callers)
        assert (
            stats.queued
            == len(self.get_queued_tasks())
            == sum(level.queued for level in stats.priorities.values())
        )
        assert set(self.sim.workers) == self.sim.alive

    def teardown(self):
        if not hasattr(self, "sim"):
            return
        self.sim.set_hidden(False)
        self.sim.run_until_idle()
        assert all(caller.outcome_count == 1 for caller in self.sim.callers)
        self.sim.send_event(self.scheduler.close, outcomes.POOL_CLOSED)
        self.sim.run_for(60)
        assert (self.scheduler.is_closed, self.sim.alive, self.scheduler.next_advance_time) == (
            True,
            set(),
            inf,
        )
        assert all((caller.task.shared_task or caller.task).release for caller in self.sim.callers)


def test_invariants_hold_after_every_event():
    run_state_machine_as_test(SchedulerMachine, settings=SETTINGS)


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (QueueQuota, "check", lambda *_: "accept"),
        (Placement, "_get_max_level", lambda *_: BACKGROUND),
        (Placement, "_get_max_level", lambda *_: USER_BLOCKING),
        (Placement, "_has_credit", lambda *_: True),
    ],
)
def test_invariants_detect_a_broken_rule(monkeypatch, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    fast_settings = settings(SETTINGS, phases=[Phase.generate], report_multiple_bugs=False)
    with pytest.raises(AssertionError):
        run_state_machine_as_test(SchedulerMachine, settings=fast_settings)
