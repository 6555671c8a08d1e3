from collections import Counter
from math import inf

from offmain import Aborted, WorkerLost
from simulation import Simulation


def test_a_worker_gets_no_task_until_its_cancelled_task_has_stopped():
    sim = Simulation()
    slow, following = sim.submit(100, timeout=1, cancel_delay=2), sim.submit()
    sim.run_until_idle()
    assert (slow.status, slow.end_time, slow.task.release, following.started) == (
        "timed-out",
        1,
        "stopped",
        3,
    )


def test_a_late_result_is_counted_and_ignored():
    sim = Simulation()
    slow = sim.submit(2, timeout=1, cancel_delay=inf)
    sim.run_until_idle()
    assert (slow.status, slow.outcome_count, slow.task.release) == ("timed-out", 1, "finished")
    assert sim.scheduler.get_stats().stale_responses == 1


def test_a_deadline_overrides_a_result_that_the_page_reads_before_its_timer():
    sim = Simulation()
    slow = sim.submit(1, timeout=2)
    sim.now = 3
    sim.run_until_idle()
    assert slow.status == "timed-out"


def test_run_timeout_counts_neither_the_boot_nor_the_wait():
    sim = Simulation(boot=3)
    callers = [sim.submit(5), sim.submit(0.4, run_timeout=0.5), sim.submit(0.6, run_timeout=0.5)]
    sim.run_until_idle()
    assert [caller.status for caller in callers] == ["completed", "completed", "timed-out"]


def test_a_worker_that_ignores_a_cancellation_is_replaced_under_a_new_generation():
    sim = Simulation()
    ignores_cancellation, following = sim.submit(inf, cancel_delay=inf, kill_after=2), sim.submit()
    sim.cancel(ignores_cancellation)
    sim.run_until_idle()
    assert (ignores_cancellation.status, ignores_cancellation.task.release, following.started) == (
        "cancelled",
        "killed",
        2,
    )
    assert (following.workers[0].generation, sim.scheduler.get_stats().restarts) == (2, 1)


def test_a_frozen_page_kills_no_healthy_worker():
    for has_resume_event in (False, True):
        sim = Simulation()
        caller = sim.submit(inf, cancel_delay=0.3)
        sim.cancel(caller)
        sim.freeze_page(4.9 if has_resume_event else 60)
        if has_resume_event:
            sim.send_event(sim.scheduler.handle_page_resume)
        sim.run_until_idle()
        assert caller.task.release == "stopped"


def test_only_tasks_with_retries_run_again_and_queued_ones_are_untouched():
    sim = Simulation()
    once, twice, queued = sim.submit(), sim.submit(retries=1), sim.submit()
    for _ in range(2):
        sim.run_for(0.5)
        sim.crash(sim.workers[0])
    sim.run_until_idle()
    assert (once.error, len(once.starts)) == (WorkerLost, 1)
    assert [(caller.status, caller.task.attempt_count) for caller in (twice, queued)] == [
        ("completed", 2),
        ("completed", 1),
    ]


def test_a_task_fails_after_its_last_retry():
    sim = Simulation()
    recovers, does_not = sim.submit(failure_count=2, retries=2), sim.submit(failure_count=3, retries=2)
    sim.run_until_idle()
    assert [(caller.status, len(caller.starts)) for caller in (recovers, does_not)] == [
        ("completed", 3),
        ("failed", 3),
    ]


def test_a_suspended_stream_blocks_no_task_and_is_never_rerun_once_it_has_yielded():
    sim = Simulation()
    stream, other = sim.submit(0.1, step_count=3, retries=1), sim.submit(0.1)
    sim.run_for(0.3)
    sim.crash(sim.workers[0])
    assert (other.status, stream.error, len(stream.starts)) == ("completed", WorkerLost, 1)


def create_blocked_batch():
    sim = Simulation()
    for _ in range(100):
        sim.submit(0.0001)
    sim.run_until_idle()
    sim.submit(0.5, kind="other")
    batch = [sim.submit(0.0001) for _ in range(10)]
    sim.run_for(0.50005)
    sim.block_workers()
    assert [*sim.workers[0].tasks.values()] == [caller.task for caller in batch]
    return sim, batch


def test_a_kill_runs_the_other_tasks_of_the_batch_again_unbatched():
    sim, batch = create_blocked_batch()
    sim.cancel(batch[0])
    sim.run_until_idle()
    assert [caller.status for caller in batch] == ["cancelled", *["completed"] * 9]
    assert (batch[0].task.release, sim.batches[-9:]) == ("killed", [1] * 9)


def test_a_cancellation_does_not_kill_another_task_that_has_had_an_effect():
    sim, batch = create_blocked_batch()
    sim.cancel(batch[5])
    sim.run_for(60)
    assert (batch[0].status, sim.scheduler.get_stats().restarts) == (None, 0)
    sim.cancel(batch[0])
    sim.run_until_idle()
    assert Counter(caller.status for caller in batch) == {"cancelled": 2, "completed": 8}


def test_killing_another_task_does_not_end_a_suspended_stream():
    sim = Simulation()
    stream, stuck = sim.submit(0.1, step_count=30), sim.submit(inf, cancel_delay=inf, timeout=1)
    sim.run_until_idle()
    assert (stuck.task.release, stream.status, len(stream.starts)) == ("killed", "completed", 1)


def test_tasks_run_one_at_a_time_again_after_a_stream_has_ended():
    sim = Simulation()
    sim.submit(0.1, step_count=3), sim.submit(0.1)
    sim.run_until_idle()
    first, second = sim.submit(1), sim.submit(1)
    sim.run_until_idle()
    assert (len(sim.workers), second.started) == (2, first.end_time)
    sim.run_for(120)
    assert len(sim.workers) == 1


def test_streams_add_a_bounded_number_of_workers():
    sim = Simulation()
    streams = [sim.submit(0.001, step_count=10) for _ in range(50)]
    sim.run_until_idle()
    assert ({stream.status for stream in streams}, len(sim.booted)) == ({"completed"}, 5)


def test_a_task_shares_the_worker_of_a_suspended_stream_if_no_other_can_boot():
    sim = Simulation(boot=lambda worker: 0 if worker.generation == 1 else "no memory")
    stream, other = sim.submit(0.1, step_count=30), sim.submit(0.1)
    sim.run_for(1)
    assert (other.status, stream.status) == ("completed", None)


def test_a_hidden_page_pauses_cancels_or_runs_each_task_by_its_when_hidden_option():
    sim = Simulation()
    sim.submit()
    paused = [sim.submit(priority="background"), sim.submit(when_hidden="pause")]
    cancel_on_hide, expiring = sim.submit(when_hidden="cancel"), sim.submit(priority="background", timeout=20)
    running = [sim.submit(), sim.submit(priority="background", when_hidden="run")]
    sim.set_hidden(True)
    sim.run_for(60)
    assert (cancel_on_hide.error, sim.submit(when_hidden="cancel").error, expiring.status) == (
        Aborted,
        Aborted,
        "expired",
    )
    assert sim.start_order[1:] == running
    sim.set_hidden(False)
    sim.run_until_idle()
    assert sim.start_order[3:] == paused[::-1]


def test_a_running_task_pauses_in_a_hidden_page_and_close_resumes_it():
    sim = Simulation()
    caller = sim.submit(10, priority="background", can_pause=True)
    sim.set_hidden(True)
    sim.run_for(60)
    sim.close()
    sim.run_until_idle()
    assert (caller.starts, caller.status) == ([0, 60], "completed")
