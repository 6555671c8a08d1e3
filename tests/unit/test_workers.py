"""Starting workers, assigning batches to them and removing them."""

from offmain import BootError
from simulation import Simulation


def warm_up_profile(sim, **options):
    for _ in range(20):
        sim.submit(0.0001, **options)
        sim.run_until_idle()
    sim.batches.clear()


def test_one_worker_starts_at_once_and_others_only_while_tasks_wait():
    sim = Simulation(workers=4, boot=0.5)
    sim.submit(10)
    sim.run_for(5)
    assert len(sim.workers) == 1
    sim.submit(10), sim.submit(10)
    sim.run_for(1)
    assert [worker.state for worker in sim.workers] == ["busy"] * 3


def test_a_backlog_that_clears_at_once_starts_no_worker():
    sim = Simulation(workers=4)
    for _ in range(10):
        sim.submit(0.002)
    sim.run_until_idle()
    assert len(sim.booted) == 1


def test_idle_workers_are_removed_except_the_last_and_the_reserved():
    sim = Simulation(workers=3, reserved=1, idle_timeout=60)
    sim.submit(priority="user-blocking")
    sim.start_workers(3)
    sim.run_for(59)
    assert len(sim.workers) == 4
    sim.run_for(10)
    assert [worker.is_reserved for worker in sim.workers] == [True, False]
    assert sim.scheduler.next_advance_time == float("inf")


def test_a_worker_over_its_memory_limit_is_replaced_between_tasks():
    sim = Simulation(max_worker_memory=1000)
    sim.memory[sim.workers[0]] = 1001
    callers = [sim.submit(), sim.submit(), sim.submit()]
    sim.run_until_idle()
    assert [(caller.status, caller.workers[0].generation) for caller in callers] == [
        ("completed", 1),
        ("completed", 2),
        ("completed", 2),
    ]


def test_failed_boots_back_off_end_in_an_error_and_are_tried_again_by_a_later_submit():
    sim = Simulation(workers=4, boot=lambda worker: "a 404")
    caller = sim.submit()
    sim.run_for(600)
    first, second, third = (when for when, _ in sim.booted)
    assert third - second > 2 * (second - first) > 0
    assert (caller.error, caller.task.outcome.message, sim.workers) == (
        BootError,
        "No worker could start: a 404",
        [],
    )
    sim.boot = 0
    later = sim.submit()
    sim.run_until_idle()
    assert later.status == "completed"


def test_many_workers_that_all_stall_end_in_one_round():
    sim = Simulation(workers=4, boot=None, boot_timeout=10)
    callers = [sim.submit() for _ in range(8)]
    sim.run_for(600)
    assert ({caller.error for caller in callers}, len(sim.booted), sim.workers) == ({BootError}, 4, [])


def test_one_of_six_workers_stalls_while_the_others_serve_the_queue():
    sim = Simulation(workers=6, boot=lambda worker: None if worker.generation == 2 else 1, boot_timeout=10)
    callers = [sim.submit() for _ in range(200)]
    sim.run_until_idle()
    assert {caller.status for caller in callers} == {"completed"}


def test_only_visible_time_counts_against_a_boot():
    sim = Simulation(boot=100, boot_timeout=10)
    sim.set_hidden(True)
    caller = sim.submit()
    sim.run_for(95)
    sim.set_hidden(False)
    sim.run_until_idle()
    assert (caller.status, len(sim.booted)) == ("completed", 1)


def test_a_worker_that_dies_unused_starts_no_restart_loop():
    sim = Simulation()
    sim.crash(sim.workers[0])
    sim.run_for(600)
    assert len(sim.booted) == 1


def test_only_sampled_short_tasks_are_batched_and_urgent_ones_never():
    for options, shares in [({}, True), ({"priority": "user-blocking"}, False), ({"run_timeout": 1}, False)]:
        sim = Simulation()
        warm_up_profile(sim)
        for _ in range(20):
            sim.submit(0.0001, **options)
        for _ in range(3):
            sim.submit(0.01, kind="unproved")
        sim.run_until_idle()
        assert (max(sim.batches) > 1, sim.batches[-3:]) == (shares, [1, 1, 1])


def test_short_functions_share_a_batch_whose_size_is_limited_by_the_slowest():
    sim = Simulation()
    durations = {"fast": 0.00001, "slow": 0.0005}
    for kind in [*durations] * 20:
        sim.submit(durations[kind], kind=kind)
        sim.run_until_idle()
    sim.start_order.clear()
    callers = [sim.submit(durations[kind], kind=kind) for kind in ["fast", "fast", "slow"] * 100]
    sim.run_until_idle()
    assert max(sim.batches) in {15, 16}  # 8 ms of the slow function.
    assert sim.start_order == callers


def test_a_batch_excludes_long_functions_and_concurrent_ones():
    sim = Simulation(concurrency=2)
    variants = [(0.0001, {}), (0.0001, {"is_async": True}), (0.0001, {}), (0.01, {"kind": "long"})]
    for _ in range(20):
        for duration, options in variants:
            sim.submit(duration, **options)
            sim.run_until_idle()
    for duration, options in variants * 50:
        sim.submit(duration, **options)
    sim.run_until_idle()
    assert max(sim.batches) == 1


def test_a_long_burst_extends_a_running_batch_within_bounds_and_in_order():
    sim = Simulation()
    for _ in range(2):
        sim.start_order.clear()
        callers = [sim.submit(0.000004) for _ in range(5000)]
        held = len(sim.workers[0].tasks)
        sim.run_until_idle()
    assert 1024 < held <= 2048
    assert sim.start_order == callers


def test_a_batch_extension_is_requeued_when_the_batch_times_out():
    sim = Simulation(workers=2)
    for _ in range(2000):
        sim.submit(0.000004)
    sim.run_until_idle()
    slow, other_tasks = sim.submit(60), [sim.submit(0.000004) for _ in range(1000)]
    assert len(slow.task.worker.tasks) > 1
    sim.run_for(1)
    assert (slow.status, {(other_task.status, len(other_task.starts)) for other_task in other_tasks}) == (
        None,
        {("completed", 1)},
    )


def test_a_batch_never_passes_an_earlier_task_of_another_subqueue():
    sim = Simulation()
    warm_up_profile(sim)
    sim.submit(0.01, kind="other")
    sim.start_order.clear()
    callers = [sim.submit(0.0001, when_hidden="pause" if index == 5 else None) for index in range(10)]
    sim.run_until_idle()
    assert sim.start_order == callers


def test_unstarted_tasks_of_a_batch_go_to_another_worker_and_run_once():
    sim = Simulation(workers=2)
    warm_up_profile(sim)
    sim.submit(0.0001)
    slow = sim.submit(60)
    other_tasks = [sim.submit(0.0001) for _ in range(10)]
    sim.run_for(1)
    assert (slow.status, sim.batches[1]) == (None, 11)
    assert {
        (other_task.status, len(other_task.starts), other_task.task.attempt_count)
        for other_task in other_tasks
    } == {("completed", 1, 1)}


def test_a_worker_holds_no_more_async_tasks_than_it_granted_and_no_sync_one_beside_them():
    sim = Simulation(concurrency=3)
    callers = [sim.submit(is_async=index != 4) for index in range(6)]
    sim.run_until_idle()
    assert [caller.started for caller in callers] == [0, 0, 0, 1, 2, 3]
