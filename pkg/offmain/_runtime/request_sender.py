"""Sends one worker its boot request, its tasks with their definitions and files, and cancellations."""

import sys
from collections.abc import Callable
from functools import partial
from math import inf
from time import monotonic
from weakref import ref

from offmain._defaults import KILL_AFTER
from offmain._file_sync.operations import WriteMode
from offmain._platform import interrupt_flags, page_pyodide
from offmain._platform.ffi import Js, bridge
from offmain._platform.interrupt_flags import CANCEL_FLAG, PAUSE_FLAG
from offmain._protocol import envelope, messages
from offmain._protocol.messages import TaskRequest
from offmain._scheduler import Task, Worker
from offmain._serialization.packet import Attachments, Definition, Packed, Packet
from offmain._snapshot.page import describe_startup
from offmain._version import __version__

from .callback_queue import callback_queue
from .file_mirror import page_mirror
from .file_subscription import FileSubscription
from .payload import Payload
from .worker_config import WorkerConfig

EAGER_RELEASE_BYTES = 32 * 1024
"""The release of a larger definition is sent at once, and not with the next request."""


class RequestSender:
    def __init__(
        self,
        worker: Worker,
        config: WorkerConfig,
        connection: Js,
        on_send_failure: Callable[[str], None],
        is_actor: bool,
    ) -> None:
        self._worker = worker
        self._post_request: Js | None = connection.request
        self._post_control = connection.control
        self._on_send_failure = on_send_failure
        page_mirror.start()
        self._mirror = page_mirror
        self.files = FileSubscription(page_mirror)
        self._write_mode: WriteMode = (
            "private" if is_actor else "atomic" if config.concurrency == 1 else "immediate"
        )
        self._last_sent_assignment_id = 0
        self._sent_definitions: dict[int, ref[Definition]] = {}
        self._released_ids: list[int] = []
        self._attachments = Attachments()
        self.interrupt_flags = interrupt_flags.InterruptFlags(config.concurrency)
        self.pending_flags: dict[tuple[Task, int], None] = {}
        page_mirror.call_when_current(partial(self._send_boot_request, config, connection.workerControlPort))

    def close(self) -> None:
        self._post_request = None
        self._sent_definitions.clear()
        self.pending_flags.clear()
        self.interrupt_flags.close()
        self.files.close()

    def send_tasks(
        self, tasks: list[Task], definitions: list[Definition], extends_batch: bool, has_scanned_files: bool
    ) -> None:
        """Send `tasks`, their dependencies and `definitions`, once the page's file index is current."""
        if not (has_scanned_files or self._mirror.is_current()):
            assignment_ids = [task.assignment_id for task in tasks]
            send = partial(self._send_after_scan, tasks, assignment_ids, definitions, extends_batch)
            page_mirror.call_when_current(send)
            return
        if self._post_request is None:
            return
        task_requests = self._create_task_requests(tasks, definitions)
        flag_slot, update, file_view = 0, None, None
        if tasks:
            self._last_sent_assignment_id = tasks[-1].assignment_id
            file_view = tasks[0].payload.file_view
            if self._worker.runs_concurrently:
                flag_slot = self._allocate_flag_slot(tasks[0])
        file_update = None if self.files.is_up_to_date else self.files.take_update(file_view)
        if definitions or self._released_ids or file_update is not None:
            released_ids, self._released_ids = self._released_ids, []
            entries = self._collect_missing_definitions(definitions)
            update = tuple(messages.DefinitionUpdate(entries, released_ids, preloads=not tasks))
            if file_update is not None:
                self._attachments.named["files"] = file_update
        flags = self.interrupt_flags
        self._post_body(
            (flags.get_tokens(flag_slot) if flags.uses_tokens else None, update, task_requests, extends_batch)
        )

    def preload(self, definitions: list[Definition]) -> None:
        """Make the worker load `definitions` before any task needs them, and free the released ones."""
        self.send_tasks([], definitions, extends_batch=False, has_scanned_files=False)

    def cancel_task(self, task: Task) -> None:
        if task.listener is not None:
            task.payload.output_listeners = (task.listener,)
        reason = str(task.outcome.message if task.outcome else "") or "the task was cancelled"
        self._interrupt_task(task, CANCEL_FLAG, messages.Cancel(task.assignment_id, reason))

    def pause_task(self, task: Task) -> None:
        payload: Payload = task.payload
        can_run_again = payload.packet is not None and not payload.packet.is_transferred
        if can_run_again or payload.request_type == messages.STREAM:
            self._interrupt_task(task, PAUSE_FLAG, messages.Pause(task.assignment_id))

    def set_pending_flags(self) -> None:
        """Set each pending interrupt flag whose task has exclusive use of its slot.

        The tasks of a batch share slot 0, so a flag stays pending until its task is the only one left.
        """
        worker = self._worker
        for task, flag in [*self.pending_flags]:
            if task.worker is not worker or (
                flag == CANCEL_FLAG and task.assignment_id > self._last_sent_assignment_id
            ):
                # A cancelled task that has not been sent yet has no flag, and is sent as ABANDON.
                del self.pending_flags[task, flag]
            elif len(worker.tasks) == 1 or worker.runs_concurrently:
                del self.pending_flags[task, flag]
                self.interrupt_flags.set_flag(task.payload.flag_slot if worker.runs_concurrently else 0, flag)

    def _interrupt_task(self, task: Task, flag: int, message: messages.ControlMessage) -> None:
        envelope.send_control_message(self._post_control, message)
        self.pending_flags[task, flag] = None
        self.set_pending_flags()

    def _send_boot_request(self, config: WorkerConfig, control_port: Js) -> None:
        attachments = self._attachments
        initializer = attachments.pack(config.initializer, move=False) if config.initializer else None
        attachments.transfer[control_port.js_id] = control_port
        attachments.named |= {
            "control": control_port,
            "version": __version__,
            "python": sys.implementation.cache_tag,
            "pyodide": config.pyodide_options,
            "startup": describe_startup(config.pool_id, config.script_url, config.packages, config.preload),
            "cells": self.interrupt_flags.cells,
            "files": self.files.take_update(None),
        }
        request = messages.BootRequest(
            concurrency=config.concurrency,
            packages=config.packages,
            index_urls=page_pyodide.get_micropip_index_urls(),
            mechanisms=interrupt_flags.MECHANISMS,
            write_mode=self._write_mode,
            initializer=initializer,
            assigned_globals=config.assigned_globals,
        )
        self._post_body(tuple(request))

    def _send_after_scan(
        self, tasks: list[Task], assignment_ids: list[int], definitions: list[Definition], extends_batch: bool
    ) -> None:
        """Send nothing if the scheduler requeued the tasks during the scan, after a batch timeout."""
        if all(assignment_id in self._worker.tasks for assignment_id in assignment_ids):
            self.send_tasks(tasks, definitions, extends_batch, has_scanned_files=True)

    def _post_body(self, body: object) -> None:
        attachments = None
        if self._attachments.values or self._attachments.named:
            attachments, self._attachments = self._attachments, Attachments()
        try:
            if self._post_request is not None:
                envelope.send(self._post_request, body, attachments)
        except bridge.JsException as error:
            callback_queue.defer(self._on_send_failure, f"the browser refused to post to it ({error})")
        except MemoryError:
            reason = "the page ran out of memory while encoding a message for it"
            callback_queue.defer(self._on_send_failure, reason)

    def _create_task_requests(self, tasks: list[Task], definitions: list[Definition]) -> list[TaskRequest]:
        """Append the tasks' dependencies to `definitions`."""
        requests: list[TaskRequest] = []
        options: messages.Encoded[messages.RequestOptions] | None
        now = None
        for task in tasks:
            payload: Payload = task.payload
            definition, packet = payload.definition, payload.packet
            if task.outcome is not None or definition is None or packet is None:
                options = tuple(messages.RequestOptions(task.id))
                requests.append((task.assignment_id, messages.ABANDON, 0, None, None, False, options))
                continue
            if definition.id not in self._sent_definitions:
                definitions.append(definition)
            if packet.dependencies:
                definitions += packet.dependencies
            request_type, packed, time_left, options = messages.CALL, packet.data, None, None
            if not task.uses_fast_path:
                if task.is_batchable and task.policy.kill_after == KILL_AFTER and payload.on_input is None:
                    request_type, deadline = payload.request_type, task.deadline
                else:
                    request_type, packed, options = self._pack_with_options(task, packet, definitions)
                    deadline = (task.parent or task).deadline
                if deadline != inf:
                    time_left = deadline - (now := now or monotonic())
            requests.append(
                (
                    task.assignment_id,
                    request_type,
                    definition.id,
                    packed,
                    time_left,
                    payload.interrupt,
                    options,
                )
            )
        return requests

    def _pack_with_options(
        self, task: Task, packet: Packet, definitions: list[Definition]
    ) -> tuple[messages.RequestType, Packed | None, messages.Encoded[messages.RequestOptions]]:
        payload: Payload = task.payload
        # A shared task or a suspended stream can lose its listeners without a call to `cancel_task`.
        payload.output_listeners = [caller.listener for caller in task.subscribers or (task,)]
        if task.affinity_worker is not None:
            request_type, packed = int(messages.RESUME), None
        else:
            # A task that may have to run again keeps its buffers, and the worker gets copies.
            may_run_again = task.policy.retries or task.pauses_when_hidden or payload.keeps_attachments
            packed = self._attachments.pack(packet, move=bool(packet.transfer_indices) or not may_run_again)
            request_type = payload.request_type
        saved_state = None
        if payload.saved_state is not None:
            definitions += payload.saved_state.dependencies
            saved_state = self._attachments.pack(payload.saved_state, move=False)
        options = messages.RequestOptions(
            task.id,
            payload.item_credit,
            saved_state,
            task.policy.run_timeout,
            task.policy.kill_after,
            has_input=payload.on_input is not None,
            allows_result_parts=task.subscribers is None,
        )
        return request_type, packed, tuple(options)

    def _allocate_flag_slot(self, task: Task) -> int:
        used_slots = {
            other.payload.flag_slot
            for other in self._worker.tasks.values()
            if other.assignment_id < task.assignment_id
        }
        task.payload.flag_slot = slot = next(
            slot for slot in range(len(used_slots) + 1) if slot not in used_slots
        )
        return slot

    def _collect_missing_definitions(
        self, definitions: list[Definition]
    ) -> list[messages.Encoded[messages.DefinitionEntry]]:
        """Return an entry for each of `definitions`, and their dependencies, that the worker lacks."""
        entries = []
        while definitions:
            if (definition := definitions.pop()).id not in self._sent_definitions:
                packet = definition.packet
                definitions += packet.dependencies
                is_large = packet.size > EAGER_RELEASE_BYTES or bool(packet.objects)
                on_collected = partial(self._release_definition, definition.id, is_large)
                self._sent_definitions[definition.id] = ref(definition, on_collected)
                # A closure that holds a `transfer` has a definition that only one task uses.
                packed = self._attachments.pack(
                    packet, move=bool(packet.transfer_indices) and definition.is_single_use
                )
                entry = messages.DefinitionEntry(
                    definition.id, packed, definition.is_shared, definition.argument_part
                )
                entries.append(tuple(entry))
        return entries

    def _release_definition(self, definition_id: int, is_large: bool, _reference: object) -> None:
        """The garbage collector can call this between any two instructions, so it sends nothing itself."""
        self._sent_definitions.pop(definition_id, None)
        self._released_ids.append(definition_id)
        if is_large:
            callback_queue.defer(lambda _: self.preload([]) if self._released_ids else None)
