"""A closure's code is sent to a worker once, and each call sees the values captured at its submit."""

import asyncio
import gc
import operator
from array import array

import offmain
from offmain._serialization.definitions.store import definition_store
from support import cases, raises, wait_until

pool = offmain.Pool(workers=1)

SETTINGS = {"step": 1}
SEEN = []
LONG_TEXT = "x" * 100_000
FACTOR = 2


def scale(value):
    return value * FACTOR


def add_step(value):
    return value + SETTINGS["step"]


def append_seen(value):
    SEEN.append(value)
    return SEEN


def append_seen_through_helper(value):
    append_seen(value)
    return SEEN


def identity(value):
    return value


def count_definitions():
    return len(definition_store)


async def test_each_closure_of_one_code_has_its_own_cells_and_defaults():
    def create_closure(number):
        return lambda first=number, *, second=-number: (number, first, second)

    results = await asyncio.gather(*(pool.submit(create_closure(number)) for number in range(300)))
    assert results == [(number, number, -number) for number in range(300)]


async def test_state_common_to_closures_is_sent_once():
    futures = [pool.submit(lambda number=number: LONG_TEXT[number]) for number in range(3)]
    assert await asyncio.gather(*futures) == ["x"] * 3
    first, *later = (future.metric.payload_bytes for future in futures)
    assert first > len(LONG_TEXT)
    assert max(later) < 100


async def test_closure_sees_rebound_helpers_and_constants():
    global FACTOR, scale
    original, call = scale, lambda number: pool.run(lambda: scale(number))
    try:
        assert await call(5) == 10
        FACTOR = 3
        assert await call(5) == 15
        scale = operator.neg
        assert await call(5) == -5
    finally:
        FACTOR, scale = 2, original


async def test_a_mutable_global_is_read_at_each_submit_whatever_its_size():
    futures = []
    for step in (1, 2, 3, 4):
        SETTINGS["step"], SETTINGS["ballast"] = step, [0] * 1000 if step == 3 else None
        futures.append(pool.submit(add_step, 10))
    assert await asyncio.gather(*futures) == [11, 12, 13, 14]


@cases(append_seen, append_seen_through_helper)
async def test_a_task_changes_only_its_own_copy_of_a_mutable_global(function):
    assert [await pool.run(function, value) for value in range(3)] == [[0], [1], [2]]
    assert SEEN == []


async def test_an_object_that_is_both_captured_and_passed_stays_one_object():
    shared = [1]
    assert await pool.run(lambda passed: passed is shared, shared)


async def test_a_cell_that_is_still_empty_is_empty_in_the_worker():
    with raises(NameError, "later"):
        await pool.run(lambda: later)
    later = 1
    assert await pool.run(lambda: later) == 1


async def test_one_code_object_in_two_namespaces_uses_each_namespace():
    code = compile("function = lambda: (value, __name__)", "<text>", "exec")
    namespaces = [{"value": number, "__name__": f"space{number}"} for number in range(2)]
    for namespace in namespaces:
        exec(code, namespace)
    assert [await pool.run(namespace["function"]) for namespace in namespaces] == [
        (0, "space0"),
        (1, "space1"),
    ]


async def test_worker_releases_definitions_that_the_page_has_collected():
    before = await pool.run(count_definitions)
    for number in range(50):
        assert await pool.run(eval(f"lambda: {number}")) == number
    gc.collect()
    await wait_until(lambda: pool.run(lambda: count_definitions() < before + 10))


@cases(bytearray(b"ab"), array("i", [1, 2]), {1, 2}, b"ab", 2**80, -0.0, "\ud800")
async def test_element_of_a_small_container_keeps_its_type(part):
    [result] = (await pool.run(identity, {"parts": [part]}))["parts"]
    assert (type(result), repr(result)) == (type(part), repr(part))


async def test_self_referential_small_container_round_trips():
    cycle = []
    cycle.append(cycle)
    result = await pool.run(identity, cycle)
    assert result[0] is result


async def test_builtin_method_is_sent_with_its_object_as_of_submit():
    numbers = [1]
    count = numbers.count
    assert await pool.run(count, 1) == 1
    numbers.append(1)
    assert await pool.run(count, 1) == 2


def measure_length(value):
    return len(value)


async def test_global_that_shadows_a_builtin_after_the_first_call():
    assert await pool.run(measure_length, "ab") == 2
    globals()["len"] = str.upper
    try:
        assert await pool.run(measure_length, "ab") == "AB"
    finally:
        del globals()["len"]
    assert await pool.run(measure_length, "ab") == 2
