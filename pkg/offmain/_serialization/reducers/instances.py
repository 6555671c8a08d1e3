"""Instances whose class has hooks that would interfere with the default way of unpickling."""

import copyreg
from collections.abc import Callable
from typing import Any

from ..assignments import Reduced, set_attributes
from ..introspection import get_instance_dict, get_native_base, is_pickled_by_reference, overrides_method

_create_with_constructor = vars(copyreg)["__newobj__"]
_reduce_by_default = vars(object)["__reduce_ex__"]


def choose_reducer(cls: type, protocol: int) -> Callable[[Any], Reduced] | None:
    """Return `None` if the default reduction is right for the instances of `cls`."""
    if overrides_method(cls, "__reduce_ex__", "__reduce__"):
        return None
    # A `__new__` may intern its instances, or require arguments that the class does not provide to `pickle`.
    skips_constructor = (
        overrides_method(cls, "__new__")
        and not overrides_method(cls, "__getnewargs__", "__getnewargs_ex__")
        and (not is_pickled_by_reference(cls) or _requires_arguments(cls))
    )
    # `pickle` looks for `__setstate__` on the empty instance, and restores slots by assignment.
    skips_hooks = overrides_method(cls, "__getattr__", "__getattribute__", "__setattr__") and not (
        hasattr(cls, "__setstate__")
    )
    if not (skips_constructor or skips_hooks):
        return None

    def reduce(value: Any) -> Reduced:
        create, *rest = _reduce_by_default(value, protocol)
        if skips_constructor and create is _create_with_constructor:
            create = create_instance
        return (create, *(*rest, None, None, None)[:4], _set_state if skips_hooks else None)

    return reduce


def _requires_arguments(cls: type) -> bool:
    code = getattr(cls.__new__, "__code__", None)
    return code is not None and code.co_argcount - len(cls.__new__.__defaults__ or ()) > 1


def create_instance(cls: type, *native_args: object) -> object:
    base: Any = get_native_base(cls)
    return base.__new__(cls, *native_args)


def _set_state(value: object, state: Any) -> None:
    attributes, slot_values = state if type(state) is tuple else (state, None)
    get_instance_dict(value).update(attributes or {})
    set_attributes(value, slot_values or {})
