"""Pickling a call's arguments separately from the code and global state that they reach."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, Self, override

from offmain._platform.ffi import Js

from .assignments import Invocation
from .definitions.builder import BuiltDefinition
from .definitions.instance import get_root
from .handles import Forwarded
from .introspection import is_library_definition
from .overlay import overlays
from .packet import ExtendedPacket, Packet
from .pickler import Pickler, Reducer
from .reducers.functions import FunctionTemplate


def get_root_key(root: object) -> Hashable:
    return (id(root.code), id(root.namespace)) if type(root) is FunctionTemplate else id(root)


@dataclass(frozen=True, slots=True)
class EncodedItem:
    """One item of a map in a pickle of its own, which refers to the map's definition."""

    packet: Packet


def load_encoded_item(data: bytes, array: Js | None, objects: list[Js]) -> object:
    instance: Any = overlays.active
    with ExtendedPacket(data, 0, array, objects).open() as unpickler:
        unpickler.persistent_load = instance.get_linked  # type: ignore[method-assign]
        return unpickler.load()


class CallPickler(Pickler):
    """Refers to classes, top-level functions and modules as roots, which the call's definition contains.

    A local function is in the call's own pickle, and only its template is a root, so that fresh closures
    share one definition.
    """

    def __init__(self) -> None:
        super().__init__()
        self.reset()

    @override
    def reset(self) -> Self:
        self.roots: dict[Hashable, object] = {}
        self._root_indices: dict[Hashable, int] = {}
        self.inlines_functions = True
        self.has_inline_functions = self.has_generators = False
        return super().reset()

    def add_root(self, root: object) -> Invocation:
        if (key := get_root_key(root)) not in self.roots:
            self._root_indices[key], self.roots[key] = len(self.roots), root
        return Invocation(get_root, self._root_indices[key])

    def find_aliases(self, built: BuiltDefinition, parts_size: int = 0) -> list[object]:
        """Return the objects that are in both `built` and this pickle or its parts. This clears the memo."""
        if built.may_alias and built.definition.packet.size > self.count_bytes() + parts_size:
            memo: Any = self.memo.copy()
            self.clear_memo()
            return [value for _, value in memo.values() if built.is_alias(value)]
        # Copying a large memo is slow. It holds one reference to each object, which clearing it releases.
        candidates = built.aliasable if built.may_alias else {}
        counts = [*map(sys.getrefcount, candidates.values())]
        self.clear_memo()
        # These counts must be taken before any iteration holds a reference to a candidate.
        new_counts = [*map(sys.getrefcount, candidates.values())]
        return [
            value
            for value, count, new_count in zip(candidates.values(), counts, new_counts, strict=True)
            if count != new_count or sys._is_immortal(value)  # An immortal object's count never changes.
        ]

    def rewrite_with_links(self, value: object, built: BuiltDefinition) -> None:
        """Replace the pickle with one that refers to the objects of `built` instead of copying them."""
        Pickler.reset(self)
        self.persistent_id = built.get_link  # type: ignore[method-assign]
        try:
            self.write_value(value)
        finally:
            del self.persistent_id
            self.clear_memo()

    @override
    def _choose_reducer(self, cls: type) -> Reducer | None:
        return self._reduce_encoded_item if cls is EncodedItem else super()._choose_reducer(cls)

    def _reduce_encoded_item(self, item: EncodedItem) -> Any:
        _, (_, *arguments) = self._reduce_forwarded(Forwarded(item.packet, []))
        return load_encoded_item, (*arguments,)

    @override
    def _on_reference(self, value: Any) -> Any:
        """The definition tracks the user's modules, submodules, and the generators of library modules."""
        is_library = isinstance(value, FunctionType | type) and is_library_definition(value)
        return None if is_library else self.add_root(value).__reduce__()

    @override
    def _on_generator(self, generator: Any) -> None:
        self.has_generators = True

    @override
    def _reduce_function_by_value(self, function: Any) -> Any:
        if self.inlines_functions and type(function) is FunctionType and "<" in function.__qualname__:
            self.has_inline_functions = True
            template = self.add_root(FunctionTemplate(function.__code__, function.__globals__))
            return self.state.functions.reduce_function(function, template)
        return self.add_root(function).__reduce__()

    @override
    def _reduce_class_by_value(self, cls: type) -> Any:
        return self.add_root(cls).__reduce__()

    @override
    def _is_class_in_pickle(self, cls: type) -> bool:
        return False

    @override
    def _reduce_module(self, module: ModuleType) -> Any:
        return self.add_root(module).__reduce__()
