"""Functions by value, with their cells and the globals that they use."""

import builtins
import gc
import marshal
import sys
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from offmain._serialization import identity

from ..assignments import AssignmentQueue, Invocation, OptionalValue, Reduced, get_last, set_attributes
from ..introspection import (
    MISSING,
    analyze_code,
    classify_module,
    find_identifiers,
    get_cell_contents,
    get_namespace_module,
)
from ..overlay import mark_external, overlays

type GlobalName = tuple[str, str]
"""The name of a module, and the name of one of its globals."""

_MODULE_FIELDS = ("__name__", "__doc__", "__package__", "__file__", "__path__")
_IMPORT_FIELDS = frozenset({"__builtins__", "__loader__", "__spec__", "__cached__", "__warningregistry__"})


@dataclass(frozen=True, slots=True, eq=False)
class FunctionTemplate:
    """The code and globals that the closures of one function have in common."""

    code: CodeType
    namespace: dict[str, Any]


@dataclass(slots=True, eq=False)
class Namespace:
    """The globals of a dynamic module or of `exec`. It unpickles as a dictionary of the included names."""

    source: dict[str, Any]
    owner: Invocation
    """Unpickles as an empty module, which is in `sys.modules` if the original is."""
    included_names: dict[str, bool] = field(default_factory=dict)
    """Whether each name is required. Names that are not bound are listed too."""
    is_complete: bool = False

    def list_names(self) -> list[str]:
        """Return the names that the code may read."""
        return [
            name
            for name, is_required in self.included_names.items()
            if is_required or name not in _MODULE_FIELDS
        ]

    def __reduce__(self) -> Reduced:
        return vars, (self.owner,)


class FunctionReducer:
    def __init__(self, queue: AssignmentQueue, excluded_globals: Container[GlobalName]) -> None:
        self.namespaces: dict[int, Namespace] = {}
        self._queue = queue
        self._excluded_globals = excluded_globals

    def reduce_function(
        self, function: FunctionType, template: object = None, *, has_token: bool = False
    ) -> Reduced:
        """`template` unpickles as a function with the same code and globals, if the caller has one.

        With `has_token`, a top-level function without state of its own keeps its identity in a reply.
        """
        code, source = function.__code__, function.__globals__
        cells = tuple(
            _replace_cell(code, name, cell)
            for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
        )
        attributes = {name: getattr(function, name) for name in _FUNCTION_FIELDS} | _get_annotations(function)
        if function.__dict__:
            attributes["__dict__"] = function.__dict__
        self._queue.add(set_attributes, function, attributes)
        if template is not None:
            return self._queue.drain_after(_copy_function, template, cells)
        namespace = self.include_code(code, source)
        if "__annotations__" in attributes:
            self.include_annotations(source, attributes["__annotations__"].value)
        self.include_definition(function)
        is_stateless = not (cells or function.__dict__ or "<" in function.__qualname__)
        token = identity.get_token(function) if has_token and is_stateless else None
        return self._queue.drain_after(_create_function, code, namespace, cells, token)

    def reduce_template(self, template: FunctionTemplate) -> Reduced:
        cells = tuple(CellType() for _ in template.code.co_freevars)
        namespace = self.include_code(template.code, template.namespace)
        return self._queue.drain_after(_create_function, template.code, namespace, cells)

    def reduce_cell(self, cell: CellType) -> Reduced:
        contents = get_cell_contents(cell)
        self._queue.add(set_attributes, cell, {} if contents is MISSING else {"cell_contents": contents})
        return self._queue.drain_after(CellType)

    def reduce_module(self, module: ModuleType) -> Reduced:
        """Reduce a dynamic module. Code may read any of its attributes."""
        namespace = self.namespaces.get(id(source := vars(module)))
        namespace = namespace or self._add_namespace(source, get_namespace_module(source))
        self.include_all(namespace)
        return self._queue.drain_after(get_last, namespace.owner)

    def include_code(self, code: CodeType, source: dict[str, Any]) -> object:
        """Include the globals that `code` uses, and return an object that unpickles as its namespace."""
        if (namespace := self.get_namespace(source)) is None:
            return Invocation(vars, get_namespace_module(source))
        info = analyze_code(code)
        # Annotations are evaluated on demand, and may name what exists only on the page.
        is_annotation = code.co_name == "__annotate__"
        self.include_names(namespace, info.global_names, is_required=not is_annotation)
        if is_annotation:
            self._include_types(namespace, info.names)
        if info.uses_all_globals:
            self.include_all(namespace)
        return namespace

    def include_annotations(self, source: dict[str, Any], annotations: object) -> None:
        """Include the globals that `typing.get_type_hints` needs for the strings among `annotations`."""
        if type(annotations) is dict and (namespace := self.get_namespace(source)) is not None:
            self._include_types(namespace, find_identifiers([*annotations.values()]))

    def include_definition(self, definition: Any) -> None:
        """Bind a top-level function or class in its module, where a task's own use of `pickle` looks."""
        module = sys.modules.get(definition.__module__) if type(definition.__module__) is str else None
        name: str = definition.__qualname__
        is_top_level = type(module) is ModuleType and vars(module).get(name) is definition
        if is_top_level and (namespace := self.get_namespace(vars(module))) is not None:
            self.include_names(namespace, [name], is_required=True)

    def include_all(self, namespace: Namespace) -> None:
        if not namespace.is_complete:
            namespace.is_complete = True
            names = [name for name in namespace.source if name not in _IMPORT_FIELDS]
            self.include_names(namespace, names, is_required=False)

    def include_names(self, namespace: Namespace, names: Iterable[str], *, is_required: bool) -> None:
        source, included, values = namespace.source, namespace.included_names, {}
        module_name = source.get("__name__", "")
        for name in names:
            if (name in included and included[name] >= is_required) or (
                (module_name, name) in self._excluded_globals
            ):
                continue
            included[name] = is_required
            if name in source:
                value = source[name]
                values[name] = value if is_required else OptionalValue(value, f"the global {name!r}")
        if values:
            self._queue.add(_add_globals, namespace, values)

    def get_namespace(self, source: dict[str, Any]) -> Namespace | None:
        """Return `None` if `source` is the globals of a module that the receiver imports."""
        if (namespace := self.namespaces.get(id(source))) is not None:
            return namespace
        module = get_namespace_module(source)
        return self._add_namespace(source, module) if classify_module(module) == "dynamic" else None

    def _add_namespace(self, source: dict[str, Any], module: ModuleType | None) -> Namespace:
        owner = Invocation(_create_module, None if module is None else source["__name__"])
        namespace = self.namespaces[id(source)] = Namespace(source, owner)
        self.include_names(namespace, _MODULE_FIELDS, is_required=False)
        return namespace

    def _include_types(self, namespace: Namespace, names: Iterable[str]) -> None:
        """Include those of `names` that a string annotation can refer to."""
        source = namespace.source
        type_names = [
            name
            for name in sorted(names)
            if callable(value := source.get(name))
            or type(value).__module__ == "typing"
            or type(value) is ModuleType
            if type(value) is not FunctionType or value.__module__ != source.get("__name__")
        ]
        self.include_names(namespace, type_names, is_required=False)


_FUNCTION_FIELDS = (
    "__name__",
    "__qualname__",
    "__module__",
    "__doc__",
    "__defaults__",
    "__kwdefaults__",
    "__type_params__",
)


def reduce_code(code: CodeType) -> Reduced:
    return marshal.loads, (marshal.dumps(code),)


def _get_annotations(function: Any) -> dict[str, Any]:
    """Return the function's annotation attributes. Reading `__annotations__` would evaluate them."""
    others = (function.__globals__, function.__builtins__, function.__dict__, function.__kwdefaults__)
    evaluated = [
        referent
        for referent in gc.get_referents(function)
        if type(referent) is dict and not any(referent is other for other in others)
    ]
    if function.__annotate__ is None or evaluated:
        # An evaluated dictionary may have been edited since, so it takes precedence.
        return {"__annotations__": OptionalValue(evaluated[0], None)} if evaluated else {}
    return {"__annotate__": function.__annotate__}


def _replace_cell(code: CodeType, name: str, cell: CellType) -> object:
    contents = get_cell_contents(cell)
    if name == "__classdict__" and type(contents) is dict:
        # Annotations look their names up in the class body first, and need only those names.
        return CellType({key: contents[key] for key in code.co_names if key in contents})
    if name == "dispatch_cache" and type(contents) is WeakKeyDictionary:
        return Invocation(_create_dispatch_cache)
    return cell


def _create_dispatch_cache() -> CellType:
    """`functools.singledispatch` derives this cache from its registry, so filling it is not a change."""
    return CellType(mark_external(WeakKeyDictionary()))


def _create_function(
    code: CodeType, namespace: dict[str, Any], cells: tuple[CellType, ...], token: bytes | None = None
) -> FunctionType:
    namespace.setdefault("__builtins__", builtins)
    function = FunctionType(code, namespace, closure=cells)
    if token is not None:
        identity.mark_received(function, token)
    return function


def _copy_function(template: FunctionType, cells: tuple[CellType, ...]) -> FunctionType:
    return FunctionType(template.__code__, template.__globals__, closure=cells)


def _create_module(registered_name: str | None) -> ModuleType:
    module = ModuleType("")
    for name in ("__name__", "__doc__", "__package__"):
        del vars(module)[name]
    if registered_name is not None and overlays.active is not None:
        overlays.active.bind(sys.modules, registered_name, module)
    return module


def _add_globals(namespace: dict[str, Any], values: dict[str, Any]) -> None:
    for name, value in values.items():
        namespace.setdefault(name, value)
