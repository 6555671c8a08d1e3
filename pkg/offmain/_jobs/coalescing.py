"""Combines the items that are added within a time window into one call."""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from offmain._errors import SerializationError
from offmain._runtime.engine import Engine
from offmain._runtime.file_mirror import page_mirror
from offmain._runtime.listener import TaskListener
from offmain._scheduler import CoalescingKey, Task, outcomes
from offmain._serialization.packet import load
from offmain._validation import validate_count, validate_number

from .call import serialize_call, set_coalesced_item, set_dedupe_key
from .options import Options, create_inapplicable_error

DEFAULT_WINDOW = 0.025
DEFAULT_MAX_ITEMS = 1000

_results_by_shared_task = WeakKeyDictionary[Task, Any]()


def create_coalescing_key(options: Options, window: object, max_items: object) -> CoalescingKey:
    """Validate the arguments of `coalesce`, and return the key for all items of that coalescer."""
    options.forbid_dedupe("coalesce")
    if options.policy.supersedes is not None:
        raise create_inapplicable_error("supersedes", "coalesce")
    return CoalescingKey(validate_number("window", window), validate_count("max_items", max_items, minimum=1))


def submit_item(
    engine: Engine,
    task: Task,
    listener: TaskListener,
    options: Options,
    key: CoalescingKey,
    function: Any,
    item: Any,
) -> None:
    """Submit `task` as a subscriber of the next `function(items)`, with `item` as it is now."""
    try:
        set_coalesced_item(task, engine.encoder.detach_value(item, "the item"))
    except SerializationError as error:
        engine.reject_task(task, listener, outcomes.make_failure(error))
        return
    set_dedupe_key(task, key)
    task.payload.serialize = partial(_serialize_items, engine, function)
    engine.submit(task, listener, options.signal)


def decode_coalesced_result(_engine: Engine, task: Task, reply: Any) -> Any:
    """The `Decoder` of an item. All items get one object, since copying a result per item is quadratic."""
    shared_task = task.shared_task or task
    if shared_task not in _results_by_shared_task:
        _results_by_shared_task[shared_task] = load(reply[0], reply[1], False)
    return _results_by_shared_task[shared_task]


def _serialize_items(engine: Engine, function: Any, shared_task: Task) -> None:
    items = [subscriber.payload.coalesced_item for subscriber in shared_task.subscribers or ()]
    shared_task.payload.file_view = page_mirror.capture_view()  # The last item may name a new file.
    serialize_call(engine, function, (items,), {}, shared_task)
