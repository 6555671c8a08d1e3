"""A task sees the page's module globals, interpreter settings and random generators."""

import asyncio
import decimal
import functools
import importlib
import importlib.util
import logging
import os
import random
import sys
import tempfile
import textwrap
import warnings
from contextlib import chdir
from pathlib import Path
from types import ModuleType

import offmain
from equivalence import assert_equivalent
from support import cases, install_packages, raises
from table_driven import for_each_case

pool = offmain.Pool(workers=1)


def write_module(name, source):
    path = Path(*name.split(".")).with_suffix(".py")
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(source))
    importlib.invalidate_caches()


def create_module(name, source):
    write_module(name, source)
    return importlib.import_module(name)


# Modules

PRICING = """
    import types
    RATE, TABLE, UNSET = 1, {"tea": [2]}, object()
    options = types.SimpleNamespace(discount=0)
    class Tax:
        percent = 10
    def get_price(name, default=UNSET): return TABLE[name][0] * RATE + Tax.percent - options.discount
    def is_unset(value): return value is UNSET
"""
MODULE_CHANGES = {
    "global": "module.RATE = 5",
    "nested container": "module.TABLE['tea'][0] = 3",
    "object": "module.options.discount = 1",
    "class attribute": "module.Tax.percent = 20",
    "function": "module.get_price = lambda name: -1",
}


@cases(True, False)
async def test_page_change_to_a_module_reaches_the_task(is_imported_after_offmain):
    for index, change in enumerate(MODULE_CHANGES.values()):
        name = f"pricing_{index}_{is_imported_after_offmain}"
        write_module(name, PRICING)
        finders = sys.meta_path
        if not is_imported_after_offmain:
            sys.meta_path = [finder for finder in finders if "offmain" not in finder.__module__]
        try:
            importlib.import_module(name)
        finally:
            sys.meta_path = finders
        source = f"""
            import {name} as module
            def task():
                import {name} as imported
                return imported.get_price("tea")
            def change(): {change}
        """
        await assert_equivalent(pool, source)


async def test_module_object_is_one_object_with_its_aliases():
    create_module("aliased", PRICING)
    source = """
        import aliased
        from aliased import TABLE, UNSET
        def task(unset):
            TABLE["tea"][0] += 1
            return aliased.get_price("tea"), aliased.is_unset(unset), aliased.UNSET
        ARGS = (UNSET,)
    """
    await assert_equivalent(pool, source)
    module = create_module("passed", "ITEMS = []\ndef add(items): items.append(1); return len(ITEMS)")
    assert [await pool.run(module.add, module.ITEMS) for _ in range(3)] == [1, 1, 1]


async def test_restored_or_deleted_global_is_as_on_the_page():
    module = create_module("restored", "LIMIT = 1\ndef get(): return globals().get('LIMIT')")
    for value in (2, 1):
        module.LIMIT = value
        assert await pool.run(module.get) == value
    del module.LIMIT
    assert await pool.run(module.get) is None


async def test_cache_that_the_page_has_not_changed_is_worker_local():
    module = create_module("caching", "RATE, SEEN = 1, []\ndef add(): SEEN.append(RATE); return SEEN")
    await pool.run(module.add)
    module.RATE = 2
    assert await pool.run(module.add) == [1, 2]


async def test_assigned_live_state_is_an_error_unless_the_initializer_assigns_it():
    source = """
        import threading
        LOCK = None
        def connect():
            global LOCK
            LOCK = threading.Lock()
        def is_locked(): return LOCK.locked()
    """
    module = create_module("connected", source)
    module.connect()
    with raises(offmain.SerializationError, "connected.LOCK.*lock"):
        await pool.run(module.is_locked)
    async with offmain.Pool(workers=1, initializer=module.connect) as initialized_pool:
        assert await initialized_pool.run(module.is_locked) is False


async def test_module_with_objects_that_resist_inspection_imports_and_runs():
    source = """
        class Lazy:
            def __getattribute__(self, name): raise RuntimeError("not configured")
        settings, RATE = Lazy(), 1
        def get_rate(): return RATE
    """
    module = create_module("resisting", source)
    module.RATE = 2
    assert await pool.run(module.get_rate) == 2


async def test_submodule_that_only_the_page_imported():
    write_module("shapes.__init__", "")
    create_module("shapes.circle", "SIDES = 0")
    source = """
        import shapes
        def task(name): return getattr(shapes, name).SIDES
        ARGS = ("circle",)
    """
    await assert_equivalent(pool, source)


async def test_module_that_is_not_on_the_import_path():
    write_module("extensions.sharpen", "AMOUNT = 3\nclass Filter:\n    def run(self): return AMOUNT")
    spec = importlib.util.spec_from_file_location("sharpen", "extensions/sharpen.py")
    sys.modules["sharpen"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["sharpen"])
    sys.modules["generated"] = ModuleType("generated")
    exec("def run(): return 4", vars(sys.modules["generated"]))
    source = """
        import importlib
        from sharpen import Filter
        def task(name):
            import sharpen
            return Filter().run(), sharpen.Filter is Filter, importlib.import_module(name).run()
        ARGS = ("generated",)
    """
    await assert_equivalent(pool, source)


# Settings


def measure_depth(depth=0):
    try:
        return measure_depth(depth + 1)
    except RecursionError:
        return depth


def is_warning_an_error():
    try:
        warnings.warn("careful", stacklevel=1)
    except UserWarning:
        return True
    return False


def get_limit_in_thousands():
    return sys.getrecursionlimit() // 1000, round(measure_depth() / 1000)


def set_warning_action(is_error):
    warnings.filterwarnings("error" if is_error else "ignore", "careful")


def set_precision(precision):
    decimal.getcontext().prec = precision


def change_directory(path):
    Path(path).mkdir(exist_ok=True)
    os.chdir(path)


# A getter, a setter, and two values that the setter accepts and the getter returns.
SETTINGS = {
    "environment": (lambda: os.environ["STAGE"], lambda value: os.environ.update(STAGE=value), "one", "two"),
    "decimal context": (lambda: len(str(decimal.Decimal(1) / 3)) - 2, set_precision, 5, 28),
    "warning filters": (is_warning_an_error, set_warning_action, True, False),
    "logger level": (lambda: logging.getLogger("app.db").level, logging.getLogger("app.db").setLevel, 10, 0),
    "recursion limit": (
        get_limit_in_thousands,
        lambda value: sys.setrecursionlimit(value[0] * 1000),
        (2, 2),
        (1, 1),
    ),
    "integer digits": (sys.get_int_max_str_digits, sys.set_int_max_str_digits, 0, 4300),
    "working directory": (os.getcwd, change_directory, "/home/pyodide/work", "/home/pyodide"),
}


@for_each_case(SETTINGS)
async def test_setting_is_the_pages_at_submit(name):
    get_value, set_value, *values = SETTINGS[name]
    futures = []
    for value in values:
        set_value(value)
        futures.append(pool.submit(get_value))
    assert await asyncio.gather(*futures) == values


@for_each_case(SETTINGS)
async def test_change_to_a_setting_ends_with_the_task(name):
    get_value, set_value, task_value, page_value = SETTINGS[name]

    async def set_and_get(_item=None):
        previous_value = get_value()
        set_value(task_value)
        await asyncio.sleep(0.001)
        return previous_value, get_value()

    set_value(page_value)
    async with offmain.Pool(workers=1, concurrency=2) as local_pool:
        results = await asyncio.gather(*(local_pool.run(set_and_get) for _ in range(4)))
        results += await local_pool.map(set_and_get, range(3), chunksize=3)
    assert results == [(page_value, task_value)] * 7


@for_each_case(SETTINGS)
async def test_setting_of_the_initializer_is_worker_local(name):
    get_value, set_value, worker_value, page_value = SETTINGS[name]
    set_value(page_value)
    async with offmain.Pool(workers=1, initializer=set_value, initargs=[worker_value]) as local_pool:
        assert await local_pool.run(get_value) == worker_value
        await local_pool.run(set_value, page_value)
        assert await local_pool.run(get_value) == worker_value


async def test_setting_that_a_module_makes_on_import_is_kept():
    write_module("configuring", "import os\nos.environ['BACKEND'] = 'agg'\nDIRECTORY = os.getcwd()")

    def read_backend():
        import configuring

        return os.environ["BACKEND"], configuring.DIRECTORY

    assert [await pool.run(read_backend) for _ in range(2)] == [("agg", str(Path.cwd()))] * 2


async def test_actor_keeps_its_own_settings_and_follows_the_others():
    class Shell:
        def enter(self, path):
            change_directory(path)

        def describe(self):
            return Path.cwd().name, os.environ["STAGE"]

    os.environ["STAGE"] = "first"
    async with await pool.actor(Shell) as shell:
        await shell.enter("inner")
        os.environ["STAGE"] = "second"
        with chdir("/"):
            assert await shell.describe() == ("inner", "second")


# Random generators

GENERATORS = {
    "random.Random": ("import random; rng = random.Random(1)", "rng.random()"),
    "random module": ("import random; random.seed(1)", "random.random()"),
    "imported function": ("from random import gauss, seed; seed(1)", "gauss()"),
    "closure": ("import random; get = (lambda rng: lambda: rng.random())(random.Random(1))", "get()"),
    "user module": ("import seeded; seeded.rng.seed(1)", "seeded.draw()"),
    "numpy Generator": ("import numpy as np; rng = np.random.default_rng(1)", "rng.random()"),
    "spawned": ("import numpy as np; rng = np.random.default_rng(1)", "rng.spawn(1)[0].random()"),
    "numpy RandomState": ("import numpy as np; rng = np.random.RandomState(1)", "rng.randn()"),
    "numpy module": ("import numpy as np; np.random.seed(1)", "np.random.rand()"),
}


@for_each_case(GENERATORS)
async def test_generator_never_repeats_and_is_reproducible(name):
    await install_packages("numpy")
    if "seeded" not in sys.modules:
        create_module("seeded", "import random\nrng = random.Random(1)\ndef draw(): return rng.random()")
    setup, expression = GENERATORS[name]
    runs = []
    for chunksize in (1, 7):
        exec(f"{setup}\ndef task(_=None): return {expression}", program := {"__name__": "__main__"})
        draws = await asyncio.gather(*(pool.run(program["task"]) for _ in range(10)))
        runs.append(draws + await pool.map(program["task"], range(20), chunksize=chunksize))
    assert len(set(runs[0])) == 30
    assert runs[0] == runs[1]
    assert runs[0][0] == program["task"]()
    assert await pool.run(program["task"]) == program["task"]()


async def test_generator_of_the_callee_is_global_and_an_argument_is_a_copy():
    rng = random.Random(2)
    state = rng.getstate()
    assert len({await pool.run(lambda: rng.random()) for _ in range(3)}) == 3  # noqa: PLW0108
    assert len({await pool.run(rng.random) for _ in range(3)}) == 3
    assert rng.getstate() == state
    assert {await pool.run(random.Random.random, rng) for _ in range(3)} == {rng.random()}


async def test_workers_choose_different_temporary_names():
    async with offmain.Pool(workers=1) as other:
        assert (
            len({await pool.run(tempfile.mktemp), await other.run(tempfile.mktemp), tempfile.mktemp()}) == 3
        )


async def test_class_or_function_that_a_module_gets_after_its_import():
    source = """
def define():
    global Late
    Late = type("Late", (), {"value": 3})

def double(value):
    return 2 * value

def call_double(value):
    return double(value)
"""
    write_module("late_definitions", source)
    import late_definitions as module

    module.define()
    original = module.double
    module.double = functools.wraps(original)(lambda value: original(value) + 100)
    assert await pool.run(lambda instance: instance.value, module.Late()) == 3
    assert type(await pool.run(module.Late)) is module.Late
    assert (await pool.run(module.double, 1), await pool.run(module.call_double, 1)) == (102, 102)
