"""Latest-wins tasks that replace each other faster than they finish."""

from offmain._scheduler import create_task_metric
from simulation import Simulation


def test_keystrokes_start_no_worker_while_superseded_tasks_are_stopping():
    sim = Simulation(workers=4)
    for _ in range(10):
        last = sim.submit(duration=1, supersedes="search", cancel_delay=0.1)
        sim.run_for(0.15)
    sim.run_until_idle()
    assert (last.status, len(sim.booted)) == ("completed", 1)


def test_a_superseded_task_that_does_not_stop_causes_a_scale_up():
    sim = Simulation(workers=2)
    sim.submit(duration=60, supersedes="search", cancel_delay=60)
    newer = sim.submit(supersedes="search")
    sim.run_for(1)
    assert 0.25 <= newer.started < 0.26


def test_a_superseded_task_reports_its_duration():
    sim = Simulation()
    running = sim.submit(duration=1, supersedes="search", cancel_delay=0.1)
    sim.run_for(0.5)
    queued = sim.submit(supersedes="search")
    sim.submit(supersedes="search")
    assert [create_task_metric(caller.task).worker_duration for caller in (running, queued)] == [0.5, 0]
