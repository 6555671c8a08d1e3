"""A console: a persistent `__main__` module in a dedicated worker, which can be replaced by a fresh one."""

from collections.abc import Buffer, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from offmain._errors import PoolClosed
from offmain._protocol import messages
from offmain._runtime.engine import Engine
from offmain._runtime.listener import TaskListener
from offmain._scheduler import FunctionProfile, Task, outcomes
from offmain._serialization.packet import Definition

from .actor import create_actor_engine
from .call import create_task, set_packet
from .options import Options

DEFAULT_FILENAME = "<console>"

type Files = Mapping[str, str | Buffer]


class ConsoleJob:
    def __init__(self, pool_engine: Engine, files: Files | None) -> None:
        """Start the worker. `files` has the contents, by path, to write in its working directory."""
        self._files = _encode_files(pool_engine, {} if files is None else files)
        self._profile = FunctionProfile("console.run", is_async=False)
        self.engine = create_actor_engine(pool_engine, is_restartable=True)

    async def wait_until_started(self) -> None:
        """Raise `BootError` if the worker cannot start. After any exception the console is closed."""
        try:
            await self.engine.wait_until_ready(1)
        except BaseException:
            self.close()
            raise

    def create_run(self, options: Options, source: object, filename: object) -> Task:
        """Return the task for `submit`. Its result is the `repr` of the last expression, or `None`."""
        for name, value in (("source", source), ("filename", filename)):
            if not isinstance(value, str):
                raise TypeError(f"{name} must be a string, not {type(value).__name__}.")
        task = create_task(self._profile, options, messages.CONSOLE, False)
        request = messages.ConsoleRequest(str(source), str(filename))
        set_packet(task, self._files, self.engine.encoder.encode_value(tuple(request), "the source"))
        return task

    def submit(self, task: Task, listener: TaskListener, options: Options) -> None:
        """`listener` should set `_accepts_cleanup_output`, and accept output after `_on_done`."""
        self.engine.submit(task, listener, options.signal)

    def reset(self, files: Files | None) -> None:
        """End all runs, and replace the interpreter. `files` replaces the console's files if it is given."""
        if (rejection := self.engine.scheduler.rejection) is not None:
            raise rejection.create_error()
        if files is not None:
            self._files = _encode_files(self.engine, files)
        self.engine.restart(outcomes.CONSOLE_RESET)

    async def wait_until_reset(self) -> None:
        with suppress(PoolClosed):  # The next run reports it.
            await self.engine.wait_until_ready(1)

    def close(self) -> None:
        """End all runs, and terminate the worker at once."""
        self.engine.close(outcomes.CONSOLE_CLOSED, cancel_with=outcomes.CONSOLE_CLOSED)
        self.engine.restart(outcomes.CONSOLE_CLOSED)


def get_default_console_options(pool_options: Options) -> Options:
    """A retry would run in a fresh interpreter, without the variables that the source expects."""
    return merge_console_options(pool_options, {"supersedes": None, "dedupe": None, "retries": 0})


def merge_console_options(options: Options, overrides: Mapping[str, Any]) -> Options:
    """A run is always interrupted at once, because no other task shares its interpreter."""
    options = options.merge(overrides)
    options.forbid_dedupe("console.run")
    return options.merge({"interrupt": True})


def _encode_files(engine: Engine, files: object) -> Definition:
    if not isinstance(files, Mapping):
        raise TypeError(f"files must be a mapping from paths to contents, not {type(files).__name__}.")
    contents = {}
    for name, content in files.items():
        if not isinstance(name, str):
            raise TypeError(f"Each path in files must be a string, not {name!r}.")
        if not (path := PurePosixPath(name)).name or path.is_absolute() or ".." in path.parts or "\0" in name:
            raise ValueError(f"The path {name!r} in files must name a file inside the working directory.")
        if not isinstance(content, str | Buffer):
            raise TypeError(f"files[{name!r}] must be text or bytes, not {type(content).__name__}.")
        contents[str(path)] = content.encode() if isinstance(content, str) else bytes(content)
    return Definition(engine.encoder.encode_value(contents, "files"))
