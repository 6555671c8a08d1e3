"""A deeply nested value is either serialized or rejected. It never crashes an interpreter."""

# ruff: noqa: PERF401

import sys

import offmain
from support import raises
from table_driven import for_each_case

pool = offmain.Pool(workers=1)


class Node:
    def __init__(self, inner):
        self.inner = inner


def create_closure(inner):
    return lambda: inner


WRAPPERS = {
    "list": lambda inner: [inner],
    "tuple": lambda inner: (inner, 1),
    "dict": lambda inner: {"inner": inner},
    "object": Node,
    "closure": create_closure,
}


def nest(wrapper_name, depth):
    value = None
    for _ in range(depth):
        value = WRAPPERS[wrapper_name](value)
    return value


def nest_and_keep(wrapper_name, depth):
    """Freeing a deep value can itself overflow Pyodide's stack, with or without offmain."""
    value, levels = None, []
    for _ in range(depth):
        levels.append(value := WRAPPERS[wrapper_name](value))
    vars(sys).setdefault("kept_by_test", []).append(levels)
    return value


@for_each_case(WRAPPERS)
async def test_moderately_nested_value_round_trips(wrapper_name):
    assert await pool.run(lambda value: value, nest(wrapper_name, 50)) is not None


@for_each_case(WRAPPERS)
async def test_deeply_nested_argument_is_rejected(wrapper_name):
    with raises(offmain.SerializationError, "Argument 'value'.*nested too deeply"):
        await pool.run(lambda value: None, nest_and_keep(wrapper_name, 20_000))


@for_each_case(WRAPPERS)
async def test_deeply_nested_result_is_rejected(wrapper_name):
    with raises(offmain.SerializationError, "The result.*nested too deeply"):
        await pool.run(nest_and_keep, wrapper_name, 20_000)
    assert pool.stats().restarts == 0


@for_each_case(WRAPPERS)
async def test_every_depth_is_serialized_or_rejected(wrapper_name):
    for depth in (100, 200, 400, 800, 1600, 3200):
        future = pool.submit(nest_and_keep, wrapper_name, depth)
        try:
            await future
        except offmain.SerializationError as error:
            assert "nested too deeply" in str(error)
    assert pool.stats().restarts == 0
