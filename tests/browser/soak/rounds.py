"""The in-page part of the soak test: rounds of mixed load on one pool, with every result checked."""

import asyncio
import gc
import itertools
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from random import Random
from types import SimpleNamespace

import js
import pyodide_js

import offmain
from cancellation_helpers import broadcast_run, count_runs
from chaos import ChaosRun
from offmain.futures import ProcessPoolExecutor
from support import expect_logged, hide_page, raises, show_page, wait_until

GENERAL_WORKERS = 2
CHAOS_TASK_COUNT = 200
# The chaos run crashes workers that the other tasks also use.
RETRIES = 50
COUNT_WORKERS = """
const live = new Set();
globalThis.Worker = class extends Worker {
  constructor(...args) { super(...args); live.add(this); }
  terminate() { super.terminate(); live.delete(this); }
};
return live;
"""
JAVASCRIPT_TASKS = """
def get_item(values, index, convert):
    return convert(values[index])

def count_to(count):
    yield from range(count)

def negate(number):
    return -number
"""
START_JAVASCRIPT_POOL = """
const { createPool } = await import(new URL("offmain/offmain.js", location.href));
const files = { "soak_tasks.py": new Blob([source]) };
const pool = await createPool({ files, imports: ["soak_tasks"], workers: 1 });
const tasks = pool.modules.soak_tasks;
return async (number) => {
  const shared = pool.share([number, "x".repeat(40_000)]);
  const results = await Promise.all([
    tasks.get_item(shared, 0, (value) => value + 1),
    tasks.get_item(shared, 1, (text) => text.length),
    pool.map({ kind: "soak_tasks.negate", items: [1, 2] }),
    Array.fromAsync(tasks.count_to(3)),
  ]);
  shared.release();
  return JSON.stringify(results);
};
"""
round_numbers = itertools.count()
soak = SimpleNamespace()


def count_objects() -> int:
    gc.collect()
    return len(gc.get_objects())


class Accumulator:
    def __init__(self) -> None:
        self.total = 0

    def add(self, amount: int) -> int:
        self.total += amount
        return self.total

    def count_items(self, items: list) -> int:
        return len(items)

    def count_objects(self) -> int:
        return count_objects()


def generate_squares(count: int) -> Iterator[int]:
    for number in range(count):
        yield number * number


def report_and_print(count: int) -> int:
    for done in range(1, count + 1):
        offmain.progress(done, count)
    print("end of", count)
    return count


async def map_and_stream(view: offmain.View, number: int) -> None:
    assert await view.map(lambda item: item + number, range(300)) == [*range(number, number + 300)]
    items = []
    try:
        async for item in view.stream(generate_squares, 100):
            items.append(item)  # noqa: PERF401
    except offmain.WorkerLost:  # A stream that has yielded is never rerun.
        assert items == [*generate_squares(len(items))] != []
    else:
        assert items == [*generate_squares(100)]


async def transfer_data(view: offmain.View, random: Random) -> None:
    data = random.randbytes(random.choice([200_000, 800_000]))
    assert await view.run(lambda value: value[::-1], data) == data[::-1]
    shared = soak.pool.share([*data[:1000]])
    assert await view.options(priority="user-blocking").run(sum, shared) == sum(data[:1000])
    shared.release()
    assert await view.run(lambda blob: offmain.open(blob).read(), js.Blob.new(js.Array.of("text"))) == "text"


async def transfer_rows(view: offmain.View, number: int) -> None:
    rows = [{"id": index, "name": f"row {index + number}"} for index in range(6000)]
    assert await view.run(lambda rows: rows[::-1], rows) == rows[::-1]
    assert await soak.accumulator.count_items(rows) == len(rows)


def write_text(name: str, text: str) -> None:
    Path(name).write_text(text)


def read_text(name: str) -> str:
    return Path(name).read_text()


async def write_file(view: offmain.View, number: int) -> None:
    write_text("soak.txt", f"round {number}")
    await view.run(lambda: write_text("reversed.txt", read_text("soak.txt")[::-1]))
    assert read_text("reversed.txt") == f"round {number}"[::-1]


async def use_console(number: int) -> None:
    assert await soak.console.run("count = globals().get('count', 0) + int(input()); count") == "7"
    with raises(offmain.DeadlineExceeded):
        await soak.console.options(run_timeout=0.05).run("while True: pass")
    assert await soak.console.run(f"count + {number}") == str(7 + number)
    await soak.console.reset()


async def use_executor(number: int) -> None:
    assert [value async for value in soak.executor.map(pow, range(50), [2] * 50)] == [*generate_squares(50)]
    assert await asyncio.get_running_loop().run_in_executor(soak.executor, abs, -number) == number


async def use_javascript_api(number: int) -> None:
    assert json.loads(await soak.run_javascript_calls(number)) == [number + 1, 40_000, [-1, -2], [0, 1, 2]]


async def dedupe_and_coalesce(view: offmain.View, number: int) -> None:
    once, batches = view.options(dedupe=True), view.coalesce(sum, window=60, max_items=3)
    assert await asyncio.gather(*(once.submit(abs, -number) for _ in range(5))) == [number] * 5
    assert await asyncio.gather(*map(batches.add, [number, 1, 2])) == [number + 3] * 3


async def check_progress_and_output(view: offmain.View) -> None:
    texts = []
    future = view.options(on_output=lambda _, text: texts.append(text)).submit(report_and_print, 500)
    assert await future == future.progress.done == 500
    assert "".join(texts).endswith("end of 500\n")


async def call_the_actor(number: int) -> None:
    totals = await asyncio.gather(*(soak.accumulator.add(1) for _ in range(20)))
    assert totals == [*range(number * 20 + 1, number * 20 + 21)]


async def hide_and_show(view: offmain.View, random: Random) -> None:
    await asyncio.sleep(random.random())
    await hide_page()
    waiting = view.options(priority="background").submit(abs, -1)
    with raises(offmain.Aborted):
        await view.options(when_hidden="cancel").run(abs, -2)
    assert await view.run(abs, -3) == 3
    await asyncio.sleep(random.random())
    assert waiting.state == "paused"
    await show_page()
    assert await waiting == 1


async def start() -> None:
    soak.workers = js.Function.new(COUNT_WORKERS)()
    soak.pool = offmain.Pool(GENERAL_WORKERS, concurrency=2)
    soak.accumulator = await soak.pool.actor(Accumulator)
    soak.console = await soak.pool.console(on_input=lambda _: "7")
    soak.executor = ProcessPoolExecutor(1)
    start_pool = js.Function.new("source", f"return (async () => {{{START_JAVASCRIPT_POOL}}})()")
    soak.run_javascript_calls = await start_pool(JAVASCRIPT_TASKS)


async def run_round() -> None:
    number = next(round_numbers)
    random, view = Random(number), soak.pool.options(retries=RETRIES)
    chaos_run = ChaosRun(soak.pool, number, CHAOS_TASK_COUNT, first_number=number * CHAOS_TASK_COUNT)
    async with count_runs() as runs:
        with expect_logged() as logged:
            await asyncio.gather(
                chaos_run.run(),
                map_and_stream(view, number),
                map_and_stream(view.options(priority="background"), number),
                transfer_data(view, random),
                transfer_rows(view, number),
                write_file(view, number),
                use_console(number),
                use_executor(number),
                use_javascript_api(number),
                dedupe_and_coalesce(view, number),
                check_progress_and_output(view),
                call_the_actor(number),
                hide_and_show(view, random),
            )
            await soak.pool.run(broadcast_run, "last")
            await wait_until(lambda: runs["last"])
    chaos_run.check(runs, logged)


async def measure() -> None:
    """Record the metrics once the pool is idle and every lost worker is replaced."""
    await soak.pool.options(priority="user-blocking").run(abs, 0)
    await soak.pool.ready(GENERAL_WORKERS)
    await wait_until(lambda: soak.pool.stats().workers["idle"] == sum(soak.pool.stats().workers.values()))
    stats = soak.pool.stats()
    assert (stats.queued, stats.queued_bytes, stats.running, stats.message_errors) == (0, 0, 0, 0)
    assert stats.restarts > 0
    work = {"tasks": sum(stats.outcomes.values()), "workers replaced": stats.restarts}
    memory = {
        "WebAssembly heap, bytes": pyodide_js._module.HEAPU8.length,
        "Python objects": count_objects(),
        "Python objects, actor": await soak.accumulator.count_objects(),
        "live workers": soak.workers.size,
    }
    js.probe.metrics = json.dumps([work, memory, Counter(type(value).__name__ for value in gc.get_objects())])
