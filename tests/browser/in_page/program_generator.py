"""Seeded random programs whose objects are aliased through globals, closures, classes and arguments."""

import random
from dataclasses import dataclass

PRELUDE = """
import collections, dataclasses, enum, functools

@dataclasses.dataclass(frozen=True)
class Key:
    number: int
    def is_blocked(self): return self in BLOCKED
BLOCKED = {Key(1), Key(3)}

class Record:
    def __init__(self, *items): self.items = [*items]

class Marker: pass

def mutate(value):
    if isinstance(value, (list, bytearray, collections.deque)): value.append(len(value))
    elif isinstance(value, dict): value[len(value)] = 0
    elif isinstance(value, set): value.add(len(value))
    elif isinstance(value, Record): value.items.append(len(value.items))

def describe(value):
    if isinstance(value, Record): return "Record", len(value.items)
    return type(value).__name__, len(value) if hasattr(value, "__len__") else None

def make_counter(count):
    def add(amount):
        nonlocal count
        count += amount
    return add, lambda: count

def capture(value): return lambda: value
"""
EPILOGUE = """
def run_item(args): return task(*args)

def run_stream(*args): yield task(*args)

class Actor:
    def __init__(self, *args): self.args = args
    def run(self): return task(*self.args)
"""
VALUES = ["[]", "[1, 2]", "{}", "{7}", "Record()", "Record(1)", "bytearray(2)", "collections.deque()"]
SENTINELS = ["object()", "Marker()"]
# Each defines {name} from the expression {value}: the statements, an expression for that value, and a
# statement with which the page can later replace it.
REFERENCES = [
    ("{name} = {value}", "{name}", "{name} = {value}"),
    ("{name} = [0, {value}]", "{name}[1]", "{name}[1] = {value}"),
    ("{name} = ({value},)", "{name}[0]", "{name} = ({value},)"),
    ("{name} = {{'key': {value}}}", "{name}['key']", "{name}['key'] = {value}"),
    ("{name} = Record({value})", "{name}.items[0]", "{name}.items[0] = {value}"),
    ("def {name}(): return {value}", "{name}()", "def {name}(): return {value}"),
    ("def {name}(value={value}): return value", "{name}()", "{name}.__defaults__ = ({value},)"),
    ("def {name}(*, value={value}): return value", "{name}()", "{name}.__kwdefaults__['value'] = {value}"),
    ("def {name}(): pass\n{name}.value = {value}", "{name}.value", "{name}.value = {value}"),
    ("{name} = capture({value})", "{name}()", "{name}.__closure__[0].cell_contents = {value}"),
    (
        "{name} = functools.partial(max, (), default={value})",
        "{name}()",
        "{name}.keywords['default'] = {value}",
    ),
    ("@functools.cache\ndef {name}(): return {value}\n{name}()", "{name}()", "{name}.cache_clear()"),
    ("class {name}: _value_ = {value}", "{name}._value_", "{name}._value_ = {value}"),
    ("class {name}:\n    def get(self): return {value}", "{name}().get()", "{name}.get = lambda _: {value}"),
    (
        "class {name}Base: value = {value}\nclass {name}({name}Base): pass",
        "{name}.value",
        "{name}Base.value = {value}",
    ),
    (
        "class {name}(enum.Enum): MEMBER = 1\n{name}.MEMBER.extra = {value}",
        "{name}.MEMBER.extra",
        "{name}.MEMBER.extra = {value}",
    ),
]
# Each has its definition, a statement that changes it, and an expression that reads it.
COUNTERS = [
    ("{name}_add, {name}_get = make_counter(1)", "{name}_add(2)", "{name}_get()"),
    (
        "{name} = 0\ndef {name}_add():\n    global {name}\n    {name} += 1\ndef {name}_get(): return {name}",
        "{name}_add()",
        "{name}_get()",
    ),
    ("class {name}: count = 0", "{name}.count += 1", "{name}.count"),
    ("def {name}(): pass\n{name}.count = 0", "{name}.count += 1", "{name}.count"),
]


@dataclass
class Program:
    source: str
    """Defines `task`, which returns a list of observations and one sentinel, and its three wrappers."""
    arguments: str
    """An expression for the list of arguments."""
    changes: list[str]
    """The statements that the page runs between submits."""
    sentinel_names: list[str]


def generate_program(seed):
    rng = random.Random(seed)
    sentinel_names = [f"sentinel{index}" for index in range(2)]
    statements = [f"{name} = {rng.choice(SENTINELS)}" for name in sentinel_names]
    value_names = [f"value{index}" for index in range(rng.randint(1, 3))]
    statements += [f"{name} = {rng.choice(VALUES)}" for name in value_names]
    root_names = sentinel_names + value_names
    expressions, changes = root_names.copy(), [f"mutate({name})" for name in value_names]
    for index in range(rng.randint(2, 6)):
        definition, expression, change = rng.choice(REFERENCES)
        name = f"reference{index}"
        statements.append(definition.format(name=name, value=rng.choice(expressions)))
        expressions.append(expression.format(name=name))
        changes.append(change.format(name=name, value=rng.choice(root_names)))

    arguments = [rng.choice([*expressions, *expressions, "[5]", "Key(1)"]) for _ in range(rng.randint(0, 3))]
    wrappers = [rng.choice([("{}", "{}"), ("[{}]", "{}[0]"), ("capture({})", "{}()")]) for _ in arguments]
    readers = (
        expressions + [unwrap.format(f"args[{index}]") for index, (_, unwrap) in enumerate(wrappers)] * 2
    )

    steps = [f"seen.append(Key({rng.randrange(4)}).is_blocked())"]
    for index in range(rng.randint(0, 2)):
        definition, change, expression = (
            part.format(name=f"counter{index}") for part in rng.choice(COUNTERS)
        )
        statements.append(definition)
        steps += [change, f"seen.append({expression})"]
        changes.append(change)
    for _ in range(rng.randint(2, 8)):
        first, second = rng.choices(readers, k=2)
        steps.append(
            rng.choice(
                [f"mutate({first})", f"seen.append(describe({first}))", f"seen.append({first} is {second})"]
            )
        )
    rng.shuffle(steps)
    final_readers = rng.sample(readers, min(len(readers), 4))
    steps.append(f"values = [{', '.join(final_readers)}]")
    steps.append("seen += [(describe(a), a is b) for a in values for b in values]")
    body = "\n    ".join(["seen = []", *steps, f"return seen, {rng.choice(sentinel_names)}"])
    statements.append(f"def task(*args):\n    {body}")
    wrapped_arguments = [wrap.format(value) for value, (wrap, _) in zip(arguments, wrappers, strict=True)]
    return Program(
        source="\n".join([PRELUDE, *statements, EPILOGUE]),
        arguments=f"[{', '.join(wrapped_arguments)}]",
        changes=rng.choices(changes, k=2),
        sentinel_names=sentinel_names,
    )
