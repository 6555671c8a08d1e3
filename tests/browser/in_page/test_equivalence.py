"""Identity, caches, functions and classes: a task gives what the same call gives on the page."""

import asyncio
import functools
import threading
import traceback

import js

import offmain
from equivalence import assert_equivalent, run_as_main
from support import install_packages, raises, with_timeout
from table_driven import for_each_case

pool = offmain.Pool(workers=1)

IDENTITY = {
    "sentinel of a standard module": """
        import dataclasses, inspect
        from dataclasses import MISSING
        @dataclasses.dataclass
        class Item:
            name: str
            size: int = 0
        def task():
            return [field.default is MISSING for field in dataclasses.fields(Item)], MISSING, inspect._void
    """,
    "sentinels as results": """
        class Unset: pass
        class Named:
            def __init__(self, name): self.name = name
        BARE, EMPTY, NAMED = object(), Unset(), Named("end")
        def task(argument): return BARE, EMPTY, NAMED, argument
        ARGS = (object(),)
    """,
    "function as a result": """
        def handler(): return 1
        def task(argument): return argument is handler, argument
        ARGS = (handler,)
    """,
    "singleton pickled by name": """
        class Nothing:
            def __reduce__(self): return "NOTHING"
        NOTHING = Nothing()
        def task(argument): return argument is NOTHING, argument
        ARGS = (NOTHING,)
    """,
    "string and tuple sentinels": """
        END, EMPTY = "".join(["e", "nd"]), (None, None)
        def task(first, second): return first is END, second[0] is EMPTY
        ARGS = (END, [EMPTY, set()])
    """,
    "large global that is also an argument": """
        ROWS = [{"id": index} for index in range(20_000)]
        def task(rows, row):
            row["id"] = -1
            return rows is ROWS, ROWS[7]
        ARGS = (ROWS, ROWS[7])
    """,
    "small global inside a large argument": """
        DEFAULT = {"id": 0}
        def task(rows): return rows[-1] is DEFAULT
        ARGS = ([*({"id": index} for index in range(20_000)), DEFAULT],)
    """,
    "cell shared by the task and a global": """
        def create():
            total = 0
            def add():
                nonlocal total
                total += 1
            return add, lambda: (increment(), total)
        increment, task = create()
    """,
    "mutable default of a recursive function": """
        def task(count=3, seen=[]):
            seen.append(count)
            return task(count - 1) if count else seen.copy()
    """,
    "list subclass that its class refers to": """
        class Stack(list): pass
        Stack.DEFAULT = DEFAULT = Stack([1, 2])
        def task(): return [*DEFAULT], DEFAULT is Stack.DEFAULT
    """,
    "singleton made by __new__": """
        class Registry:
            instance = None
            def __new__(cls, name="default"):
                if cls.instance is None:
                    cls.instance = super().__new__(cls)
                    cls.instance.names = [name]
                return cls.instance
        REGISTRY = Registry("first")
        def task(): return Registry() is REGISTRY, Registry().names
    """,
}

CACHES = {
    "instance of a class with a library's name": """
        class Decimal:
            digits = None
        NUMBER = Decimal()
        NUMBER.digits = [1]
        def task(): return NUMBER.digits.copy()
        def change(): NUMBER.digits.append(2)
    """,
    "class attributes with special names": """
        class Table:
            __rows__, _columns_ = [], {}
        def task(): return Table.__rows__.copy(), Table._columns_.copy()
        def change(): Table.__rows__.append(1); Table._columns_["a"] = 2
    """,
    "renamed key": """
        PRICES = {"old": 1}
        def task(): return [*PRICES]
        def change(): PRICES["new"] = PRICES.pop("old")
    """,
    "equal value of another type": """
        FLAGS = [1]
        def task(): return repr(FLAGS)
        def change(): FLAGS[0] = True
    """,
    "item moved between lists": """
        QUEUES = ([1, 2], [3])
        def task(): return repr(QUEUES)
        def change(): QUEUES[1].insert(0, QUEUES[0].pop())
    """,
    "buffer and iterator": """
        DATA, ITEMS = bytearray(2), iter([1, 2, 3])
        def task():
            DATA[1] += 1
            return bytes(DATA), next(ITEMS)
        def change(): DATA[0] = 9; next(ITEMS)
    """,
    "global that shadows a builtin later": """
        def task(): return abs(-1)
        def change(): globals()["abs"] = str
    """,
    "cleared cache": """
        import functools, os
        os.environ["VERSION"] = "1"
        @functools.cache
        def task(): return os.environ["VERSION"]
        def change(): os.environ["VERSION"] = "2"; task.cache_clear()
    """,
    "cached objects": """
        import functools
        @functools.lru_cache(maxsize=3, typed=True)
        def get_bounded(*args, **kwargs): return []
        @functools.cache
        def get_unbounded(*args, **kwargs): return []
        def read():
            calls = [((1,), {}), ((1.0, (2,)), {"a": 3}), ((), {})]
            return [get(*args, **kwargs) for args, kwargs in calls for get in (get_bounded, get_unbounded)]
        def task(): return [entry.copy() for entry in read()]
        def change():
            for index, entry in enumerate(read()): entry.append(index)
    """,
    "cache of values that cannot be serialized": """
        import functools, threading
        get_lock = functools.cache(lambda: threading.Lock())
        get_lock()
        def task(): return get_lock().locked()
    """,
    "abstract base classes": """
        import abc, numbers
        class Shape(abc.ABC): pass
        class Half: pass
        def task():
            checks = isinstance(b"", Shape), isinstance([], Shape), issubclass(Half, numbers.Rational)
            Shape.register(list)
            return checks
        def change(): Shape.register(bytes); numbers.Rational.register(Half)
    """,
    "subclasses": """
        class Command: pass
        class Open(Command): pass
        def task():
            class Temporary(Command): pass
            return [cls.__name__ for cls in Command.__subclasses__()]
        def change(): globals()["Close"] = type("Close", (Command,), {})
    """,
    "changed bases": """
        class Red: color = "red"
        class Blue: color = "blue"
        class Pen(Red): pass
        def task(): return Pen.color
        def change(): Pen.__bases__ = (Blue,)
    """,
    "globals by computed name": """
        import threading
        LOCK, RATE = threading.Lock(), 1
        def task(name): return globals().get(name), eval(f"{name} + RATE")
        ARGS = ("LIMIT",)
        LIMIT = 2
        def change(): globals()["LIMIT"] = 5
    """,
}

DEFINITIONS = {
    "annotations": """
        import annotationlib, inspect, typing
        from fractions import Fraction
        class Unit: pass
        def scale(value: Fraction, unit: "list[Unit]") -> Unit | None: ...
        def draw(canvas: OnlyForTypeCheckers, width: int): ...
        class Box:
            Size = int
            side: Size
            def grow(self, amount: Size) -> "Box": ...
        def task():
            text = annotationlib.get_annotations(draw, format=annotationlib.Format.STRING)
            hints = [*map(typing.get_type_hints, (scale, Box, Box.grow))]
            return hints, text, str(inspect.signature(scale))
    """,
    "postponed annotations": """
        from __future__ import annotations
        import dataclasses, typing
        from decimal import Decimal
        @dataclasses.dataclass
        class Price:
            amount: Decimal
            rate: typing.ClassVar[int] = 2
        def task(): return typing.get_type_hints(Price), Price.__annotations__
    """,
    "annotations that name what only the page has": """
        import threading
        from js import HTMLElement
        class View:
            lock = threading.Lock()
        def render(view: View, node: HTMLElement): return "done"
        def task(): return render(None, None)
    """,
    "forward reference in a dataclass": """
        import dataclasses
        @dataclasses.dataclass
        class Link:
            target: Page | None = None
        class Page: pass
        def task(): return dataclasses.fields(Link)[0].type.evaluate(), repr(Link())
    """,
    "type parameters": """
        import typing
        class Tree[T: Tree, U: (int, str) = int, **P = [int], *Ts = *tuple[int]]: pass
        type Handler[**P, R: Tree = Tree] = typing.Callable[P, R]
        def first[T: Missing](items: list[T]) -> T: ...
        Old = typing.TypeVar("Old", bound=Tree, covariant=True)
        class Legacy(typing.Generic[Old]): pass
        class Derived(Legacy[Tree]): pass
        def task():
            bound, constrained, *others = Tree.__type_params__
            return (
                bound, bound.__bound__, constrained.__constraints__,
                [repr(parameter.__default__) for parameter in others],
                repr(Handler.__value__), Handler.__type_params__[1].__default__,
                repr(Derived.__orig_bases__), Legacy.__parameters__, Old.__covariant__,
                first.__annotations__["return"] is first.__type_params__[0],
            )
    """,
    "class dictionary": """
        class Base:
            def name(self): return "base"
        class Outer:
            class Inner(Base):
                zeta = [1]
                name = Base.name
                alpha = 2
                __slots__ = ("__hidden", "shown")
        def task(): return [*vars(Outer.Inner)], Outer.Inner.__qualname__, Outer.Inner.__firstlineno__
    """,
    "hooks run once": """
        CALLS = []
        class Meta(type):
            @classmethod
            def __prepare__(cls, name, bases, *, tag): CALLS.append("prepare"); return {}
            def __new__(cls, name, bases, namespace, *, tag):
                CALLS.append("new"); return super().__new__(cls, name, bases, namespace)
            def __init__(cls, *args, tag): CALLS.append("init")
            def __setattr__(cls, name, value): raise AttributeError("read-only")
            size = property(lambda cls: "from the metaclass")
        class Field:
            def __set_name__(self, owner, name): CALLS.append(name)
        class Base(metaclass=Meta, tag=1):
            def __init_subclass__(cls): CALLS.append("subclass")
        class Model(Base, tag=2):
            field, size = Field(), 3
        def task(): return CALLS.copy(), Model.size, Model().size
    """,
    "enum members": """
        import dataclasses, datetime, enum
        class Currency(bytes, enum.Enum):
            def __new__(cls, code, number):
                member = bytes.__new__(cls, code); member._value_ = number; return member
            EURO = (b"EUR", 978)
        class Holiday(datetime.date, enum.Enum):
            NEW_YEAR = 2030, 1, 1
        @dataclasses.dataclass
        class Size: width: int
        class Paper(Size, enum.Enum):
            A4 = 210
        class Mode(enum.Flag, boundary=enum.CONFORM):
            READ = 1; WRITE = 2
        BOTH = {Mode.READ | Mode.WRITE: "both"}
        def task():
            mixins = b"1 " + Currency.EURO, Holiday.NEW_YEAR.year, Paper.A4.width
            return mixins, Currency(978), BOTH[Mode(7)], ~Mode.READ
    """,
    "hash that needs globals and class attributes": """
        import dataclasses, enum, re
        PATTERN = re.compile("[a-z]+")
        def normalize(text): return PATTERN.search(text)[0]
        class Kind(enum.Enum):
            WORD = 1
            def count(self): return len(KNOWN)
        @dataclasses.dataclass(frozen=True)
        class Token:
            text: str
            kind: object = None
            def __hash__(self): return hash((normalize(self.text), len(dataclasses.fields(self))))
            def is_known(self): return self in KNOWN
        FIRST = Token("a1", Kind.WORD)
        KNOWN = {FIRST, Token("b2")}
        def task(): return FIRST.is_known(), Token("c").is_known(), FIRST.kind.count()
    """,
    "descriptors": """
        import functools
        class unit(property):
            def __init__(self, getter, symbol="m"): super().__init__(getter); self.symbol = symbol
            def __get__(self, instance, owner=None): return f"{self.fget(instance)} {self.symbol}"
        class Rod:
            length = unit(lambda self: 2, "cm")
            def scale(self, factor): return 2 * factor
            double = functools.partialmethod(scale, 2)
            @functools.singledispatchmethod
            def kind(self, value): return "other"
            @kind.register
            def _(self, value: str): return "text"
            @property
            def mass(self): "The mass."
        def task(): return Rod().length, Rod().double(), Rod().kind(""), Rod().kind(0), Rod.mass.__doc__
    """,
    "source lines": """
        import inspect, traceback
        def fail(): return 1 / 0
        def task():
            try: fail()
            except ZeroDivisionError: return traceback.format_exc(), inspect.getsource(fail)
    """,
    "proxy and callable wrapper": """
        import functools, struct
        class Proxy:
            def __init__(self, target): self.target = target
            def __getattr__(self, name): return getattr(self.target, name)
        class Logged:
            def __init__(self, function): functools.update_wrapper(self, function)
            def __call__(self, *args): return self.__wrapped__(*args)
        HEADER = Proxy(struct.Struct("<HB"))
        @Logged
        def task(number: int) -> bytes: return HEADER.pack(number, 1)
        ARGS = (258,)
    """,
}

LIBRARIES = {
    "attrs": """
        import attrs
        @attrs.frozen
        class Vector:
            x: int = attrs.field(validator=attrs.validators.ge(0))
            tags: tuple = attrs.field(factory=tuple, converter=tuple)
            def is_unit(self): return self in UNITS
        UNITS = {Vector(1)}
        def task(vector):
            return attrs.evolve(vector, x=1).is_unit(), attrs.fields(Vector).x.default, attrs.asdict(vector)
        ARGS = (Vector(2, "ab"),)
    """,
    "pydantic": """
        import enum, pydantic, typing_extensions
        UNSET = typing_extensions.Sentinel("UNSET")
        class Level(enum.StrEnum):
            LOW = "low"
        class Page[T](pydantic.BaseModel):
            items: list[T] = []
        class User(pydantic.BaseModel, frozen=True):
            name: str
            level: Level = Level.LOW
            @pydantic.field_validator("name")
            @classmethod
            def add_prefix(cls, name): return PREFIX + name
        PREFIX = "a-"
        ADMINS = {User(name="root")}
        @pydantic.validate_call
        def count(number: int, user: User): return number + 1, user
        def task(page):
            user = User.model_validate_json('{"name": "root"}')
            dumps = page.model_dump(), User.model_json_schema()
            return user in ADMINS, count("1", {"name": "b"}), dumps, page, UNSET
        ARGS = (Page[User](items=[{"name": "c"}]),)
        def change(): globals()["PREFIX"] = "z-"
    """,
    "pydantic model of a function": """
        import pydantic, threading
        def create_model():
            lock = threading.Lock()
            class Point(pydantic.BaseModel):
                x: int
            return Point
        Point = create_model()
        def task(): return Point(x="3")
    """,
}


@for_each_case(IDENTITY)
async def test_one_object_on_the_page_is_one_object_in_the_task(name):
    await assert_equivalent(pool, IDENTITY[name])


@for_each_case(CACHES)
async def test_cached_definition_follows_a_change(name):
    await assert_equivalent(pool, CACHES[name])


@for_each_case(DEFINITIONS)
async def test_function_or_class_keeps_all_its_attributes(name):
    await assert_equivalent(pool, DEFINITIONS[name])


@with_timeout(120)
@for_each_case(LIBRARIES)
async def test_library_works_with_classes_of_the_page(name):
    await install_packages("attrs", "pydantic")
    await assert_equivalent(pool, LIBRARIES[name])


MISSING = object()
LOCK = threading.Lock()


class Config:
    rate = 1


class Job:
    pass


async def test_sentinel_is_one_object_in_shared_values_and_actors():
    for handle in (pool.share([MISSING]), await pool.share_result(lambda: [MISSING])):
        assert await pool.run(lambda values: (values[0] is MISSING, values[0]), handle) == (True, MISSING)
    async with await pool.actor(dict, key=MISSING) as actor:
        assert await actor.get("key") is MISSING


async def test_changed_argument_is_returned_as_a_copy():
    def start(job):
        job.start_count = getattr(job, "start_count", 0) + 1
        return job

    job = Job()
    results = [await pool.run(start, job) for _ in range(2)]
    assert ([vars(result) for result in results], vars(job)) == ([{"start_count": 1}] * 2, {})


def generate_rates(count):
    for _ in range(count):
        Config.rate += 1
        yield Config.rate


async def test_later_task_does_not_change_a_suspended_stream():
    stream = pool.stream(generate_rates, 3000)
    rates = [await anext(stream)]
    Config.rate = -5
    try:
        assert await pool.run(lambda: Config.rate) == -5
        assert rates + [rate async for rate in stream] == [*range(2, 3002)]
    finally:
        Config.rate = 1


async def test_concurrent_tasks_see_their_own_class_attributes():
    async def read_in_child_task():
        await asyncio.sleep(0.02)
        return Config.rate

    async def increment_and_read():
        Config.rate += 1
        return await asyncio.create_task(read_in_child_task())

    async with offmain.Pool(workers=1, concurrency=3) as concurrent_pool:
        futures = []
        for Config.rate in (10, 20, 1):
            futures.append(concurrent_pool.submit(increment_and_read))
        assert await asyncio.gather(*futures) == [11, 21, 2]


async def test_items_of_an_iterator_share_the_globals_of_the_function():
    source = """
        LOG = []
        class Entry:
            def __init__(self, values): self.values = values
            def write(self): LOG.append(self.values)
        def task(entry):
            entry.write()
            return LOG
    """
    with run_as_main(source) as program:
        entries = (program["Entry"]([index]) for index in range(5))
        assert await pool.map(program["task"], entries) == [[[index]] for index in range(5)]


# Each has the global state, and an expression that changes it only for a later item.
LATE_CHANGES = {
    "method": ("STATE = []", "STATE.append(0)"),
    "default factory": ("import collections; STATE = collections.defaultdict(int)", "STATE[0]"),
    "library function": ("from heapq import heappush; STATE = []", "heappush(STATE, 0)"),
    "insertion into a large table": ("STATE = dict.fromkeys(range(1, 10_001))", "STATE.setdefault(0)"),
}


@for_each_case(LATE_CHANGES)
async def test_change_by_a_later_item_is_not_seen_by_the_next(name):
    setup, change = LATE_CHANGES[name]
    source = f"{setup}\ndef task(index):\n    if index == 5: {change}\n    return len(STATE) % 10_000"
    with run_as_main(source) as program:
        for _ in range(2):
            assert await pool.map(program["task"], range(8), chunksize=8) == [0, 0, 0, 0, 0, 1, 0, 0]


async def test_cache_that_the_initializer_fills_is_worker_local():
    with run_as_main("import functools, os\nload = functools.cache(lambda: os.urandom(8))") as program:
        exec("def task(): return load()", program)
        async with offmain.Pool(workers=1, initializer=program["task"]) as initialized_pool:
            assert await initialized_pool.run(program["task"]) == await initialized_pool.run(program["task"])
        assert await pool.run(program["task"]) != await pool.run(program["task"])


async def test_transfer_in_a_closure_is_moved():
    channel = js.MessageChannel.new()
    port = offmain.transfer(channel.port2)
    rows = [*range(100)]
    assert await pool.run(lambda: rows and port.constructor.name) == "MessagePort"
    channel.port1.close()


async def test_equal_code_keeps_its_own_file_name():
    for filename in ("<cell 1>", "<cell 2>"):
        with run_as_main("def task(): raise KeyError", filename) as program, raises(KeyError) as caught:
            await pool.run(program["task"])
        assert traceback.extract_tb(caught.value.__traceback__)[-1].filename == filename


async def test_partial_of_a_sync_function_is_not_classified_as_async():
    async with offmain.Pool(workers=1, concurrency=2) as concurrent_pool:
        for source, is_async in (("async def task(): pass", True), ("def task(): pass", False)):
            with run_as_main(source) as program:
                future = concurrent_pool.submit(functools.partial(program["task"]))
                assert future._task.profile.is_async is is_async
                await future


async def test_dedupe_joins_equal_arguments_whichever_parts_are_identical():
    def draw_token(_values):
        import os

        return os.urandom(8)

    view, text = pool.options(dedupe=True), "ABC".lower()
    calls = ([text, text], ["abc", "ABC".lower()], ["abc", "abd"])
    first, second, third = await asyncio.gather(*(view.submit(draw_token, values) for values in calls))
    assert first == second != third


async def test_live_state_is_rejected_on_every_call():
    for _ in range(3):
        with raises(offmain.SerializationError, "global 'LOCK'"):
            await pool.run(lambda: LOCK.locked())  # noqa: PLW0108
        with raises(offmain.SerializationError, "global 'LOCK'.*lock"):
            await pool.run(lambda name: globals()[name].locked(), "LOCK")
