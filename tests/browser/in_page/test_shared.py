"""Shared values: sent once, read-only, and freed."""

import asyncio
import bisect
import copy
import dataclasses
import gc
import heapq
import io
import json
import marshal
import operator
import os
import pickle
import struct
import sys
import weakref
from array import array
from collections import Counter, OrderedDict, defaultdict, deque
from typing import NamedTuple

import js

import offmain
from support import cases, raises, wait_until
from table_driven import for_each_case

pool = offmain.Pool(workers=1, reserved=1)

RATE = 2


@dataclasses.dataclass
class Model:
    weight: int

    def predict(self):
        return self.weight * RATE


class Pair(NamedTuple):
    left: int
    right: set


class Tracked:
    """Records a weak reference to each deserialized copy in `sys.copies`."""

    def __init__(self, name, size=0):
        self.name, self.padding = name, bytes(size)

    def __setstate__(self, state):
        vars(self).update(state)
        vars(sys).setdefault("copies", []).append((self.name, weakref.ref(self)))


def get_copy_liveness(name):
    """Return, for each deserialized copy of the `Tracked` called `name`, whether it is alive."""
    gc.collect()
    return [
        reference() is not None for copy_name, reference in getattr(sys, "copies", ()) if copy_name == name
    ]


async def test_handle_arrives_as_the_value_anywhere():
    handle = pool.share(value := [1, 2])
    value.append(3)
    assert (
        await pool.run(lambda a, b, c: (a, b["x"][0], c), handle, {"x": [handle]}, c=handle) == ([1, 2],) * 3
    )
    assert await pool.run(lambda: sum(handle)) == 3
    assert await pool.map(len, [handle] * 3) == [2] * 3
    assert [item async for item in pool.stream(iter, handle)] == [1, 2]
    assert await pool.run(lambda outer: outer["inner"], pool.share({"inner": handle})) == [1, 2]


@cases(None, 5, "text", b"bytes", (1, 2))
async def test_plain_value(value):
    assert await pool.run(lambda argument: argument, pool.share(value)) == value
    assert await pool.run(lambda argument: argument, await pool.share_result(lambda: value)) == value


async def test_value_is_sent_once():
    handle = pool.share(Tracked("once", 10**6))
    futures = [pool.submit(lambda value: len(value.padding), handle) for _ in range(5)]
    assert await asyncio.gather(*futures) == [10**6] * 5
    assert max(future.metric.payload_bytes for future in futures) < 10_000
    assert await pool.run(get_copy_liveness, "once") == [True]


async def test_page_never_decodes_a_shared_result():
    handle = await pool.share_result(Tracked, "result", 10**6)
    assert await pool.run(lambda value: (type(value), len(value.padding)), handle) == (Tracked, 10**6)
    assert get_copy_liveness("result") == []


async def test_shared_result_may_hold_shared_values_functions_and_blobs():
    inner = pool.share([1, 2])
    handle = await pool.share_result(lambda rows: (rows, lambda: RATE, js.Blob.new()), inner)
    inner.release()
    assert await pool.run(lambda value: (value[0], value[1](), value[2].size), handle) == ([1, 2], 2, 0)


async def test_methods_of_a_shared_object_see_current_globals():
    global RATE
    handles = [pool.share(Model(10)), await pool.share_result(Model, 10)]
    for rate in (3, 2):
        RATE = rate
        for handle in handles:
            assert await pool.run(lambda model: model.predict(), handle) == 10 * rate


MUTATIONS = {
    "list": ([1], lambda value: value.append(2)),
    "list item": ([1], lambda value: value.__setitem__(0, 2)),
    "dict": ({"a": 1}, lambda value: value.update(b=2)),
    "set": ({1}, lambda value: value.add(2)),
    "defaultdict": (defaultdict(list, a=[1]), lambda value: value["a"].append(2)),
    "default of a missing key": (defaultdict(list), lambda value: value["a"].append(2)),
    "Counter": (Counter("ab"), lambda value: value.update("a")),
    "OrderedDict": (OrderedDict(a=1, b=2), lambda value: value.move_to_end("a")),
    "deque": (deque([1, 2], maxlen=3), lambda value: value.rotate()),
    "bytearray": (bytearray(b"a"), lambda value: value.append(1)),
    "array": (array("d", [1]), lambda value: value.append(1)),
    "memoryview": (bytearray(b"a"), lambda value: operator.setitem(memoryview(value), 0, 1)),
    "readinto": (bytearray(b"a"), lambda value: io.BytesIO(b"b").readinto(value)),
    "pack_into": (array("i", [1]), lambda value: struct.pack_into("i", value, 0, 2)),
    "heappop": ([1, 2], heapq.heappop),
    "heappush": ([1, 2], lambda value: heapq.heappush(value, 0)),
    "heapify_max": ([1, 2], heapq.heapify_max),
    "insort": ([1, 2], lambda value: bisect.insort(value, 0)),
    "in a dict": ([{"price": 100}], lambda value: operator.setitem(value[0], "price", 50)),
    "in a tuple": ((1, ([2],)), lambda value: value[1][0].clear()),
    "in a named tuple": (Pair(1, {2}), lambda value: value.right.clear()),
}


@for_each_case(MUTATIONS)
async def test_mutation_raises_an_error_that_names_the_cause(name):
    value, change = MUTATIONS[name]
    for handle in (pool.share(value), await pool.share_result(lambda: value)):
        with raises(TypeError, "shared (and so|is) read-only"):
            await pool.run(change, handle)
        await pool.run(lambda argument, change=change: change(copy.deepcopy(argument)), handle)
        returned = await pool.run(lambda argument: argument, handle)
        assert (returned, type(returned)) == (value, type(value))


async def test_read_only_value_works_with_the_standard_library():
    handle = pool.share(value := {"a": [1]})
    assert await pool.run(json.dumps, handle) == '{"a": [1]}'
    assert await pool.run(lambda argument: marshal.loads(marshal.dumps(argument)), handle) == value
    assert await pool.run(lambda argument: dataclasses.asdict(Model(argument)), handle) == {"weight": value}
    assert await pool.run(lambda argument: heapq.nsmallest(2, argument), pool.share([3, 1, 2])) == [1, 2]


CONTAINERS = {
    type(value).__name__: value
    for value in (
        *([1], {"a": 1}, {1}, deque([1], maxlen=2), bytearray(b"a"), array("h", [1])),
        *(defaultdict(int, a=1), Counter("a"), OrderedDict(a=1)),
    )
}


@for_each_case(CONTAINERS)
async def test_copies_are_ordinary_containers(name):
    def inspect_copies(argument):
        duplicates = [copy.copy(argument), copy.deepcopy(argument), pickle.loads(pickle.dumps(argument))]
        duplicates.append(argument[:] if isinstance(argument, array) else argument.copy())
        empty = type(argument)("h") if isinstance(argument, array) else type(argument)()
        cls = type(CONTAINERS[name])
        return [(type(duplicate) is cls, repr(duplicate)) for duplicate in duplicates], type(empty) is cls

    handle, expected = pool.share(CONTAINERS[name]), repr(CONTAINERS[name])
    assert await pool.run(inspect_copies, handle) == ([(True, expected)] * 4, True)
    assert await pool.run(repr, handle) == expected


async def test_lookup_of_a_missing_key_inserts_nothing():
    def look_up(tables):
        return [(table["missing"], len(table)) for table in tables]

    handle = pool.share([defaultdict(list, a=[1]), defaultdict(lambda: 5), Counter("a")])
    assert await pool.run(look_up, handle) == [([], 1), (5, 0), (0, 1)]
    for table in ({}, defaultdict(None)):
        with raises(KeyError):
            await pool.run(look_up, pool.share([table]))


async def test_aliases_and_cycles_are_kept():
    def check_identities(value):
        rows = value["rows"]
        return [rows is value["pair"][0], rows is value["model"].weight, rows[0] is value]

    value = {"rows": (rows := []), "pair": (rows, 1), "model": Model(rows)}
    rows.append(value)
    handle = pool.share(value)
    assert await pool.run(check_identities, handle) == [True] * 3
    assert await pool.run(lambda argument: check_identities(copy.deepcopy(argument)), handle) == [True] * 3
    assert check_identities(await pool.run(lambda argument: argument, handle)) == [True] * 3


async def test_repeated_references_are_visited_once():
    value = []
    for _ in range(50):
        value = [value, value]
    assert await pool.run(lambda argument: argument[0] is argument[1], pool.share(value))


async def test_containers_inside_an_instance_stay_writable():
    assert await pool.run(lambda models: models[0].weight.pop(), pool.share([Model([1, 2])])) == 2


async def test_read_only_containers_are_freed():
    for _ in range(3):
        handle = pool.share([Tracked("with containers"), *CONTAINERS.values()])
        assert await pool.run(len, handle) == len(CONTAINERS) + 1
        handle.release()
    assert await pool.run(get_copy_liveness, "with containers") == [False] * 3


@cases(0, 10**6)
async def test_release_frees_the_workers_copy_after_admitted_tasks(size):
    handle = pool.share(Tracked(name := f"released {size}", size))
    future = pool.submit(lambda value: value.name, handle)
    handle.release()
    assert await future == name
    with raises(offmain.SerializationError, "Argument 'obj'.*released"):
        await pool.run(len, handle)
    assert await pool.run(get_copy_liveness, name) == [False]


async def test_collection_frees_the_workers_copy():
    handle = pool.share(Tracked("collected"))
    assert await pool.map(lambda value: value.name, [handle] * 2) == ["collected"] * 2
    del handle
    gc.collect()
    assert await pool.run(get_copy_liveness, "collected") == [False]


async def test_sharing_an_unserializable_value_raises():
    with raises(offmain.SerializationError, r"shared value, at \['node'\]"):
        pool.share({"node": js.document.body})


async def test_values_survive_a_restart():
    handles = pool.share(bytes(10**6)), await pool.share_result(bytes, 10**6)
    assert await pool.map(len, handles) == [10**6] * 2
    with raises(offmain.WorkerLost):
        await pool.run(os._exit, 1)
    assert await pool.map(len, handles) == [10**6] * 2


async def test_reserved_worker_gets_values_while_idle():
    def spin():
        while True:
            pass

    early = pool.share(Tracked("early"))
    blocker = pool.submit(spin)
    await wait_until(lambda: blocker.state == "running")
    urgent = pool.options(priority="user-blocking")
    assert await urgent.run(get_copy_liveness, "early") == [True]
    late = pool.share(Tracked("late"))
    assert await urgent.run(get_copy_liveness, "late") == [True]
    blocker.cancel()
    del early, late


async def test_get_returns_a_writable_copy_with_the_classes_of_the_page():
    @dataclasses.dataclass
    class Row:
        values: list
        unit = "old"

    for handle in (
        pool.share([Row([1]), bytes(10**6)]),
        await pool.share_result(lambda: [Row([1]), bytes(10**6)]),
    ):
        Row.unit = "new"
        (await handle.get())[0].values.append(2)
        assert (await handle.get(), Row.unit) == ([Row([1]), bytes(10**6)], "new")
    nested = await pool.share({"first": handle, "second": handle, "number": pool.share(3)}).get()
    assert (nested["first"] is nested["second"], nested["first"][0], nested["number"]) == (True, Row([1]), 3)
    handle.release()
    with raises(ValueError, "released"):
        await handle.get()
