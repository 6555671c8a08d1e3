"""Values and calls to packets, with an error that names whatever cannot be serialized.

A call is a definition and a payload. The definition holds the code and global state that the call reaches,
and is cached while it is provably unchanged. The payload holds the arguments, and refers into the definition
wherever the two share an object.
"""

import marshal
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from . import diagnostics
from .call_pickler import CallPickler, EncodedItem, get_root_key
from .dedupe_key import compute_dedupe_key
from .definitions.builder import BuiltDefinition
from .definitions.cache import ConstantRoot, DefinitionCache, get_page_settings
from .handles import Forwarded, Shared, get_definition
from .introspection import CachedFunction, get_cell_contents, is_pickled_by_reference
from .packet import Definition, InlineCall, Packet, fits_marshal_fast_path
from .parts import PartSender, find_large_container, send_argument_parts
from .pickler import Pickler, get_code_objects, pack_value
from .plain_values import copy_flat_value
from .random_streams import GLOBAL_GENERATORS, allocate_streams
from .reducers.functions import FunctionTemplate, GlobalName

MAX_REUSE_SIZE = 4096
"""A pickler's memo never shrinks, so one that has written more bytes than this is slow to clear."""
_PAYLOAD_OBJECT_COUNT = 3
"""A chunk's payload tuple, its list of items and its tuple of options."""


class ValueEncoder:
    """Encodes self-contained values. With `is_reply`, the page's classes are encoded as tokens."""

    def __init__(self, *, is_reply: bool) -> None:
        self._is_reply = is_reply
        self._idle_pickler: Pickler | None = None

    def encode_value(
        self, value: Any, name: str, *, freeze_arrays: bool = False, refer_to_classes: bool = False
    ) -> Packet:
        if fits_marshal_fast_path([value]):
            data = marshal.dumps(value)
            return Packet(data, len(data))
        # It is not idle while in use, because pickling runs user code, which may submit a task or fail.
        pickler, self._idle_pickler = self._idle_pickler or Pickler(is_reply=self._is_reply), None
        pickler.freezes_arrays, pickler.refers_to_classes = freeze_arrays, refer_to_classes
        try:
            packet = pack_value(pickler, value)
        except (Exception, SystemExit) as error:
            raise self.explain_error([(name, value)], error) from None
        if packet.size < MAX_REUSE_SIZE:
            self._idle_pickler = pickler
        return packet

    def explain_error(self, parts: Iterable[diagnostics.Part], error: BaseException) -> Exception:
        return diagnostics.create_error(parts, error, lambda part: pack_value(self._create_pickler(), part))

    def _create_pickler(self) -> Pickler:
        return Pickler(is_reply=self._is_reply)


class Encoder(ValueEncoder):
    """The page's encoder for one pool."""

    def __init__(
        self,
        excluded_globals: frozenset[GlobalName],
        find_part_sender: Callable[[Any], PartSender | None] = lambda _task: None,
    ) -> None:
        """`find_part_sender` returns a function that reaches the worker which would run a task at once."""
        super().__init__(is_reply=False)
        self._find_part_sender = find_part_sender
        self.cache = DefinitionCache(excluded_globals)
        self._idle_call_pickler: CallPickler | None = None

    def encode_call(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], task: object = None
    ) -> tuple[Definition, Packet[Any]]:
        """The payload is `(callee, args, kwargs)`. See `DefinitionInstance.load_call` for the callee.

        With `task`, a large argument may be sent in parts. The id of the first then precedes the payload.
        """
        packet: Packet[Any]
        try:
            parts = [*args, kwargs] if kwargs else [*args]
            built, bindings = (
                self._get_plain_function(function, parts) if fits_marshal_fast_path(parts) else (None, None)
            )
            if built is None or (built.may_alias and built.has_alias(parts)):
                built, packet = self._pack_call(function, args, kwargs, built, task)
            else:
                stream_numbers = allocate_streams(built.generators) if built.generators else None
                call = [bindings, args, kwargs, stream_numbers]
                if len(parts) == 1 and type(parts[0]) is bytes:
                    packet = Packet(call, len(parts[0]))
                else:
                    packet = Packet(data := marshal.dumps(call), len(data))
        except (Exception, SystemExit) as error:
            raise self.explain_error(diagnostics.iterate_call_parts(function, args, kwargs), error) from None
        if built.unreported_size:
            packet.size += built.unreported_size
            built.unreported_size = 0
        return built.definition, packet

    def encode_text_calls(
        self,
        function: Any,
        leading_args: tuple[str, ...],
        texts: list[str],
        shared_values: tuple[Shared[object], ...],
    ) -> tuple[Definition, list[Packet[InlineCall]]]:
        """Like `encode_call(function, (*leading_args, text), {})` for each of `texts`, with one lookup.

        With `shared_values`, the last argument is a list of the text and the ids of their definitions.
        `function` is a method name, or a `ConstantRoot` that reaches no random generator.
        """
        definition, _ = self.encode_call(function, (), {})
        callee, kwargs = function if type(function) is str else None, dict[str, Any]()
        if not (callee or leading_args or shared_values):
            return definition, [Packet(text, len(text)) for text in texts]
        # This raises the error for a handle that has been released.
        dependencies = self.encode_value(shared_values, "the arguments").dependencies if shared_values else ()
        ids = [get_definition(handle).id for handle in shared_values]
        packets: list[Packet[InlineCall]] = [
            Packet([callee, (*leading_args, [text, *ids] if ids else text), kwargs, None], len(text))
            for text in texts
        ]
        for packet in packets if dependencies else ():
            packet.dependencies = dependencies
        return definition, packets

    def detach_value(self, value: object, name: str) -> Forwarded:
        """Encode `value` now, as a part of a later call, whose definition will contain its classes."""
        packet = self.encode_value(value, name, refer_to_classes=True)
        return Forwarded(packet, get_code_objects(packet))

    def start_map(self, function: Any, first_item: object) -> MapEncoder:
        try:
            return MapEncoder(self, function, first_item)
        except (Exception, SystemExit) as error:
            raise self.explain_error([("the function", function)], error) from None

    def compute_dedupe_key(
        self, function: Any, args: tuple[object, ...], kwargs: Mapping[str, object]
    ) -> bytes:
        """Return a key that is equal for calls that would do the same."""
        try:
            return compute_dedupe_key((function, args, sorted(kwargs.items())), self.cache.excluded_globals)
        except (Exception, SystemExit) as error:
            raise self.explain_error(diagnostics.iterate_call_parts(function, args, kwargs), error) from None

    def _create_pickler(self) -> Pickler:
        return Pickler(excluded_globals=self.cache.excluded_globals)

    def _get_plain_function(self, function: Any, parts: list[Any]) -> tuple[BuiltDefinition | None, Any]:
        """Return the definition whose first root is `function` or its template, and the template's bindings.

        The definition is `None` if the callee needs pickling. The bindings are appended to `parts`.
        """
        cache, bindings = self.cache, None
        if type(function) is FunctionType:
            if function.__closure__ or function.__defaults__ or function.__kwdefaults__:
                cells = function.__closure__ or ()
                bindings = ([*map(get_cell_contents, cells)], function.__defaults__, function.__kwdefaults__)
                if not fits_marshal_fast_path(bound_parts := [*bindings]):
                    return self._get_top_level_function(function), None
            built = cache.get_valid((id(function.__code__), id(function.__globals__)))
            if built is None:
                if (built := cache.get_valid(id(function))) is not None or is_pickled_by_reference(function):
                    return built or cache.get_or_build({id(function): function}), None
                template = FunctionTemplate(function.__code__, function.__globals__)
                built = cache.get_or_build({get_root_key(template): template})
            if bindings is not None:
                parts += (*bound_parts, *cells)
            return built, bindings
        if type(function) is str:
            return cache.get_valid(()) or cache.get_or_build({}), function
        return self._get_top_level_function(function), None

    def _get_top_level_function(self, function: Any) -> BuiltDefinition | None:
        if (built := self.cache.get_valid(id(function))) is None and _is_top_level(function):
            return self.cache.get_or_build({id(function): function})
        return built

    def _pack_call(
        self,
        function: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        built: BuiltDefinition | None,
        task: object,
    ) -> tuple[BuiltDefinition, Packet]:
        """`built` is a current definition, which is used if it has the roots that the call needs."""
        pickler, self._idle_call_pickler = self._idle_call_pickler or CallPickler(), None
        parts = self._send_parts(pickler, (*args, kwargs), task)
        parts_size = sum(part.packet.size for part in parts) if parts else 0
        callee = _add_callee(pickler, function)
        payload = (callee, args, kwargs)
        pickler.write_value(payload)
        if pickler.has_generators and (pickler.has_inline_functions or not isinstance(callee, str | None)):
            # A generator that a closure or the callee holds is global state, which only a definition has.
            pickler.reset().inlines_functions = False
            parts = []
            payload = (pickler.add_root(function), args, kwargs)
            pickler.write_value(payload)
        if built is None or [*built.roots] != [*pickler.roots]:
            built = self.cache.get_or_build(pickler.roots)
        if aliases := pickler.find_aliases(built, parts_size):
            parts = []
            if module_data := [value for value in aliases if id(value) in built.module_data]:
                for value in module_data:
                    pickler.add_root(value)
                built = self.cache.get_or_build(pickler.roots)
            pickler.rewrite_with_links(payload, built)
        if built.generators:
            pickler.append_plain_value(allocate_streams(built.generators))
        if parts:
            pickler.state.dependencies += parts
        packet = pickler.take_packet()
        packet.size += parts_size if parts else 0
        if packet.size < MAX_REUSE_SIZE and not parts_size:
            self._idle_call_pickler = pickler.reset()
        return built, packet

    def _send_parts(self, pickler: CallPickler, arguments: object, task: object) -> list[Definition]:
        if task is None or (container := find_large_container(arguments)) is None:
            return []
        if (send := self._find_part_sender(task)) is None:
            return []
        if parts := send_argument_parts(pickler, container, send):
            pickler.append_plain_value(parts[0].id)
        return parts


def _is_top_level(function: Any) -> bool:
    if type(function) is BuiltinFunctionType:
        return type(function.__self__) is ModuleType
    if type(function) in {FunctionType, CachedFunction}:
        return "<" not in function.__qualname__
    return isinstance(function, ConstantRoot)


def _add_callee(pickler: CallPickler, function: Any) -> object:
    """Make `function` the first root if that needs no pickling, and return the callee for the payload."""
    if type(function) is not FunctionType or function.__closure__:
        return function
    if function.__defaults__ or function.__kwdefaults__ or is_pickled_by_reference(function):
        return function
    pickler.add_root(FunctionTemplate(function.__code__, function.__globals__))
    return None


class MapEncoder:
    """Encodes the chunks of one map against one definition, so that every item sees the same globals."""

    def __init__(self, encoder: Encoder, function: Any, first_item: object) -> None:
        self._encoder = encoder
        self._idle_pickler: CallPickler | None = None
        pickler = CallPickler()
        if _add_callee(pickler, function) is not None:
            pickler.add_root(function)
        function_roots = pickler.roots.copy()
        try:
            if not fits_marshal_fast_path([first_item]):
                pickler.write_value(first_item)  # The items' classes are then captured now as well.
            self._built = encoder.cache.get_or_build(pickler.roots, is_for_map=True)
        except Exception, SystemExit:
            self._built = encoder.cache.get_or_build(function_roots, is_for_map=True)
        self._stream_numbers = allocate_streams(self._built.generators)

    def capture_item(self, item: Any) -> tuple[Any, int]:
        """Return a replacement for `item` that keeps its current value, and its size in bytes.

        An item that is transferred or cannot be serialized is returned unchanged, for `encode_chunk`.
        """
        copied = copy_flat_value(item)
        if copied is not None and not (self._built.may_alias and self._built.is_alias(item)):
            return copied
        if type(item) is EncodedItem:
            return item, item.packet.size
        pickler, self._idle_pickler = self._idle_pickler or CallPickler(), None
        try:
            self._write_value(pickler, item)
        except Exception, SystemExit:
            return item, 0
        packet = pickler.take_packet()
        if packet.size < MAX_REUSE_SIZE:
            self._idle_pickler = pickler.reset()
        if packet.transfer_indices:
            return item, packet.size
        packet.copy_buffers()
        return EncodedItem(packet), packet.size

    def encode_chunk(
        self, items: Sequence[Any], start: int, options: tuple[bool, ...]
    ) -> tuple[Definition, Packet]:
        """The payload is `(start, items, options)`."""
        pickler = CallPickler()
        try:
            self._write_value(pickler, (start, items, options))
        except (Exception, SystemExit) as error:
            parts = [(f"item {start} of the map", items[0])] if len(items) == 1 else []
            raise self._encoder.explain_error(parts, error) from None
        return self._finish_chunk(pickler)

    def encode_numbers(
        self, items: Sequence[Any], start: int, options: tuple[bool, ...]
    ) -> tuple[Definition, Packet] | None:
        """Like `encode_chunk`, but return `None` unless all items are numbers, which share nothing."""
        if type(items[0]) not in {int, float}:
            return None
        pickler = CallPickler()
        try:
            pickler.write_value((start, items, options))
        except Exception, SystemExit:
            return None
        # Numbers are not memoized, and reading the memo is faster than testing each item's type.
        memo: Any = pickler.memo.copy()
        return self._finish_chunk(pickler) if len(memo) == _PAYLOAD_OBJECT_COUNT else None

    def _finish_chunk(self, pickler: CallPickler) -> tuple[Definition, Packet]:
        if self._stream_numbers:
            pickler.append_plain_value(self._stream_numbers)
        return self._built.definition, pickler.take_packet()

    def _write_value(self, pickler: CallPickler, value: object) -> None:
        for root in self._built.roots.values():
            pickler.add_root(root)
        pickler.write_value(value)
        if new_roots := {key: root for key, root in pickler.roots.items() if key not in self._built.roots}:
            self._built = self._encoder.cache.extend(self._built, new_roots)
            self._stream_numbers += allocate_streams(self._built.generators[len(self._stream_numbers) :])
        if pickler.find_aliases(self._built):
            pickler.rewrite_with_links(value, self._built)


def encode_initializer(
    function: Callable[..., object], args: tuple[object, ...]
) -> tuple[Packet, frozenset[GlobalName]]:
    """Return a definition whose root is the call, and the globals that the call may assign."""
    call = partial(function, *args)
    try:
        built = BuiltDefinition({id(call): call}, get_page_settings(), (), may_cache=False)
        # A module's global that it assigns starts with the worker's own value, as it does for tasks.
        if module_globals := {name for name in built.written_globals if name[0] != "__main__"}:
            built = BuiltDefinition({id(call): call}, get_page_settings(), module_globals, may_cache=False)
    except (Exception, SystemExit) as error:
        parts = [
            (f"the initializer's {name.removeprefix('the ')}", part)
            for name, part in diagnostics.iterate_call_parts(function, args, {})
        ]
        raise ValueEncoder(is_reply=False).explain_error(parts, error) from None
    return built.definition.packet, frozenset(built.written_globals).union(
        GLOBAL_GENERATORS.items() if "seed" in built.names else ()
    )
