"""A definition as loaded in a worker: the functions, globals, class attributes and settings of one task."""

import marshal
import pickle
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from time import monotonic
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple, override

from offmain._platform.ffi import Js

from ..introspection import CachedFunction
from ..overlay import LoadRecord, Overlay, overlays
from ..packet import PICKLE_MARK, InlineCall, Packed, Packet, unpack
from ..part_decoder import argument_parts
from ..random_streams import seed_generators
from ..reducers.cached_functions import get_cache_state
from ..settings import Settings
from ..worker_settings import worker_settings
from .identity_guard import IdentityGuard
from .initializer_globals import initializer_globals

type Link = tuple[int, int]
"""The index of a definition among those that extend one another, and an index into its pickle's memo."""

MAX_ITEM_REFERENCES = 256
"""How much mutable state is compared between any two items of a map."""
_MAX_CHECK_TIME_RATIO = 0.2
_NO_KEYWORDS: dict[str, Any] = {}


class Header(NamedTuple):
    """A definition is four pickles: its base's id, the settings, `(roots, assignments)`, and this."""

    generators: list[Any]
    is_reusable: bool
    """Whether more than one task may use it."""
    is_private: bool
    """Whether it belongs to a single call or map."""
    has_stores: bool
    is_read_only: bool
    uses_only_builtins: bool
    may_change_settings: bool


class DefinitionInstance(Overlay):
    """One task uses it at a time. The next task may use it only if `is_unchanged` holds."""

    def __init__(self, packets: Sequence[Packet]) -> None:
        """`packets` has a definition, followed by those that extend it."""
        super().__init__()
        self.roots: list[Any] = []
        self.generators: list[Any] = []
        self.has_loaded_links = False
        """Whether the last payload refers to objects that belong to this instance."""
        self.has_stores = self.may_change_settings = False
        self._is_read_only = self.uses_only_builtins = True
        self.settings: Settings = {}
        self._suspended_settings: Settings | None = None
        self._unpicklers: list[pickle.Unpickler] = []
        self._memos: dict[int, dict[int, Any]] = {}
        self._record = self.record = LoadRecord()
        self.activate()
        try:
            for packet in packets:
                self._load_layer(packet)
        finally:
            self.record = None
        self.main_namespaces = [
            target
            for target in {id(target): target for target, _ in self._record.assignments}.values()
            if type(target) is dict and target.get("__name__") == "__main__"
        ]
        initializer_globals.copy_into(self.main_namespaces)
        self._initial_attributes, self._initial_bindings = self.attributes.copy(), self.bindings.copy()
        self.is_extended = False
        self.guard: IdentityGuard | None = None
        self._cache_states: list[tuple[Any, object]] = []
        self._next_check_time = 0.0
        self._has_checked_item = False
        if self.is_reusable:
            self._create_guard()

    def _load_layer(self, packet: Packet) -> None:
        with packet.open() as unpickler:
            unpickler.persistent_load = self.get_linked  # type: ignore[method-assign]
            unpickler.load()
            settings = unpickler.load()
            self.settings = self.settings or settings
            worker_settings.start_task(self.settings)  # A module may read them when it is imported.
            roots, _ = unpickler.load()
            header = Header(*unpickler.load())
        del unpickler.persistent_load
        self._unpicklers.append(unpickler)
        self.roots += roots
        self.generators += header.generators
        self.is_reusable, self.is_private = header.is_reusable, header.is_private
        self.has_stores |= header.has_stores
        self._is_read_only &= header.is_read_only
        self.uses_only_builtins &= header.uses_only_builtins
        self.may_change_settings |= header.may_change_settings

    def load_call(
        self, packed: Packed | InlineCall, extra: Js
    ) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        """Return the function, or an actor's method name, and its arguments.

        In the payload, a callee of `None` means the first root. A tuple has the cell contents and defaults
        of a closure whose template is the first root.
        """
        if isinstance(packed, str):
            return self.roots[0], (packed,), _NO_KEYWORDS
        if isinstance(packed, list):
            callee, args, kwargs, stream_numbers = packed
        elif type(packed) is bytes and packed[0] != PICKLE_MARK:
            callee, args, kwargs, stream_numbers = marshal.loads(packed)
        else:
            (callee, args, kwargs), stream_numbers = self.load_payload(packet := unpack(packed, extra))
            packet.recycle()
        if stream_numbers:
            seed_generators(self.generators, stream_numbers, 0)
        if callee is None:
            return self.roots[0], args, kwargs
        if type(callee) is tuple:
            template, (contents, defaults, keyword_defaults) = self.roots[0], callee
            cells = (*map(CellType, contents),)
            callee = FunctionType(
                template.__code__, template.__globals__, None, defaults, cells, keyword_defaults
            )
        return callee, args, kwargs

    def load_payload(self, packet: Packet) -> tuple[Any, tuple[int, ...]]:
        """Return the payload, and the task's stream number for each generator."""
        self.has_loaded_links = False
        if self.uses_only_builtins:
            worker_settings.start_task(self.settings)  # The payload may bring any code.
        with packet.open() as unpickler:
            unpickler.persistent_load = self.get_linked  # type: ignore[method-assign]
            if type(payload := unpickler.load()) is not int:
                return payload, unpickler.load() if self.generators else ()
        with argument_parts.take_decoder(payload).open(packet) as unpickler:
            unpickler.load()  # The argument's id, again.
            return unpickler.load(), unpickler.load() if self.generators else ()

    def get_linked(self, link: Link) -> object:
        layer_index, index = link
        if (memo := self._memos.get(layer_index)) is None:
            memo = self._memos[layer_index] = self._unpicklers[layer_index].memo.copy()
        return self.record_link(memo[index])

    def record_link(self, value: object) -> object:
        self.has_loaded_links |= not isinstance(value, type | str)
        return value

    # Reuse

    def _create_guard(self) -> None:
        assignments = self._record.assignments
        targets = [target for target, _ in assignments if target is not None]
        wrappers = [target for target in targets if type(target) is CachedFunction]
        self._cache_states = [(wrapper, get_cache_state(wrapper)) for wrapper in wrappers]
        values = [value for _, assigned in assignments for value in assigned.values()]
        guard = self._watch([*values, *self.roots], targets)
        if self._has_assignable_state() or self.attributes or guard.has_mutable_values or wrappers:
            self.guard = guard

    def _has_assignable_state(self) -> bool:
        has_overrides = any(owner is not sys.modules for owner, _, _ in self.bindings.values())
        return self.has_stores or has_overrides or bool(self._record.probes)

    @cached_property
    def _item_guard(self) -> IdentityGuard:
        """A cheaper guard, for the state that the items of a map are likely to change."""
        targets, values = [], [*self.roots]
        for target, assigned in self._record.assignments:
            targets += [] if target is None else [vars(target) if type(target) is FunctionType else target]
            is_class = isinstance(target, type)
            values += [
                value for name, value in assigned.items() if not (is_class and name[0] == name[-1] == "_")
            ]
        return self._watch(values, targets, max_references=MAX_ITEM_REFERENCES)

    def _watch(self, values: list[Any], targets: list[Any], **options: Any) -> IdentityGuard:
        ignored = [*self._record.external_values, *initializer_globals.values.values()]
        ignored += [state[0] for state in self.generators]
        # A module is the worker's own, apart from the entries in `bindings`.
        watched = [
            vars(target) if type(target) is CachedFunction else target
            for target in targets
            if id(target) in self.attributes or not isinstance(target, type | ModuleType)
        ]
        watched += [target for target, _ in self.attributes.values()]
        return IdentityGuard(
            values,
            watched,
            lookups=self.list_binding_lookups(),
            probes=self._record.probes,
            ignored=ignored,
            **options,
        )

    def is_unchanged(self) -> bool:
        """Activate it, undo the last task's changes to shared objects, and check the rest of its state."""
        if self.is_extended:
            self.attributes, self.bindings = self._initial_attributes.copy(), self._initial_bindings.copy()
            self.is_extended, self._suspended_settings = False, None
            self.write() if overlays.active is self else self.activate()
        else:
            self.activate()
        if self.guard is None:
            return True
        if any(get_cache_state(wrapper) != state for wrapper, state in self._cache_states):
            return False
        # A map's state may be large, so checking all of it is limited to a share of the time.
        start_time = monotonic() if self.is_private else 0.0
        guard = self._item_guard if start_time < self._next_check_time else self.guard
        # Encoding a result caches `__slotnames__` in its class, which rewriting the class undoes.
        is_valid = guard.is_valid() or (self.write() or guard.is_valid())  # type: ignore[func-returns-value]
        if self.is_private and guard is self.guard:
            self._next_check_time = start_time + (monotonic() - start_time) / _MAX_CHECK_TIME_RATIO
        return is_valid

    def needs_item_isolation(self) -> bool:
        """Return True if one item of a map could affect the next. Call it before the first item."""
        if self.generators or self.may_change_settings:
            return True
        # Reading can change an object too, such as an iterator, so the first item is always checked.
        if self.guard is None or (
            self._is_read_only and self._has_checked_item and not self._has_lazy_values()
        ):
            return False
        return self._item_guard.has_mutable_values or self._has_assignable_state()

    def _has_lazy_values(self) -> bool:
        """Return True if the state includes an object that is not known to stay the same when it is read."""
        return bool(self._record.probes) or any(
            isinstance(value, defaultdict | Iterator | cached_property)
            for _, assigned in self._record.assignments
            for value in assigned.values()
        )

    def is_unchanged_by_item(self, *, is_thorough: bool) -> bool:
        """All state is compared after the first item, and after any other if `is_thorough`."""
        if self.guard is None:
            return True
        is_first, self._has_checked_item = not self._has_checked_item, True
        return (self.guard if is_thorough or is_first else self._item_guard).is_valid()

    # Switching between tasks that are in progress

    def release(self) -> None:
        """End the current task's use of it."""
        self.is_in_use = False
        if initializer_globals.values and overlays.active is self:
            initializer_globals.copy_from(self.main_namespaces)
        if not self.is_reusable:
            self.deactivate()

    def resume(self) -> None:
        if overlays.active is not self:
            self.activate()
            initializer_globals.copy_into(self.main_namespaces)
            worker_settings.resume(self.settings, self._suspended_settings)

    @override
    def _deactivate(self) -> None:
        if self.is_in_use:
            initializer_globals.copy_from(self.main_namespaces)
            self._suspended_settings = worker_settings.capture_changes() or self._suspended_settings
        super()._deactivate()


def get_root(index: int) -> object:
    instance: Any = overlays.active
    return instance.record_link(instance.roots[index])
