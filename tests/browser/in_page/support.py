"""The in-page replacement for pytest's helpers.

Each test_*.py in this directory runs as a page's `__main__`, and each `async def test_*` in it is one
pytest item for each engine. A file may set `HOSTING = "isolated"` or `"strict-csp"`, and may define
`async def teardown()`. Every other module in this directory can be imported in the page.
"""

import asyncio
import gc
import inspect
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import js
import pyodide_js

_USER_AGENT = js.navigator.userAgent
ENGINE = "firefox" if "Firefox" in _USER_AGENT else "chromium" if "Chrome" in _USER_AGENT else "webkit"

# Errors are appended to the last list. An error in the first list fails the test.
error_log_stack: list[list[str]] = [[]]


def cases[F](*values: object) -> Callable[[F], F]:
    """Parametrize the test: it runs once with each of `values` as its argument."""

    def attach(test: F) -> F:
        test.cases = values
        return test

    return attach


def only_engines[F](*engines: str) -> Callable[[F], F]:
    """Collect the test only for `engines`."""
    return lambda test: test


def with_timeout[F](seconds: float) -> Callable[[F], F]:
    """Replace the test's default timeout of 60 s."""
    return lambda test: test


@contextmanager
def raises(expected: Any, match: str | None = None) -> Iterator[SimpleNamespace]:
    """Assert that the block raises `expected`, with `match` in its text or notes. `.value` is the error."""
    caught = SimpleNamespace()
    try:
        yield caught
    except expected as error:
        caught.value = error
        text = "\n".join([str(error), *getattr(error, "__notes__", ())])
        if match is not None and not re.search(match, text):
            raise AssertionError(f"{match!r} does not match {text!r}") from error
    else:
        raise AssertionError(f"did not raise {expected}")


@contextmanager
def expect_logged() -> Iterator[list[str]]:
    """Collect, as text, the uncaught errors, rejections and asyncio reports that would fail the test."""
    error_log_stack.append(collected := [])
    try:
        yield collected
        gc.collect()
    finally:
        error_log_stack.pop()


async def wait_until(predicate: Callable[[], Any], timeout: float = 20) -> Any:
    """Poll `predicate`, which may be async, until its result is truthy, and return that result."""
    deadline = time.monotonic() + timeout
    while True:
        value = predicate()
        if inspect.iscoroutine(value):
            value = await value
        if value:
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"still {value!r} after {timeout} s")
        await asyncio.sleep(0.005)


async def _call_host(action: str, *arguments: object) -> None:
    js.probe.toHost.put(json.dumps({"action": action, "arguments": arguments}))
    await js.probe.toPage.take()


async def hide_page() -> None:
    """Hide the page. Chromium then throttles timers, including `sleep` and `wait_until`, to 1 Hz."""
    await _call_host("hide")


async def show_page() -> None:
    await _call_host("show")


async def freeze_page(seconds: float) -> None:
    """Hide and freeze the page for `seconds`, and then restore it. Chromium only."""
    await _call_host("freeze", seconds)


async def install_packages(*requirements: str) -> None:
    """Install packages of pyproject.toml's `served` group on the page, from the test server."""
    await pyodide_js.loadPackage("micropip", messageCallback=lambda message: None)
    import micropip

    micropip.set_index_urls(f"{js.location.origin}/simple")
    await micropip.install(list(requirements))
