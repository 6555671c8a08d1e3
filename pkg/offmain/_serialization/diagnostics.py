"""Locates the member of a value that cannot be serialized, for the error message."""

import inspect
import reprlib
from annotationlib import Format
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from offmain._errors import SerializationError
from offmain._platform import values

from .callbacks import Callback
from .handles import Shared, Transferable
from .introspection import (
    CachedFunction,
    analyze_code,
    classify_module,
    get_cell_contents,
    get_namespace_module,
    is_pickled_by_reference,
)

MAX_SEARCH_DEPTH = 24

type Part = tuple[str, object]


def iterate_call_parts(
    function: Any, args: tuple[object, ...], kwargs: Mapping[str, object]
) -> Iterator[Part]:
    try:
        parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
        names = [
            parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        ]
    except TypeError, ValueError:
        names = []
    for index, value in enumerate(args):
        yield f"argument {names[index]!r}" if index < len(names) else f"argument {index + 1}", value
    yield from ((f"argument {name!r}", value) for name, value in kwargs.items())
    yield "the function", function


def create_error(
    parts: Iterable[Part], error: BaseException, pack: Callable[[object], object]
) -> SerializationError:
    """Return an error that names the innermost of `parts` and their members for which `pack` raises."""
    steps: list[str] = []
    seen: set[int] = set()
    failing_value: object = None
    while len(steps) < MAX_SEARCH_DEPTH and (failure := _find_failure(parts, pack, seen)) is not None:
        step, failing_value, error = failure
        steps.append(step)
        parts = () if isinstance(error, RecursionError) else _iterate_members(failing_value)
    if not steps:
        return SerializationError(f"A value cannot be serialized: {error}")
    path = "".join(steps[1:]).strip()
    location = f"{steps[0]}, at {path}," if path else steps[0]
    return SerializationError(
        f"{location[0].upper()}{location[1:]} cannot be serialized. "
        f"It has type {_get_type_name(failing_value)}: "
        f"{_describe_cause(failing_value, error)}{_get_hint(failing_value)}"
    )


def _find_failure(
    parts: Iterable[Part], pack: Callable[[object], object], seen: set[int]
) -> tuple[str, object, BaseException] | None:
    for step, value in parts:
        if id(value) not in seen and type(value) not in {str, int, float, bytes}:
            try:
                pack(value)
            except (Exception, SystemExit) as error:
                seen.add(id(value))
                return step, value, error
    return None


def _iterate_members(value: Any) -> Iterator[Part]:
    if values.is_js_type(type(value)) or _is_offmain_object(value):
        return
    if isinstance(value, dict):
        for key, item in value.items():
            yield from ((" a key", key), (f"[{reprlib.repr(key)}]", item))
    elif isinstance(value, list | tuple | set | frozenset | deque):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    elif isinstance(value, FunctionType):
        yield from _iterate_function_state(value)
    elif isinstance(value, MethodType | partial | CachedFunction):
        fields = ("__self__", "__func__", "func", "args", "keywords", "__wrapped__")
        yield from ((f".{name}", getattr(value, name)) for name in fields if hasattr(value, name))
    elif not (isinstance(value, type) and is_pickled_by_reference(value)):
        members = {name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())}
        members |= getattr(value, "__dict__", {})
        yield from ((f".{name}", item) for name, item in members.items() if name not in _IGNORED_ATTRIBUTES)
        yield ".__class__", type(value)


def _iterate_function_state(function: FunctionType) -> Iterator[Part]:
    code, namespace = function.__code__, function.__globals__
    if classify_module(get_namespace_module(namespace)) == "dynamic":
        yield from (
            (f" global {name!r}", namespace[name])
            for name in analyze_code(code).global_names
            if name in namespace
        )
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        yield f" captured variable {name!r}", get_cell_contents(cell)
    yield " defaults", (function.__defaults__, function.__kwdefaults__)


def _is_offmain_object(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "offmain" and not isinstance(value, BaseException)


def _describe_cause(value: object, error: BaseException) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if _is_offmain_object(value) and not isinstance(value, Shared | Transferable | Callback):
        return "it works only on the page"
    if isinstance(error, SystemExit):
        return f"pickling it raised {error!r}"
    return str(error).partition("\n")[0] or type(error).__name__


def _get_type_name(value: object) -> str:
    return (
        f"JavaScript {values.get_tag(value)}" if values.is_js_type(type(value)) else type(value).__qualname__
    )


def _get_hint(value: object) -> str:
    if inspect.isgenerator(value) or inspect.isasyncgen(value):
        return ". Make it a list, or use stream() to receive what a generator yields."
    if values.is_js_type(type(value)):
        return " A worker cannot access the page, so pass plain data and update the page after the await."
    return ""


_IGNORED_ATTRIBUTES = frozenset({"__dict__", "__weakref__", "_abc_impl", "__annotate_func__"})
