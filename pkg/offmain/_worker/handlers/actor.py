"""Creates an actor. `CallHandler` and `StreamHandler` call its methods."""

from collections.abc import Awaitable
from typing import Any, override

from offmain._protocol import messages
from offmain._serialization.callbacks import callbacks_by_id
from offmain._serialization.definitions.store import definition_store
from offmain._serialization.worker_settings import worker_settings
from offmain._worker.task_context import TaskContext

from .call import CallHandler, Outcome


class ActorHandler(CallHandler):
    _held_callback_ids: frozenset[int] = frozenset()

    @override
    def _finish(self, task: TaskContext, result: Any) -> Outcome | Awaitable[Outcome]:
        self._actor.value, self._actor.on_task_end = result, self._keep_state
        task.add_end_callback(self._keep_state)
        # The actor's classes, and the globals of their methods, are part of its state.
        definition_store.discard_instance(task.definition_id)
        if task.instance is not None:
            task.instance.pin()
        return super()._finish(task, None)

    def _keep_state(self) -> None:
        """Keep the settings that a task changed, and have the page keep the callbacks that it stored."""
        worker_settings.keep_changes()
        if (callbacks_by_id or self._held_callback_ids) and (
            callback_ids := frozenset(callbacks_by_id)
        ) != self._held_callback_ids:
            self._held_callback_ids = callback_ids
            self._outbox.buffer((0, messages.HELD_CALLBACKS, 0.0, callback_ids))
