"""Building a definition: one pickle of some roots and of all the code and global state that they reach."""

import abc
import gc
import sys
from collections.abc import Collection, Container, Hashable, Iterable, Mapping
from dataclasses import replace
from enum import EnumType
from functools import cached_property, partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, override

from offmain._serialization.reducers import classes

from ..introspection import CachedFunction
from ..overlay import Probe
from ..packet import Definition
from ..pickler import Pickler, write_with_retry
from ..random_streams import (
    GLOBAL_GENERATORS,
    GeneratorState,
    capture_states,
    get_global_generator,
    is_marked,
)
from ..reducers.functions import FunctionTemplate, GlobalName, Namespace
from ..settings import BUILTINS_SCOPE, CONTEXT_SCOPE, SETTER_NAMES, Settings
from .effects import is_read_only, uses_only_builtins
from .identity_guard import IdentityGuard
from .instance import Header, Link
from .module_tracker import ModuleTracker

MAX_CACHED_REFERENCES = 4096
"""Checking more mutable state than this on both sides costs about as much as sending it again."""

_CODE_TYPES = (FunctionType, CachedFunction, FunctionTemplate, type, ModuleType)
_UNALIASED_TYPES = frozenset({ModuleType, BuiltinFunctionType, NoneType, bool, int, float})


class DefinitionPickler(Pickler):
    def __init__(self, excluded_globals: Container[GlobalName], base: BuiltDefinition | None = None) -> None:
        super().__init__(excluded_globals=excluded_globals)
        self._base = base
        if base is not None:
            self.persistent_id = base.get_link  # type: ignore[method-assign]

    def write_roots(self, roots: Iterable[object], settings: Settings) -> None:
        state = self.state
        self.tracker = ModuleTracker(state.queue, self.excluded_globals)
        self.generators: dict[int, Any] = {}
        self.classes: list[type] = []
        self.classes_with_subclasses: dict[int, type] = {}
        if self._base is not None:
            state.functions.namespaces = {
                key: replace(namespace, included_names=namespace.included_names.copy())
                for key, namespace in self._base.namespaces.items()
            }
        roots = self._roots = [*roots]
        self.append_plain_value(None if self._base is None else self._base.definition.id)
        self.write_value(settings)
        self.settings_size = self.count_bytes()
        self.write_value((roots, state.queue.drain(self._add_dependencies)))

    def _add_dependencies(self) -> None:
        tracker = self.tracker
        # The code may call a library's function, such as `os.chdir`, through a variable of another name.
        for value in (*self._roots, *self.state.queue.values):
            function = value.func if type(value) is partial else value
            if type(function) in {FunctionType, BuiltinFunctionType, MethodType}:
                tracker.names.add(getattr(function, "__name__", ""))
        tracker.flush(self._find_pickled)
        if "__subclasses__" in tracker.names:
            user_classes = [
                owner.target for owner in tracker.owners.values() if isinstance(owner.target, type)
            ]
            for cls in (*self.classes, *user_classes):
                if id(cls) not in self.classes_with_subclasses:
                    self.classes_with_subclasses[id(cls)] = cls
                    classes.add_subclasses(self.state.queue, cls)

    def _find_pickled(self, ids: Collection[int]) -> Collection[int]:
        pickled = self.memo.copy()
        return [key for key in ids if key in pickled]

    def capture_generators(self) -> list[GeneratorState]:
        for module_name, name in GLOBAL_GENERATORS.items():
            generator = get_global_generator(module_name)
            if module_name.removesuffix(".mtrand") in self.tracker.modules and generator is not None:
                self.generators[id(generator)] = generator
            if (module_name, name) in self.excluded_globals:
                self.generators.pop(id(generator), None)
        inherited = {id(state.generator) for state in self._base.generators} if self._base else set()
        return capture_states(value for key, value in self.generators.items() if key not in inherited)

    @override
    def _on_reference(self, value: Any) -> None:
        owner = getattr(value, "__self__", None) if not isinstance(value, _CODE_TYPES) else None
        if any(owner is get_global_generator(name) is not None for name in GLOBAL_GENERATORS):
            self._on_generator(owner)
        self.tracker.add_reference(value)

    @override
    def _on_generator(self, generator: Any) -> None:
        self.generators[id(generator)] = generator

    @override
    def _reduce_function_by_value(self, function: Any) -> Any:
        if type(function) is FunctionType:
            self.tracker.add_code(function.__code__, function.__globals__)
        return super()._reduce_function_by_value(function)

    @override
    def _reduce_template(self, template: FunctionTemplate) -> Any:
        self.tracker.add_code(template.code, template.namespace)
        return super()._reduce_template(template)

    @override
    def _reduce_class_by_value(self, cls: type) -> Any:
        self.classes.append(cls)
        return super()._reduce_class_by_value(cls)


class BuiltDefinition:
    """A definition, and what the page needs in order to encode calls that refer into it."""

    def __init__(
        self,
        roots: Mapping[Hashable, object],
        settings: Settings,
        excluded_globals: Container[GlobalName],
        *,
        may_cache: bool,
        is_for_map: bool = False,
        base: BuiltDefinition | None = None,
    ) -> None:
        """With `base`, it adds roots to that definition, whose objects keep the state that they had then."""
        pickler = self._pickler = DefinitionPickler(excluded_globals, base)
        write_with_retry(pickler, lambda _: pickler.write_roots(roots.values(), settings))
        state, tracker, generators = pickler.state, pickler.tracker, pickler.capture_generators()
        self._base = base
        self._layer_index: int = 0 if base is None else base._layer_index + 1
        self._bound_ids = state.queue.value_ids
        self.roots: dict[Hashable, object] = ({} if base is None else base.roots) | dict(roots)
        self.generators: list[GeneratorState] = ([] if base is None else base.generators) + generators
        self.namespaces = state.functions.namespaces
        self.module_data = {key: entries[0][2] for key, entries in tracker.unchanged_data.items()}
        """The mutable globals of user modules that the worker has its own copies of, by id."""
        self.shared_values = state.shared_values
        self.written_globals = tracker.written_globals
        self.names = tracker.names
        self.settings = settings
        reached = [*self.roots.values(), *state.queue.values]
        is_self_contained = bool(roots) and uses_only_builtins(reached, tracker, self.namespaces)
        self.settings_scope = BUILTINS_SCOPE if is_self_contained else CONTEXT_SCOPE
        self.guard = self._create_guard() if may_cache and not state.js_values else None
        """`None` if no cheap check can prove that the definition is still current."""
        self.is_cacheable = self.guard is not None
        if self.guard is not None and self.guard.is_empty:
            self.guard = None
        self.may_alias = not self.is_cacheable or (self.guard is not None and self.guard.has_values)
        header = Header(
            generators=[*map(tuple, generators)],
            is_reusable=self.is_cacheable or is_for_map,
            is_private=not self.is_cacheable,
            has_stores=tracker.has_stores,
            uses_only_builtins=is_self_contained,
            is_read_only=is_read_only(reached, tracker),
            may_change_settings=not tracker.names.isdisjoint(SETTER_NAMES),
        )
        pickler.write_value(tuple(header))
        packet = pickler.take_packet()
        packet.dependencies = [*packet.dependencies, *([] if base is None else [base.definition])]
        self.definition: Definition = Definition(packet, is_single_use=not header.is_reusable)
        del pickler.tracker
        self.unreported_size = packet.size - pickler.settings_size
        """Counts towards the first task that uses it."""

    def _create_guard(self) -> IdentityGuard | None:
        pickler = self._pickler
        queue, tracker = pickler.state.queue, pickler.tracker
        targets = [target for target in queue.targets if target is not None and type(target) is not Namespace]
        targets += [owner.target for owner in tracker.owners.values()]
        for wrapper in [target for target in targets if type(target) is CachedFunction]:
            targets += [referent for referent in gc.get_referents(wrapper) if type(referent) is dict]
        namespaces = self.namespaces.values()
        targets += [namespace.source for namespace in namespaces if namespace.is_complete]
        readers: list[Any] = [
            partial(type.__subclasses__, cls) for cls in pickler.classes_with_subclasses.values()
        ]
        readers += [abc.get_cache_token] if pickler.classes else []
        if tracker.modules or tracker.has_imports:
            readers += [partial(len, sys.modules), sys.path.copy]
        readers += [partial(is_marked, state.generator) for state in self.generators]
        probes: list[Probe] = [(read, read()) for read in readers]
        data_roots = [root for root in self.roots.values() if not isinstance(root, _CODE_TYPES)]
        guard = IdentityGuard(
            [*queue.values, *data_roots, *self.module_data.values(), *pickler.generators.values()],
            targets,
            lookups=[
                (namespace.source, names) for namespace in namespaces if (names := namespace.list_names())
            ],
            probes=probes,
            max_references=MAX_CACHED_REFERENCES,
        )
        return guard if guard.is_complete else None

    @cached_property
    def _memo(self) -> dict[int, tuple[int, object]]:
        """The memo index of each pickled object, and that object, by id."""
        memo: Any = self._pickler.memo.copy()
        return memo  # type: ignore[no-any-return]

    def get_link(self, value: object) -> Link | None:
        if (entry := self._memo.get(id(value))) is not None:
            return self._layer_index, entry[0]
        return None if self._base is None else self._base.get_link(value)

    def is_alias(self, value: Any) -> bool:
        """Return True if an argument must refer to this definition's copy of `value`."""
        cls = type(value)
        if cls is str or cls is bytes:
            # Strings are shared freely, so only one that is bound to a variable can serve as a sentinel.
            is_found = id(value) in self._bound_ids and len(value) > 1
        elif cls in _UNALIASED_TYPES or isinstance(cls, EnumType) or issubclass(cls, type):
            return False
        elif cls is FunctionType and "<" not in value.__qualname__:
            return False  # It is a root of the call.
        else:
            is_found = id(value) in self.module_data or id(value) in self._memo
        return is_found or (self._base is not None and self._base.is_alias(value))

    @cached_property
    def aliasable(self) -> dict[int, object]:
        """Every object for which `is_alias` holds, by id."""
        inherited = {} if self._base is None else self._base.aliasable
        own = {key: value for key, (_, value) in self._memo.items() if self.is_alias(value)}
        return inherited | own | self.module_data

    def has_alias(self, values: Iterable[object]) -> bool:
        if self.is_cacheable:
            return not self.aliasable.keys().isdisjoint(map(id, values))
        return any(map(self.is_alias, values))
