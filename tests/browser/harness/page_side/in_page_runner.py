"""The page side of in-page tests: executes a test file as `__main__`, and runs the requested tests."""

import asyncio
import gc
import io
import json
import linecache
import reprlib
import sys
import traceback
from collections.abc import Iterator
from importlib.util import decode_source
from types import FrameType
from typing import Any

import js
from pyodide.ffi import create_proxy
from pyodide.http import pyfetch

import support

MAIN = vars(sys.modules["__main__"])
short_repr = reprlib.Repr(maxstring=300, maxother=300, maxlist=20, maxtuple=20, maxdict=20).repr


def describe_variables(frames: list[FrameType]) -> str:
    """Format the locals and global containers that the test file's outermost and innermost `frames` use."""
    test_frames = [frame for frame in frames if frame.f_code.co_filename == MAIN["__file__"]]
    lines = []
    for frame in dict.fromkeys(test_frames[:1] + test_frames[-1:]):
        containers = {
            name: MAIN[name]
            for name in frame.f_code.co_names
            if isinstance(MAIN.get(name), list | dict | set)
        }
        lines.append(f"Variables of {frame.f_code.co_name}:")
        lines += [
            f"    {name} = {short_repr(value)}" for name, value in (containers | frame.f_locals).items()
        ]
    return "\n".join(lines)


def describe_error(error: BaseException) -> str:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return "".join(traceback.format_exception(error)) + describe_variables(frames)


def iterate_awaiting_frames(coroutine: Any) -> Iterator[FrameType]:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame
        coroutine = coroutine.cr_await


def describe_timeout(task: asyncio.Task[Any], seconds: float) -> str:
    frames = list(iterate_awaiting_frames(task.get_coro()))
    stack = traceback.StackSummary.extract((frame, frame.f_lineno) for frame in frames)
    return f"Timed out after {seconds} s, waiting at:\n{''.join(stack.format())}{describe_variables(frames)}"


async def collect_failures(function: Any, *arguments: object) -> list[str]:
    try:
        await function(*arguments)
    except BaseException as error:
        return [describe_error(error)]
    return []


async def run_with_teardown(name: str, case: int | None) -> list[str]:
    test = MAIN[name]
    failures = await collect_failures(test, *([] if case is None else [test.cases[case]]))
    if "teardown" in MAIN:
        failures += await collect_failures(MAIN["teardown"])
    return failures


async def run_test(name: str, case: int | None, timeout: float) -> str | None:
    task = asyncio.create_task(run_with_teardown(name, case))
    await asyncio.wait([task], timeout=timeout)
    failures = task.result() if task.done() else [describe_timeout(task, timeout)]
    # An exception that nobody retrieved is logged only when its future is collected.
    gc.collect()
    await asyncio.sleep(0)
    failures += [f"Logged unexpectedly: {text}" for text in support.error_log_stack[0]]
    return "\n\n".join(failures) or None


def record_error(text: str) -> None:
    support.error_log_stack[-1].append(text)


def record_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    details = traceback.format_exception(context["exception"]) if context.get("exception") else []
    record_error(f"{context['message']}\n{''.join(details)}")


async def execute_as_main(file_name: str) -> None:
    source = decode_source(await (await pyfetch(file_name)).bytes())
    linecache.cache[file_name] = (len(source), None, io.StringIO(source).readlines(), file_name)
    MAIN["__file__"] = file_name
    exec(compile(source, file_name, "exec", dont_inherit=True), MAIN)


async def serve(file_name: str) -> None:
    js.probe.onuncaught = create_proxy(record_error)
    asyncio.get_running_loop().set_exception_handler(record_loop_error)
    await execute_as_main(file_name)
    js.probe.ready = True
    while True:
        failure = await run_test(**json.loads(await js.probe.toPage.take()))
        js.probe.toHost.put(json.dumps({"failure": failure}))
