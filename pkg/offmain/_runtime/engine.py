"""Runs a scheduler against real workers, one browser timer and the page's lifecycle events."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from itertools import groupby
from math import inf
from operator import attrgetter
from time import monotonic
from typing import Any
from weakref import WeakSet

from offmain._errors import SerializationError
from offmain._platform import lifecycle, loops, task_scheduling
from offmain._platform.events import Timer
from offmain._scheduler import (
    Limits,
    Outcome,
    Release,
    Scheduler,
    Task,
    TaskMetric,
    Worker,
    commands,
    create_task_metric,
    outcomes,
)
from offmain._serialization.encoder import Encoder
from offmain._serialization.packet import Definition
from offmain._serialization.parts import PartSender

from .abort_signals import AbortSignal, AbortSignals
from .callback_queue import BatchedCallbackFuture, callback_queue, invoke_user_callback
from .connection import WorkerConnection
from .file_mirror import page_mirror
from .listener import TaskListener
from .page_calls import current_call
from .payload import Payload
from .worker_config import WorkerConfig

# A method call on an imported name creates a bound method each time, which costs 1% of a task.
_capture_file_view, _get_page_call = page_mirror.capture_view, current_call.get


class Engine:
    at_end_of_turn = staticmethod(task_scheduling.at_end_of_turn)

    def __init__(self, limits: Limits, config: WorkerConfig) -> None:
        loops.install_run_in_executor()
        self.config = config
        self.scheduler = Scheduler(limits)
        self.encoder = Encoder(config.assigned_globals, self._find_part_sender)
        self.metric_observers: list[Callable[[TaskMetric], object]] = []
        self.connections: dict[Worker, WorkerConnection] = {}
        self.actor_engines = WeakSet["Engine"]()
        """The engines of this pool's actors and consoles, which close with it."""
        self.is_close_awaited = False
        self._abort_signals = AbortSignals(self._handle_abort)
        self._shared_definitions = WeakSet[Definition]()
        self._release_waiters: dict[Task, list[BatchedCallbackFuture[None]]] = {}
        self._ready_waiters: list[tuple[int, BatchedCallbackFuture[None]]] = []
        self._close_waiters: list[BatchedCallbackFuture[None]] = []
        self._timer = Timer(self._handle_timer)
        self._timer_time = inf
        self._page_listeners = lifecycle.watch_page(
            self._handle_visibility_change, self._handle_page_resume, self._handle_unload
        )
        self._handle_visibility_change()

    # Each of these methods advances the scheduler, and schedules the callbacks that result.

    def submit(self, task: Task, listener: TaskListener, signal: AbortSignal | None) -> None:
        if signal is not None and signal.aborted:
            self.reject_task(task, listener, outcomes.make_aborted(signal.reason))
            return
        task.listener = listener
        if task.payload.file_view is None:
            task.payload.file_view = _capture_file_view()
        if (
            (page_call := _get_page_call()) is not None
            and page_call.server.engine is self
            and page_call.server.mark_blocked(page_call)
        ):
            self.scheduler.mark_nested(task)
        needs_advance = self.scheduler.submit(task, now := monotonic())
        if task.outcome is None:
            if not task.is_batchable and task.payload.packet is not None:
                task.payload.packet.copy_buffers()
            if signal is not None:
                self._abort_signals.register_task(signal, task)
        if needs_advance:
            self.advance_and_schedule(now)
        elif self.scheduler.commands:
            self._execute_commands()

    def submit_all(
        self, tasks: list[Task], listeners: Sequence[TaskListener], signal: AbortSignal | None
    ) -> None:
        """Submit calls in order. If `signal` is aborted, that happened after the calls were made."""
        for task, listener in zip(tasks, listeners, strict=True):
            task.listener = listener
        for _, group in groupby(tasks, attrgetter("policy")):
            self._submit_group(deque(group))
        if signal is not None and signal.aborted:
            self._handle_abort(tasks, signal.reason)
        elif signal is not None:
            for task in tasks:
                if task.outcome is None:
                    self._abort_signals.register_task(signal, task)

    def _submit_group(self, tasks: deque[Task]) -> None:
        """Submit tasks with equal policies singly, until one's admission applies to the rest."""
        while tasks:
            leader = tasks.popleft()
            self.submit(leader, leader.listener, None)
            if self.scheduler.submit_batch(leader, tasks):
                file_view = leader.payload.file_view
                for task in tasks:
                    task.payload.file_view = file_view
                self.advance_and_schedule(monotonic())
                return

    def reject_task(self, task: Task, listener: TaskListener, outcome: Outcome) -> None:
        """End a task that has not been submitted."""
        task.listener = listener
        self.scheduler.reject_task(task, outcome, now := monotonic())
        self.advance_and_schedule(now)

    def end_task(self, task: Task, outcome: Outcome) -> None:
        self.scheduler.end_task(task, outcome, now := monotonic())
        self.advance_and_schedule(now)

    def set_priority(self, task: Task, priority_level: int) -> None:
        self.scheduler.set_priority(task, priority_level, now := monotonic())
        self.advance_and_schedule(now)

    def supersede(self, key: Any) -> None:
        """End the latest task with the `supersedes` key `key`, in this pool and in its actors."""
        for engine in [self, *self.actor_engines]:
            engine.scheduler.supersede(key, now := monotonic())
            engine.advance_and_schedule(now)

    def request_reserved_workers(self) -> None:
        if self.scheduler.rejection is None:
            self.scheduler.request_reserved_workers()
            self.advance_and_schedule(monotonic())

    def close(self, rejection: Outcome, *, cancel_with: Outcome | None = None) -> None:
        """Start to close this engine and its actors' engines. See `Scheduler.close`."""
        for engine in [self, *self.actor_engines]:
            engine.close_workers(rejection, cancel_with)

    def close_workers(self, rejection: Outcome, cancel_with: Outcome | None = None) -> None:
        """Like `close`, but the actors continue."""
        self.scheduler.close(rejection, now := monotonic(), cancel_with=cancel_with)
        self.advance_and_schedule(now)

    def restart(self, outcome: Outcome) -> None:
        """End all tasks with `outcome`, and replace each worker that has run a task, without waiting."""
        self.scheduler.restart(outcome, now := monotonic())
        self.advance_and_schedule(now)

    def add_shared_definition(self, definition: Definition) -> None:
        """Reserved workers load a shared value at once, so that an urgent task does not wait for it."""
        self._shared_definitions.add(definition)
        for worker, connection in self.connections.items():
            if worker.is_reserved and worker.credits:
                connection.sender.preload([definition])

    async def wait_for_release(self, task: Task) -> Release:
        """Wait until no worker holds `task`, or the shared task to which it subscribes."""
        task = task.shared_task or task
        if task.release is None:
            self.scheduler.watch_release(task)
            self._release_waiters.setdefault(task, []).append(waiter := BatchedCallbackFuture[None]())
            await waiter
        return task.release or "not-started"

    async def wait_until_ready(self, worker_count: int) -> None:
        if (rejection := self.scheduler.rejection) is not None:
            raise rejection.create_error()
        self.scheduler.request_workers(worker_count)
        self._ready_waiters.append((worker_count, waiter := BatchedCallbackFuture[None]()))
        self.advance_and_schedule(monotonic())
        await waiter

    async def wait_until_closed(self) -> None:
        """This also limits how long tasks wait for the page, which garbage collection of a pool does not."""
        for engine in [self, *self.actor_engines]:
            engine.is_close_awaited = True
            for connection in engine.connections.values():
                if connection.page_call_server is not None:
                    connection.page_call_server.start_close_timers()
        for engine in [self, *self.actor_engines]:
            if not engine.scheduler.is_closed:
                engine._close_waiters.append(waiter := BatchedCallbackFuture[None]())
                await waiter

    def advance_and_schedule(self, now: float) -> None:
        self.advance(now)
        if callback_queue.queue:
            callback_queue.schedule()

    # Executing the scheduler's decisions

    def advance(self, now: float) -> None:
        """Advance the scheduler and act on its output. The caller then runs or schedules `callback_queue`."""
        scheduler = self.scheduler
        pending_commands, ended_tasks = scheduler.commands, scheduler.ended_tasks
        if pending_commands:  # These go first, so that the workers are busy while the page does the rest.
            self._execute_commands()
        scheduler.advance(now)
        while ended_tasks or pending_commands:
            if pending_commands:
                self._execute_commands()
            while ended_tasks:
                task, reply = ended_tasks.popleft()
                listener: TaskListener = task.listener
                listener._on_done(task, reply)
                task.listener = None
                if self._abort_signals.by_task or self.metric_observers:
                    self._notify_observers(task)
        if self._ready_waiters:
            self._resolve_ready_waiters()
        if scheduler.next_advance_time != self._timer_time:
            self._set_timer(scheduler.next_advance_time, now)

    def handle_worker_ready(self, worker: Worker) -> None:
        if worker.is_reserved and self._shared_definitions:
            self.connections[worker].sender.preload([*self._shared_definitions])

    def _find_part_sender(self, task: Task) -> PartSender | None:
        worker = self.scheduler.predict_worker(task)
        return None if worker is None else self.connections[worker].sender.preload

    def _execute_commands(self) -> None:
        pending_commands = self.scheduler.commands
        while pending_commands:
            if type(command := pending_commands.popleft()) is commands.SendTasks:
                self.connections[command.worker].sender.send_tasks(
                    command.tasks, [], command.extends_batch, False
                )
            else:
                self._execute_command(command)

    def _execute_command(self, command: commands.Command) -> None:
        match command:
            case commands.CancelTask(worker, task) if task.worker is worker:
                self.connections[worker].sender.cancel_task(task)
            case commands.PauseTask(worker, task) if task.worker is worker:
                self.connections[worker].sender.pause_task(task)
            case commands.SerializeTask(task):
                self._serialize_task(task)
            case commands.NotifyRelease(task):
                for waiter in self._release_waiters.pop(task, ()):
                    waiter._succeed(None)
            case commands.StartWorker(worker):
                self.connections[worker] = WorkerConnection(worker, self)
            case commands.TerminateWorker(worker):
                self.connections.pop(worker).close()
            case commands.NotifyBootFailure(outcome):
                self._fail_ready_waiters(outcome)
            case commands.ShutDown():
                self._shut_down()

    def _notify_observers(self, task: Task) -> None:
        self._abort_signals.unregister_task(task)
        if self.metric_observers and task.chunks is None:
            callback_queue.queue.append((self._deliver_metric, create_task_metric(task), Context()))

    def _deliver_metric(self, metric: TaskMetric) -> None:
        for observer in self.metric_observers:
            invoke_user_callback("on_metric", observer, metric)

    def _serialize_task(self, task: Task) -> None:
        payload: Payload | None = task.payload
        if payload is None or payload.serialize is None or task.outcome is not None:
            return
        serialize, payload.serialize = payload.serialize, None
        try:
            serialize(task)
        except (SerializationError, ValueError) as error:
            self.scheduler.end_task(task, outcomes.make_failure(error), monotonic())
        else:
            self.scheduler.handle_serialized(task, monotonic())
        self.scheduler.advance(monotonic())
        if task.outcome is None and payload.packet is not None:
            payload.packet.copy_buffers()

    def _resolve_ready_waiters(self) -> None:
        for worker_count, waiter in self._ready_waiters:
            if self.scheduler.has_ready_workers(worker_count):
                waiter._succeed(None)
        self._ready_waiters = [entry for entry in self._ready_waiters if not entry[1].done()]

    def _fail_ready_waiters(self, outcome: Outcome) -> None:
        waiters, self._ready_waiters = self._ready_waiters, []
        for _, waiter in waiters:
            waiter._fail(outcome.create_error())

    def _shut_down(self) -> None:
        for listener in self._page_listeners:
            listener.close()
        self._timer.close()
        self._fail_ready_waiters(self.scheduler.rejection or outcomes.POOL_CLOSED)
        for waiter in self._close_waiters:
            waiter._succeed(None)

    def _set_timer(self, time: float, now: float) -> None:
        if self.scheduler.is_closed:
            return
        if time <= now:  # A browser timer would be throttled in a hidden page.
            asyncio.get_event_loop().call_soon(self._handle_timer, context=Context())
        elif time < self._timer_time:
            self._timer.set(time - now)
        else:
            return  # The current timer fires early, which is cheaper than resetting it for each task.
        self._timer_time = time

    # Events from the page

    def _handle_timer(self) -> None:
        self._timer_time = inf
        self._timer.clear()
        self.advance(now := monotonic())
        callback_queue.run(now)

    def _handle_visibility_change(self) -> None:
        self.scheduler.set_page_hidden(now := monotonic(), is_hidden=lifecycle.is_hidden())
        self.advance_and_schedule(now)

    def _handle_page_resume(self) -> None:
        self.scheduler.handle_page_resume(monotonic())
        self._handle_visibility_change()

    def _handle_unload(self) -> None:
        self.close_workers(outcomes.POOL_CLOSED, outcomes.POOL_TERMINATED)

    def _handle_abort(self, tasks: list[Task], reason: Any) -> None:
        self.scheduler.end_tasks(tasks, outcomes.make_aborted(reason))
        self.advance_and_schedule(monotonic())
