"""Receives the values, options and map items that `web/api/` encodes. Text is forwarded without parsing."""

import json
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from typing import Any

from offmain._errors import SerializationError
from offmain._platform import values
from offmain._platform.ffi import Js
from offmain._serialization.handles import OwnedJsValue, transfer

from .callbacks import call_page_function, create_callback
from .json_codec import Encoded
from .metrics import format_metrics


def receive_value(encoded: Js) -> Encoded:
    """Replace the attachments of an `Encoded` from JavaScript with objects that can be sent to a worker."""
    if not values.is_js_type(type(encoded)):
        return encoded  # type: ignore[no-any-return]
    return tuple(part if type(part) is str else _receive_attachment(part) for part in encoded)


def _receive_attachment(attachment: Js) -> object:
    try:
        value = attachment.value
    except Exception as error:  # Pyodide cannot proxy some values, such as a Float16Array.
        raise SerializationError(f"Cannot pass a value of the arguments to Python: {error}") from None
    match attachment.mode:
        case "move":
            return transfer(value)
        case "text":
            return OwnedJsValue(value, value.length)
        case "own":
            return OwnedJsValue(value)
        case "shared":
            return value.handle
        case "callback":
            return create_callback(value, receive_value)
    return value


def receive_objects(objects: Js | None) -> dict[str, Any]:
    """Return the signal and the callbacks among a call's options, under their JavaScript names."""
    options: dict[str, Any] = {} if objects is None else objects.to_py(depth=1)
    for name, adapt in _CALLBACK_ADAPTERS.items():
        if name in options:
            options[name] = adapt(options[name])
    return options


_CALLBACK_ADAPTERS: dict[str, Callable[[Js], Callable[..., object]]] = {
    "onProgress": lambda on_progress: lambda progress: on_progress(*progress),
    "onMetric": lambda on_metric: lambda metric: on_metric(format_metrics(metric)),
    "onInput": lambda on_input: partial(call_page_function, on_input),
}


def receive_items(map_input: Js) -> Iterable[Encoded] | AsyncIterator[Encoded]:
    """Return the items of a `MapInput` of `web/api/map-input.js`."""
    if text := map_input.text:
        items: list[Encoded] = json.loads(text)
        for index, encoded in map_input.attachedItems:
            items[index] = receive_value(encoded)
        return items
    return _read_async_items(map_input) if map_input.isAsync else _read_items(map_input)


def _read_items(map_input: Js) -> Iterator[Encoded]:
    read_item = map_input.readItem
    while (encoded := read_item()) is not None:
        yield receive_value(encoded)


async def _read_async_items(map_input: Js) -> AsyncIterator[Encoded]:
    while (encoded := await map_input.readItemAsync()) is not None:
        yield receive_value(encoded)
