"""Keeps one event listener on each `AbortSignal`, for as long as a task depends on it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from offmain._platform import values
from offmain._platform.events import Listener
from offmain._platform.ffi import Js
from offmain._scheduler import Task

type AbortSignal = Js


def is_abort_signal(value: object) -> bool:
    return values.is_js_type(type(value)) and values.get_tag(value) == "AbortSignal"


@dataclass(slots=True)
class _Registration:
    signal_id: int
    listener: Listener
    tasks: dict[Task, None] = field(default_factory=dict)


class AbortSignals:
    def __init__(self, on_abort: Callable[[list[Task], Js], None]) -> None:
        """`on_abort` receives the tasks of an aborted signal, and the signal's reason."""
        self._on_abort = on_abort
        self._by_signal_id: dict[int, _Registration] = {}
        self.by_task: dict[Task, _Registration] = {}

    def register_task(self, signal: AbortSignal, task: Task) -> None:
        signal_id = signal.js_id
        if (registration := self._by_signal_id.get(signal_id)) is None:
            listener = Listener(
                signal,
                "abort",
                lambda _: self._on_abort([*self._by_signal_id[signal_id].tasks], signal.reason),
            )
            registration = self._by_signal_id[signal_id] = _Registration(signal_id, listener)
        registration.tasks[task] = None
        self.by_task[task] = registration

    def unregister_task(self, task: Task) -> None:
        if (registration := self.by_task.pop(task, None)) is not None:
            del registration.tasks[task]
            if not registration.tasks:
                del self._by_signal_id[registration.signal_id]
                registration.listener.close()
