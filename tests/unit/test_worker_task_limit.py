"""`max_worker_tasks`."""

from collections import Counter

import pytest

from simulation import Simulation


@pytest.mark.parametrize("limit", [1, 7, 100])
def test_each_worker_runs_exactly_the_limit_even_in_batches(limit):
    sim = Simulation(max_worker_tasks=limit)
    callers = [sim.submit(0.00001) for _ in range(3 * limit)]
    sim.run_until_idle()
    assert {caller.status for caller in callers} == {"completed"}
    assert Counter(caller.workers[0].generation for caller in callers) == {1: limit, 2: limit, 3: limit}
