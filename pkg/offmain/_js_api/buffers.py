"""Conversion between Python buffers and JavaScript typed arrays."""

import struct
from array import array

from offmain._platform import values
from offmain._platform.ffi import Js

_BYTE_TYPES = frozenset({"ArrayBuffer", "DataView", "Uint8Array", "Uint8ClampedArray"})
_TYPE_CODES = {
    "Int8Array": "b",
    "Uint8Array": "B",
    "Int16Array": "h",
    "Uint16Array": "H",
    "Int32Array": "i",
    "Uint32Array": "I",
    "BigInt64Array": "q",
    "BigUint64Array": "Q",
    "Float32Array": "f",
    "Float64Array": "d",
}
_CONSTRUCTOR_NAMES = {code: name for name, code in _TYPE_CODES.items()} | {
    "l": "Int32Array",  # A C long has 32 bits in WebAssembly.
    "L": "Uint32Array",
    "e": "Float16Array",
}
_BYTE_ORDER_PREFIXES = "@=<>!"


def decode_attachment(value: Js) -> object:
    """Return `bytes` or an `array` for binary data, and any other value unchanged."""
    if not values.is_js_type(type(value)):
        return value
    type_name = values.get_tag(value)
    if type_name in _BYTE_TYPES:
        return value.to_bytes()
    return array(_TYPE_CODES[type_name], value.to_bytes()) if type_name in _TYPE_CODES else value


def get_typed_array_name(view: memoryview) -> str | None:
    """Return None if no typed array matches the dimensions and format of `view`."""
    return _CONSTRUCTOR_NAMES.get(view.format.lstrip(_BYTE_ORDER_PREFIXES)) if view.ndim == 1 else None


def copy_little_endian(view: memoryview) -> Js:
    """Copy the elements of a one-dimensional `view` to a new `Uint8Array`."""
    if view.format[0] in ">!" and view.itemsize > 1:
        swapped = array({2: "H", 4: "I", 8: "Q"}[view.itemsize], view.tobytes())
        swapped.byteswap()
        view = memoryview(swapped)
    data = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
    return values.copy_out([data], len(data))


def unpack_buffer(view: memoryview) -> object:
    """Return the elements as nested lists. Unlike `view.tolist()`, this accepts either byte order."""
    if len(view.format.lstrip(_BYTE_ORDER_PREFIXES)) != 1 or view.format[-1] not in "?cnNbBhHiIlLqQefd":
        raise TypeError(f"its buffer format {view.format!r} has no JavaScript equivalent")
    elements = (element for (element,) in struct.iter_unpack(view.format, view.tobytes()))

    def build_dimension(shape: tuple[int, ...]) -> object:
        return [build_dimension(shape[1:]) for _ in range(shape[0])] if shape else next(elements)

    return build_dimension(view.shape or ())
