"""The serialized call of a task, and the runtime's other state for it."""

from collections.abc import Callable, Sequence
from typing import Any

from offmain._file_sync.history import FileView
from offmain._protocol import messages
from offmain._scheduler import Task
from offmain._serialization.handles import Forwarded
from offmain._serialization.packet import Definition, Packet
from offmain._serialization.part_decoder import PartDecoder

from .listener import TaskListener


class Payload:
    """As in `Task`, the class attributes are not read while `Task.uses_fast_path` is true."""

    __slots__ = ("__dict__", "definition", "file_view", "interrupt", "packet")

    # `create_task` assigns the slots, which saves a constructor call for each task.
    interrupt: messages.InterruptOption
    definition: Definition | None
    packet: Packet[Any] | None
    file_view: FileView | None
    """The files that the task sees. With `None`, it sees them as they are when it is sent."""

    request_type: messages.RequestType = messages.CALL
    serialize: Callable[[Task], None] | None = None
    """Calls `set_packet`, for a task whose serialization is deferred until it is admitted."""
    saved_state: Packet | None = None
    coalesced_item: Forwarded | None = None
    result_decoder: PartDecoder | None = None
    item_credit = 0
    """How many items a stream's next step may yield."""
    output_listeners: Sequence[TaskListener] = ()
    """Receive the output that arrives after the task has ended, when `Task.listener` is already cleared."""
    late_output_size = 0
    """Characters of such output that were meant for the page's streams."""
    keeps_attachments = False
    """A chunk's items may be sent again, so the worker gets copies of their buffers."""
    on_input: Callable[[str], object] | None = None
    reply_keepalive: dict[int, object] | None = None
    """The callbacks and classes in the page's replies to the task, by id."""
    flag_slot = 0
    """The slot of its interrupt flags, if its worker runs tasks concurrently."""
