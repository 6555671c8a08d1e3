"""The order in which a pickle fills in functions and classes.

Functions, cells, namespaces and classes are pickled empty, and filled in by a sequence of assignments. The
assignments of structure (functions, classes, modules and constants) come before those of data. So a class and
every function that it reaches are complete before one of its instances is created or hashed.
"""

import gc
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum
from itertools import islice
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn, ParamSpec, TypeVar, TypeVarTuple

from offmain._errors import SerializationError
from offmain._platform import values as js_values

from .introspection import SCALAR_TYPES, CachedFunction, is_pickled_by_reference, overrides_method
from .overlay import get_load_record

type Reduced = tuple[Any, ...]

_STRUCTURE_TYPES = SCALAR_TYPES | {
    object,
    FunctionType,
    CachedFunction,
    ModuleType,
    ParamSpec,
    TypeVar,
    TypeVarTuple,
}
_MAX_STRUCTURE_SIZE = 64
_MAX_SEARCH_SIZE = 64
_MAX_DEPTH = 600
"""Freeing a much longer chain of closures would overflow the receiver's stack."""
_CONTAINER_TYPES = frozenset({tuple, list, dict, set, frozenset})


class Invocation:
    """Unpickles as `function(*args)`."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self._reduced = (function, args)

    def __reduce__(self) -> Reduced:
        return self._reduced


class OptionalValue(NamedTuple):
    """A value that the task may not use, so that failing to serialize it must not fail the task."""

    value: Any
    description: str | None
    """How its placeholder names it. With `None` there is no placeholder, and the assignment is omitted."""


class Placeholder:
    """Replaces an optional value that cannot be serialized, and raises `SerializationError` when used."""

    __slots__ = ("_message",)

    def __init__(self, message: str) -> None:
        object.__setattr__(self, "_message", message)

    def __reduce__(self) -> Reduced:
        return Placeholder, (self._message,)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._raise_error()

    def _raise_error(self, *_args: object, **_kwargs: object) -> NoReturn:
        raise SerializationError(self._message)

    __call__ = __bool__ = __len__ = __iter__ = __contains__ = __getitem__ = __setitem__ = _raise_error
    __enter__ = __exit__ = __await__ = __next__ = __str__ = __setattr__ = __or__ = __ror__ = _raise_error


class _Assignment(NamedTuple):
    setter: Any
    """Unpickles as a function of the target and the values."""
    target: Any
    values: dict[str, Any]
    depth: int


class AssignmentQueue:
    def __init__(self, find_error: Callable[[object], str | None]) -> None:
        """`find_error` returns the reason why an optional value cannot be serialized."""
        self._find_error = find_error
        self._structure = deque[_Assignment]()
        self._is_in_structure = False
        self._depth = 0
        self.has_optional_values = False
        self.targets: list[Any] = []
        self.values: list[Any] = []
        self.value_ids: set[int] = set()
        """Identifies the values of variables and attributes, without metadata such as `__name__`."""

    def add(self, setter: Any, target: Any, values: dict[str, Any]) -> None:
        """Queue `setter(target, values)`, which may be split into several calls."""
        if self._depth >= _MAX_DEPTH:
            raise RecursionError(f"functions and classes are nested more than {_MAX_DEPTH} levels deep")
        self._structure.append(_Assignment(setter, target, values, self._depth + 1))

    def drain_after(self, create: Callable[..., object], *args: object) -> Reduced:
        """Return a reduce value that calls `create(*args)` and then performs the queued assignments."""
        if self._is_in_structure:
            return create, args  # The enclosing drain performs them before it pickles any data.
        return create, args, _Drain(self, None), None, None, _discard_state

    def drain(self, on_empty: Callable[[], object]) -> object:
        """Return an object that pickles as all assignments. `on_empty` may add more."""
        return _Drain(self, on_empty)

    def _split(self, assignment: _Assignment, data: list[deque[_Assignment]]) -> Reduced:
        """Move the data of `assignment` to the queues in `data`, and reduce what remains."""
        setter, target, values, self._depth = assignment
        structure, classes = {}, []
        self.targets.append(target)
        for name, value in self._resolve_optional_values(values):
            self.values.append(value)
            if not name.startswith("__"):
                self.value_ids.add(id(value))
            if _is_structure(value):
                structure[name] = value
                continue
            instance_classes = _find_instance_classes(value)
            required = [cls for cls in instance_classes if not is_pickled_by_reference(cls)]
            classes += required
            # Rebuilding an instance may read plain data and class attributes, so those come first.
            is_attribute = isinstance(target, type | Enum)
            priority = (2 if is_attribute else 3) if required else 1 if instance_classes else 0
            data[priority].append(_Assignment(setter, target, {name: value}, self._depth))
        return _assign, (setter, target, structure, *classes)

    def _resolve_optional_values(self, values: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
        for name, value in values.items():
            if type(value) is not OptionalValue:
                yield name, value
                continue
            self.has_optional_values = True
            if js_values.is_js_type(type(value.value)) and js_values.get_module_name(value.value) is None:
                error: str | None = "it is a JavaScript value"
            else:
                error = None if type(value.value) in SCALAR_TYPES else self._find_error(value.value)
            if error is None:
                yield name, value.value
            elif value.description is not None:
                yield name, Placeholder(f"Cannot serialize {value.description} for the worker: {error}")


class _Drain:
    """Pickles as a list of steps. Each step takes the next assignment only when it is pickled itself."""

    def __init__(self, queue: AssignmentQueue, on_empty: Callable[[], object] | None) -> None:
        self._queue = queue
        self._on_empty = on_empty
        self._data = [deque[_Assignment]() for _ in range(4)]
        self._unpickled_step_count = 0

    def __reduce__(self) -> Reduced:
        return list, (), None, self._generate_steps()

    def _generate_steps(self) -> Iterator[object]:
        # The pickler fetches a step before it has pickled the previous one, which may add assignments.
        depth = self._queue._depth
        while self._unpickled_step_count or self._has_assignments():
            self._unpickled_step_count += 1
            yield _Step(self._reduce_step)
        self._queue._is_in_structure, self._queue._depth, self._on_empty = False, depth, None

    def _has_assignments(self) -> bool:
        if not (self._queue._structure or any(self._data)) and self._on_empty is not None:
            self._on_empty()
        return bool(self._queue._structure) or any(self._data)

    def _reduce_step(self) -> Reduced:
        queue = self._queue
        self._unpickled_step_count -= 1
        queue._is_in_structure = bool(queue._structure)
        if queue._structure:
            return queue._split(queue._structure.popleft(), self._data)
        if (assignments := next(filter(None, self._data), None)) is None:
            return tuple, ()
        *arguments, queue._depth = assignments.popleft()
        return _assign, (*arguments,)


class _Step:
    def __init__(self, reduce: Callable[[], Reduced]) -> None:
        self._reduce = reduce

    def __reduce__(self) -> Reduced:
        return self._reduce()


SELF_REDUCING_TYPES = (Invocation, _Drain, _Step)


def get_descriptor_parts(descriptor: Any) -> tuple[type, list[Any]] | None:
    """Return the built-in base and the callables of a `property`, `classmethod` or `staticmethod`."""
    for base, names in _DESCRIPTOR_FIELDS.items():
        if issubclass(type(descriptor), base):
            return base, [vars(base)[name].__get__(descriptor) for name in names]
    return None


_DESCRIPTOR_FIELDS: dict[type, tuple[str, ...]] = {
    property: ("fget", "fset", "fdel"),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
}


def _is_structure(value: object) -> bool:
    """Return True if unpickling `value` runs no method of a class that is pickled by value."""
    pending: list[Any] = [value]
    for current in pending:
        value_type = type(current)
        if value_type in _STRUCTURE_TYPES or issubclass(value_type, type):
            continue
        if value_type is BuiltinFunctionType and type(current.__self__) is ModuleType:
            continue
        if value_type in {tuple, list, dict} and len(pending) + len(current) <= _MAX_STRUCTURE_SIZE:
            if value_type is dict and not SCALAR_TYPES.issuperset(map(type, current)):
                return False
            pending += current.values() if value_type is dict else current
        elif (parts := get_descriptor_parts(current)) is not None:
            pending += parts[1]
        else:
            return False
    return True


def _find_instance_classes(value: object) -> list[type]:
    """Return the classes of the first instances in `value`."""
    classes: list[type] = []
    pending = [value]
    for current in pending:
        cls = type(current)
        if cls in _STRUCTURE_TYPES or issubclass(cls, type) or js_values.is_js_type(cls):
            continue
        if cls not in _CONTAINER_TYPES:
            classes += [] if cls in classes else [cls]
            # Otherwise, what it refers to may not be part of its pickle.
            if is_pickled_by_reference(cls) or overrides_method(
                cls, "__reduce_ex__", "__reduce__", "__getstate__"
            ):
                continue
        if len(pending) < _MAX_SEARCH_SIZE:
            is_sequence = cls is list or cls is tuple
            pending += islice(current if is_sequence else gc.get_referents(current), _MAX_SEARCH_SIZE)  # type: ignore[call-overload]
    return classes


def get_last(*values: object) -> object:
    """As the callable of a reduce value, this unpickles all `values` in order and yields the last one."""
    return values[-1]


def set_attributes(target: object, values: dict[str, Any]) -> None:
    for name, value in values.items():
        object.__setattr__(target, name, value)


def _assign(
    setter: Callable[[Any, Any], object], target: Any, values: dict[str, Any], *_classes: type
) -> None:
    setter(target, values)
    if (record := get_load_record()) is not None:
        record.assignments.append((target, values))


def _discard_state(_value: object, _state: object) -> None:
    """The state is a list of assignments, which ran as it was unpickled."""
