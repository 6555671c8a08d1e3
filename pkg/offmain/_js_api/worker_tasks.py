"""The functions that workers run for the JavaScript API. They take and return `Encoded` values.

Each converts the user's exceptions, and raises the result outside its `except` block. It then has no
`__context__`, whose class the page would have to import.
"""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from inspect import Parameter, isawaitable, signature
from typing import Any

from offmain._serialization.definitions.cache import ConstantRoot
from offmain._serialization.overlay import mark_external
from offmain._worker.cancellation.safe_points import interruptible

from .errors import convert_exception, create_unknown_kind_error
from .function_registry import (
    CallableType,
    Function,
    functions,
    get_callable_type,
    import_modules,
    list_methods,
)
from .json_codec import Encoded, decode, encode

type Converter = Callable[[Any], object]

_default_calls: dict[int, tuple[Function, Function]] = {}
"""A function and its call without arguments, by its id. A callable need not be hashable."""


async def initialize_worker(
    sources: Mapping[str, bytes], imports: Iterable[str], initializer: tuple[str, Encoded] | None
) -> None:
    """The pool's initializer. It runs again when a file of an imported module changes."""
    import_modules(sources, imports)
    if initializer is not None:
        kind, payload = initializer
        if kind not in functions:
            raise create_unknown_kind_error(kind, functions)
        if isawaitable(result := _bind_arguments(functions[kind], decode(payload))()):
            await result


def list_callable_types() -> dict[str, CallableType]:
    return {kind: get_callable_type(function) for kind, function in functions.items()}


@dataclass(frozen=True, slots=True)
class EntryPoint(ConstantRoot):
    """Unpickles as a function that calls `kind` with a payload, or with one item of a map.

    Unlike a `partial`, it is sent once, and is not checked for changes between any two tasks or items.
    """

    kind: str
    takes_item: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_entry_point, (self.kind, self.takes_item)


get_entry_point = cache(EntryPoint)


def _load_entry_point(kind: str, takes_item: bool) -> object:
    function = functions[kind]

    @interruptible
    def call_with_item(item: Encoded) -> Any:
        """Unlike a payload, an item that is a number needs no parsing."""
        try:
            result = function(item if type(item) is int else decode(item))
            return _await_result(result, encode) if hasattr(type(result), "__await__") else encode(result)
        except Exception as error:
            failure = convert_exception(error)
        raise failure

    return mark_external(call_with_item if takes_item else _wrap_function(function, encode))


def call_for_sharing(kind: str, payload: Encoded) -> Any:
    return _wrap_function(functions[kind], lambda result: result)(payload)


def call_with_items(kind: str, items: list[Encoded]) -> Any:
    """The function of a coalescer."""
    return _wrap_function(lambda: functions[kind]([*map(decode, items)]), encode)("[]")


def start_stream(kind: str, payload: Encoded) -> Any:
    return _wrap_function(functions[kind], _encode_items)(payload)


def create_actor(kind: str, payload: Encoded) -> Any:
    return _wrap_function(functions[kind], ActorAdapter)(payload)


class ActorAdapter:
    """The object that an actor's worker holds. It exposes only the public methods of `instance`."""

    def __init__(self, instance: object) -> None:
        self._methods = list_methods(instance)
        self._calls = {name: _wrap_function(method, encode) for name, method in self._methods.items()}

    def list_callable_types(self) -> dict[str, CallableType]:
        return {name: get_callable_type(method) for name, method in self._methods.items()}

    def call(self, name: str, payload: Encoded) -> Any:
        return self._calls[name](payload)

    def start_stream(self, name: str, payload: Encoded) -> Any:
        return _wrap_function(self._methods[name], _encode_items)(payload)


def _wrap_function(function: Function, convert: Converter) -> Callable[[Encoded], Any]:
    @interruptible
    def call_with_payload(payload: Encoded) -> Any:
        """Return `convert` of the call's result, or an awaitable for that."""
        try:
            args = decode(payload)
            result = function(*args) if type(args) is list else _bind_arguments(function, args)()
            return _await_result(result, convert) if hasattr(type(result), "__await__") else convert(result)
        except Exception as error:
            failure = convert_exception(error)
        raise failure

    return call_with_payload


@interruptible
async def _await_result(result: Awaitable[object], convert: Converter) -> object:
    try:
        return convert(await result)
    except Exception as error:
        failure = convert_exception(error)
    raise failure


def _bind_arguments(function: Function, arguments: Any) -> Function:
    """`arguments` is a list, a dict with `args` and `kwargs`, or None for a call that gives none."""
    if arguments is None:
        if id(function) not in _default_calls:
            _default_calls[id(function)] = (
                function,
                partial(function, None) if _has_required_parameter(function) else function,
            )
        return _default_calls[id(function)][1]
    if type(arguments) is list:
        return partial(function, *arguments)
    return partial(function, *arguments["args"], **arguments["kwargs"])


def _has_required_parameter(function: Function) -> bool:
    try:
        first = next(iter(signature(function).parameters.values()))
    except ValueError, StopIteration:
        return False
    return first.kind <= Parameter.POSITIONAL_OR_KEYWORD and first.default is Parameter.empty


def _encode_items(items: object) -> Iterator[Encoded] | AsyncIterator[Encoded]:
    if isinstance(items, AsyncIterable):
        return _encode_async_items(aiter(items))
    if isinstance(items, Iterable):
        return _encode_sync_items(iter(items))
    raise TypeError(f"stream() needs a generator or another iterable, not {type(items).__qualname__}.")


@interruptible
def _encode_sync_items(items: Iterator[object]) -> Iterator[Encoded]:
    try:
        try:
            for item in items:
                yield encode(item)
            return
        finally:
            if hasattr(items, "close"):
                items.close()
    except Exception as error:
        failure = convert_exception(error)
    raise failure


@interruptible
async def _encode_async_items(items: AsyncIterator[object]) -> AsyncIterator[Encoded]:
    try:
        try:
            async for item in items:
                yield encode(item)
            return
        finally:
            if hasattr(items, "aclose"):
                await items.aclose()
    except Exception as error:
        failure = convert_exception(error)
    raise failure
