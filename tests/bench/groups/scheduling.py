"""The scheduler under load: urgent calls, long queues, floods and keystrokes."""

import asyncio
import gc
import time
from collections import Counter
from statistics import median, quantiles

import offmain
from measure import PLAN, Figure, Row, compare_rows, measure_longest_gap, report_figures

CITIES = ("Lisbon", "Nairobi", "Osaka", "Quito", "Tallinn")
SEARCH_TEXT = "customer 7"


def increment(value):
    return value + 1


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def count_multiples(divisor, below):
    return sum(1 for number in range(below) if number % divisor == 0)


def count_matches(rows, text):
    """Count the rows in which any column contains `text`, as a table's search box does."""
    return sum(any(text in str(value).lower() for value in row.values()) for row in rows)


async def time_call(view):
    started = time.perf_counter()
    assert await view.run(increment, 1) == 2
    return time.perf_counter() - started


async def measure_p95_with_backlog(pool, view):
    backlog = [pool.submit(spin, 0.05) for _ in range(100)]
    calls = []
    for _ in range(60):
        calls.append(asyncio.ensure_future(time_call(view)))
        backlog.append(pool.submit(spin, 0.05))
        await asyncio.sleep(0.025)
    times = await asyncio.gather(*calls)
    for future in backlog:
        future.cancel()
    return quantiles(times, n=20)[-1]


async def benchmark_urgent_calls():
    async with offmain.Pool(2) as pool:
        urgent = pool.options(priority="user-blocking")
        await pool.ready(2)
        for _ in range(200):
            await time_call(urgent)
        fifo, first = await measure_p95_with_backlog(pool, pool), await measure_p95_with_backlog(pool, urgent)
    await report_figures(
        "A call behind a 2.5 s backlog, 95th percentile",
        Figure("first in, first out", fifo * 1e3, "ms"),
        Figure("user-blocking", first * 1e3, "ms"),
        Figure("times shorter", fifo / first, "x", minimum=100),
    )


def measure_operation_costs(pool, depth):
    """Return microseconds per operation. A quarter of the queued tasks have deadlines, which use a heap."""
    timed, keyed = pool.options(timeout=3600), pool.options(supersedes="key")
    urgent = pool.options(timeout=25)
    queued = [(urgent if n % 4 == 0 else pool).submit(increment, n) for n in range(depth)]
    gc.collect()
    samples = {name: [] for name in ("submit", "reprioritize", "cancel", "supersede")}

    def record(name, work):
        started = time.perf_counter()
        done = [work(n) for n in range(500)]
        samples[name].append((time.perf_counter() - started) / 500 * 1e6)
        return done

    for _ in range(PLAN["rounds"]):
        extra = record("submit", lambda n: timed.submit(increment, n))
        record("reprioritize", lambda n, extra=extra: setattr(extra[n], "priority", "background"))
        record("cancel", lambda n, extra=extra: extra[n].cancel())
        record("supersede", lambda n: keyed.submit(increment, n))
    assert pool.stats().queued >= depth
    for future in queued:
        future.cancel()
    return {name: median(times) for name, times in samples.items()}


async def benchmark_long_queues():
    async with offmain.Pool(1, max_queued=200_000) as pool:
        blocker = pool.submit(asyncio.sleep, 3600)
        await pool.ready()
        short, long = measure_operation_costs(pool, 1000), measure_operation_costs(pool, 100_000)
        blocker.cancel()
    await report_figures(
        "Cost with 100,000 tasks queued against 1,000",
        *(
            Figure(f"{name} ({short[name]:.0f} µs)", long[name] / short[name], "x", maximum=2)
            for name in short
        ),
    )


async def benchmark_overload():
    async with offmain.Pool() as pool:
        await pool.ready()
        futures = [pool.submit(increment, n) for n in range(50_000)]
        peak_queued = pool.stats().queued
        for future in futures:
            future.add_done_callback(lambda done: done.exception())
        await asyncio.sleep(0)
        longest = await measure_longest_gap(lambda: not pool.stats().queued and not pool.stats().running)
    outcomes = Counter(future.state for future in futures)
    assert outcomes.keys() == {"completed", "rejected"}
    assert all(future.result() == n + 1 for n, future in enumerate(futures) if future.state == "completed")
    await report_figures(
        "50,000 submits at once",
        Figure("queued", peak_queued / 1000, "k", maximum=10),
        Figure("longest task while they drain", longest * 1e3, "ms", maximum=50),
    )


async def benchmark_keystrokes():
    async with offmain.Pool() as pool:
        search = pool.options(priority="user-blocking", supersedes="search")
        await pool.ready()

        async def type_nine_keys():
            for divisor in range(1, 10):
                search.submit(count_multiples, divisor, 2_000_000)
                await asyncio.sleep(0.04)

        def run_query():
            return search.run(count_multiples, 10, 2_000_000)

        await compare_rows(
            "The wait after the last of ten keystrokes",
            Row("one query alone", run_query),
            Row("after nine others, 40 ms apart", run_query, target=0.83, before=type_nine_keys),
            expected=200_000,
        )


async def benchmark_shared_table_keystrokes():
    rows = [
        {"id": index, "name": f"Customer {index}", "city": CITIES[index % 5], "total": index % 1000 / 4}
        for index in range(100_000)
    ]
    async with offmain.Pool() as pool:
        search = pool.options(priority="user-blocking", supersedes="search")
        table = pool.share(rows)
        await pool.ready()

        async def type_nine_keys():
            for length in range(1, len(SEARCH_TEXT)):
                search.submit(count_matches, table, SEARCH_TEXT[:length])
                await asyncio.sleep(0.04)

        def run_query():
            return search.run(count_matches, table, SEARCH_TEXT)

        await compare_rows(
            "The wait after the last of ten keystrokes, over a shared table of 100,000 rows",
            Row("one query alone", run_query),
            Row("after nine others, 40 ms apart", run_query, target=0.83, before=type_nine_keys),
            expected=11_111,  # 7, 70 to 79, and so on up to 70,000 to 79,999.
        )


async def main():
    await benchmark_urgent_calls()
    await benchmark_keystrokes()
    await benchmark_shared_table_keystrokes()
    await benchmark_overload()
    await benchmark_long_queues()
