"""`functools.lru_cache` wrappers by value, with their entries."""

import gc
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import Any

from ..assignments import AssignmentQueue, OptionalValue, Reduced, set_attributes

type Entry = tuple[tuple[Any, ...], dict[str, Any], Any]
"""The positional arguments, the keyword arguments and the result of one cached call."""


def reduce_cached_function(queue: AssignmentQueue, wrapper: Any) -> Reduced:
    """An entry that cannot be serialized is omitted, so the worker computes it again."""
    parameters = wrapper.cache_parameters()
    attributes = {name: value for name, value in vars(wrapper).items() if name != "cache_parameters"}
    queue.add(set_attributes, wrapper, attributes)
    if entries := [*_read_entries(wrapper, is_typed=parameters["typed"])]:
        queue.add(_add_entries, wrapper, {"entries": OptionalValue(entries, None)})
    return queue.drain_after(_create_wrapper, wrapper.__wrapped__, parameters, bool(entries))


def get_cache_state(wrapper: Any) -> tuple[int, int]:
    info = wrapper.cache_info()
    return info.misses, info.currsize


def _read_cache(wrapper: Any) -> list[tuple[Any, Any]]:
    """Return the keys and results, oldest first. Only the garbage collector's interface exposes them."""
    info, referents = wrapper.cache_info(), gc.get_referents(wrapper)[1:]
    if info.maxsize is None:
        return [*referents[0].items()]
    links = referents[: 3 * info.currsize]  # A key, a result and the link's type.
    return [*zip(links[::3], links[1::3], strict=True)]


@cache
def _get_keyword_marker() -> object:
    """Return the object that separates positional from keyword arguments in a key."""
    wrapper: Any = cache(dict)
    wrapper(name=None)
    return _read_cache(wrapper)[0][0][0]


def _read_entries(wrapper: Any, *, is_typed: bool) -> Iterator[Entry]:
    marker = _get_keyword_marker()
    for key, result in _read_cache(wrapper):
        parts = key if type(key) is tuple else (key,)
        arg_count = next((index for index, part in enumerate(parts) if part is marker), None)
        if arg_count is None:
            yield parts[: len(parts) // 2] if is_typed else parts, {}, result
            continue
        keywords = parts[arg_count + 1 :]
        if is_typed:  # The type of each argument follows the names and values.
            keywords = keywords[: 2 * (len(keywords) - arg_count) // 3]
        yield parts[:arg_count], dict(zip(keywords[::2], keywords[1::2], strict=True)), result


class _Forwarder(partial[Any]):
    """A wrapper's function cannot be replaced, but the function of a `partial` can."""


def _create_wrapper(function: Callable[..., Any], parameters: dict[str, Any], has_entries: bool) -> Any:
    wrapper = lru_cache(**parameters)(_Forwarder(function) if has_entries else function)
    cache_parameters = wrapper.cache_parameters
    vars(wrapper).clear()
    vars(wrapper)["cache_parameters"] = cache_parameters
    return wrapper


def _add_entries(wrapper: Any, values: dict[str, list[Entry]]) -> None:
    """Fill the cache by calling the wrapper while its function returns the recorded result."""
    forwarder: Any = next(referent for referent in gc.get_referents(wrapper) if type(referent) is _Forwarder)
    state, results = forwarder.__reduce__()[2], list[object]()
    forwarder.__setstate__((lambda *_args, **_kwargs: results[-1], (), None, None))
    for args, kwargs, result in values.get("entries", ()):
        results.append(result)
        wrapper(*args, **kwargs)
    forwarder.__setstate__(state)
