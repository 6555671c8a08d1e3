"""`make soak`: no task hangs, every result is correct and memory is stable. Not part of `make test`."""

import json
import os
import time
from collections import Counter
from pathlib import Path

from harness.in_page_session import InPageSession, InPageTest

SECONDS = float(os.environ.get("OFFMAIN_SOAK_MINUTES", "20")) * 60
ROUNDS = Path(__file__).with_name("rounds.py")
# A round takes seconds, so one that lasts this long has hung.
STEP_TIMEOUT = 120
MAX_GROWTH = 0.1

type Metrics = dict[str, int]


def run_step(session: InPageSession, name: str) -> None:
    session.run(InPageTest(ROUNDS, name, None, STEP_TIMEOUT), None)


def run_until(session: InPageSession, deadline: float) -> tuple[Metrics, Metrics, Counter[str]]:
    """Run rounds until `deadline`. Return the work counters, memory metrics and object counts by type."""
    run_step(session, "run_round")
    while time.monotonic() < deadline:
        run_step(session, "run_round")
    run_step(session, "measure")
    work, memory, types = json.loads(session.page.run("return probe.metrics"))
    if (heap := session.page.get_heap_bytes()) is not None:
        memory["JavaScript heap, bytes"] = heap
    return work, memory, Counter(types)


def test_ten_times_the_work_needs_no_more_memory(in_page_session: InPageSession) -> None:
    run_step(in_page_session, "start")
    start_time = time.monotonic()
    early_work, early, early_types = run_until(in_page_session, start_time + SECONDS / 10)
    early_time = f"at {time.monotonic() - start_time:.0f} s"
    late_work, late, late_types = run_until(in_page_session, start_time + SECONDS)
    late_time = f"at {time.monotonic() - start_time:.0f} s"

    print(f"\n{in_page_session.page.engine:<24}{early_time:>14}{late_time:>14}")
    for name, count in early_work.items():
        print(f"{name:<24}{count:>14,}{late_work[name]:>14,}{late_work[name] / count:>9.1f}x")
    growth = {name: late[name] / early[name] - 1 for name in early}
    for name, ratio in growth.items():
        print(f"{name:<24}{early[name]:>14,}{late[name]:>14,}{ratio:>+10.1%}")
    print("The types that grew most:", dict((late_types - early_types).most_common(5)))
    assert {name: ratio for name, ratio in growth.items() if ratio >= MAX_GROWTH} == {}
