"""The object that a task receives for a JavaScript function among its arguments."""

from dataclasses import dataclass
from typing import Any

from offmain._serialization.callbacks import Callback

from .json_codec import Encoded, decode, encode_as_text


@dataclass(frozen=True, slots=True, repr=False)
class JsCallback:
    """Keyword arguments become one last object argument, as in Pyodide."""

    _handle: Callback[[Encoded], Encoded]

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return decode(self._handle(_encode_arguments(args, kwargs)))

    async def call_async(self, /, *args: object, **kwargs: object) -> Any:
        return decode(await self._handle.call_async(_encode_arguments(args, kwargs)))

    def __repr__(self) -> str:
        return "<callback of a JavaScript function>"


def _encode_arguments(args: tuple[object, ...], kwargs: dict[str, object]) -> Encoded:
    return encode_as_text([*args, kwargs] if kwargs else args, "The callback's arguments")
