"""Letting `marshal`, which rejects subclasses of containers, serialize shared values."""

import marshal
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import cache, wraps
from typing import Any


def _retry_with_copy(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def marshal_value(value: object, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return function(value, *args, **kwargs)
        except ValueError:
            with suppress(Exception):
                return function(deepcopy(value), *args, **kwargs)
            raise

    return marshal_value


@cache
def install_marshal_fallback() -> None:
    for name in ("dump", "dumps"):
        setattr(marshal, name, _retry_with_copy(getattr(marshal, name)))
