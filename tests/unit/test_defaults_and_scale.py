"""The documented defaults, reserved workers, and how the scheduler's work grows with its queue."""

import inspect
import sys
from annotationlib import Format

import pytest

import offmain
from offmain._jobs.options import Options
from simulation import Simulation

DEFAULTS = {
    offmain.Pool: {
        "reserved": None,
        "max_queued": 10_000,
        "max_queued_bytes": 256 * 2**20,
        "concurrency": 1,
        "boot_timeout": 120,
        "idle_timeout": 60,
        "max_worker_memory": 2**30,
    },
    offmain.Pool.ready: {"workers": 1},
    offmain.Pool.lane: {"overload": "reject"},
    offmain.View.map: {"ordered": True, "chunksize": None, "return_exceptions": False},
    offmain.View.coalesce: {"window": 0.025, "max_items": 1000},
    offmain.sliced: {"budget": 0.012, "priority": "normal", "supersedes": None},
}
EVENTS = {
    "submit": lambda sim, _: sim.submit(timeout=500),
    "cancel": lambda sim, caller: sim.cancel(caller),
    "supersede": lambda sim, caller: sim.submit(supersedes=caller.task.policy.supersedes),
    "set_priority": lambda sim, caller: sim.set_priority(caller, "background"),
}


@pytest.mark.parametrize("function", DEFAULTS, ids=lambda function: function.__qualname__)
def test_a_call_has_its_documented_defaults(function):
    parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
    assert {name: parameters[name].default for name in DEFAULTS[function]} == DEFAULTS[function]


def test_a_task_has_its_documented_defaults():
    policy = Options.parse({}).policy
    assert (policy.timeout, policy.run_timeout, policy.kill_after, policy.retries) == (None, None, 5, 0)


@pytest.mark.parametrize("reserved", [0, 2])
def test_reserved_workers_start_with_the_first_urgent_task_and_take_no_other(reserved):
    sim = Simulation(workers=1, reserved=reserved)
    sim.submit(100)
    waiting = sim.submit()
    sim.run_for(10)
    assert len(sim.workers) == 1
    urgent = [sim.submit(5, priority="user-blocking") for _ in range(3)]
    sim.run_for(1)
    assert sum(caller.started is not None for caller in urgent) == reserved
    sim.run_for(50)
    assert waiting.started is None


def test_a_background_task_that_has_aged_still_pauses_in_a_hidden_page():
    sim = Simulation()
    sim.submit(10)
    aged = sim.submit(priority="background")
    sim.run_for(9)
    sim.set_hidden(True)
    sim.run_for(60)
    assert aged.started is None
    sim.set_hidden(False)
    sim.run_until_idle()
    assert aged.status == "completed"


def count_executed_lines(event, queued):
    """Counts lines, since time depends on the machine."""
    sim = Simulation()
    sim.submit(10_000)
    callers = [
        sim.submit(timeout=1000 - number / 100, supersedes=f"key {number}") for number in range(queued)
    ]
    lines = 0

    def trace(_frame, kind, _argument):
        nonlocal lines
        lines += kind == "line"
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        for caller in callers[:: queued // 20]:
            event(sim, caller)
    finally:
        sys.settrace(previous)
    return lines


@pytest.mark.parametrize("name", EVENTS)
def test_an_event_costs_at_most_the_logarithm_of_the_queue(name):
    # From 60 to its square, a logarithm doubles.
    assert count_executed_lines(EVENTS[name], 3600) <= 2 * count_executed_lines(EVENTS[name], 60)
