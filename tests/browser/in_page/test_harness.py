"""The environment that the harness provides to in-page tests."""

import asyncio
import inspect
import time

import js
from pyodide.ffi import create_proxy

from support import (
    ENGINE,
    cases,
    expect_logged,
    freeze_page,
    hide_page,
    install_packages,
    only_engines,
    raises,
    show_page,
    wait_until,
)


async def test_the_file_is_main_with_its_source() -> None:
    assert test_only_engines_selects_engines.__module__ == "__main__"
    assert "firefox" in inspect.getsource(test_only_engines_selects_engines)
    assert not js.crossOriginIsolated


@cases(1, "two", (3, 4))
async def test_each_case_is_passed_as_the_argument(value: object) -> None:
    assert value in (1, "two", (3, 4))


@only_engines("firefox")
async def test_only_engines_selects_engines() -> None:
    assert ENGINE == "firefox"


async def test_raises_checks_type_and_message() -> None:
    with raises(ValueError, match="literal") as caught:
        int("x")
    assert isinstance(caught.value, ValueError)
    with raises(AssertionError, match="did not raise"), raises(ValueError):
        int("1")
    with raises(AssertionError, match="does not match"), raises(ValueError, match="other"):
        int("x")


async def test_expected_errors_are_collected() -> None:
    with expect_logged() as logged:
        asyncio.get_running_loop().call_soon(int, "x")
        js.reportError(js.Error.new("reported"))
        await wait_until(lambda: len(logged) == 2)
    assert "reported" in logged[0]
    assert "ValueError" in logged[1]


async def test_the_page_really_hides() -> None:
    seen = []
    js.document.onvisibilitychange = create_proxy(lambda event: seen.append(event.isTrusted))
    await hide_page()
    assert js.document.hidden
    await show_page()
    assert not js.document.hidden
    assert seen == [True, True]
    js.document.onvisibilitychange = None


@only_engines("chromium")
async def test_a_hidden_page_has_throttled_timers() -> None:
    async def are_timers_throttled() -> bool:
        started = time.monotonic()
        await asyncio.sleep(0.01)
        return time.monotonic() - started > 0.5

    await hide_page()
    assert await wait_until(are_timers_throttled, timeout=30)


@only_engines("chromium")
async def test_the_page_really_freezes() -> None:
    times = {}
    record_time = create_proxy(lambda event: times.setdefault(event.type, time.monotonic()))
    js.document.onfreeze = js.document.onresume = record_time
    await freeze_page(1)
    assert times["resume"] - times["freeze"] > 0.5
    assert not js.document.hidden


async def test_packages_install_from_the_test_server() -> None:
    await install_packages("numpy", "sympy", "pygments")
    import mpmath
    import numpy as np

    assert np.arange(5).sum() == mpmath.mpf(10)
