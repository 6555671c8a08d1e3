"""Choosing how each type is pickled, and turning a pickle into a packet."""

import gc
import os
import pickle
import random
import struct
import sys
import types
from annotationlib import ForwardRef
from collections.abc import Callable, Container, Mapping
from enum import Enum, Flag
from functools import cached_property, partial
from importlib import import_module
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, ClassVar, Literal, NoReturn, Self
from weakref import WeakKeyDictionary

import cloudpickle

from offmain._platform import stack_guard, values
from offmain._platform.ffi import Js

from . import identity
from .assignments import SELF_REDUCING_TYPES, AssignmentQueue, Reduced, get_last
from .callbacks import Callback, load_callback
from .definitions.store import get_shared_value
from .handles import Forwarded, OwnedJsValue, Shared, Transferable, get_definition
from .introspection import (
    CachedFunction,
    classify_module,
    get_module_attribute,
    is_library_definition,
    is_pickled_by_reference,
    overrides_method,
)
from .packet import INLINE_BYTES, Definition, ExtendedPacket, Packet, get_attached_object, load_forwarded
from .random_streams import GLOBAL_GENERATORS, get_global_generator, is_generator_type
from .read_only import freeze_array
from .reducers import classes, functions, instances, sentinels, type_hints
from .reducers.cached_functions import reduce_cached_function
from .reducers.exceptions import reduce_exception

PROTOCOL = 5

type Reducer = Callable[[Any], Any]
type OptionalPolicy = Literal["include", "check", "omit"]

_reducer_functions: dict[int, object] = {}
"""The functions of this package that rebuild values, which nearly every pickle names."""
_dump = pickle.Pickler.dump
_PICKLE_METHODS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")
_TYPE_NAMES = {id(value): name for name, value in vars(types).items() if isinstance(value, type)}


class _DefaultReduction:
    """Pickles as `value` would if offmain had no reducer for it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._value.__reduce_ex__(protocol)


class PickleState:
    """What the reducers collect during one pickle. Plain data needs none."""

    def __init__(self, pickler: Pickler) -> None:
        self.reducers: dict[type, Reducer | None] = {}
        self.queue = AssignmentQueue(
            partial(_find_error, pickler.optional_values, pickler.is_reply, pickler.excluded_globals)
        )
        self.js_values: list[Js] = []
        self.transfer_indices: list[int] = []
        self.js_byte_count = 0
        self.shared_values: list[Shared[object]] = []
        self.dependencies: list[Definition] = []
        self.keepalive: list[object] = []
        """The objects that a reply may refer to by token."""
        self._pickler = pickler

    @cached_property
    def functions(self) -> functions.FunctionReducer:
        return functions.FunctionReducer(self.queue, self._pickler.excluded_globals)

    @cached_property
    def sentinels(self) -> sentinels.SentinelReducer:
        return sentinels.SentinelReducer(
            self.queue.value_ids, self.keepalive, is_reply=self._pickler.is_reply
        )

    @cached_property
    def type_hints(self) -> type_hints.TypeHintReducer:
        return type_hints.TypeHintReducer(self.queue)


class Pickler(pickle.Pickler):
    """Pickles functions and classes by value unless the receiver can import them."""

    dispatch_table: ClassVar[Any] = {}  # type: ignore[misc]

    def __init__(
        self,
        *,
        is_reply: bool = False,
        excluded_globals: Container[functions.GlobalName] = (),
        substitutes: Mapping[int, BaseException] | None = None,
    ) -> None:
        """`substitutes` replaces exceptions by their ids."""
        self._pieces: list[Any] = []
        # Large buffers reach `write` uncopied.
        super().__init__(SimpleNamespace(write=self._pieces.append), PROTOCOL)
        self.is_reply = is_reply
        self.excluded_globals = excluded_globals
        self.freezes_arrays = False
        self.refers_to_classes = False
        """Whether by-value classes are pickled as tokens, because the receiver gets them separately."""
        self.optional_values: OptionalPolicy = "include"
        self._substitutes = substitutes or {}
        self._state: PickleState | None = None

    @property
    def state(self) -> PickleState:
        if self._state is None:
            self._state = PickleState(self)
        return self._state

    def write_value(self, value: object) -> None:
        """Append a pickle of `value`. After an exception, call `reset` before any other method."""
        stack_guard.call_with_stack_limit(_dump, self, value)

    def append_plain_value(self, value: int | tuple[int, ...] | None) -> None:
        """Append a separate pickle. A tuple adds to the reader's memo, so it must be the last one."""
        self._pieces.append(pickle.dumps(value, PROTOCOL))

    def count_bytes(self) -> int:
        return sum(memoryview(piece).nbytes for piece in self._pieces)

    def reset(self) -> Self:
        self.clear_memo()
        self._pieces.clear()
        self._state = None
        return self

    def take_packet(self) -> Packet:
        """Return what has been written as a packet. The memo is kept."""
        packet, self._state = _create_packet(self._pieces, self._state), None
        self._pieces.clear()
        return packet

    def reducer_override(self, value: Any) -> Any:
        cls, reducers = type(value), (self._state or self.state).reducers
        try:
            reducer = reducers[cls]
        except KeyError:
            reducer = reducers[cls] = self._choose_reducer(cls)
            if not (
                cls in _REDUCER_NAMES
                or issubclass(cls, type)
                or values.is_js_type(cls)
                or is_pickled_by_reference(cls)
            ):
                # The class may refer to this very instance, which `pickle` would then fill in twice.
                return get_last, (cls, value)
        return NotImplemented if reducer is None else reducer(value)

    def _choose_reducer(self, cls: type) -> Reducer | None:
        if (name := _REDUCER_NAMES.get(cls)) is None:
            name = next((name for base, name in _BASE_REDUCER_NAMES.items() if issubclass(cls, base)), None)
        if name is not None:
            return getattr(self, name, None)
        if values.is_js_type(cls):
            return self._reduce_js
        if (numpy := sys.modules.get("numpy")) is not None and issubclass(cls, numpy.ndarray):
            return self._reduce_array
        if is_generator_type(cls):
            return self._reduce_generator
        if (cls.__module__, cls.__name__) == ("pydantic._internal._namespace_utils", "NsResolver"):
            return _reduce_to_new_instance  # `validate_call` keeps all globals in one, but has used them.
        return cloudpickle.Pickler.dispatch_table.get(cls) or self._choose_instance_reducer(cls)

    def _choose_instance_reducer(self, cls: type) -> Reducer | None:
        reduce_data = instances.choose_reducer(cls, PROTOCOL)
        if not sentinels.can_be_sentinel(cls):
            return reduce_data
        if not overrides_method(cls, *_PICKLE_METHODS) or cls.__module__ == "typing_extensions":
            return self.state.sentinels.create_reducer(cls, reduce_data)
        reduce_singleton = self.state.sentinels.create_reducer(cls, None)

        def reduce(value: Any) -> Any:
            reduced = value.__reduce_ex__(PROTOCOL) if reduce_data is None else reduce_data(value)
            # A name as the reduce value declares a singleton, which `pickle` would look up by import.
            return reduce_singleton(value) if isinstance(reduced, str) else reduced

        return reduce

    # Subclasses override these two to observe the code that a pickle reaches.

    def _on_reference(self, value: Any) -> Any:
        """Handle a function, class or module that the receiver imports. It may return a reduce value."""
        if isinstance(value, type | FunctionType) and not self.is_reply and not is_library_definition(value):
            self.state.keepalive.append(value)
        return None

    def _on_generator(self, generator: Any) -> None:
        """Handle a random generator."""

    def _reduce_function(self, function: Any) -> Any:
        if id(function) in _reducer_functions:
            return NotImplemented
        if is_pickled_by_reference(function):
            if function.__module__.startswith("offmain._serialization."):
                _reducer_functions[id(function)] = function
            return self._on_reference(function) or NotImplemented
        return self._reduce_function_by_value(function)

    def _reduce_function_by_value(self, function: Any) -> Any:
        if type(function) is CachedFunction:
            return reduce_cached_function(self.state.queue, function)
        self.state.keepalive.append(function)
        # A shared result is decoded by workers, which have a different copy of the function for each task.
        if self.is_reply and not self.freezes_arrays and (token := identity.get_received_token(function)):
            return identity.get_by_token, (token,)
        return self.state.functions.reduce_function(function, has_token=not self.is_reply)

    def _reduce_class(self, cls: type) -> Any:
        if cls.__module__ == "builtins" and (name := _TYPE_NAMES.get(id(cls))) is not None:
            return get_module_attribute, ("types", name)
        if is_pickled_by_reference(cls):
            return self._on_reference(cls) or NotImplemented
        self.state.keepalive.append(cls)
        if self.is_reply and (token := identity.get_received_token(cls)) is not None:
            return identity.get_by_token, (token,)
        if self.refers_to_classes:
            return identity.get_by_token, (classes.get_class_token(cls),)
        return self._reduce_class_by_value(cls)

    def _reduce_class_by_value(self, cls: type) -> Any:
        function_reducer, module = self.state.functions, sys.modules.get(cls.__module__)
        function_reducer.include_definition(cls)
        if type(module) is ModuleType:
            function_reducer.include_annotations(vars(module), vars(cls).get("__annotations__"))
        return classes.reduce_class(self.state.queue, cls)

    def _is_class_in_pickle(self, cls: type) -> bool:
        is_received = self.is_reply and identity.get_received_token(cls) is not None
        return not (is_received or self.refers_to_classes or is_pickled_by_reference(cls))

    def _reduce_member(self, member: Enum) -> Any:
        cls = type(member)
        is_named = classes.is_named_member(member)
        if self._is_class_in_pickle(cls) and (is_named or not isinstance(member, Flag)):
            return classes.reduce_member(self.state.queue, member)
        return (classes.get_member, (cls, member._name_)) if is_named else (cls, (member._value_,))

    def _reduce_module(self, module: ModuleType) -> Any:
        if classify_module(module) == "dynamic":
            return self.state.functions.reduce_module(module)
        return self._on_reference(module) or (import_module, (module.__name__,))

    def _reduce_method(self, method: Any) -> Any:
        """A method such as `random.random` is pickled by name, so that its generator is not copied."""
        owner = method.__self__
        module_name, name = type(owner).__module__, getattr(method, "__name__", "")
        module = sys.modules.get(module_name)
        if (
            getattr(module, name, None) is method
            and type(owner) is not ModuleType
            and classify_module(module) == "library"
        ):
            return self._on_reference(method) or (sentinels.get_external_attribute, (module_name, name))
        return (MethodType, (method.__func__, owner)) if type(method) is MethodType else NotImplemented

    def _reduce_generator(self, generator: Any) -> Any:
        self._on_generator(generator)
        for module_name, name in GLOBAL_GENERATORS.items():
            if generator is get_global_generator(module_name):
                return sentinels.get_external_attribute, (module_name, name)
        return NotImplemented

    def _reduce_type_hint(self, hint: Any) -> Any:
        if type_hints.is_importable_hint(hint):
            return NotImplemented
        self.state.keepalive.append(hint)
        return self.state.type_hints.reduce_hint(hint)

    def _reduce_forward_reference(self, reference: ForwardRef) -> Any:
        return type_hints.reduce_forward_reference(self.state.queue, self.state.functions, reference)

    def _reduce_template(self, template: functions.FunctionTemplate) -> Any:
        return self.state.functions.reduce_template(template)

    def _reduce_cell(self, cell: CellType) -> Any:
        return self.state.functions.reduce_cell(cell)

    def _reduce_descriptor(self, descriptor: object) -> Any:
        return classes.reduce_descriptor(self.state.queue, descriptor)

    def _reduce_exception(self, error: BaseException) -> Any:
        return reduce_exception(self._substitutes.get(id(error), error), PROTOCOL)

    def _reduce_code(self, code: CodeType) -> Any:
        return functions.reduce_code(code)

    _reduce_abc_state = staticmethod(classes.reduce_abc_state)

    @staticmethod
    def _reduce_weak_dictionary(table: WeakKeyDictionary[Any, Any]) -> Any:
        return WeakKeyDictionary, (), None, None, iter([*table.items()])

    @staticmethod
    def _reduce_mapping_proxy(proxy: MappingProxyType[Any, Any]) -> Any:
        return MappingProxyType, (*gc.get_referents(proxy),)

    @staticmethod
    def _reduce_struct(layout: struct.Struct) -> Any:
        return struct.Struct, (layout.format,)

    @staticmethod
    def _reduce_system_random(generator: random.SystemRandom) -> Any:
        return type(generator), ()

    @staticmethod
    def _reduce_environment(environment: Any) -> Any:
        name = "environ" if environment is os.environ else "environb"
        return sentinels.get_external_attribute, ("os", name)

    def _reduce_array(self, array: Any) -> Any:
        if type(array).__name__ == "MaskedConstant":
            return NotImplemented
        if self.freezes_arrays:
            return freeze_array, (_DefaultReduction(array),)
        return NotImplemented if array.flags.writeable else array.copy(order="A").__reduce_ex__(PROTOCOL)

    def _reduce_shared(self, handle: Shared[object]) -> Any:
        """The value's classes come first, so that their current version takes precedence over its own."""
        definition = get_definition(handle)
        self.state.shared_values.append(handle)
        self.state.dependencies.append(definition)
        return get_shared_value, (definition.id, *get_code_objects(definition.packet))

    def _reduce_callback(self, callback: Callback[..., Any]) -> Any:
        self.state.keepalive.append(callback)
        return load_callback, (callback._id, callback._name)

    def _reduce_forwarded(self, forwarded: Forwarded) -> Any:
        packet, state = forwarded.packet, self.state
        state.dependencies += packet.dependencies
        state.keepalive += packet.keepalive_refs
        array = None if packet.array is None else OwnedJsValue(packet.array)
        return load_forwarded, (forwarded.classes, packet.data, array, [*map(OwnedJsValue, packet.objects)])

    def _reduce_js(self, value: Js) -> Any:
        if (module := values.get_module_name(value)) is not None:
            return import_module, (module,)
        if (name := values.get_global_name(value)) is not None:
            return values.get_global, (name,)
        return self._attach(values.clone(value))

    def _reduce_transferable(self, transferable: Transferable) -> Any:
        if getattr(values.get_storage(transferable.value), "detached", False):
            raise ValueError("it was transferred before")
        self.state.transfer_indices.append(len(self.state.js_values))
        return self._attach(transferable.value)

    def _reduce_owned(self, owned: OwnedJsValue) -> Any:
        self.state.js_byte_count += owned.extra_size
        return self._attach(owned.value)

    def _attach(self, value: Js) -> Reduced:
        state = self.state
        state.js_byte_count += values.get_size(values.get_storage(value))
        state.js_values.append(value)
        return get_attached_object, (len(state.js_values) - 1,)


def reject_value(_value: object) -> NoReturn:
    """As `reducer_override`, this limits a pickler to built-in data."""
    raise pickle.PicklingError


class _BuiltinPickler(pickle.Pickler):
    reducer_override = staticmethod(reject_value)


def pack_builtin_value(value: object) -> Packet | None:
    """Return `None` unless `value` is only built-in data, whose pickling and unpickling run no user code."""
    pieces: list[Any] = []
    try:
        stack_guard.call_with_stack_limit(
            _dump, _BuiltinPickler(SimpleNamespace(write=pieces.append), PROTOCOL), value
        )
    except pickle.PicklingError, RecursionError:
        return None
    return _create_packet(pieces, None)


def _create_packet(pieces: list[Any], state: PickleState | None) -> Packet:
    views = [piece.raw() if type(piece) is pickle.PickleBuffer else piece for piece in pieces]
    size = sum(map(len, views))
    data = b"".join(views) if size <= INLINE_BYTES else b""
    if data and state is None:
        return Packet(data, size)
    packet = ExtendedPacket(data, size, None, () if state is None else state.js_values)
    if not data:
        packet.buffer_views = [memoryview(view) for view in views]
    if state is not None:
        packet.transfer_indices = state.transfer_indices
        packet.dependencies, packet.keepalive_refs = state.dependencies, state.keepalive
        packet.size += state.js_byte_count
    return packet


def _find_error(
    policy: OptionalPolicy, is_reply: bool, excluded_globals: Container[functions.GlobalName], value: object
) -> str | None:
    """Return the reason to leave out the optional `value`, if there is one."""
    if policy != "check":
        return None if policy == "include" else "it was omitted"
    trial = Pickler(is_reply=is_reply, excluded_globals=excluded_globals)
    trial.optional_values = "omit"
    try:
        trial.write_value(value)
    except (Exception, SystemExit) as error:
        return str(error).partition("\n")[0] or type(error).__name__
    return None


def write_with_retry[P: Pickler](pickler: P, write: Callable[[P], object]) -> None:
    """Call `write`. If it fails, an optional value may be the cause, so check each one and call it again."""
    try:
        write(pickler)
    except Exception, SystemExit:
        if not pickler.state.queue.has_optional_values:
            raise
        pickler.reset().optional_values = "check"
        try:
            write(pickler)
        finally:
            pickler.optional_values = "include"


def pack_value(pickler: Pickler, value: object) -> Packet:
    write_with_retry(pickler, lambda _: pickler.write_value(value))
    pickler.clear_memo()
    return pickler.take_packet()


def get_code_objects(packet: Packet) -> list[Any]:
    """Return the user's classes and importable functions in `packet`, for a task's definition to cover."""
    return [
        value
        for value in packet.keepalive_refs
        if isinstance(value, type) or (type(value) is FunctionType and is_pickled_by_reference(value))
    ]


def _reduce_to_new_instance(value: object) -> Reduced:
    return type(value), ()


_REDUCER_NAMES: dict[type, str] = {
    **dict.fromkeys((*SELF_REDUCING_TYPES, functions.Namespace), ""),
    FunctionType: "_reduce_function",
    CachedFunction: "_reduce_function",
    functions.FunctionTemplate: "_reduce_template",
    CodeType: "_reduce_code",
    CellType: "_reduce_cell",
    MethodType: "_reduce_method",
    BuiltinFunctionType: "_reduce_method",
    classes.AbcState: "_reduce_abc_state",
    ForwardRef: "_reduce_forward_reference",
    **dict.fromkeys(type_hints.TYPE_HINT_TYPES, "_reduce_type_hint"),
    WeakKeyDictionary: "_reduce_weak_dictionary",
    MappingProxyType: "_reduce_mapping_proxy",
    struct.Struct: "_reduce_struct",
    random.SystemRandom: "_reduce_system_random",
    type(os.environ): "_reduce_environment",
    Shared: "_reduce_shared",
    Forwarded: "_reduce_forwarded",
    Transferable: "_reduce_transferable",
    OwnedJsValue: "_reduce_owned",
}
_BASE_REDUCER_NAMES: dict[type, str] = {
    type: "_reduce_class",
    Enum: "_reduce_member",
    Callback: "_reduce_callback",
    BaseException: "_reduce_exception",
    ModuleType: "_reduce_module",
    property: "_reduce_descriptor",
    classmethod: "_reduce_descriptor",
    staticmethod: "_reduce_descriptor",
}
