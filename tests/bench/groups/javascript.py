"""The JavaScript API, beside Comlink called from JavaScript and offmain called from Python."""

import asyncio
from functools import partial
from statistics import median

import js

import offmain
from measure import PLAN, Figure, Row, compare_rows, report_figures

COMLINK, OFFMAIN = "Comlink from JavaScript", "offmain from JavaScript"
# The title, the function of page/javascript-api.js, and its count.
COMPARISONS = [
    ("2,000 calls with a keyword argument, through pool.modules", "keywords", 2000),
    ("2,000 calls of alternating functions, from JavaScript", "alternating", 2000),
    ("2,000 calls with one signal, from JavaScript", "signal", 2000),
    ("2,000 calls that take and return an object, from JavaScript", "objects", 2000),
    ("2,000 calls in a lane, from JavaScript", "lane", 2000),
    ("2,000 calls of an actor's method, from JavaScript", "actor", 2000),
    ("2,000 coalesced items, from JavaScript", "coalesce", 2000),
    ("2,000 lookups in 10,000 shared rows, from JavaScript", "shared", 2000),
    ("100 callbacks to JavaScript", "callback", 100),
    ("100 lines of input from JavaScript", "input", 100),
    ("100 console runs, from JavaScript", "console", 100),
    ("10,000 rows there and back, from JavaScript", "rows", 10_000),
]


def increment(value: int) -> int:
    return value + 1


async def main() -> None:
    contenders = await js.peers.startApiContenders()
    comlink, js_pool = contenders.comlink, contenders.offmain

    async def compare_with_comlink(title, function_name, count, target, *other_rows, operation_count=1):
        await compare_rows(
            title,
            Row(COMLINK, partial(getattr(comlink, function_name), count)),
            Row(OFFMAIN, partial(getattr(js_pool, function_name), count), target),
            *other_rows,
            expected=sum(range(count + 1)),
            operation_count=operation_count,
        )

    async with offmain.Pool(workers=1) as pool:

        async def call_sequentially(count: int) -> int:
            return sum([await pool.run(increment, value) for value in range(count)])

        async def call_concurrently(count: int) -> int:
            return sum(await asyncio.gather(*(pool.run(increment, value) for value in range(count))))

        await compare_rows(
            "One call at a time, from JavaScript",
            Row("offmain from Python", partial(call_sequentially, 500)),
            Row(OFFMAIN, partial(js_pool.sequential, 500), 1 / 1.25),
            expected=sum(range(501)),
            operation_count=500,
        )
        title = "One call at a time, from JavaScript, beside Comlink"
        await compare_with_comlink(title, "sequential", 500, None, operation_count=500)
        python_row = Row("offmain from Python", partial(call_concurrently, 2000))
        await compare_with_comlink(
            "2,000 tiny calls at once, from JavaScript", "concurrent", 2000, 2, python_row
        )

    batched_row = Row("Comlink, one hand-written batch", partial(comlink.handBatchedMap, 2000))
    await compare_with_comlink("A map of 2,000 items, from JavaScript", "map", 2000, 10, batched_row)
    callback_row = Row("Comlink, a callback for each item", partial(comlink.callbackStream, 10_000))
    await compare_with_comlink("A stream of 10,000 items, from JavaScript", "stream", 10_000, 5, callback_row)
    for comparison in COMPARISONS:
        await compare_with_comlink(*comparison, None)

    for subject, function_name in (("text", "largeText"), ("objects", "largeRows")):
        rounds = [
            [await getattr(contender, function_name)() for contender in (comlink, js_pool)]
            for _ in range(PLAN["rounds"] + 1)
        ]
        comlink_time, offmain_time = map(median, zip(*rounds[1:], strict=True))
        await report_figures(
            f"Time on the page's thread to send 20 MB of {subject} from JavaScript",
            Figure(COMLINK, comlink_time, "ms"),
            Figure(OFFMAIN, offmain_time, "ms", maximum=1.5 * comlink_time),
        )
    await js_pool.close()
    await comlink.close()
