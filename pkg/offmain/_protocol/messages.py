"""The layout of every message between the page and a worker.

    direction   sender   body
    request     page     a `BootRequest`, and after it each body is a `Request`
    response    worker   a list of `Report`
    progress    worker   a list of `Report`
    control     both     a `ControlMessage`

Bodies are marshalled, and `marshal` accepts only exact tuples. Send a `NamedTuple` as `tuple(message)`,
and decode it as `MessageClass(*fields)`, which raises `TypeError` for a wrong number of fields. The
layouts that every task pays for are type aliases instead, which cost no constructor call: build them
with a tuple display and read them by unpacking.
"""

from typing import Any, Final, Literal, NamedTuple

from offmain._serialization.packet import InlineCall, Packed

type Encoded[Message] = tuple[Any, ...]
"""The fields of the named tuple `Message`, as an exact tuple."""
type AssignmentId = int
"""Identifies one assignment of a task to a worker. 0 means no task."""


class UnknownMessageError(ValueError):
    """A message has a type or a layout that this module does not define."""


# Requests


class BootRequest(NamedTuple):
    concurrency: int
    packages: list[str]
    index_urls: list[str] | None
    mechanisms: tuple[Any, ...]
    """The interrupt mechanisms that the worker may use, in order of preference."""
    write_mode: Any
    """A `WriteMode`: when the worker's file writes reach the page."""
    initializer: Packed | None
    assigned_globals: frozenset[tuple[str, str]]
    """The module and name of each global that the initializer assigns."""


type RequestType = int
CALL: Final = 0
CHUNK: Final = 1
"""Call a function on each item of a map's chunk. The payload includes `ChunkOptions`."""
STREAM: Final = 2
RESUME: Final = 3
"""Continue a suspended stream."""
ABANDON: Final = 4
"""The task has ended on the page. Close its stream, if it has one."""
CREATE_ACTOR: Final = 5
CALL_METHOD: Final = 6
SHARE: Final = 7
"""Like CALL, but the result is a `ShareReply`."""
CONSOLE: Final = 8
"""The payload is a `ConsoleRequest`, and the definition is a dictionary of file contents by path."""
REQUEST_TYPES: Final = range(9)


class RequestOptions(NamedTuple):
    task_id: int
    item_credit: int = 0
    """How many items this step of a stream may yield."""
    saved_state: Packed | None = None
    run_timeout: float | None = None
    kill_after: float | None = None
    has_input: bool = False
    """The task has `on_input`."""
    allows_result_parts: bool = True
    """False for a shared task, whose result is decoded once for each subscriber."""


class ConsoleRequest(NamedTuple):
    source: str
    filename: str


class ChunkOptions(NamedTuple):
    unpacks_items: bool
    """Each item is a tuple of arguments."""
    returns_exceptions: bool
    """Continue after an item fails."""
    is_tracked: bool
    """Send ITEM_STARTED and ITEM_FINISHED for every item, and not only after an effect."""


type DefinitionId = int
type TimeLeft = float | None
type InterruptOption = bool | None
"""The task's `interrupt` option. `None` is "auto"."""
type TaskRequest = tuple[
    AssignmentId,
    RequestType,
    DefinitionId,
    Packed | InlineCall | None,
    TimeLeft,
    InterruptOption,
    Encoded[RequestOptions] | None,
]
"""A call that needs no `RequestOptions` has `None` as its last field."""


class DefinitionEntry(NamedTuple):
    definition_id: DefinitionId
    packed: Packed
    is_shared: bool
    argument_part: tuple[int, int] | None = None
    """For a part of a large argument, the id of the first part and this one's index."""


class DefinitionUpdate(NamedTuple):
    added: list[Encoded[DefinitionEntry]]
    released_ids: list[DefinitionId]
    preloads: bool
    """Load the shared values and the parts in `added` now, instead of at their first use."""


type InterruptTokens = list[Any] | None
type ExtendsBatch = bool
type Request = tuple[InterruptTokens, Encoded[DefinitionUpdate] | None, list[TaskRequest], ExtendsBatch]
"""A request that has a file update attached always has a `DefinitionUpdate`."""


# Reports

type ReportType = int
RETURNED: Final = 0
"""Value: the packed result, a `ChunkReply` or a `ShareReply`. `None` for a stream, a cancelled task,
or a result that was sent as RESULT_PART reports."""
RAISED: Final = 1
"""Value: a `RemoteError`."""
CANCELLED: Final = 2
NOT_STARTED: Final = 3
"""The worker returns the task to the page's queue."""
SUSPENDED: Final = 4
"""A stream has used its credit. This and the types before it end the assignment."""
ITEMS: Final = 5
"""Value: a list of a stream's items. Each is packed, unless it is a number or `None`."""
SAVED: Final = 6
"""Value: the packed argument of `save_state`."""
PROGRESS: Final = 7
"""Value: a `ProgressValue`."""
OUTPUT: Final = 8
"""Value: an `OutputValue`."""
BATCH_TIMED_OUT: Final = 9
"""Value: the last assignment id that the worker has read. It ignores later extensions of the batch."""
FILES: Final = 10
"""Value: a `WriteReport` of the worker's changes to its file system."""
CLEANUP_OUTPUT: Final = 11
"""Like OUTPUT, for text that a task printed after its cancellation was raised in it."""
EFFECT: Final = 12
"""A task in a batch is about to have an effect outside the worker. The earlier tasks have been reported."""
ITEM_STARTED: Final = 13
"""Value: the index in a chunk of the only unreported item that may have had such an effect."""
ITEM_FINISHED: Final = 14
"""Value: an `ItemReport`."""
PAGE_CALL: Final = 15
"""Value: a `PageCall`. The page answers with a `PageReply`."""
PAGE_CALL_ABANDONED: Final = 16
"""Value: the id of a call whose reply the worker no longer waits for."""
MAILBOX_REPLACED: Final = 17
"""Value: the id of a call whose reply did not fit. The envelope's `extra.mailbox` is large enough."""
HELD_CALLBACKS: Final = 18
"""Value: the ids of all callbacks that an actor holds, which the page must keep."""
RESULT_PART: Final = 19
"""Value: a `ResultPart`."""

type Duration = float
type ReportValue = Any
type Report = tuple[AssignmentId, ReportType, Duration, ReportValue]

type StreamName = str
type OutputValue = tuple[StreamName, str]
type Done = float
type Total = float | None
type ProgressValue = tuple[Done, Total, str | None]


class RemoteError(NamedTuple):
    exception: Packed | None
    """`None` if the exception cannot be serialized."""
    summary: tuple[Any, ...]
    """The fields of a `remote_error.ErrorSummary`, from which the receiver can build a fallback exception."""
    is_retryable: bool
    traceback_text: str | None
    """What Python prints for the exception, if it ended a console's run."""


class ResultPart(NamedTuple):
    """One packet of `encode_parts`. A first part discards any earlier ones."""

    packed: Packed
    is_first: bool
    is_last: bool


class ChunkReply(NamedTuple):
    results: Packed | None
    """A list, which may be shorter than the chunk. `None` if the worker could not load the items."""
    separate_results: dict[int, Packed]
    """By index. These and `errors` replace entries of `results`."""
    errors: dict[int, Encoded[RemoteError]]


class ItemReport(NamedTuple):
    """The outcome of one item of a chunk. Either `result` or `error` is `None`."""

    item_index: int
    result: Packed | None
    error: Encoded[RemoteError] | None


class ShareReply(NamedTuple):
    result: Packed
    tokens: list[Any]
    """The identities of the page's classes and functions that `result` names."""


INPUT_CALLBACK_ID: Final = 0
"""Stands for the `on_input` option of the task that makes the call."""


class PageCall(NamedTuple):
    call_id: int
    callback_id: int
    arguments: Packed
    """The positional arguments and the keyword arguments."""
    has_mailbox: bool
    """The worker reads no messages, so the marshalled reply must go to the envelope's `extra.mailbox`."""


# Control messages from the page


class Cancel(NamedTuple):
    assignment_id: AssignmentId
    reason: str


class Pause(NamedTuple):
    assignment_id: AssignmentId


class PageReply(NamedTuple):
    """Either `result` or `error` is `None`."""

    call_id: int
    result: Packed | None
    error: Encoded[RemoteError] | None
    definitions: list[Encoded[DefinitionEntry]]
    """The shared values that the reply refers to. They are valid only while it is loaded."""


# Control messages from a worker

type BootStage = Literal["runtime", "packages", "initializer"]


class BootProgress(NamedTuple):
    stage: BootStage
    description: str
    """Text for error messages, such as "installing numpy"."""


class BootFailed(NamedTuple):
    reason: str


class Ready(NamedTuple):
    version: str
    mechanism: Any
    """The interrupt mechanism that the worker chose."""


class Credit(NamedTuple):
    task_count: int
    """How many tasks the worker accepts at once."""


class Malformed(NamedTuple):
    """The worker received a message that it could not decode."""


class Unmonitored(NamedTuple):
    """The worker cannot detect effects, so none of its tasks may run again after a crash."""


class Dead(NamedTuple):
    """The interpreter has crashed. The envelope's `extra.journals` holds its unsent reports."""

    reason: str


type ControlMessage = (
    Cancel | Pause | PageReply | BootProgress | BootFailed | Ready | Credit | Malformed | Unmonitored | Dead
)

_CONTROL_CLASSES: dict[str, Any] = {
    "cancel": Cancel,
    "pause": Pause,
    "reply": PageReply,
    "progress": BootProgress,
    "failed": BootFailed,
    "ready": Ready,
    "credit": Credit,
    "malformed": Malformed,
    "unmonitored": Unmonitored,
    "dead": Dead,
}
_CONTROL_NAMES = {message_class: name for name, message_class in _CONTROL_CLASSES.items()}


def encode_control_message(message: ControlMessage) -> tuple[Any, ...]:
    return (_CONTROL_NAMES[type(message)], *message)


def decode_control_message(body: Any) -> ControlMessage:
    """Invert `encode_control_message`. Raise `UnknownMessageError` for any other `body`."""
    try:
        name, *fields = body
        message: ControlMessage = _CONTROL_CLASSES[name](*fields)
    except (KeyError, TypeError, ValueError) as error:
        raise UnknownMessageError(f"Unknown control message: {body!r}") from error
    return message


def decode_notice(notice: str | None, detail: str | None) -> ControlMessage:
    """Decode a control message from the worker's script, which sends `{notice, detail}` without Python."""
    if notice == "progress":
        return BootProgress("runtime", str(detail))
    return decode_control_message((notice,) if detail is None else (notice, detail))
