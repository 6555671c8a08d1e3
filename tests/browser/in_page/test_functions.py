"""Functions of `__main__` are pickled by value, with their globals as of submit."""

# ruff: noqa: PLW0108

import asyncio
import contextlib
import functools
import random
import xml.dom.minidom
from typing import TYPE_CHECKING

import js

import offmain
from table_driven import for_each_case

if TYPE_CHECKING:
    from decimal import Decimal

pool = offmain.Pool(workers=1)

RATE = 2
TABLE = {"a": 1}
NESTED = ([1],)
COUNT = 0
MODEL = None
CACHE = {}


def scale_by_rate(value):
    return value * RATE


def scale_through_helper(value):
    return scale_by_rate(value)


def create_adder(amount):
    return lambda value: value + amount


def double_result(function):
    @functools.wraps(function)
    def wrapper(*args):
        return 2 * function(*args)

    return wrapper


@double_result
def decorated(value):
    return value + 1


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@double_result
@functools.lru_cache(maxsize=8)
def stacked(n):
    return 1 if n == 0 else stacked(n - 1)


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


@functools.singledispatch
def describe(value):
    return "other"


@describe.register
def _(value: int):
    return "int"


@contextlib.contextmanager
def provide_value(value):
    yield value


def uses_context_manager(value):
    with provide_value(value) as provided:
        return provided


def annotated(value: Decimal, /, step=1, *, scale=3) -> Decimal:
    return (value + step) * scale


def generic[T](value: T) -> T:
    return value


async def return_after_await(value):
    await asyncio.sleep(0)
    return value


def recursive_closure():
    def factorial(n):
        return 1 if n == 0 else n * factorial(n - 1)

    return factorial


def recursive_cached_closure():
    @functools.cache
    def triangle(n):
        return n and n + triangle(n - 1)

    return triangle


class Account:
    def __init__(self, balance):
        self.balance = balance

    def plus(self, amount):
        return self.balance + amount

    __call__ = plus


CALLABLES = {
    "lambda": lambda value: value + 1,
    "closure": create_adder(5),
    "bound method": Account(7).plus,
    "callable object": Account(8),
    "partial": functools.partial(annotated, scale=10),
    "built-in": abs,
    "built-in method": [10, 10].count,
    "decorated": decorated,
    "cached": fibonacci,
    "decorated and cached": stacked,
    "mutually recursive": is_even,
    "singledispatch": describe,
    "context manager": uses_context_manager,
    "annotated": annotated,
    "generic": generic,
    "recursive closure": recursive_closure(),
    "recursive cached closure": recursive_cached_closure(),
    "submodule": lambda value: xml.dom.minidom.parseString(f"<a>{value}</a>").toxml(),
}


@for_each_case(CALLABLES)
async def test_callable_matches_a_direct_call(name):
    function = CALLABLES[name]
    for _ in range(3):
        assert await pool.run(function, 10) == function(10)
    assert await pool.run(lambda argument: argument(10), function) == function(10)
    assert await pool.map(function, [10, 11]) == [function(10), function(11)]
    assert (await pool.run(generic, function))(10) == function(10)


async def test_async_function():
    assert await pool.run(return_after_await, 3) == 3


async def test_recursive_function_uses_its_cache():
    assert await pool.run(fibonacci, 90) == 2880067194370816120


async def test_rebound_global_is_as_at_submit():
    global RATE
    futures = []
    for rate in (3, 4, 4, 2):
        RATE = rate
        futures.append(pool.submit(scale_through_helper, 10))
    assert await asyncio.gather(*futures) == [30, 40, 40, 20]


def read_tables():
    return TABLE["a"], NESTED[0][0]


async def test_global_changed_in_place_is_as_at_submit():
    futures = []
    for value in range(3):
        TABLE["a"] = NESTED[0][0] = value
        futures.append(pool.submit(read_tables))
    assert await asyncio.gather(*futures) == [(0, 0), (1, 1), (2, 2)]


async def test_rebound_cell_default_and_attribute_are_sent_again():
    captured = 0

    def read(default=0):
        return captured, default, read.attribute

    for captured in range(4):
        read.__defaults__, read.attribute = (captured,), captured
        assert await pool.run(read) == (captured,) * 3


@functools.cache
def get_cached_rate():
    return RATE


async def test_cache_in_a_worker_does_not_outlive_its_globals():
    global RATE
    for rate in (5, 2):
        RATE = rate
        assert await pool.run(get_cached_rate) == rate


LONG_TEXT = "x" * 100_000


def get_text_length():
    return len(LONG_TEXT)


async def test_unchanged_code_is_not_pickled_again():
    futures = [pool.submit(get_text_length) for _ in range(3)]
    assert await asyncio.gather(*futures) == [100_000] * 3
    first, *later = (future.metric.payload_bytes for future in futures)
    assert first > 100_000
    assert max(later) < 100


def increment_count():
    global COUNT
    COUNT += 1


def read_count():
    return COUNT


def increment_and_read():
    increment_count()
    return read_count()


async def test_rebinding_a_global_is_local_to_its_task():
    assert [await pool.run(increment_and_read) for _ in range(3)] == [1, 1, 1]
    assert await pool.run(lambda write, read: write() or read(), increment_count, read_count) == 1
    assert await pool.run(read_count) == COUNT == 0


def load_model(name):
    global MODEL
    MODEL = {"name": name, "calls": 0}
    CACHE["loaded"] = True


def predict():
    MODEL["calls"] += 1
    return MODEL["name"], MODEL["calls"], CACHE


def swap_model():
    global MODEL
    MODEL = {"name": "swapped", "calls": 0}


async def test_initializer_globals_are_worker_local():
    async with offmain.Pool(workers=1, initializer=load_model, initargs=["first"]) as local_pool:
        assert await local_pool.run(predict) == ("first", 1, {"loaded": True})
        assert await local_pool.run(predict) == ("first", 2, {"loaded": True})
        await local_pool.run(swap_model)
        assert await local_pool.run(predict) == ("swapped", 1, {"loaded": True})
        assert await local_pool.map(lambda _: MODEL["name"], range(2)) == ["swapped"] * 2
    assert (MODEL, CACHE) == (None, {})


async def fetch_in_worker(url):
    return js.self.constructor.name, (await js.fetch(url)).status


async def test_js_module_is_the_workers_global_scope():
    url = f"{js.location.origin}/blank.html"
    assert await pool.run(fetch_in_worker, url) == ("DedicatedWorkerGlobalScope", 200)


async def test_random_is_not_copied_from_the_page():
    get_random = random.random
    assert len({await pool.run(lambda: get_random()) for _ in range(3)}) == 3
