"""Exceptions with their attributes, chain and traceback, whatever their constructor takes."""

import copyreg
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

from ..assignments import set_attributes
from ..introspection import get_native_base, get_slot_values
from .tracebacks import Frame, extract_frames, rebuild_traceback

_PICKLE_METHODS = ("__reduce_ex__", "__reduce__", "__setstate__")


def reduce_exception(error: BaseException, protocol: int) -> Any:
    cls = type(error)
    attributes = dict(vars(error))
    if _has_custom_pickling(cls):
        reducer = copyreg.dispatch_table.get(cls)
        reduced: Any = error.__reduce_ex__(protocol) if reducer is None else reducer(error)
        if isinstance(reduced, str):
            return reduced
        create, args, custom_state = (*reduced, None)[:3]
        attributes = {name: attributes[name] for name in attributes.keys() & {"__notes__"}}
    else:
        is_group = isinstance(error, BaseExceptionGroup)
        native_args = (error.message, error.exceptions) if is_group else error.__reduce__()[1]  # type: ignore[attr-defined]
        create, args, custom_state = _create_exception, (cls, native_args, error.args), None
        attributes |= _get_native_fields(error) | get_slot_values(error)
    attributes |= {
        name: getattr(error, name) for name in ("__cause__", "__context__", "__suppress_context__")
    }
    return create, args, (custom_state, attributes, extract_frames(error)), None, None, _set_state


def _has_custom_pickling(cls: type) -> bool:
    """Return True unless a built-in exception class defines both the layout and the pickling of `cls`."""
    owners = [next(base for base in cls.__mro__ if name in vars(base)) for name in _PICKLE_METHODS]
    return (
        cls in copyreg.dispatch_table
        or cls.__module__.startswith("pyodide")
        or any(owner.__module__ != "builtins" for owner in (*owners, get_native_base(cls)))
    )


def _get_native_fields(error: BaseException) -> dict[str, Any]:
    """An unset field reads as `None`. `AttributeError.obj` is omitted, as `pickle` omits it."""
    return {
        name: value
        for base in type(error).__mro__
        if base.__module__ == "builtins" and base not in {BaseException, BaseExceptionGroup}
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType) and (base, name) != (AttributeError, "obj")
        if (value := member.__get__(error)) is not None
    }


def _create_exception(cls: type[BaseException], native_args: tuple[Any, ...], args: tuple[Any, ...]) -> Any:
    """Call only the built-in base's constructor: a subclass's may not accept what it stored in `args`."""
    base: Any = get_native_base(cls)
    error = base.__new__(cls, *native_args)
    with suppress(TypeError):
        base.__init__(error, *native_args)
    object.__setattr__(error, "args", args)
    return error


def _set_state(error: BaseException, state: tuple[Any, dict[str, Any], list[Frame]]) -> None:
    custom_state, attributes, frames = state
    if custom_state is not None:
        error.__setstate__(custom_state)
    set_attributes(error, attributes)
    error.with_traceback(rebuild_traceback(frames))
