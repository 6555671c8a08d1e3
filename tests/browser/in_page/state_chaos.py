"""Random cancellations and crashes among tasks that use module state, a shared value, a file and output."""

import asyncio
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random

import offmain

CALLER_COUNT = 4
INDEX_COUNT = 12
INDEX_SIZE = 20_000
LOG_PATH = Path("/tmp/chaos.log")
ACTION_WEIGHTS = {"finish": 70, "cancel": 28, "crash": 2}


class Indexes:
    """A lazily built table that is visible before it is complete."""

    def __init__(self):
        self.tables = {}

    def get(self, key):
        if key not in self.tables:
            self.tables[key] = table = {}
            for number in range(INDEX_SIZE):
                table[number] = str(number)
        return self.tables[key]


INDEXES = Indexes()


def append_line(text):
    with LOG_PATH.open("a") as log:
        log.write(f"{text}\n")


def work(number, rows, should_crash):
    append_line(f"begin {number}")
    print("begin", number)
    index_size = len(INDEXES.get(number % INDEX_COUNT))
    total = sum(row["price"] for row in rows)
    with suppress(TypeError):
        rows[0]["price"] = -1
    if should_crash:
        os._exit(1)
    sum(value * value for value in range(number % 7 * 10_000))
    append_line(f"end {number}")
    print("end", number)
    return index_size, total


async def run_chaos(seed, task_count):
    rng = Random(seed)
    actions = ["crash", *rng.choices([*ACTION_WEIGHTS], [*ACTION_WEIGHTS.values()], k=task_count - 1)]
    rng.shuffle(actions)
    plans = [(number, action, rng.uniform(0, 0.04)) for number, action in enumerate(actions)]
    futures, outputs = {}, {number: [] for number in range(task_count)}
    LOG_PATH.write_text("")

    async def submit_tasks(pool, rows):
        while plans:
            number, action, delay = plans.pop()
            view = pool.options(on_output=lambda _, text, number=number: outputs[number].append(text))
            future = futures[number] = view.submit(work, number, rows, action == "crash")
            await asyncio.wait([future], timeout=delay if action == "cancel" else None)
            future.cancel()
            await future.stopped()

    async with offmain.Pool(2, kill_after=30) as pool:
        await pool.ready(2)
        rows = pool.share([{"price": price} for price in range(10)])
        await asyncio.gather(*(submit_tasks(pool, rows) for _ in range(CALLER_COUNT)))

    line_counts = Counter(LOG_PATH.read_text().splitlines())
    for number, action in enumerate(actions):
        future, output = futures[number], "".join(outputs[number])
        logged = (line_counts[f"begin {number}"], line_counts[f"end {number}"])
        expected_output = f"begin {number}\nend {number}\n"
        if action == "crash":
            assert type(future.exception()) is offmain.WorkerLost
            assert (logged, output) == ((0, 0), f"begin {number}\n")
        elif future.cancelled():
            assert action == "cancel"
            assert logged in {(0, 0), (1, 1)}
            assert expected_output.startswith(output)
        else:
            assert future.result() == (INDEX_SIZE, sum(range(10)))
            assert (logged, output) == ((1, 1), expected_output)
    states = Counter(future.state for future in futures.values())
    assert states.keys() == {"completed", "cancelled", "lost"}
    print(f"{task_count} tasks, seed {seed}: {dict(states)}")
