"""The part of a task's state that is stored in objects which all tasks of a worker share.

A worker has one copy of each of the page's classes, so that `isinstance` holds for shared values and for the
initializer's objects. Each task can still see its own version of the class attributes, of `sys.modules` and
of the globals that the page assigned in a module: they belong to an overlay, and one overlay is active at a
time. Activating an overlay writes its version into the shared objects.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from operator import is_
from typing import Any

from .introspection import MISSING, get_instance_dict

type Attributes = dict[str, Any]
type Probe = tuple[Callable[[], object], object]
"""A function, and the value that it returns while some state is unchanged."""

_set_class_doc = vars(type)["__doc__"].__set__


class LoadRecord:
    """What unpickling a definition created, from which its guard is built."""

    def __init__(self) -> None:
        self.assignments: list[tuple[Any, Attributes]] = []
        self.external_values: list[Any] = []
        """Objects that the definition refers to but does not own, such as shared values."""
        self.probes: list[Probe] = []


class Overlay:
    def __init__(self) -> None:
        self.attributes: dict[int, tuple[Any, Attributes]] = {}
        """The complete attributes of each class, enum member and sentinel, by the id of that object."""
        self.bindings: dict[tuple[int, str], tuple[Any, str, object]] = {}
        """Single entries of `sys.modules`, of a module or of a module's class: owner, name and value."""
        self.record: LoadRecord | None = None
        self.is_in_use = False
        """Whether a task has started with this overlay and has not ended."""
        self.is_extended = False
        """Whether a task has added to it or changed it since it was loaded."""
        self._displaced: list[tuple[Any, str, object]] = []

    def activate(self) -> None:
        previous = overlays.active
        if previous is not self:
            if previous is not None:
                previous._deactivate()
            overlays.active = self
            self.write()

    def deactivate(self) -> None:
        if overlays.active is self:
            self._deactivate()
            overlays.active = None

    def write(self) -> None:
        """Store this overlay's values in the shared objects."""
        self._unbind()
        for target, attributes in self.attributes.values():
            _replace_attributes(target, attributes)
        for owner, name, value in self.bindings.values():
            self._displace(owner, name, value)

    def bind(self, owner: Any, name: str, value: object) -> None:
        """Set `name` in `owner` while this overlay is active, unless it is set already."""
        key = (id(owner), name)
        if key not in self.bindings and key not in overlays.pinned_keys:
            self.bindings[key], self.is_extended = (owner, name, value), True
            self._displace(owner, name, value)

    def list_binding_lookups(self) -> list[tuple[Attributes, list[str]]]:
        return [(_get_entries(owner), [name]) for owner, name, _ in self.bindings.values()]

    def pin(self) -> None:
        """Make the current values permanent: no later overlay changes them."""
        overlays.pinned_targets |= {key: target for key, (target, _) in self.attributes.items()}
        overlays.pinned_keys |= self.bindings.keys()
        self.attributes, self.bindings, self._displaced = {}, {}, []

    def _deactivate(self) -> None:
        if self.is_in_use:
            self.is_extended = True
            self.attributes = {
                key: (target, get_instance_dict(target).copy())
                for key, (target, _) in self.attributes.items()
            }
            self.bindings = {
                key: (owner, name, _get_entries(owner).get(name, MISSING))
                for key, (owner, name, _) in self.bindings.items()
            }
        self._unbind()

    def _displace(self, owner: Any, name: str, value: object) -> None:
        self._displaced.append((owner, name, _get_entries(owner).get(name, MISSING)))
        _write_binding(owner, name, value)

    def _unbind(self) -> None:
        while self._displaced:
            _write_binding(*self._displaced.pop())


class _Overlays:
    def __init__(self) -> None:
        self.active: Overlay | None = None
        """Always `None` on the page."""
        self.written_ids: dict[tuple[int, str], int] = {}
        """The id of the value that an overlay last stored, by the id of a namespace and a name."""
        self.pinned_targets: dict[int, Any] = {}
        self.pinned_keys: set[tuple[int, str]] = set()
        self.initializer_attributes: dict[int, tuple[Any, set[str]]] = {}
        """The attribute names of each class that belong to the worker, because its initializer set them."""


overlays = _Overlays()


def get_load_record() -> LoadRecord | None:
    return None if overlays.active is None else overlays.active.record


def mark_external[T](value: T) -> T:
    """Exclude `value` from the guard of the definition that is being loaded."""
    if (record := get_load_record()) is not None:
        record.external_values.append(value)
    return value


class AttributeWriter:
    """Fills in the attributes of a class or an enum member, over several steps of unpickling.

    It does nothing if the active overlay has attributes for `target` already, so that a value which was
    serialized earlier, such as a shared value, cannot replace the task's version of a class.
    """

    def __init__(self, target: Any, names: Iterable[str], preserved_names: Iterable[str]) -> None:
        overlay, current = overlays.active, get_instance_dict(target)
        self._attributes: Attributes | None = None
        if id(target) in overlays.pinned_targets or (
            overlay is not None and id(target) in overlay.attributes
        ):
            return
        self._attributes = dict.fromkeys(names, MISSING)
        self._pending_names = self._attributes.keys() - preserved_names
        self._attributes |= {name: current.get(name, MISSING) for name in preserved_names}
        if overlay is not None:
            overlay.attributes[id(target)], overlay.is_extended = (target, self._attributes), True

    def __call__(self, target: Any, values: Attributes) -> None:
        if self._attributes is not None:
            self._attributes |= values
            self._pending_names -= values.keys()
            if self._pending_names:
                _update_attributes(target, values)
            else:
                _replace_attributes(target, self._attributes)


def _write_binding(owner: Any, name: str, value: object) -> None:
    overlays.written_ids[id(_get_entries(owner)), name] = id(value)
    _set_entry(owner, name, value)


def _update_attributes(target: Any, attributes: Mapping[str, Any]) -> None:
    current, (_, own_names) = (
        get_instance_dict(target),
        overlays.initializer_attributes.get(id(target), (0, ())),
    )
    for name, value in attributes.items():
        if current.get(name, MISSING) is not value and name not in own_names:
            _set_entry(target, name, value)


def _replace_attributes(target: Any, attributes: Attributes) -> None:
    current = get_instance_dict(target)
    if [*current] == [*attributes] and all(map(is_, current.values(), attributes.values(), strict=True)):
        return
    _update_attributes(target, dict.fromkeys(current.keys() - attributes.keys(), MISSING) | attributes)
    for name in attributes:  # This restores the order. Every value stays the same, so no cache is affected.
        if name in current:
            current[name] = current.pop(name)


def _get_entries(owner: Any) -> Attributes:
    return owner if type(owner) is dict else get_instance_dict(owner)


def _set_entry(owner: Any, name: str, value: object) -> None:
    """Set or, for `MISSING`, delete an entry, without running a hook of `owner` or of its metaclass."""
    entries = _get_entries(owner)
    if value is MISSING and name not in entries:
        return
    is_class = isinstance(owner, type)
    if is_class and not _is_intercepted(type(owner), name):
        type.__delattr__(owner, name) if value is MISSING else type.__setattr__(owner, name, value)
        return
    _previous = entries.pop(name) if value is MISSING else entries.get(name)  # The type cache borrows it.
    if value is not MISSING:
        entries[name] = value
    if is_class:
        _set_class_doc(owner, entries.get("__doc__"))  # This invalidates the type cache.


def _is_intercepted(metaclass: type, name: str) -> bool:
    """Return True if assigning `name` on a class would call a data descriptor of its metaclass."""
    if name == "__abstractmethods__":
        return False  # Its descriptor sets the flag that forbids instantiation.
    return any(inspect.isdatadescriptor(vars(base)[name]) for base in metaclass.__mro__ if name in vars(base))
