"""Tasks that a callback submits, and the restart of a console's worker."""

from offmain._scheduler import outcomes
from simulation import Simulation


def submit_nested(sim, blocked_worker, **options):
    caller = sim.create_task(**options)
    caller.task.size = caller.size
    sim.scheduler.set_blocked(blocked_worker, is_blocked=True)
    sim.scheduler.mark_nested(caller.task)
    sim.send_event(sim.scheduler.submit, caller.task)
    return caller


def test_an_extra_worker_runs_only_nested_tasks_when_all_others_are_blocked():
    sim = Simulation(workers=1, max_queued=1)
    sim.submit(100)
    sim.run_for(1)
    queued = sim.submit()
    nested = submit_nested(sim, sim.workers[0], priority="background")
    sim.run_for(10)
    assert (nested.status, queued.started, len(sim.workers)) == ("completed", None, 2)


def test_no_extra_worker_starts_while_another_worker_is_not_blocked():
    sim = Simulation(workers=2)
    sim.submit(100), sim.submit(5)
    sim.run_for(1)
    nested = submit_nested(sim, sim.workers[0])
    sim.run_for(10)
    assert (nested.status, len(sim.booted)) == ("completed", 2)


def restart_console(sim):
    sim.submit(100)
    sim.run_for(2)
    sim.send_event(sim.scheduler.restart, outcomes.CONSOLE_RESET)


def test_a_standby_worker_boots_only_while_no_other_worker_does():
    sim = Simulation(boot=0.5, actor=True, is_restartable=True)
    sim.submit(100)
    sim.run_for(2)
    assert [worker.state for worker in sim.workers] == ["busy"]
    sim.send_event(sim.scheduler.restart, outcomes.CONSOLE_RESET)
    assert [worker.state for worker in sim.workers] == ["booting"]
    sim.run_for(0.7)
    assert [worker.state for worker in sim.workers] == ["idle", "booting"]


def test_a_standby_worker_takes_over_at_the_second_restart_and_runs_nothing_before():
    sim = Simulation(boot=0.5, actor=True, is_restartable=True)
    restart_console(sim)
    sim.submit(100)
    queued = sim.submit()
    sim.run_for(2)
    assert (queued.started, [worker.state for worker in sim.workers]) == (None, ["busy", "idle"])
    sim.send_event(sim.scheduler.restart, outcomes.CONSOLE_RESET)
    assert (queued.status, sim.submit().started) == ("cancelled", sim.now)


def test_idle_timeout_removes_the_standby_worker_and_never_the_used_one():
    sim = Simulation(boot=0.5, actor=True, is_restartable=True, idle_timeout=60)
    restart_console(sim)
    used_worker = sim.workers[0]
    sim.run_for(1)
    sim.scheduler.update_idle_state(sim.workers[1], 0, sim.now + 30)
    sim.run_for(200)
    assert sim.workers == [used_worker]
