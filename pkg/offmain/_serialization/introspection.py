"""What code refers to, and whether a worker can import a module, function or class by name."""

import dis
import gc
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from itertools import pairwise
from pathlib import Path
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType, NoneType
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

type ModuleKind = Literal["library", "user", "dynamic"]
"""A worker imports library and user modules. A dynamic module, such as `__main__`, is pickled by value."""

MISSING = object()
CachedFunction = type(cache(id))
SCALAR_TYPES = frozenset({NoneType, bool, int, float, complex, str, bytes, range, type(...)})

_LIBRARY_ROOTS = tuple(prefix.removesuffix("/") + "/lib/" for prefix in (sys.prefix, sys.base_prefix))
_IMMUTABLE_TYPE_FLAG = 1 << 8
_GLOBAL_READS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
_GLOBAL_WRITES = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL"})
_MAX_NAME_LENGTH = 200


class CodeInfo(NamedTuple):
    """The result of analyzing a code object and the code objects nested in it."""

    global_names: tuple[str, ...]
    written_globals: frozenset[str]
    names: frozenset[str]
    """Every global name, attribute name, and identifier in a short string constant."""
    imports: frozenset[str]
    has_stores: bool
    """Whether it can assign a global, a closure variable or an attribute."""
    has_in_place_operations: bool
    """Whether it can change an existing object by a statement or operator, as opposed to a call."""
    uses_all_globals: bool
    """Whether it calls `globals()`, or calls `eval` or `exec` without a namespace."""


_code_infos = WeakKeyDictionary[CodeType, CodeInfo]()
_library_modules: dict[int, object] = {}
_module_kinds = WeakKeyDictionary[ModuleType, tuple[object, ModuleKind]]()


def analyze_code(code: CodeType) -> CodeInfo:
    if (info := _code_infos.get(code)) is None:
        info = _analyze_instructions(code)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                nested = analyze_code(constant)
                info = CodeInfo(
                    tuple(dict.fromkeys(info.global_names + nested.global_names)),
                    info.written_globals | nested.written_globals,
                    info.names | nested.names,
                    info.imports | nested.imports,
                    info.has_stores or nested.has_stores,
                    info.has_in_place_operations or nested.has_in_place_operations,
                    info.uses_all_globals or nested.uses_all_globals,
                )
        _code_infos[code] = info
    return info


def _analyze_instructions(code: CodeType) -> CodeInfo:
    instructions = [*dis.get_instructions(code)]
    global_names, written, imports = dict[str, None](), set[str](), set[str]()
    has_stores = not {"setattr", "delattr", "vars", "__dict__"}.isdisjoint(code.co_names)
    uses_all_globals = False
    for index, instruction in enumerate(instructions):
        operation, argument = instruction.opname, instruction.argval
        if operation in _GLOBAL_READS:
            global_names[argument] = None
            uses_all_globals |= argument == "globals" or (
                argument in {"eval", "exec"} and _count_arguments(instructions[index:]) == 1
            )
        elif operation in _GLOBAL_WRITES:
            global_names[argument] = None
            written.add(argument)
        elif operation == "IMPORT_NAME":
            imports.add(argument)
        elif operation in {"STORE_DEREF", "DELETE_DEREF"}:
            has_stores |= argument in code.co_freevars
        else:
            has_stores |= operation in {"STORE_ATTR", "DELETE_ATTR"}
    return CodeInfo(
        tuple(global_names),
        frozenset(written),
        frozenset((*code.co_names, *find_identifiers(code.co_consts))),
        frozenset(imports),
        has_stores or bool(written) or uses_all_globals,
        any(_changes_object(code, *pair) for pair in pairwise(instructions)),
        uses_all_globals,
    )


def _changes_object(code: CodeType, previous: dis.Instruction, instruction: dis.Instruction) -> bool:
    operation = instruction.opname
    if code.co_name == "__annotate__":
        return False  # It fills in a new dictionary.
    if operation == "STORE_ATTR" and code.co_name == "__init__" and previous.opname.startswith("LOAD_FAST"):
        loaded_name = previous.argval[-1] if isinstance(previous.argval, tuple) else previous.argval
        return bool(loaded_name != code.co_varnames[0])  # `self` is a new object.
    if operation in {"STORE_DEREF", "DELETE_DEREF"}:
        return instruction.argval in code.co_freevars
    if operation == "BINARY_OP":
        return instruction.argrepr.endswith("=")
    return operation.startswith(("STORE_", "DELETE_")) and not operation.startswith(
        ("STORE_FAST", "DELETE_FAST")
    )


def _count_arguments(instructions: Sequence[dis.Instruction]) -> int | None:
    """Return the argument count of the call whose callee `instructions[0]` loads, if there is one."""
    depth = 0
    for instruction in instructions:
        # Below the arguments, the stack holds the callee and its `self`.
        if instruction.opname == "CALL" and depth == 2 + (instruction.arg or 0):
            return instruction.arg
        depth += dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        if depth <= 0:
            break
    return None


def find_identifiers(values: Sequence[object]) -> Iterator[str]:
    """Yield the identifiers in the short strings of `values`, including those in tuples and frozensets."""
    for value in values:
        if type(value) is str and len(value) <= _MAX_NAME_LENGTH:
            yield from re.findall(r"[^\W\d]\w*", value)
        elif type(value) is tuple or type(value) is frozenset:
            yield from find_identifiers([*value])


def is_library_file(path: str) -> bool:
    return path.startswith(_LIBRARY_ROOTS) or "/site-packages/" in path


def classify_module(module: object) -> ModuleKind:
    if id(module) in _library_modules:
        return "library"
    if (category := _classify_uncached(module)) == "library" and type(module) is ModuleType:
        _library_modules[id(module)] = module
    return category


def _classify_uncached(module: object) -> ModuleKind:
    if not issubclass(type(module), ModuleType):
        return "dynamic" if module is None else "library"  # A JavaScript module, or a library's proxy.
    namespace = get_instance_dict(module)
    name, spec = namespace.get("__name__", ""), namespace.get("__spec__")
    if name == "__main__" or sys.modules.get(name) is not module:
        return "dynamic"
    package = name.rpartition(".")[0]
    if name == "offmain" or (package and classify_module(sys.modules.get(package)) == "library"):
        return "library"
    if spec is None:
        return "dynamic"
    if spec.origin in {"built-in", "frozen"} or is_library_file(_get_location(spec)):
        return "library"
    return _classify_by_search(module, spec, package)  # type: ignore[arg-type]


def _get_location(spec: ModuleSpec) -> str:
    return spec.origin or next(iter(spec.submodule_search_locations or ()), "")


def _classify_by_search(module: ModuleType, spec: ModuleSpec, package: str) -> ModuleKind:
    """A user module is one that a search of the current import path finds at the same location."""
    if package and classify_module(sys.modules.get(package)) == "dynamic":
        return "dynamic"
    search_path = [*getattr(sys.modules[package], "__path__", ())] if package else sys.path.copy()
    key = (id(spec), search_path, Path.cwd())
    if (cached := _module_kinds.get(module)) is None or cached[0] != key:
        path_spec = PathFinder.find_spec(module.__name__, search_path)
        is_found = path_spec is not None and _get_location(path_spec) == _get_location(spec)
        cached = _module_kinds[module] = (key, "user" if is_found else "dynamic")
    return cached[1]


def get_namespace_module(namespace: Mapping[str, Any]) -> ModuleType | None:
    """Return the module in `sys.modules` whose globals are `namespace`."""
    name = namespace.get("__name__")
    module = sys.modules.get(name) if type(name) is str else None
    return module if issubclass(type(module), ModuleType) and get_instance_dict(module) is namespace else None


def is_library_namespace(namespace: Mapping[str, Any]) -> bool:
    """Return True if `namespace` is the globals of a standard-library module or an installed package."""
    return classify_module(get_namespace_module(namespace)) == "library"


imported_values = WeakKeyDictionary[ModuleType, dict[int, dict[str, Any]]]()
"""The attributes that each user module and its classes had after its import, by their owner's id."""


def is_library_definition(definition: Any) -> bool:
    return classify_module(sys.modules.get(definition.__module__)) == "library"


def is_pickled_by_reference(definition: Any) -> bool:
    """Return True if a worker finds this function or class by importing its module."""
    if isinstance(definition, type) and is_native_type(definition):
        return True
    name = definition.__module__
    target: Any = sys.modules.get(name) if type(name) is str else None
    if classify_module(target) == "dynamic":
        return False
    values_by_owner_id = imported_values.get(target, {}) if type(target) is ModuleType else {}
    for part in getattr(definition, "__qualname__", "<unnamed>").split("."):
        values, target = values_by_owner_id.get(id(target)), getattr(target, part, None)
        if values is not None and _unwrap_method(values.get(part)) is not target:
            return False  # The page has assigned it since the import, so the worker's module lacks it.
    return target is definition


def _unwrap_method(value: object) -> object:
    return value.__func__ if type(value) in {staticmethod, classmethod} else value  # type: ignore[attr-defined]


def is_native_type(cls: type) -> bool:
    """Return True if `cls` is immutable, as types that are implemented in C usually are."""
    return bool(cls.__flags__ & _IMMUTABLE_TYPE_FLAG)


def get_native_base(cls: type) -> type:
    """Return the C type that defines the memory layout of the instances of `cls`."""
    while not is_native_type(cls) and type(vars(cls).get("__new__")) is not type(len):
        cls = cls.__base__ or object
    return cls


def overrides_method(cls: type, *names: str) -> bool:
    """Return True if a class in `cls.__mro__` that is implemented in Python defines one of `names`."""
    return any(name in vars(base) for base in cls.__mro__ if not is_native_type(base) for name in names)


def get_instance_dict(value: object) -> dict[str, Any]:
    """Return the dictionary that stores the attributes of `value`, without running its attribute hooks."""
    if issubclass(type(value), type):
        class_dict: dict[str, Any] = gc.get_referents(vars(type)["__dict__"].__get__(value))[0]
        return class_dict
    return object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else {}


def get_slot_values(value: object) -> dict[str, Any]:
    """Return the assigned `__slots__` of `value`."""
    slot_values = {}
    for base in type(value).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if type(member) is MemberDescriptorType:
                try:
                    slot_values[name] = member.__get__(value)
                except AttributeError:
                    continue
    return slot_values


def get_cell_contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def get_module_attribute(module_name: str, path: str) -> Any:
    value = import_module(module_name)
    for name in path.split("."):
        value = getattr(value, name)
    return value


def find_code_objects(value: object, max_count: int) -> list[Any]:
    """Return the functions, classes and modules among the first `max_count` objects that `value` reaches."""
    code_objects, pending, seen = [], [value], {id(value)}
    for current in pending:
        if issubclass(type(current), (FunctionType, type, ModuleType)):
            code_objects.append(current)
        elif len(pending) < max_count:
            for referent in gc.get_referents(current)[: max_count - len(pending)]:
                if type(referent) not in SCALAR_TYPES and id(referent) not in seen:
                    seen.add(id(referent))
                    pending.append(referent)
    return code_objects
