"""Admission, ordering, deduplication and coalescing, through the public API and real workers."""

import asyncio
import time

import js

import offmain
from busy_worker import occupy_workers
from support import expect_logged, raises, wait_until

pool = offmain.Pool(1, reserved=0, max_queued=200, max_queued_bytes=100_000)


def count_run(*_):
    """Increment and return this worker's run count, which records the execution order."""
    import builtins

    builtins.runs = getattr(builtins, "runs", 0) + 1
    return builtins.runs


async def get_execution_order(*futures):
    numbers = await asyncio.gather(*futures)
    return sorted(range(len(numbers)), key=numbers.__getitem__)


async def test_tasks_over_the_count_or_byte_limit_are_rejected():
    async with offmain.Pool(1, max_queued=2, max_queued_bytes=10_000) as small:
        async with occupy_workers(small):
            waiting = [small.submit(len, bytes(6000))]
            with raises(offmain.QueueFull, r"priority='normal' is full \(max_queued_bytes="):
                small.submit(len, bytes(6000)).result()
            waiting.append(small.submit(len, "ab"))
            with raises(offmain.QueueFull, r"priority='normal' is full \(max_queued=2\).*pool.map\(\)"):
                small.submit(int).result()
            with raises(offmain.PayloadTooLarge, "max_queued_bytes is 10,000"):
                small.submit(len, bytes(10**6)).result()
        assert await asyncio.gather(*waiting) == [6000, 2]


async def test_run_waits_for_capacity_in_order():
    assert await get_execution_order(*(pool.run(count_run, bytes(n)) for n in range(1000))) == [*range(1000)]


async def test_a_list_changed_after_submit_arrives_as_it_was():
    async with occupy_workers(pool):
        items = [1, 2]
        future = pool.submit(sum, items)
        items.append(100)
    assert await future == 3


async def test_priority_then_deadline_then_arrival_and_a_changed_priority():
    options = [{"priority": "background"}, {}, {}, {"timeout": 20}, {"priority": "user-blocking"}, {}]
    async with occupy_workers(pool):
        futures = [pool.options(**option).submit(count_run) for option in options]
        futures[5].priority = "user-blocking"
        with raises(ValueError, "priority must be one of"):
            futures[0].priority = "high"
    assert await get_execution_order(*futures) == [4, 5, 3, 1, 2, 0]


async def test_a_queued_task_expires_with_nothing_else_happening_and_never_runs():
    before = await pool.run(count_run)
    async with occupy_workers(pool):
        future = pool.options(timeout=0.05).submit(count_run)
        with raises(offmain.DeadlineExceeded, "while the task was queued"):
            await future
    assert (future.state, await future.stopped(), await pool.run(count_run)) == (
        "expired",
        "not-started",
        before + 1,
    )


async def test_an_urgent_task_starts_while_every_general_worker_is_busy():
    async with offmain.Pool(2) as busy, occupy_workers(busy, 2):
        backlog = busy.submit(int)
        assert await busy.options(priority="user-blocking").run(abs, -1) == 1
        assert backlog.state == "queued"


async def test_awaiter_never_resumes_with_a_superseded_result():
    search = pool.options(supersedes="search")
    old, newer = search.submit(abs, -1), []
    old.add_done_callback(lambda _: newer.append(search.submit(abs, -2)))
    with raises(offmain.Superseded, "'search'"):
        await old
    assert await newer[0] == 2


async def test_aborted_signal_fails_queued_tasks_and_rejects_later_ones():
    controller = js.AbortController.new()
    view = pool.options(signal=controller.signal)
    finished = view.submit(abs, -1)
    await finished
    async with occupy_workers(pool):
        futures = [view.submit(int), pool.submit(abs, -5), view.submit(int)]
        controller.abort("the user left")
        futures.append(view.submit(int))
    results = await asyncio.gather(finished, *futures, return_exceptions=True)
    assert [type(result) for result in results] == [
        int,
        offmain.Aborted,
        int,
        offmain.Aborted,
        offmain.Aborted,
    ]
    assert "the user left" in str(results[1])


async def test_dedupe_runs_once_and_gives_each_caller_a_copy():
    shared = pool.options(dedupe=True)

    def lookup(key, limit):
        return [count_run(), key]

    async with occupy_workers(pool):
        cancelled, expiring = (
            shared.submit(lookup, "a", limit=1),
            shared.options(timeout=0.01).submit(lookup, "a", limit=1),
        )
        first, second = shared.submit(lookup, "a", limit=1), shared.submit(lookup, "a", limit=1)
        other = shared.submit(lookup, "b", limit=1)
        cancelled.cancel()
        with raises(offmain.DeadlineExceeded):
            await expiring
    assert await first == await second
    assert first.result() is not second.result()
    assert await other == [first.result()[0] + 1, "b"]


async def test_a_dedupe_key_joins_only_the_same_function():
    keyed = pool.options(dedupe="key")
    async with occupy_workers(pool):
        futures = [keyed.submit(abs, -1), keyed.submit(abs, -2), keyed.submit(str, -3)]
    assert await asyncio.gather(*futures) == [1, 1, "-3"]


async def test_coalescer_captures_items_at_add_and_resolves_each_future():
    coalescer, item = pool.coalesce(lambda items: items, window=0.05, max_items=3), [0]
    futures = [
        coalescer.add(item),
        coalescer.add(1),
        coalescer.add(2),
        coalescer.add(3),
        coalescer.add(4),
        coalescer.add(bytes(50_000)),
    ]
    item.append("too late")
    with raises(offmain.SerializationError, "The item cannot be serialized"):
        await coalescer.add(n for n in ())
    withdrawn, last = coalescer.add(6), coalescer.add(7)
    withdrawn.cancel()
    assert await asyncio.gather(*futures, last) == [[[0], 1, 2]] * 3 + [[3, 4, bytes(50_000)]] * 3 + [[7]]


async def test_coalesced_futures_all_receive_a_failure_or_a_rejection():
    failing, oversized = pool.coalesce(lambda items: 1 / 0), pool.coalesce(len)
    futures = [failing.add(1), failing.add(2), oversized.add(bytes(60_000)), oversized.add(bytes(60_000))]
    errors = await asyncio.gather(*futures, return_exceptions=True)
    assert [*map(type, errors)] == [ZeroDivisionError] * 2 + [offmain.PayloadTooLarge] * 2


async def test_inapplicable_options_are_rejected():
    for call in (
        lambda view: view.map(abs, []),
        lambda view: view.stream(iter, []),
        lambda view: view.coalesce(len),
    ):
        with raises(ValueError, "dedupe does not apply"):
            call(pool.options(dedupe=True))
    with raises(ValueError, "supersedes does not apply"):
        pool.options(supersedes="key").coalesce(len)
    for name, value in [("overload", "drop"), ("rate", 0), ("max_running", 0), ("max_queued", -1)]:
        with raises(ValueError, name):
            pool.lane("lane", **{name: value})


async def test_lanes_drop_only_their_own_tasks():
    frames = pool.lane("frames", max_queued=2, overload="drop-oldest")
    events = pool.lane("events", max_queued=5, overload="sample")
    async with occupy_workers(pool):
        default_lane_future = pool.submit(abs, -1)
        latest, sampled = (
            [frames.submit(abs, n) for n in range(5)],
            [events.submit(abs, n) for n in range(100)],
        )
    await asyncio.wait([default_lane_future, *latest, *sampled])
    assert [future.state for future in (default_lane_future, *latest)] == ["completed"] + ["dropped"] * 3 + [
        "completed"
    ] * 2
    assert [future.state for future in sampled].count("completed") == 5
    assert (type(latest[0].exception()), latest[-1].metric.lane) == (offmain.Dropped, "frames")


async def test_lane_rate_limits_task_starts():
    rate_limited = pool.lane("paced", rate=20)
    futures = [rate_limited.submit(int) for _ in range(5)]
    await asyncio.gather(*futures)
    assert futures[-1].metric.queue_delay >= 0.19


async def test_worker_runs_async_tasks_up_to_its_concurrency():
    async def wait_at_barrier(size):
        """Return once `size` tasks are running on this worker concurrently."""
        import builtins

        barrier = vars(builtins).setdefault("barrier", asyncio.Barrier(size))
        await barrier.wait()
        await asyncio.sleep(0.01)

    async with offmain.Pool(1, concurrency=3) as concurrent_pool:
        futures = [concurrent_pool.submit(wait_at_barrier, 3) for _ in range(9)]
        await asyncio.gather(*futures)
    assert max(future.metric.running_at_dispatch for future in futures) == 2


async def test_stats_match_metrics_and_a_failing_observer_affects_no_task():
    metrics = []

    def observe(metric):
        metrics.append(metric)
        if metric.status == "superseded":
            raise RuntimeError("a broken dashboard")

    with expect_logged() as logged:
        async with offmain.Pool(1, on_metric=observe) as observed_pool:
            async with occupy_workers(observed_pool):
                keyed = observed_pool.options(supersedes="key")
                futures = [
                    keyed.submit(int),
                    keyed.submit(time.sleep, 0.05),
                    observed_pool.submit(len, bytes(5000)),
                ]
                busy = observed_pool.stats()
            await asyncio.wait(futures)
        await wait_until(lambda: len(metrics) == 4)
    assert (busy.queued, busy.running, busy.workers["busy"], busy.priorities["normal"].queued) == (2, 1, 1, 2)
    assert busy.queued_bytes > 5000
    stats = observed_pool.stats()
    assert (stats.outcomes, stats.queued_bytes) == ({"completed": 2, "cancelled": 1, "superseded": 1}, 0)
    assert stats.priorities["normal"].run.p99 >= 0.045
    assert (stats.priorities["normal"].wait.count, stats.priorities["background"].wait) == (2, None)
    assert [metric.status for metric in metrics] == ["superseded", "cancelled", "completed", "completed"]
    assert ["a broken dashboard" in entry for entry in logged] == [True]
