"""The handle behind a JavaScript `Shared`."""

from typing import Any

from offmain._api.view import View
from offmain._serialization.handles import Shared

from .channel import Channel
from .json_codec import Encoded, decode, encode


class SharedArgument:
    """Unpickles as the decoded value, so that only workers parse it."""

    def __init__(self, encoded: Encoded) -> None:
        self._encoded = encoded

    def __reduce__(self) -> tuple[Any, ...]:
        return decode, (self._encoded,)


class JsShared:
    handle: Shared[Any]

    def __init__(self, channel: Channel, view: View) -> None:
        self._channel = channel
        self._view = view

    def get(self, request_id: int) -> None:
        """A worker converts the value, because only workers can import the pool's modules."""
        self._channel.settle_with(request_id, self._view.run(encode, self.handle))

    def release(self) -> None:
        self.handle.release()
