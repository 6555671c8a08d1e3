"""The page's connection to one worker: starts it, and receives its messages."""

import io
import marshal
from time import monotonic
from typing import Protocol

from offmain._platform import scripts
from offmain._platform.ffi import Js, bridge, pyodide_js
from offmain._protocol import envelope, messages
from offmain._protocol.messages import Report
from offmain._scheduler import Worker
from offmain._version import __version__

from .callback_queue import callback_queue
from .listener import ChunkListener
from .page_calls import PageCallServer, ServerOwner
from .request_sender import RequestSender
from .response_handler import ResponseHandler
from .worker_config import WorkerConfig


class ConnectionOwner(ServerOwner, Protocol):
    """The parts of the engine that a connection uses."""

    config: WorkerConfig

    def handle_worker_ready(self, worker: Worker) -> None: ...
    def advance(self, now: float) -> None: ...


class WorkerConnection:
    sender: RequestSender
    page_call_server: PageCallServer | None = None
    _response_handler: ResponseHandler

    def __init__(self, worker: Worker, engine: ConnectionOwner) -> None:
        self._worker = worker
        self._engine = engine
        self._scheduler = engine.scheduler
        self._connection: Js | None = None
        self._proxies: list[Js] = []
        self._is_open = True
        self._boot_stage: messages.BootStage = "runtime"
        self._memory_size = 0
        if scripts.get_page_script() is None:
            scripts.load_page_script(engine.config.script_url, self._connect)
        else:
            self._connect(None)

    def close(self) -> None:
        self._is_open = False
        if self._connection is not None:
            self._connection.close()
            self.sender.close()
        if self.page_call_server is not None:
            self.page_call_server.close()
        for proxy in self._proxies:
            proxy.destroy()

    def _connect(self, load_error: str | None) -> None:
        worker, config, page = self._worker, self._engine.config, scripts.get_page_script()
        if not self._is_open:
            return
        if page is None:
            reason = load_error or f"the page.js beside {config.script_url} is not offmain's."
            callback_queue.defer(self._fail, reason)
            return
        try:
            js_worker = scripts.start_worker(config.script_url)
        except bridge.JsException as error:
            reason = f"the browser refused the worker script {config.script_url} ({error})"
            callback_queue.defer(self._fail, reason)
            return
        handlers = (self._handle_response, self._handle_control_message, self._handle_transport_error)
        self._proxies = [*map(bridge.create_proxy, handlers)]
        self._connection = page.connect(pyodide_js, js_worker, worker.generation, *self._proxies)
        self.sender = RequestSender(
            worker, config, self._connection, self._fail, self._scheduler.limits.actor
        )
        self.page_call_server = PageCallServer(self._engine, worker, self._connection.control)
        self._response_handler = ResponseHandler(
            self._scheduler, self._engine.encoder, worker, self.sender.files, self.page_call_server
        )

    def _handle_response(self, body: Js, extra: Js = None, memory_size: int | None = None) -> None:
        now, reports = monotonic(), envelope.read(body)
        if memory_size is not None:
            self._memory_size = memory_size
        if type(reports) is not list:
            self._handle_transport_error("unreadable")
            return
        try:
            now = self._response_handler.handle_reports(reports, extra, now)
        except Exception as error:  # The remaining reports are lost, so their tasks would never end.
            self._scheduler.count_message_error()
            self._fail(f"one of its messages could not be read ({error!r})")
            return
        if self.sender.pending_flags:
            self.sender.set_pending_flags()
        if self._is_open:  # A callback may have closed the pool.
            self._scheduler.update_idle_state(self._worker, self._memory_size, now)
        self._engine.advance(now)
        callback_queue.run(now)

    def _handle_control_message(self, body: Js, extra: Js = None, memory_size: int | None = None) -> None:
        worker, scheduler, now = self._worker, self._scheduler, monotonic()
        if memory_size is not None:
            self._memory_size = memory_size
        match _read_control_message(body, extra):
            case messages.BootProgress(stage, description):
                self._boot_stage = stage
                scheduler.handle_boot_progress(worker, description, now)
            case messages.Ready(version) if version != __version__:
                self._fail(f"it imported offmain {version}, but the page has {__version__}.", can_retry=False)
            case messages.Ready(mechanism=mechanism):
                self.sender.interrupt_flags.set_mechanism(mechanism)
            case messages.Credit(task_count):
                scheduler.handle_ready(worker, task_count, self._memory_size, now)
                self._engine.handle_worker_ready(worker)
            case messages.BootFailed(reason):
                self._fail(reason, can_retry=False)
            case messages.Unmonitored():
                scheduler.disable_effect_tracking(worker)
            case messages.Dead(reason):
                self._handle_crash(reason, extra.journals, now)
            case _:
                scheduler.count_message_error()
        self._engine.advance(now)
        callback_queue.run(now)

    def _handle_crash(self, reason: str, journals: Js, now: float) -> None:
        """`journals` holds the reports that the worker had not sent."""
        worker = self._worker
        for journal in journals:
            self._response_handler.handle_reports(_read_journal(journal.to_bytes()), None, now)
        if self._is_open and not worker.runs_concurrently:
            # A batch runs in order and its finished tasks are reported, so only the first one was running.
            for task in [*worker.tasks.values()][1:]:
                self._scheduler.handle_not_started(task, now)
        for task in worker.tasks.values():
            if isinstance(task.listener, ChunkListener) and task.outcome is None and worker.reports_effects:
                task.listener._on_crash(task)
        if not worker.credits and self._boot_stage != "runtime":  # The user's code would crash again.
            self._fail(f"{reason} (while {worker.boot_stage})", can_retry=False)
        else:
            self._fail(reason)

    def _handle_transport_error(self, code: str, detail: str | None = None) -> None:
        if code == "unloadable":
            hint = detail or "check its URL, its CORS headers and the page's Content Security Policy"
            self._fail(f"could not load the worker script {self._engine.config.script_url} ({hint})")
        elif code == "stale":
            self._scheduler.count_stale_response()
        else:
            self._scheduler.count_message_error()
            if code == "unreadable":
                self._fail("one of its messages could not be read")

    def _fail(self, reason: str, *, can_retry: bool = True) -> None:
        """Report the worker as lost. If it is still booting, `can_retry` allows another boot attempt."""
        if not self._is_open:
            return
        now = monotonic()
        if self._worker.credits:
            self._scheduler.handle_worker_lost(self._worker, reason, now)
        else:
            self._scheduler.handle_boot_failure(self._worker, reason, now, can_retry=can_retry)
        self._engine.advance(now)
        callback_queue.run(now)


def _read_control_message(body: Js, extra: Js) -> messages.ControlMessage:
    try:
        if body:
            return messages.decode_control_message(envelope.read(body))
        return messages.decode_notice(getattr(extra, "notice", None), getattr(extra, "detail", None))
    except messages.UnknownMessageError:
        return messages.Malformed()


def _read_journal(journal: bytes) -> list[Report]:
    stream, reports = io.BytesIO(journal), list[Report]()
    while journal[stream.tell() : stream.tell() + 1].strip(b"\0"):
        if type(record := marshal.load(stream)) is tuple:
            reports.append(record)
        else:
            reports[-1][3].append(record)
    return reports
