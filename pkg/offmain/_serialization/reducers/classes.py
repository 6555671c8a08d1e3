"""Classes, enum members and descriptors by value.

A class is created empty, without calling its metaclass or `__init_subclass__`, and then receives the
attributes that it has on the sender. It has a token, so that it is created once in each interpreter.
"""

import abc
import gc
import sys
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from enum import Enum, Flag
from functools import lru_cache, partial
from types import GetSetDescriptorType, MemberDescriptorType, SimpleNamespace
from typing import Any

from offmain._serialization import identity

from ..assignments import AssignmentQueue, Invocation, Reduced, get_descriptor_parts, set_attributes
from ..introspection import (
    get_instance_dict,
    get_native_base,
    get_slot_values,
    is_native_type,
    is_pickled_by_reference,
)
from ..overlay import AttributeWriter, get_load_record, mark_external
from .instances import create_instance

_abc: Any = sys.modules["_abc"]

AbcState = type(vars(abc.ABC)["_abc_impl"])


def reduce_class(queue: AssignmentQueue, cls: type) -> Reduced:
    attributes = get_instance_dict(cls).copy()
    layout_names = [
        name
        for name, value in attributes.items()
        if type(value) in {MemberDescriptorType, GetSetDescriptorType}
        and (value.__objclass__, value.__name__) == (cls, name)
    ]
    writer = Invocation(AttributeWriter, cls, [*attributes], layout_names)
    for name in layout_names:
        del attributes[name]
    if issubclass(cls, Flag) and "_value2member_map_" in attributes:
        members = {member._value_: member for member in attributes["_member_map_"].values()}
        attributes["_value2member_map_"] = Invocation(_merge_flag_values, cls, members)
    if attributes.get("__pydantic_parent_namespace__") and attributes.get("__pydantic_complete__"):
        attributes["__pydantic_parent_namespace__"] = None  # The locals of the defining function.
    queue.add(writer, cls, attributes)
    if abstract_bases := _index_abc_registrations(abc.get_cache_token()).get(id(cls)):
        queue.add(_register_with_bases, cls, {"bases": set(abstract_bases)})
    namespace = {"__qualname__": cls.__qualname__, "__module__": attributes.get("__module__")}
    if "__slots__" in attributes:
        slots = attributes["__slots__"]
        namespace["__slots__"] = slots if type(slots) is str else tuple(slots)
    token = get_class_token(cls)
    return queue.drain_after(_get_or_create_class, token, type(cls), cls.__name__, cls.__bases__, namespace)


def get_class_token(cls: type) -> bytes:
    return identity.get_token(cls, _get_signature(cls))


def _get_signature(cls: type) -> Hashable:
    """Return what is fixed when the receiver creates the class."""
    return cls.__name__, cls.__qualname__, *map(id, (type(cls), *cls.__bases__))


def _get_or_create_class(
    token: bytes, metaclass: type, name: str, bases: tuple[type, ...], namespace: dict[str, Any]
) -> type:
    def create_class() -> type:
        with _disable_subclass_hooks(bases):
            cls: type = type.__new__(metaclass, name, bases, namespace)
        if isinstance(cls, abc.ABCMeta):
            type.__setattr__(cls, "_abc_impl", _create_abc_state([]))
        return cls

    return identity.get_or_create(token, create_class, _get_signature)


@contextmanager
def _disable_subclass_hooks(bases: tuple[type, ...]) -> Iterator[None]:
    hooks = [
        (ancestor, vars(ancestor)["__init_subclass__"])
        for base in bases
        for ancestor in base.__mro__
        if not is_native_type(ancestor) and "__init_subclass__" in vars(ancestor)
    ]
    for ancestor, _ in hooks:
        type.__setattr__(ancestor, "__init_subclass__", vars(object)["__init_subclass__"])
    try:
        yield
    finally:
        for ancestor, hook in hooks:
            type.__setattr__(ancestor, "__init_subclass__", hook)


def add_subclasses(queue: AssignmentQueue, cls: type) -> None:
    queue.add(_order_subclasses, cls, {"subclasses": tuple(type.__subclasses__(cls))})


def _order_subclasses(cls: type, values: dict[str, tuple[type, ...]]) -> None:
    get_subclasses, expected = partial(type.__subclasses__, cls), [*values.get("subclasses", ())]
    if not values:
        return
    if get_subclasses() != expected:
        gc.collect()  # An earlier task's subclasses are listed until they are collected.
        for subclass in expected:
            type.__setattr__(subclass, "__bases__", subclass.__bases__)  # This moves it to the end.
    if (record := get_load_record()) is not None:
        record.probes.append((get_subclasses, get_subclasses()))


# Abstract base classes


def get_abc_registry(state: object) -> list[type]:
    references = _abc._get_dump(SimpleNamespace(_abc_impl=state))[0]
    return sorted(filter(None, (reference() for reference in references)), key=id)


def reduce_abc_state(state: object) -> Reduced:
    return _create_abc_state, (get_abc_registry(state),)


def _create_abc_state(registry: list[type]) -> object:
    holder = abc.ABCMeta("holder", (), {})
    for cls in registry:
        holder.register(cls)
    return vars(holder)["_abc_impl"]


@lru_cache(1)
def _index_abc_registrations(_cache_token: object) -> dict[int, list[type]]:
    """Return the importable abstract base classes that each class is registered with, by the class's id."""
    index: dict[int, list[type]] = {}
    classes: list[type] = [object]
    for cls in classes:
        subclasses: list[type] = type.__subclasses__(cls)
        classes += [subclass for subclass in subclasses if subclass.__base__ is cls]
        if isinstance(cls, abc.ABCMeta) and (state := vars(cls).get("_abc_impl")) is not None:
            for registered in get_abc_registry(state):
                if not is_pickled_by_reference(registered) and is_pickled_by_reference(cls):
                    index.setdefault(id(registered), []).append(cls)
    return index


def _register_with_bases(cls: type, values: dict[str, set[abc.ABCMeta]]) -> None:
    for base in values.get("bases", ()):
        base.register(cls)


# Enum members


def is_named_member(member: Enum) -> bool:
    """Return False for a combination of flags, and for a member that `_missing_` created."""
    return vars(type(member)).get("_member_map_", {}).get(vars(member).get("_name_")) is member


def reduce_member(queue: AssignmentQueue, member: Enum) -> Reduced:
    """The member is rebuilt from its state, so its class's `__new__` and `__init__` do not run again."""
    attributes = {name: value for name, value in vars(member).items() if name != "_inverted_"}
    queue.add(Invocation(AttributeWriter, member, [*attributes], ()), member, attributes)
    if slot_values := get_slot_values(member):
        queue.add(set_attributes, member, slot_values)
    base: Any = get_native_base(type(member))
    if hasattr(base, "__getnewargs__"):
        native_args = base.__getnewargs__(member)
    else:
        native_args = () if base is object else base.__reduce__(member)[1]
    name = member._name_ if is_named_member(member) else None
    return queue.drain_after(_get_or_create_member, type(member), name, native_args)


def get_member(cls: type[Enum], name: str) -> Enum:
    return cls._member_map_[name]


def _get_or_create_member(cls: type[Enum], name: str | None, native_args: tuple[Any, ...]) -> object:
    member = vars(cls).get("_member_map_", {}).get(name)
    return create_instance(cls, *native_args) if member is None else member


def _merge_flag_values(cls: type[Flag], members: dict[int, Flag]) -> object:
    """Combinations of flags compare by identity, so the table that caches them outlives each task."""
    table = vars(cls).get("_value2member_map_", {})
    table.update(members)
    return mark_external(table)


# Descriptors


def reduce_descriptor(queue: AssignmentQueue, descriptor: Any) -> Reduced:
    """Reduce a `property`, `classmethod` or `staticmethod`, or an instance of a subclass of one."""
    base, args = get_descriptor_parts(descriptor) or (object, [])
    attributes = get_slot_values(descriptor)
    if type(descriptor).__dictoffset__:
        attributes["__dict__"] = get_instance_dict(descriptor)
    queue.add(set_attributes, descriptor, attributes)
    if base is property:
        args.append(descriptor.__doc__)
    return queue.drain_after(_create_descriptor, type(descriptor), base, *args)


def _create_descriptor(cls: type, base: Any, *args: object) -> object:
    descriptor = base.__new__(cls)
    base.__init__(descriptor, *args)
    return descriptor
