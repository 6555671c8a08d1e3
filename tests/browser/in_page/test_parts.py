"""A large result or argument is sent in parts, and equals that of a direct call."""

import asyncio
import gc
import os
import threading
from dataclasses import dataclass

import js

import offmain
from offmain._platform.pyodide_internals import get_heap_size
from support import cases, raises

COUNT = 6000
pool = offmain.Pool(workers=1)


@dataclass
class Row:
    index: int
    tags: list[str]


class Node:
    def __init__(self, name, graph):
        self.name, self.graph = name, graph

    def __hash__(self):
        return hash(self.name)


class Graph:
    def __init__(self):
        self.nodes = [Node(index, self) for index in range(COUNT)]
        self.degrees = dict.fromkeys(self.nodes[:3], 0)


def create_rows():
    return [{"id": index, "name": f"row {index}", "score": index / 7} for index in range(COUNT)]


FACTORIES = {
    "rows": create_rows,
    "numbers": lambda: [*range(50 * COUNT)],
    "dict": lambda: {f"key {index}": (index, [index]) for index in reversed(range(COUNT))},
    "instances": lambda: [Row(index, [str(index)]) for index in range(COUNT)],
    "header-and-rows": lambda: (["id", "name"], create_rows(), create_rows()),
    "nested": lambda: {"status": "ok", "data": {"rows": create_rows(), "last": Row(0, [])}},
    "large-items": lambda: [b"x" * 800_000 if index % 2000 == 5 else index for index in range(COUNT)],
}


@cases("rows", "numbers", "dict", "instances", "header-and-rows", "nested", "large-items")
async def test_result_equals_that_of_a_direct_call(name):
    result, expected = await pool.run(FACTORIES[name]), FACTORIES[name]()
    assert (type(result), result, [*result]) == (type(expected), expected, [*expected])


async def test_references_between_parts_are_preserved():
    def create_linked_rows():
        rows, common = [], {"count": 0}
        result = {"rows": rows, "common": common}
        rows += ([common, rows, result, rows[-1:]] for _ in range(COUNT))
        return result

    result = await pool.run(create_linked_rows)
    rows = result["rows"]
    assert len(rows) == COUNT
    assert all(row[0] is result["common"] and row[1] is rows and row[2] is result for row in rows)
    assert all(rows[index][3][0] is rows[index - 1] for index in range(1, COUNT))


async def test_cycle_of_hashed_objects_before_a_large_list():
    graph, nodes = await pool.run(lambda: (graph := Graph(), graph.nodes))
    assert (nodes is graph.nodes, graph.degrees[nodes[2]]) == (True, 0)


async def test_javascript_values_in_different_parts():
    def create_arrays():
        return [
            js.Uint8Array.new(index) if index % 1500 == 1 else "x" * 40 + str(index) for index in range(COUNT)
        ]

    assert [array.length for array in (await pool.run(create_arrays))[1::1500]] == [1, 1501, 3001, 4501]


async def test_each_subscriber_gets_its_own_copy():
    view = pool.options(dedupe=True)
    first, second = await asyncio.gather(view.run(create_rows), view.run(create_rows))
    assert (first, second, first[0] is second[0]) == (create_rows(), create_rows(), False)


async def test_unserializable_item_is_named():
    with raises(offmain.SerializationError, r"\[6000\].*lock"):
        await pool.run(lambda: [*create_rows(), threading.Lock()])
    assert await pool.run(create_rows) == create_rows()


async def test_item_that_the_page_cannot_decode_fails_the_task():
    class Invalid:
        def __reduce__(self):
            return int, ("not a number",)

    future = pool.submit(lambda: [*range(COUNT), Invalid(), *range(COUNT * 20)])
    with raises(offmain.SerializationError, "could not deserialize the result.*not a number"):
        await future
    assert future.state == "failed"


def record_decoding(index):
    js.decodedIndices.push(index)
    js.queueMicrotask(js.decodedIndices.push.bind(js.decodedIndices, "end of task"))
    return index


async def test_page_decodes_the_parts_in_separate_tasks():
    class Marker:
        def __init__(self, index):
            self.index = index

        def __reduce__(self):
            return record_decoding, (self.index,)

    js.decodedIndices = js.Array.new()
    await pool.run(lambda: [Marker(0), *create_rows(), *create_rows(), Marker(1)])
    assert js.decodedIndices.to_py()[:3] == [0, "end of task", 1]


def count_stored_arguments():
    from offmain._serialization.part_decoder import argument_parts

    return len(argument_parts)


async def wait_for_idle_worker():
    """An argument is split only for a worker that can decode it at once."""
    await pool.run(abs, 0)


@cases("rows", "numbers", "dict", "instances", "header-and-rows", "nested", "large-items")
async def test_argument_equals_that_of_a_direct_call(name):
    await wait_for_idle_worker()
    value = FACTORIES[name]()
    assert await pool.run(repr, value) == repr(value)
    assert await pool.run(lambda *, keyword: repr(keyword), keyword=value) == repr(value)


async def test_argument_parts_are_stored_until_their_task_ends():
    await wait_for_idle_worker()
    assert await pool.run(lambda _rows: count_stored_arguments(), create_rows()) == 1
    await asyncio.sleep(0.01)
    assert await pool.run(count_stored_arguments) == 0


async def test_references_between_argument_parts_and_other_arguments_are_preserved():
    rows, common = [], {"count": 0}
    rows += ([common, rows, rows[-1:]] for _ in range(COUNT))
    last_row = rows[-1]

    def compare_references(rows, common, again):
        return (
            all(row[0] is common and row[1] is rows for row in rows),
            all(rows[index][2][0] is rows[index - 1] for index in range(1, COUNT)),
            again is rows,
            last_row is rows[-1],
        )

    await wait_for_idle_worker()
    assert await pool.run(compare_references, rows, common, rows) == (True,) * 4


SENTINEL_ROW = {"id": -1}


def find_sentinel(rows):
    return [index for index, row in enumerate(rows) if row is SENTINEL_ROW]


async def test_item_of_an_argument_is_the_global_that_it_is_on_the_page():
    rows = create_rows()
    rows[4000] = SENTINEL_ROW
    await wait_for_idle_worker()
    assert await pool.run(find_sentinel, rows) == [4000]


async def test_argument_whose_last_item_is_not_builtin_data():
    rows = [*create_rows(), Row(1, []), pool.share([1, 2])]
    await wait_for_idle_worker()
    assert await pool.run(lambda rows: (len(rows), rows[-2], sum(rows[-1])), rows) == (
        COUNT + 2,
        Row(1, []),
        3,
    )
    with raises(offmain.SerializationError, r"\[6000\].*lock"):
        await pool.run(len, [*create_rows(), threading.Lock()])
    await asyncio.sleep(0.01)
    assert await pool.run(count_stored_arguments) == 0


async def test_argument_is_captured_at_submit():
    rows = [*create_rows(), bytearray(200_000)]
    expected = repr(rows)
    await wait_for_idle_worker()
    future = pool.submit(repr, rows)
    rows[-1][0] = rows[-2]["id"] = 1
    rows.clear()
    assert await future == expected


def clear_rows_and_crash_once(rows):
    row_count = len(rows)
    rows.clear()
    if offmain.saved_state() is None:
        offmain.save_state("crashed")
        os._exit(1)
    return row_count


async def test_retry_on_another_worker_gets_the_whole_argument():
    await wait_for_idle_worker()
    assert await pool.options(retries=1).run(clear_rows_and_crash_once, create_rows()) == COUNT


async def test_cyclic_arguments_and_results_do_not_accumulate():
    def create_cyclic_rows():
        rows = []
        rows += ([rows, index, str(index)] for index in range(10 * COUNT))
        return rows

    rows, heap_sizes = create_cyclic_rows(), []
    gc.collect()
    for _ in range(4):
        for _ in range(10):
            await pool.run(lambda rows: rows, rows)
        heap_sizes.append((get_heap_size(), await pool.run(get_heap_size)))
    assert all(last <= 1.1 * earlier for earlier, last in zip(heap_sizes[1], heap_sizes[-1], strict=True))
