"""Converts values to and from the format of `web/api/json-codec.js`.

The format is JSON text. A value that JSON lacks is `{TAG_KEY: [tag, content]}`, and binary data is attached.
"""

import json
from array import array
from collections import UserString
from collections.abc import AsyncGenerator, Buffer, Callable, Generator, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import partial
from math import isfinite
from typing import Any

from offmain._errors import SerializationError
from offmain._platform import values
from offmain._platform.ffi import Js, bridge
from offmain._serialization.definitions.store import get_shared_value
from offmain._serialization.handles import Transferable

from .buffers import copy_little_endian, decode_attachment, get_typed_array_name, unpack_buffer
from .dates import TimeValue, decode_date, get_time_value
from .numpy_values import convert_numpy_value, is_numpy_value

type Encoded = float | str | tuple[Any, ...]
"""A JSON number, or text. A tuple has the text or a JavaScript value that holds it, then the attachments.

`encode` returns a `str` only for text without tags.
"""

TAG_KEY = "\0offmain"
MAX_SAFE_INTEGER = 2**53 - 1
LARGE_TEXT_LENGTH = 2**15
"""Text of at least this length is attached, so that it never enters the heap of the page's Python."""

_SAFE_INTEGER_BITS = MAX_SAFE_INTEGER.bit_length()
_QUOTED_TAG_KEY = json.dumps(TAG_KEY)
_TAGGED_NAN = {TAG_KEY: ["float", "NaN"]}
_CHARACTER_CLASSES = bytes(
    ord("9" if chr(byte) in "0123456789" else "." if chr(byte) == "." else " ") for byte in range(256)
)
_LONG_INTEGER = b" " + b"9" * len(str(MAX_SAFE_INTEGER))
_NUMBER_CHARACTERS = b"0123456789+-.e"
_MAX_PATH_LENGTH = 20

_read = json.JSONDecoder().scan_once  # type: ignore[attr-defined]
_write = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode


def decode(encoded: Encoded | list[Any]) -> Any:
    """A list is from `Encoder.encode_text_calls`: the text, and then the ids of shared values."""
    attachments: Sequence[Any] = ()
    if type(encoded) is str:
        text = encoded
    elif type(encoded) is int:
        return encoded
    elif type(encoded) is tuple:
        text, attachments = str(encoded[0]), encoded[1:]
    elif type(encoded) is list:
        text, attachments = encoded[0], [*map(get_shared_value, encoded[1:])]
    else:
        return encoded
    try:
        if _QUOTED_TAG_KEY not in text:
            return _read(text, 0)[0]
        return json.loads(text, object_hook=partial(_untag, attachments))
    except (TypeError, ValueError, RecursionError) as error:
        raise SerializationError(f"Cannot convert a JavaScript value to Python: {error}") from None


def _encode_text(text: str) -> Transferable:
    return Transferable(copy_little_endian(memoryview(text.encode())))


_ATTACHMENT_DECODERS: dict[str, Callable[[Any], object]] = {
    "attached": decode_attachment,
    "text": str,  # From a `String` object
    "handle": lambda value: value,  # A shared value or a callback, which unpickling has already restored.
}


def _untag(attachments: Sequence[Js], item: dict[str, Any]) -> object:
    match item.get(TAG_KEY):
        case [tag, index] if tag in _ATTACHMENT_DECODERS:
            return _ATTACHMENT_DECODERS[tag](attachments[index])
        case ["int", digits]:
            return int(digits, 16)
        case ["float", digits]:
            return float(digits)
        case ["date", milliseconds]:
            return decode_date(milliseconds)
        case ["set", members]:
            if len(unique_members := set(members)) != len(members):
                _check_distinct(members, "Set members")
            return unique_members
        case ["entries", entries]:
            if len(mapping := dict(entries)) != len(entries):
                _check_distinct((key for key, _ in entries), "Map keys")
            return mapping
        case ["error", message]:
            raise SerializationError(message)
    return item


def _check_distinct(keys: Iterable[object], description: str) -> None:
    seen: dict[object, object] = {}
    for key in keys:
        if key in seen:
            raise ValueError(f"two {description} become {seen[key]!r} and {key!r}, which are equal")
        seen[key] = key


def encode(result: object) -> Encoded:
    if type(result) is int and result.bit_length() <= _SAFE_INTEGER_BITS:
        return result
    if type(result) is float and isfinite(result):
        return result
    return "null" if result is None else encode_as_text(result, "The result")


def encode_as_text(value: object, subject: str) -> Encoded:
    """`subject` names `value` in an error."""
    try:
        is_large_string = type(value) is str and len(value) >= LARGE_TEXT_LENGTH
        if not is_large_string and _is_lossless(text := _write(value)):
            return text if len(text) < LARGE_TEXT_LENGTH else (_encode_text(text),)
    except TypeError, ValueError, RecursionError:
        pass  # The value needs tags, or else _Tagger reports the location of the error.
    tagger = _Tagger()
    try:
        text = _write(tagger.tag(value))
    except (TypeError, ValueError, OverflowError, BufferError, RecursionError) as error:
        location = "".join(f"[{key!r}]" for key in tagger.path[:_MAX_PATH_LENGTH])
        reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise SerializationError(f"{subject}{location} cannot become a JavaScript value: {reason}") from None
    return text if len(text) < LARGE_TEXT_LENGTH else _encode_text(text), *tagger.attachments


def format_array(*elements: object) -> str:
    """Return the JSON array of numbers and JSON texts."""
    return f"[{('%s,' * len(elements))[:-1]}]" % elements


def join_encoded(elements: list[Any], describe_error: Callable[[BaseException], object]) -> Encoded:
    """Return the encoding of a list, given its `Encoded` elements. An exception becomes an `Error`."""
    if {*map(type, elements)} <= {int, float, str}:
        return format_array(*elements)
    texts, attachments = list[str](), list[Encoded]()
    for element in elements:
        if type(element) is tuple:
            texts.append(_write({TAG_KEY: ["encoded", len(attachments)]}))
            attachments.append(element)
        elif isinstance(element, BaseException):
            texts.append(_write({TAG_KEY: ["error", describe_error(element)]}))
        else:
            texts.append(str(element))
    return format_array(*texts), *attachments


def _is_lossless(text: str) -> bool:
    """Return False if decoding `text` could round an integer, drop a duplicate key or misread a key as a tag.

    It uses substring searches, because a regular expression takes twice as long as writing the text. It
    avoids `in` on bytes, which first fails to convert its operand to an integer.
    """
    data = f" {text}".encode()
    if data.translate(_CHARACTER_CLASSES).find(_LONG_INTEGER) >= 0:
        return False
    if "{" not in text:
        return True
    if _QUOTED_TAG_KEY in text:
        return False
    # Keys collide only if `json` converted a number, True, False or None to a string.
    stripped = data.translate(None, _NUMBER_CHARACTERS).decode()
    if '"":' in stripped or '"tru":' in stripped or '"fals":' in stripped or '"null":' in stripped:
        has_unique_keys: list[bool] = []
        record = has_unique_keys.append
        json.loads(text, object_pairs_hook=lambda pairs: record(len(dict(pairs)) == len(pairs)))
        return all(has_unique_keys)
    return True


def _convert_key(key: Any) -> str:
    """Return the property name for `key`, as `json` spells it."""
    name = convert_numpy_value(key) if is_numpy_value(key) else None if key is bridge.jsnull else key
    if isinstance(name, str | UserString):
        return str.__str__(name) if isinstance(name, str) else str(name)
    if name is None or isinstance(name, int | float):
        return json.dumps(name)
    raise TypeError(f"its key {key!r} has type {type(key).__qualname__}. Use a string or a number.")


class _Tagger:
    def __init__(self) -> None:
        self.attachments: list[Js] = []
        self.path: list[object] = []
        self._ancestor_ids: set[int] = set()

    def tag(self, value: Any) -> object:
        match value:
            case str() if len(value) >= LARGE_TEXT_LENGTH:
                return self._tag_large_string(value)
            case None | str():
                return value
            case int():
                return value if abs(value) <= MAX_SAFE_INTEGER else {TAG_KEY: ["int", f"{value:x}"]}
            case float():
                return value if isfinite(value) else {TAG_KEY: ["float", json.dumps(value)]}
            case datetime():  # pandas.NaT is a datetime that is not equal to itself.
                return {TAG_KEY: ["date", get_time_value(value)]} if value == value else None
        if id(value) in self._ancestor_ids:
            raise ValueError("it contains itself")
        self._ancestor_ids.add(id(value))
        tagged = self._tag_object(value)
        self._ancestor_ids.remove(id(value))
        return tagged

    def _tag_large_string(self, text: str) -> object:
        try:
            return self._attach(_encode_text(text), "text")
        except UnicodeEncodeError:  # UTF-8 has no lone surrogates, but JSON can escape them.
            return text

    def _tag_object(self, value: Any) -> object:
        match value:
            case dict():
                return self._tag_mapping(value)
            case list() | tuple():
                return self._tag_elements(value)
            case _ if isinstance(value, Transferable) or values.is_js_type(type(value)):
                return self._attach(value)
            case _ if is_numpy_value(value):
                return self.tag(convert_numpy_value(value))
            case TimeValue():
                return {TAG_KEY: ["date", value.milliseconds]}
            case UserString():
                return str(value)
            case Buffer():
                return self._tag_buffer(value)
        return None if value is bridge.jsnull else self._tag_container(value)

    def _tag_container(self, value: Any) -> object:
        match value:
            case Mapping():
                return self._tag_mapping(value)
            case Sequence():
                return self._tag_elements(value)
            case AbstractSet():
                return self._tag_set(value)
            case _ if is_dataclass(value) and not isinstance(value, type):
                return self._tag_mapping({field.name: getattr(value, field.name) for field in fields(value)})
            case Generator() | AsyncGenerator():
                raise TypeError("it is a generator. Read it with pool.stream().")
        raise TypeError(f"its type is {type(value).__qualname__}. Return a dict, list, string or number.")

    def _tag_mapping(self, mapping: Mapping[Any, object]) -> object:
        properties: dict[str, object] = {}
        for key, value in mapping.items():
            name = key if type(key) is str else _convert_key(key)
            if name in properties:
                first_key = next(other for other in mapping if _convert_key(other) == name)
                raise ValueError(f"its keys {first_key!r} and {key!r} both become {json.dumps(name)}")
            properties[name] = self._tag_child(key, value)
        return {TAG_KEY: ["entries", [*properties.items()]]} if TAG_KEY in properties else properties

    def _tag_elements(self, elements: Iterable[object]) -> list[object]:
        return [self._tag_child(index, element) for index, element in enumerate(elements)]

    def _tag_set(self, members: AbstractSet[object]) -> object:
        tagged = self._tag_elements(members)
        for name, member in (("NaN", _TAGGED_NAN), ("null", None)):
            if (count := tagged.count(member)) > 1:
                raise ValueError(f"{count} of its members become {name}, which a Set holds only once")
        return {TAG_KEY: ["set", tagged]}

    def _tag_child(self, key: object, child: object) -> object:
        self.path.append(key)
        tagged = self.tag(child)
        self.path.pop()
        return tagged

    def _tag_buffer(self, buffer: Buffer) -> object:
        view = memoryview(buffer)
        if (type_name := get_typed_array_name(view)) is not None:
            # JavaScript creates the typed array, because Pyodide cannot proxy a Float16Array.
            return {TAG_KEY: ["typed", [type_name, self._attach(Transferable(copy_little_endian(view)))]]}
        return self.tag(buffer.tolist() if isinstance(buffer, array) else unpack_buffer(view))

    def _attach(self, value: Js, tag: str = "attached") -> object:
        self.attachments.append(value)
        return {TAG_KEY: [tag, len(self.attachments) - 1]}
