"""Many tasks under random cancellations, timeouts, supersessions and worker crashes."""

import asyncio
import os
import re
import time
from collections import Counter
from collections.abc import Callable
from random import Random

import js

import offmain
from cancellation_helpers import broadcast_run, count_runs, ignore_cancellation, loop_forever
from leak_tracker import assert_no_leaks
from support import expect_logged, wait_until

type Plan = tuple[int, str, Callable, str | None, float, int, int]
"""Task number, behavior, function, cancellation cause, its delay, retries and `supersedes` key."""

CALLER_COUNT = 12
FATAL_WEIGHTS = {"exit": 2, "uncancellable": 1, "exit while waiting": 1}
PAGE_CALL_WEIGHTS = {"callback": 15, "input": 15, "endless callback": 10, "endless input": 10}
BEHAVIOR_WEIGHTS = {
    "short": 800,
    "busy": 70,
    "sleep": 40,
    "raise": 50,
    "endless": 37,
    **FATAL_WEIGHTS,
    **PAGE_CALL_WEIGHTS,
}
ERRORS = {
    "cancel": asyncio.CancelledError,
    "timeout": offmain.DeadlineExceeded,
    "run_timeout": offmain.DeadlineExceeded,
    "supersedes": offmain.Superseded,
    "signal": offmain.Aborted,
}


class PageFunctions:
    """The callback and the `on_input` of every task. An argument of "endless" is never answered."""

    def __init__(self) -> None:
        self.pending_count = self.cancelled_count = 0
        self.callback = offmain.callback(self.echo)

    async def echo(self, text: str) -> str:
        self.pending_count += 1
        try:
            await (asyncio.Event().wait() if text == "endless" else asyncio.sleep(int(text) % 20 / 1000))
        except asyncio.CancelledError:
            self.cancelled_count += 1
            raise
        finally:
            self.pending_count -= 1
        return text


def call_page(number: int, behavior: str, callback: offmain.Callback) -> None:
    text = str(number) if behavior in {"callback", "input"} else "endless"
    if behavior == "exit while waiting":
        callback.call_async(text).send(None)
        os._exit(1)
    assert (input if behavior.endswith("input") else callback)(text) == text


def work(number: int, behavior: str, callback: offmain.Callback | None) -> int:
    broadcast_run(number)
    if callback is not None:
        call_page(number, behavior, callback)
    match behavior:
        case "busy":
            end = time.monotonic() + number % 30 / 1000
            while time.monotonic() < end:
                pass
        case "sleep":
            time.sleep(number % 30 / 1000)
        case "raise":
            raise LookupError(number)
        case "endless":
            loop_forever()
        case "uncancellable":
            ignore_cancellation()
        case "exit":
            os._exit(1)
    return number * 3


async def work_after_await(number: int, behavior: str, callback: offmain.Callback | None) -> int:
    await asyncio.sleep(number % 3 / 1000)
    return work(number, behavior, callback)


class ChaosRun:
    def __init__(self, pool: offmain.Pool, seed: int, count: int, first_number: int = 0) -> None:
        self.pool, self.random = pool, Random(seed)
        behaviors = self.random.choices([*BEHAVIOR_WEIGHTS], [*BEHAVIOR_WEIGHTS.values()], k=count)
        for number, behavior in zip(
            self.random.sample(range(count), len(FATAL_WEIGHTS)), FATAL_WEIGHTS, strict=True
        ):
            behaviors[number] = behavior  # Even a short run includes each fatal behavior.
        self.plans = [
            self.create_plan(number, behavior) for number, behavior in enumerate(behaviors, first_number)
        ]
        self.bursts = self.split_into_bursts(self.plans)
        self.completion_counts = Counter()
        self.futures = {}
        self.page_functions = PageFunctions()

    def create_plan(self, number: int, behavior: str) -> Plan:
        random = self.random
        if behavior.startswith(("endless", "uncancellable")):
            cause = random.choice(["cancel", "timeout", "run_timeout", "signal"])
        else:
            cause = (
                random.choice([*ERRORS])
                if not behavior.startswith("exit") and random.random() < 0.25
                else None
            )
        retries = int(random.random() < 0.1)
        function = work_after_await if random.random() < 0.2 and behavior not in FATAL_WEIGHTS else work
        delay = random.choice([0, random.uniform(0, 0.03), random.uniform(0, 0.2)])
        if behavior == "uncancellable":
            cause, delay = "run_timeout", 0.1
        return number, behavior, function, cause, delay, retries, random.randrange(4)

    def split_into_bursts(self, plans: list[Plan]) -> list[list[Plan]]:
        bursts = []
        while plans:
            size = self.random.randint(1, 20)
            bursts.append(plans[:size])
            plans = plans[size:]
        return bursts

    def submit(self, plan: Plan) -> offmain.Future:
        number, behavior, function, cause, delay, retries, key = plan
        options = {"retries": retries, "kill_after": 0.1 if behavior == "uncancellable" else 30}
        if cause in {"timeout", "run_timeout"}:
            options[cause] = delay
        elif cause == "supersedes":
            options[cause] = key
        elif cause == "signal":
            options[cause] = js.AbortSignal.timeout(round(delay * 1000))
        callback = None
        if behavior in {*PAGE_CALL_WEIGHTS, "exit while waiting"}:
            callback, options["on_input"] = self.page_functions.callback, self.page_functions.echo
        future = self.futures[number] = self.pool.options(**options).submit(
            function, number, behavior, callback
        )
        future.add_done_callback(lambda _: self.completion_counts.update([number]))
        if cause == "cancel":
            asyncio.get_running_loop().call_later(delay, future.cancel)
        return future

    async def submit_bursts(self) -> None:
        while self.bursts:
            futures = [*map(self.submit, self.bursts.pop())]
            await asyncio.wait(futures)
            for future in futures:
                await future.stopped()

    async def run(self) -> None:
        await asyncio.gather(*(self.submit_bursts() for _ in range(CALLER_COUNT)))

    def check(self, runs: Counter[object], logged: list[str]) -> None:
        for plan in self.plans:
            self.check_task(plan, runs)
        for text in logged:  # Only an error raised after its task was cancelled may be logged.
            match = re.fullmatch(r"(?s).*after it was cancelled.*LookupError: (\d+)\s*", text)
            assert match, text
            assert self.futures[int(match[1])].state != "failed"

    def check_task(self, plan: Plan, runs: Counter[object]) -> None:
        number, behavior, _, cause, _, retries, _ = plan
        future = self.futures[number]
        error = asyncio.CancelledError() if future.cancelled() else future.exception()
        assert self.completion_counts[number] == 1
        assert runs[number] <= 1 + retries
        if error is None:
            assert (future.result(), behavior in {"short", "busy", "sleep", "callback", "input"}) == (
                number * 3,
                True,
            )
        elif type(error) is LookupError:
            assert (behavior, error.args) == ("raise", (number,))
        elif type(error) is offmain.WorkerLost:
            assert behavior.startswith("exit") or "kill_after" in str(error), error
        else:
            assert type(error) is ERRORS.get(cause), error
        if behavior != "uncancellable" and future._task.release == "killed":
            assert behavior.startswith("exit") or self.was_batched_with_fatal_task(future), (
                plan,
                future.metric,
            )

    def was_batched_with_fatal_task(self, future: offmain.Future) -> bool:
        """Return True if `future` was in the same batch as a task that ended the worker."""
        fatal_futures = [
            self.futures[number] for number, behavior, *_ in self.plans if behavior in FATAL_WEIGHTS
        ]
        return any(other._task.first_start is future._task.first_start for other in fatal_futures)


async def run_chaos(seed: int, count: int) -> None:
    metrics = []
    with expect_logged() as logged:
        async with (
            count_runs() as runs,
            assert_no_leaks(),
            offmain.Pool(2, concurrency=2, on_metric=metrics.append) as pool,
        ):
            await pool.ready(workers=2)
            chaos_run = ChaosRun(pool, seed, count)
            await chaos_run.run()
            await wait_until(lambda: len(metrics) >= count)
            await pool.run(broadcast_run, "last")
            await wait_until(lambda: runs["last"])
            stats = pool.stats()
            await wait_until(lambda: not chaos_run.page_functions.pending_count)
    chaos_run.check(runs, logged)
    assert len({metric.task_id for metric in metrics}) == len(metrics) == count + 1
    assert sum(stats.outcomes.values()) == count + 1
    assert (stats.queued, stats.queued_bytes, stats.running, stats.message_errors) == (0, 0, 0, 0)
    assert stats.restarts >= 1
    assert chaos_run.page_functions.cancelled_count >= 1
    print(f"{count} tasks, seed {seed}: {dict(stats.outcomes)}, {stats.restarts} restarts")
