"""Other kinds of function, argument and option, each against the peers' plain call."""

import asyncio
import operator
from functools import partial

import offmain
from measure import Row, compare_rows
from peers import call_concurrently, compare_calls, start_call_peers

STEPS = {"step": 1}


def increment(value):
    return value + 1


def add_one(value):
    return 1 + value


def increment_by_global(value):
    return value + STEPS["step"]


def increment_record(record):
    return record["value"] + len(record["tags"])


async def increment_async(value):
    return value + 1


def increment_all(values):
    return {value: value + 1 for value in values}


async def add_to_coalescer(coalescer):
    results = await asyncio.gather(*map(coalescer.add, range(2000)))
    return [result[value] for value, result in enumerate(results)]


async def main():
    async with start_call_peers() as peers, offmain.Pool(workers=1) as pool:
        ours = {
            "a module's function": lambda n: pool.submit(operator.add, n, 1),
            "a fresh closure": lambda n: pool.submit(lambda: n + 1),
            "a mutable global": partial(pool.submit, increment_by_global),
            "a small dict": lambda n: pool.submit(increment_record, {"value": n, "tags": ["a"]}),
            "alternating functions": lambda n: pool.submit(increment if n % 2 else add_one, n),
            "async def": partial(pool.submit, increment_async),
            "with a timeout": partial(pool.options(timeout=60).submit, increment),
            "in a lane": partial(pool.lane("lane").submit, increment),
        }
        await compare_calls(", varied", peers, ours)
        await compare_rows(
            "2,000 coalesced additions",
            *(Row(name, partial(call_concurrently, call), is_peer=True) for name, call in peers.items()),
            Row("coalesce", partial(add_to_coalescer, pool.coalesce(increment_all))),
            expected=[*range(1, 2001)],
        )
