"""The handle behind `web/api/console.js`."""

import json
from typing import Any, override

from offmain._api.finalizers import register_finalizer
from offmain._jobs.console import (
    DEFAULT_FILENAME,
    ConsoleJob,
    get_default_console_options,
    merge_console_options,
)
from offmain._platform.ffi import Js
from offmain._scheduler import Task, outcomes

from .callbacks import copy_attachments_to_python
from .errors import convert_exception, return_errors
from .inputs import receive_objects, receive_value
from .json_codec import decode
from .listeners import CallSpec, ResultListener
from .options import CALL_OPTIONS, translate_options
from .target import JsTarget


class _RunListener(ResultListener):
    """It passes output on until the run ends, which may be after its cancellation."""

    _accepts_cleanup_output = True

    @override
    def _reject(self, task: Task, error: BaseException) -> None:
        # Unlike a task's exception, the program's arrives unconverted.
        super()._reject(task, convert_exception(error) if task.outcome is outcomes.FAILED else error)


class JsConsole:
    def __init__(self, request_id: int, pool: JsTarget, files: Js) -> None:
        """Start the worker. The request resolves when it is ready."""
        self._pool = pool  # A pool closes when it is garbage-collected.
        self._channel = pool._channel
        self._options = get_default_console_options(pool._options)
        self._job = ConsoleJob(pool._engine, _receive_files(files))
        register_finalizer(self, self._job.engine.close_workers, outcomes.CONSOLE_CLOSED)
        self._channel.settle_with(request_id, self._job.wait_until_started())

    @return_errors
    def run(self, request_id: int, source: str, options_text: str, objects: Js | None) -> None:
        js_options = decode(options_text) | receive_objects(objects)
        overrides = translate_options(js_options, CALL_OPTIONS | {"filename": "filename"})
        filename, confirms_cancel = (
            overrides.pop("filename", DEFAULT_FILENAME),
            overrides.pop("confirm_cancel", True),
        )
        options = merge_console_options(self._options, overrides)
        task = self._job.create_run(options, source, filename)
        spec = CallSpec(
            self._channel, self._job.engine, "console.run", task.profile, options, confirms_cancel
        )

        def resolve_request(task: Task, text: str | None) -> None:
            spec.channel.resolve(request_id, json.dumps(text), task)

        self._job.submit(task, _RunListener(spec, request_id, None, resolve_request), options)

    @return_errors
    def reset(self, request_id: int, files: Js) -> None:
        self._job.reset(_receive_files(files))
        self._channel.settle_with(request_id, self._job.wait_until_reset())

    def close(self, request_id: int) -> None:
        self._job.close()
        self._channel.settle_with(request_id, self._job.engine.wait_until_closed())


def _receive_files(files: Js) -> Any:
    return decode(copy_attachments_to_python(receive_value(files)))
