"""Cancellation leaves no partial state for a later task."""

import importlib
import itertools
from pathlib import Path
from types import ModuleType

import offmain
from cancellation_helpers import (
    cancel_and_wait,
    count_runs,
    create_pool_getter,
    get_worker_id,
    loop_forever,
    wait_for_baseline,
    wait_until_started,
    work_until_cancel_requested,
)
from support import only_engines, wait_until
from table_driven import for_each_case

get_pool = create_pool_getter()
module_numbers = itertools.count()

PREAMBLE = """
import array, asyncio, collections, dataclasses, enum, functools, logging, pickle, random, re, threading
import types
import offmain
from cancellation_helpers import *

def fill(table):
    if not table[0]:
        table[0] = 1
        work_until_cancel_requested()
        table[1] = 2
    return table[1]
"""


def create_module(source: str) -> ModuleType:
    name = f"stateful_{next(module_numbers)}"
    Path(f"{name}.py").write_text(f"{PREAMBLE}\n{source}")
    importlib.invalidate_caches()
    return importlib.import_module(name)


class Store:
    def __init__(self) -> None:
        self.table = [0, 0]

    def build(self) -> int:
        if not self.table[0]:
            self.table[0] = 1
            work_until_cancel_requested()
            self.table[1] = 2
        return self.table[1]


# Each source defines `get_table`, which returns the same two zeros on every call.
TABLE_SOURCES = {
    "list of fixed length": "TABLE = [0, 0]\nget_table = lambda: TABLE",
    "nested dict": "CACHE = {'en': [{0: 0, 1: 0}]}\nget_table = lambda: CACHE['en'][0]",
    "class attribute": "class Index:\n    table = [0, 0]\nget_table = lambda: Index.table",
    "instance": "STORE = types.SimpleNamespace(table=[0, 0])\nget_table = lambda: STORE.table",
    "slot": "class Store:\n    __slots__ = ('table',)\nSTORE = Store()\nSTORE.table = [0, 0]\n"
    "get_table = lambda: STORE.table",
    "attribute that pickling omits": "class Store:\n    def __getstate__(self): return {}\nSTORE = Store()\n"
    "STORE.table = [0, 0]\nget_table = lambda: STORE.table",
    "closure": "get_table = (lambda table: lambda: table)([0, 0])",
    "default": "def get_table(table=[0, 0]): return table",
    "function attribute": "def get_table(): return get_table.table\nget_table.table = [0, 0]",
    "bytearray": "TABLE = bytearray(2)\nget_table = lambda: TABLE",
    "array": "TABLE = array.array('i', [0, 0])\nget_table = lambda: TABLE",
    "thread-local": "LOCAL = threading.local()\nLOCAL.table = [0, 0]\nget_table = lambda: LOCAL.table",
    "cached result": "get_table = functools.cache(lambda: [0, 0])\nget_table()",
    "result in a bounded cache": "get_table = functools.lru_cache(4)(lambda: [0, 0])\nget_table()",
    "cached property": "class Store:\n    @functools.cached_property\n    def table(self): return [0, 0]\n"
    "STORE = Store()\nSTORE.table\nget_table = lambda: STORE.table",
}


@for_each_case(TABLE_SOURCES)
async def test_a_task_that_has_changed_module_state_finishes(name: str) -> None:
    build = create_module(f"{TABLE_SOURCES[name]}\ndef build(): return fill(get_table())").build
    assert await cancel_and_wait(get_pool().submit(build)) == "finished"
    assert await get_pool().run(build) == 2


# Each source defines `use`, which changes nothing that a later task could find incomplete.
HARMLESS_SOURCES = {
    "reading": "ROWS = [{'id': index} for index in range(20_000)]\nuse = lambda: sum(map(len, ROWS))",
    "cache": "use = functools.cache(lambda: [1])",
    "cached property": "class Store:\n    @functools.cached_property\n    def table(self): return [1]\n"
    "STORE = Store()\nuse = lambda: STORE.table",
    "singledispatch": "show = functools.singledispatch(lambda value: value)\nuse = lambda: show(1)",
    "random generator": "GENERATOR = random.Random()\nuse = lambda: GENERATOR.random()",
    "logger and pattern": "LOG, WORD = logging.getLogger('a'), re.compile('a')\n"
    "use = lambda: (LOG.debug('a'), WORD.match('a'))",
    "flags": "Mode = enum.Flag('Mode', 'A B')\nuse = lambda: Mode.A | Mode.B",
    "introspection": "class Row:\n    id: int\nROW = Row()\n"
    "use = lambda: (vars(ROW), pickle.dumps(ROW), Row.__annotations__)",
    "lazy import": "def use():\n    global colorsys\n    import colorsys",
    "change that is undone": "STACK = []\ndef use(): STACK.append(1); "
    "work_until_cancel_requested(); STACK.pop()",
}


@for_each_case(HARMLESS_SOURCES)
async def test_a_task_that_leaves_no_partial_state_is_interrupted(name: str) -> None:
    run = create_module(f"{HARMLESS_SOURCES[name]}\ndef run():\n    use()\n    loop_forever()").run
    await wait_for_baseline(get_pool())
    assert await cancel_and_wait(get_pool().submit(run)) == "stopped"


async def test_the_baseline_runs_no_code_of_a_proxy() -> None:
    source = "class Proxy:\n    __dict__ = property(lambda self: 1 / 0)\nPROXY = Proxy()"
    Path("with_proxy.py").write_text(source)
    assert await get_pool().run(lambda: importlib.import_module("with_proxy").__name__) == "with_proxy"


async def test_a_global_that_the_page_assigned_is_no_change() -> None:
    module = create_module("RATES = [1]\ndef run():\n    RATES.append(3)\n    loop_forever()")
    await get_pool().run(lambda: module.fill.__name__)
    module.RATES = [2]
    await wait_for_baseline(get_pool())
    assert await cancel_and_wait(get_pool().submit(module.run)) == "stopped"
    assert await cancel_and_wait(get_pool().submit(loop_forever)) == "stopped"


async def test_an_import_that_changes_another_module_is_no_change() -> None:
    registry = create_module("PLUGINS = []")
    plugin = create_module(f"import {registry.__name__} as registry\nregistry.PLUGINS.append(1)")

    def import_and_loop(*names: str) -> None:
        for name in names:
            importlib.import_module(name)
        loop_forever()

    await wait_for_baseline(get_pool())
    assert (
        await cancel_and_wait(get_pool().submit(import_and_loop, registry.__name__, plugin.__name__))
        == "stopped"
    )


async def test_a_finished_tasks_change_does_not_defer_later_cancellations() -> None:
    module = create_module(
        "ROWS = []\ndef load(): ROWS.extend({'id': index} for index in range(20_000))\n"
        "def query(): work_until_cancel_requested()"
    )
    async with offmain.Pool(workers=1, reserved=0, supersedes="search", kill_after=20) as search:
        await search.run(module.load)
        futures = [await wait_until_started(search.submit(module.query)) for _ in range(4)]
        futures[-1].cancel()
        # The first task may be compared with a baseline from before `load`.
        assert [await future.stopped() for future in futures][1:] == ["stopped"] * 3


async def test_an_object_in_a_shared_value_is_completed() -> None:
    handle = get_pool().share({"stores": [Store()]})

    def build(value: dict[str, list[Store]]) -> int:
        return value["stores"][0].build()

    assert await cancel_and_wait(get_pool().submit(build, handle)) == "finished"
    assert await get_pool().run(build, handle) == 2


async def test_reading_a_shared_object_is_interrupted() -> None:
    async with offmain.Pool(workers=1, reserved=0) as local_pool:
        handle = local_pool.share([Store() for _ in range(5000)])
        assert await cancel_and_wait(local_pool.submit(lambda _: loop_forever(), handle)) == "stopped"


async def test_a_class_attribute_of_the_initializer_is_completed() -> None:
    class Registry:
        store = None

    def initialize() -> None:
        Registry.store = Store()

    def build() -> int:
        return Registry.store.build()

    async with offmain.Pool(workers=1, reserved=0, initializer=initialize) as local_pool:
        assert await cancel_and_wait(local_pool.submit(build)) == "finished"
        assert await local_pool.run(build) == 2


CANCELLATION_POINTS = {
    "await": "await asyncio.sleep(0.05)",
    "end of a shield": "with offmain.shield(): pass",
    "abort signal": "assert not offmain.abort_signal().aborted",
}


@for_each_case(CANCELLATION_POINTS)
async def test_cancellation_is_also_deferred_at(name: str) -> None:
    module = create_module(
        f"TABLE = []\nasync def build():\n    TABLE.append(1)\n    work_until_cancel_requested()\n"
        f"    {CANCELLATION_POINTS[name]}\n"
        "    TABLE.append(2)\nread = lambda: TABLE"
    )
    assert await cancel_and_wait(get_pool().submit(module.build)) == "finished"
    assert await get_pool().run(module.read) == [1, 2]


async def test_an_explicit_checkpoint_is_not_deferred() -> None:
    module = create_module(
        "LOG = []\ndef run():\n    LOG.append(1)\n    work_until_cancel_requested()\n    offmain.checkpoint()"
    )
    assert await cancel_and_wait(get_pool().submit(module.run)) == "stopped"


async def test_without_kill_after_the_task_finishes() -> None:
    build = create_module("TABLE = [0, 0]\ndef build(): return fill(TABLE)").build
    assert await cancel_and_wait(get_pool().options(kill_after=None).submit(build)) == "finished"


ENDLESS_SOURCE = """
TABLE = []
read = lambda: TABLE

def run_sync():
    TABLE.append(1)
    try:
        loop_forever()
    finally:
        TABLE.clear()

async def run_async():
    TABLE.append(1)
    try:
        await wait_forever()
    finally:
        broadcast_run("finally")
"""


async def test_at_kill_after_finally_runs_and_the_worker_is_replaced() -> None:
    module = create_module(ENDLESS_SOURCE)
    first_worker = await get_pool().run(get_worker_id)
    async with count_runs() as runs:
        cancelled = await wait_until_started(get_pool().options(kill_after=5).submit(module.run_async))
        queued = get_pool().submit(lambda: (module.read(), get_worker_id() == first_worker))
        assert await cancel_and_wait(cancelled) == "killed"
        assert await queued == ([], False)
        await wait_until(lambda: runs["finally"])


@only_engines("chromium")
async def test_a_worker_is_kept_if_finally_restores_its_state() -> None:
    module = create_module(ENDLESS_SOURCE)
    await wait_for_baseline(get_pool())
    assert await cancel_and_wait(get_pool().options(kill_after=5).submit(module.run_sync)) == "stopped"
    assert await get_pool().run(module.read) == []
