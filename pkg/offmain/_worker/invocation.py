"""The entry points through which handlers call user code. A cancellation may be raised below each."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any

from .cancellation.safe_points import interruptible

type Function = Callable[..., Any]
type AnyIterator = Iterator[Any] | AsyncIterator[Any]


@interruptible
def invoke(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


@interruptible
async def await_result(result: Awaitable[Any]) -> Any:
    return await result


@interruptible
def invoke_for_each(function: Function, items: Iterable[Any], results: list[Any], unpack: bool) -> None:
    """Append `function(item)`, or with `unpack` `function(*item)`, to `results` for each of `items`.

    A test in the loop would slow a tiny function by a third, so the caller ends it by truncating the list
    behind `items`. Unlike a comprehension, the loop keeps the earlier results if an item raises.
    """
    if unpack:
        for item in items:
            results.append(function(*item))  # noqa: PERF401
    else:
        # On one line, the store of `item` and the load of `results` compile to one instruction.
        for item in items: results.append(function(item))  # noqa: E701, PERF401  # fmt: skip


@interruptible
async def advance_iterator(items: AnyIterator, consume: Callable[[Any], bool]) -> bool:
    """Pass each of `items` to `consume` until that returns False. Return True if `items` is exhausted."""
    if isinstance(items, AsyncIterator):
        async for item in items:
            if not consume(item):
                return False
        return True
    for item in items:  # noqa: SIM110
        if not consume(item):
            return False
    return True
