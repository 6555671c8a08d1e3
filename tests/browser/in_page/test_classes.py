"""Classes of `__main__` are pickled by value, and their instances return as instances of the page's class."""

# ruff: noqa: PIE796, PLW0108, PYI024

import abc
import dataclasses
import enum
import functools
import pickle
from collections import namedtuple
from typing import ClassVar, NamedTuple, NewType, Protocol, TypedDict, runtime_checkable

import offmain
from support import raises
from table_driven import for_each_case

pool = offmain.Pool(workers=1)

RATE = 2


@dataclasses.dataclass
class Order:
    amount: int
    tags: list[str] = dataclasses.field(default_factory=list)
    parent: Order | None = None
    currency: ClassVar[str] = "EUR"

    def total(self):
        return self.amount * RATE


@dataclasses.dataclass(frozen=True, slots=True, order=True, kw_only=True)
class Frozen:
    x: int = 0


class Color(enum.Enum):
    RED = 1
    GREEN = 2
    CRIMSON = 1

    def shout(self):
        return self.name + "!"


class Planet(enum.Enum):
    EARTH = (5.97, 6.37)

    def __init__(self, mass, radius):
        self.mass, self.radius = mass, radius


class Coded(enum.Enum):
    def __new__(cls, code, label):
        member = object.__new__(cls)
        member._value_, member.label = code, label
        return member

    OK = (200, "fine")


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Mode(enum.StrEnum):
    FAST = enum.auto()


class Point(NamedTuple):
    x: int
    y: int = 5

    def norm(self):
        return self.x + self.y


Pair = namedtuple("Pair", "left right")


class Shape(abc.ABC):
    sides: int

    @abc.abstractmethod
    def area(self) -> int: ...


@dataclasses.dataclass
class Square(Shape):
    side: int

    def area(self) -> int:
        return self.side**2


@runtime_checkable
class HasArea(Protocol):
    def area(self) -> int: ...


class Row(TypedDict):
    name: str


@dataclasses.dataclass
class Box[T]:
    item: T


type Boxes = list[Box[int]]
type Tree[T] = list[Tree[T]]
UserId = NewType("UserId", int)


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return self.value == other.value

    def __hash__(self):
        return self.value


class Child(Slotted):
    def __init__(self, value):
        super().__init__(value + 1)

    @property
    def twice(self):
        return 2 * self.value

    @functools.cached_property
    def thrice(self):
        return 3 * self.value

    @functools.cache  # noqa: B019
    def cached(self):
        return self.value

    @classmethod
    def make(cls):
        return cls(cls.one())

    @staticmethod
    def one():
        return 1


class Plugin:
    registry: ClassVar = {}

    def __init_subclass__(cls, *, key):
        Plugin.registry[key] = cls


class Csv(Plugin, key="csv"):
    pass


FACTORIES = {
    "dataclass": lambda: Order(1, ["a"], Order(2)),
    "frozen dataclass": lambda: Frozen(x=3),
    "enum": lambda: Color.CRIMSON,
    "enum with __init__": lambda: Planet.EARTH,
    "enum with __new__": lambda: Coded.OK,
    "flag": lambda: Access.READ | Access.WRITE,
    "string enum": lambda: Mode.FAST,
    "NamedTuple": lambda: Point(1),
    "namedtuple": lambda: Pair(1, 2),
    "ABC": lambda: Square(3),
    "TypedDict": lambda: Row(name="a"),
    "generic": lambda: Box[int](1),
    "slots": lambda: Slotted(1),
    "subclass": lambda: Child.make(),
}


@for_each_case(FACTORIES)
async def test_instance_round_trips(name):
    make = FACTORIES[name]
    for _ in range(3):
        result = await pool.run(make)
        assert (result, type(result)) == (make(), type(make()))
        assert await pool.run(lambda value: value == make() and type(value) is type(make()), make())


BEHAVIORS = {
    "asdict": lambda: dataclasses.asdict(dataclasses.replace(Order(1, parent=Order(2)), amount=3)),
    "fields": lambda: [(field.name, field.type) for field in dataclasses.fields(Frozen)],
    "repr": lambda: repr([Order(1), Frozen(), Point(1), Color.RED, Access(3), Mode.FAST]),
    "ordering": lambda: sorted({Frozen(x=2), Frozen(x=1), Frozen(x=1)}),
    "slots": lambda: (hasattr(Frozen(), "__dict__"), hasattr(Slotted(1), "__dict__")),
    "enum": lambda: ([*Color], Color(1).shout(), Color["GREEN"], [*Color.__members__]),
    "enum attributes": lambda: (Planet.EARTH.mass, Coded(200).label),
    "enum mixins": lambda: (Mode.FAST.upper(), Mode.FAST == "fast", Access.WRITE + 1, int(~Access.READ)),
    "NamedTuple": lambda: (Point(1)._replace(x=2).norm(), Point(1)._asdict(), Pair._make([1, 2])),
    "ABC": lambda: (isinstance(Square(1), Shape), isinstance(Square(1), HasArea), Shape.__abstractmethods__),
    "descriptors": lambda: (Child(1).twice, Child(1).thrice, Child(1).cached()),
    "pickle": lambda: pickle.loads(pickle.dumps(Order(1))),
    "alias": lambda: (
        repr(Boxes.__value__),
        repr(Tree[int]),
        Tree.__value__.__args__[0].__origin__ is Tree,
        UserId(3),
    ),
    "annotations": lambda: (Point.__annotations__, Shape.__annotations__, Row.__annotations__),
    "registry": lambda: (Plugin.registry, Csv.__mro__),
}


@for_each_case(BEHAVIORS)
async def test_class_behaves_as_on_the_page(name):
    for _ in range(3):
        assert await pool.run(BEHAVIORS[name]) == BEHAVIORS[name]()


async def test_abstract_and_frozen_classes_keep_their_restrictions():
    with raises(TypeError, "abstract"):
        await pool.run(Shape)
    with raises(dataclasses.FrozenInstanceError):
        await pool.run(setattr, Frozen(), "x", 1)


async def test_returned_instance_does_not_modify_the_pages_class():
    global RATE
    before = dict(vars(Order))
    order = await pool.run(Order, 10)
    assert dict(vars(Order)) == before
    for rate in (3, 2):
        RATE = rate
        assert order.total() == await pool.run(order.total) == 10 * rate


async def test_changed_class_is_sent_again():
    class Settings:
        level = 0

    def read():
        return getattr(Settings, "level", None)

    for level in range(3):
        Settings.level = level
        assert await pool.run(read) == level
    del Settings.level
    assert await pool.run(read) is None


class Tally:
    count = 0


def increment_counters():
    Tally.count += 1
    Tally.extra = getattr(Tally, "extra", 0) + 1
    return Tally.count, Tally.extra


async def test_class_mutation_is_local_to_its_task():
    assert [await pool.run(increment_counters) for _ in range(3)] == [(1, 1)] * 3
    assert Tally.count == 0


async def test_class_attribute_set_by_the_initializer_is_worker_local():
    async with offmain.Pool(workers=1, initializer=increment_counters) as local_pool:
        assert await local_pool.run(lambda: (Tally.count, Tally.extra)) == (1, 1)


async def test_instance_of_a_class_defined_in_a_task_round_trips():
    def make():
        @dataclasses.dataclass
        class Local:
            value: int

        return Local(4)

    instance = await pool.run(make)
    assert dataclasses.asdict(instance) == {"value": 4}
    returned = await pool.run(lambda value: value, instance)
    assert returned == instance
