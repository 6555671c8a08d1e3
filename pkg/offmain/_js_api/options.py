"""Translates the names and units of JavaScript's options to Python's."""

from collections.abc import Mapping
from typing import Any

from offmain._validation import validate_choice, validate_limit, validate_option_names

type OptionNames = Mapping[str, str]
"""Python's name for each of JavaScript's."""

TASK_OPTIONS = {
    "priority": "priority",
    "timeoutMs": "timeout",
    "runTimeoutMs": "run_timeout",
    "killAfterMs": "kill_after",
    "interrupt": "interrupt",
    "retries": "retries",
    "whenHidden": "when_hidden",
    "confirmCancel": "confirm_cancel",
    "onProgress": "on_progress",
    "onOutput": "on_output",
    "onInput": "on_input",
}
CALL_OPTIONS = TASK_OPTIONS | {"signal": "signal", "supersedesKey": "supersedes", "dedupeKey": "dedupe"}
MAP_OPTIONS = {
    "ordered": "ordered",
    "chunkSize": "chunksize",
    "returnExceptions": "return_exceptions",
    "spread": "spread",
}
COALESCE_OPTIONS = {"windowMs": "window", "maxItems": "max_items"}
LANE_OPTIONS = {
    "name": "name",
    "maxQueued": "max_queued",
    "overload": "overload",
    "rate": "rate",
    "maxRunning": "max_running",
}
POOL_OPTIONS = TASK_OPTIONS | {
    "imports": "imports",
    "workers": "workers",
    "reserved": "reserved",
    "maxQueued": "max_queued",
    "maxQueuedBytes": "max_queued_bytes",
    "concurrency": "concurrency",
    "packages": "packages",
    "preload": "preload",
    "bootTimeoutMs": "boot_timeout",
    "idleTimeoutMs": "idle_timeout",
    "maxWorkerMemory": "max_worker_memory",
    "maxWorkerTasks": "max_worker_tasks",
    "onMetric": "on_metric",
    "indexUrl": "index_url",
    "workerUrl": "worker_url",
}

JS_NAMES = {
    python_name: js_name
    for names in (CALL_OPTIONS, MAP_OPTIONS, COALESCE_OPTIONS, LANE_OPTIONS, POOL_OPTIONS)
    for js_name, python_name in names.items()
} | {
    "pool.run() or pool.map()": "pool.map()",
    "options(dedupe=None)": "dedupeKey: null",
    "options(supersedes=None)": "supersedesKey: null",
    "transfer()": "transfer",
}
"""JavaScript's spelling of each `ApiName` in an error message."""

_BOOLEAN_OPTIONS = frozenset({"confirmCancel", "ordered", "returnExceptions", "spread", "cancel", "kill"})


def translate_options(options: Mapping[str, Any], names: OptionNames) -> dict[str, Any]:
    """Raise `TypeError` for a name that is not in `names`. The Python API validates most of the values."""
    validate_option_names(options, names)
    return {names[name]: _translate_value(name, value) for name, value in options.items()}


def _translate_value(name: str, value: Any) -> Any:
    if name.endswith("Ms"):
        milliseconds = validate_limit(name, value)
        return None if milliseconds is None else milliseconds / 1000
    if name.endswith("Key"):
        if value is None or type(value) in {str, int, float} or (name == "dedupeKey" and value is True):
            return value
        raise TypeError(f"{name} must be a string or a number, not {value!r}.")
    return validate_choice(name, value, (True, False)) if name in _BOOLEAN_OPTIONS else value
