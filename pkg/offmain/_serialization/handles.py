"""Wrappers that a task's arguments can contain: shared, transferred and pre-serialized values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from offmain._platform import values
from offmain._platform.ffi import Js

from .packet import Definition, Packet

# A ParamSpec cannot express "T or Shared[T]" for each parameter, so a handle is assignable to any type.
if TYPE_CHECKING:
    _AnyBase = Any
else:

    class _AnyBase: ...


class Shared[T](_AnyBase):  # type: ignore[misc]
    """A value that is sent to each worker once. Pass it to a task, and it arrives as the value."""

    __module__ = "offmain"

    def __init__(self, definition: Definition) -> None:
        self._definition: Definition | None = definition
        self._on_release: Callable[[], object] | None = None

    async def get(self) -> T:
        """Decode the value on the page. Each call returns a new, writable copy."""
        from .shared_loader import load_shared_value

        return cast("T", load_shared_value(get_definition(cast("Shared[object]", self)).packet))

    def release(self) -> None:
        """Free the value once the tasks that use it have ended. Garbage collection also frees it."""
        self._definition = None
        if self._on_release is not None:
            self._on_release()

    def __repr__(self) -> str:
        description = "released" if self._definition is None else f"{self._definition.packet.size:,} bytes"
        return f"<offmain.Shared, {description}>"


def get_definition(handle: Shared[object]) -> Definition:
    if handle._definition is None:
        raise ValueError("this shared value was released")
    return handle._definition


@dataclass(frozen=True, slots=True)
class Transferable:
    value: Js


class OwnedJsValue:
    """A JavaScript value that no user code can reach, and that therefore needs no copy."""

    def __init__(self, value: Js, extra_size: int = 0) -> None:
        self.value = value
        self.extra_size = extra_size
        """The bytes that it holds outside a buffer, which the pickler cannot measure."""


def transfer[T](value: T) -> T:
    """Mark a JavaScript value, such as an `ArrayBuffer`, to be moved, which detaches it in the sender."""
    if not values.is_js_type(type(value)):
        raise TypeError(
            f"transfer() takes a JavaScript value, not {type(value).__name__}. Pass it without transfer()."
        )
    if values.get_storage(value) is None:
        raise TypeError(
            f"A JavaScript {values.get_tag(value)} cannot be transferred. Pass it without transfer()."
        )
    return cast("T", Transferable(value))


@dataclass(frozen=True, slots=True)
class Forwarded:
    """An already serialized value, which is embedded in another pickle and is decoded along with it."""

    packet: Packet
    classes: list[Any]
