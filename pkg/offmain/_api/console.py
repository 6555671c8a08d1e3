"""The proxy for a console: an interpreter for source code, in a dedicated worker."""

from collections.abc import Callable
from typing import Self, Unpack, override

from offmain._jobs.console import DEFAULT_FILENAME, ConsoleJob, Files, merge_console_options
from offmain._jobs.options import Options, TaskOptions
from offmain._runtime.callback_queue import invoke_user_callback

from .future import Future


class _RunFuture(Future[str | None]):
    """Its `on_output` receives output until the run ends, which may be after its cancellation."""

    _accepts_cleanup_output = True
    _output_callback: Callable[[str, str], object] | None

    @override
    def _on_output(self, stream: str, text: str) -> bool:
        if self._output_callback is not None:
            invoke_user_callback("on_output", self._output_callback, stream, text, loop=self._loop)
        return self._output_callback is not None


class Console:
    """Runs source code in a persistent `__main__` module. Runs execute in the order of their submission."""

    __module__ = "offmain"

    def __init__(self, job: ConsoleJob, options: Options, parent: object) -> None:
        self._job = job
        self._options = options
        self._parent = parent  # A console, like its pool, closes when it is garbage-collected.

    def run(self, source: str, filename: str = DEFAULT_FILENAME) -> Future[str | None]:
        """Run `source`, which may use top-level `await`. The result is the `repr` of its last expression.

        Cancelling the future raises `KeyboardInterrupt` in the program, and keeps its variables.
        """
        job, options, future = self._job, self._options, _RunFuture()
        future._task = job.create_run(options, source, filename)
        future._engine, future._options, future._output_callback = job.engine, options, options.on_output
        future._done_callbacks = ()
        job.submit(future._task, future, options)
        return future

    def options(self, **options: Unpack[TaskOptions]) -> Console:
        """Return a proxy for the same console, with `options` applied to its runs."""
        return Console(self._job, merge_console_options(self._options, options), self)

    async def reset(self, files: Files | None = None) -> None:
        """End all runs, and start a fresh interpreter. `files` replaces the console's files."""
        self._job.reset(files)
        await self._job.wait_until_reset()

    async def close(self) -> None:
        """End all runs, and terminate the worker."""
        self._job.close()
        await self._job.engine.wait_until_closed()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return "<offmain.Console>"
