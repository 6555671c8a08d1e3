"""Inspects, copies, transfers and reads JavaScript values."""

import io
from collections.abc import Buffer, Callable, Iterable
from typing import override

from .ffi import IN_PYODIDE, Js, bridge, js, js_object, pyodide_js
from .pyodide_internals import get_heap_size

READ_AHEAD_BYTES = 2 * 2**20
"""Each read of a `File` is a round trip to another process, and text is read 8 KiB at a time."""

_MAX_SIGNED_HEAP_BYTES = 2**31
_BLOB_TAGS = frozenset({"Blob", "File"})
_TRANSFERABLE_TAGS = frozenset(
    "ArrayBuffer AudioData ImageBitmap MessagePort OffscreenCanvas ReadableStream TransformStream "  # noqa: SIM905
    "VideoFrame WritableStream".split()
)
_COMMON_GLOBAL_NAMES = ("console", "crypto", "performance", "JSON", "Math", "Intl", "indexedDB", "caches")


def is_js_type(cls: type) -> bool:
    return IN_PYODIDE and issubclass(cls, bridge.JsProxy)


def get_tag(value: Js) -> str:
    """Return the name of the built-in type of `value`, such as `File`."""
    description: str = js.Object.prototype.toString.call(value)
    return description.removeprefix("[object ").removesuffix("]")


def is_blob(value: object) -> bool:
    return is_js_type(type(value)) and get_tag(value) in _BLOB_TAGS


def get_module_name(value: Js) -> str | None:
    return "js" if value is js else "pyodide_js" if value is pyodide_js else None


def get_global_name(value: Js) -> str | None:
    """Return the name of `value` if it is a built-in, such as `fetch`, that a worker also has."""
    if value.typeof != "function":
        return next((name for name in _COMMON_GLOBAL_NAMES if getattr(js, name, None) == value), None)
    is_native = "[native code]" in js.Function.prototype.toString.call(value)
    name: str = value.name
    return name if is_native and isinstance(name, str) and getattr(js, name, None) == value else None


def get_global(name: str) -> Js:
    if not hasattr(js, name):
        raise LookupError(f"js.{name} belongs to the page: a worker does not have it")
    return getattr(js, name)


def get_storage(value: Js) -> Js | None:
    """Return the entry of a transfer list that transfers `value`, or `None` if it is not transferable."""
    tag = get_tag(value)
    if tag in _TRANSFERABLE_TAGS:
        return value
    view = value.data if tag == "ImageData" else value
    return view.buffer if js.ArrayBuffer.isView(view) and get_tag(view.buffer) == "ArrayBuffer" else None


def get_size(storage: Js | None) -> int:
    return getattr(storage, "byteLength", 0)


def clone(value: Js) -> Js:
    return js.structuredClone(value)


def transfer_values(values: list[Js], storages: Iterable[Js]) -> list[Js]:
    """Return clones of `values` to which `storages` are transferred, which detaches the originals."""
    unique = {storage.js_id: storage for storage in storages}
    try:
        return list(js.structuredClone(bridge.to_js(values), js_object(transfer=[*unique.values()])))
    except bridge.JsException as error:
        tags = ", ".join(dict.fromkeys(map(get_tag, values)))
        raise ValueError(f"the browser refused to transfer a JavaScript {tags} ({error})") from None


def copy_out(pieces: Iterable[memoryview], size: int) -> Js:
    """Concatenate `pieces` in a new `Uint8Array`, because Python's memory cannot be transferred."""
    return copy_into(js.Uint8Array.new(size), pieces)


def copy_into(array: Js, pieces: Iterable[memoryview]) -> Js:
    """Concatenate `pieces` in the `Uint8Array` `array`, and return it."""
    start = 0
    # A page can serialize arguments before page.js has loaded and applied `patchHeapAddresses`.
    has_high_addresses = get_heap_size() > _MAX_SIGNED_HEAP_BYTES
    for piece in pieces:
        target = array.subarray(start, start := start + len(piece))
        if has_high_addresses:
            _copy_through_view(piece, target)
        else:
            target.assign(piece)
    return array


def _copy_through_view(source: memoryview, target: Js) -> None:
    """Copy `source` into the `Uint8Array` `target` with `getBuffer`, which is correct at any address."""
    proxy = bridge.create_proxy(source)
    view = proxy.getBuffer("u8")
    try:
        target.set(view.data)
    finally:
        view.release()
        proxy.destroy()


class RangeReader(io.RawIOBase):
    """A raw stream over bytes that JavaScript holds. `read_range(start, end)` gives a `Uint8Array`."""

    mode = "rb"

    def __init__(self, size: int, read_range: Callable[[int, int], Js], name: str = "") -> None:
        self.name = name
        self._size = size
        self._read_range = read_range
        self._position = 0

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(22, "Invalid argument")
        self._position = position
        return position

    @override
    def readinto(self, buffer: Buffer, /) -> int:
        view = memoryview(buffer).cast("B")
        count = max(0, min(len(view), self._size - self._position))
        if count:
            self._read_range(self._position, self._position + count).assign_to(view[:count])
            self._position += count
        return count

    @override
    def readall(self) -> bytes:
        start, self._position = self._position, max(self._position, self._size)
        data: bytes = self._read_range(start, self._position).to_bytes()
        return data


def create_blob_reader(blob: Js) -> RangeReader:
    reader = js.FileReaderSync.new()
    window: Js | None = None
    first = last = 0

    def read_range(start: int, end: int) -> Js:
        nonlocal window, first, last
        if window is None or start < first or end > last:
            stop = max(end, start + READ_AHEAD_BYTES)
            window, first, last = fetch(start, stop), start, stop
        return window.subarray(start - first, end - first)

    def fetch(start: int, end: int) -> Js:
        try:
            return js.Uint8Array.new(reader.readAsArrayBuffer(blob.slice(start, end)))
        except bridge.JsException as error:
            raise OSError(
                f"The file cannot be read; it may have changed since it was chosen: {error}"
            ) from None

    return RangeReader(blob.size, read_range, getattr(blob, "name", ""))
