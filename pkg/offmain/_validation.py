"""Validates arguments. Each error names the parameter, its value and what is accepted."""

from collections.abc import Callable, Collection, Iterable
from math import inf
from typing import Any

from ._error_message import ApiName, ErrorMessage
from ._priority import PRIORITIES, Priority


def _describe_mismatch(name: str, requirement: str, actual: str, hint: str = "") -> ErrorMessage:
    return ErrorMessage(t"{ApiName(name)} must be {requirement}, not {actual}.{hint}")


def validate_count(name: str, value: Any, *, minimum: int) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        error_type = ValueError if isinstance(value, float) and not value >= minimum else TypeError
        raise error_type(_describe_mismatch(name, "an integer", repr(value)))
    if value < minimum:
        raise ValueError(_describe_mismatch(name, f"at least {minimum}", repr(value)))
    return value


def validate_number(name: str, value: Any, *, positive: bool = False) -> float:
    """Accept a number that is 0 or more, or with `positive` more than 0."""
    if not isinstance(value, int | float) or isinstance(value, bool):
        raise TypeError(_describe_mismatch(name, "a number", repr(value)))
    if not (value > 0 if positive else value >= 0):
        raise ValueError(_describe_mismatch(name, "more than 0" if positive else "0 or more", repr(value)))
    return float(value)


def validate_limit(name: str, value: Any, *, positive: bool = False) -> float | None:
    """Like `validate_number`, but return `None` for `None` and infinity, which both mean no limit."""
    limit = inf if value is None else validate_number(name, value, positive=positive)
    return None if limit == inf else limit


def validate_choice[T](name: str, value: Any, choices: Collection[T]) -> T:
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return choice
    raise ValueError(_describe_mismatch(name, f"one of {', '.join(map(repr, choices))}", repr(value)))


def validate_priority(value: Any) -> Priority:
    return validate_choice("priority", value, PRIORITIES)


def validate_key(name: str, value: Any) -> Any:
    try:
        hash(value)
    except TypeError:
        raise TypeError(
            _describe_mismatch(name, "hashable, such as a string", type(value).__name__)
        ) from None
    return value


def validate_callable(name: str, value: Any) -> Any:
    if not callable(value):
        hint = " Pass the function and then its arguments, without calling it."
        raise TypeError(_describe_mismatch(name, "callable", type(value).__name__, hint))
    return value


def validate_string(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(_describe_mismatch(name, "a string", type(value).__name__))
    return value


def validate_iterable(name: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise TypeError(_describe_mismatch(name, "a list or a tuple", type(value).__name__))
    return tuple(value)


def validate_option_names(names: Iterable[str], known_names: Collection[str]) -> None:
    for name in names:
        if name not in known_names:
            from difflib import get_close_matches  # It is slow to import, and rarely needed.

            hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, known_names, n=1))
            raise TypeError(f"Unknown option {name!r}.{hint}")


def validate_optional[T](validate: Callable[..., T], name: str, value: Any, **bounds: int) -> T | None:
    return None if value is None else validate(name, value, **bounds)
