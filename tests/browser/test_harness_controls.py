"""The harness reports every kind of in-page failure, and controls pages and server faults."""

from pathlib import Path

import pytest
from pytest_pyodide import run_in_pyodide

from harness import in_page_session as session_module
from harness.in_page_session import InPageSession, InPageTest
from harness.page import Page
from harness.server import Server
from harness.stock_runner import StockRunner

SAMPLE = """
import asyncio, js
calls = []

async def teardown():
    calls.append("teardown")

async def check_new_page():
    assert calls == []

async def check_teardown_ran():
    assert calls == ["teardown"]

async def fail_assertion():
    answer = 41
    assert answer == 42, len(calls)

async def wait_forever():
    await asyncio.Event().wait()

async def log_errors():
    asyncio.Future().set_exception(KeyError("unretrieved"))
    js.reportError(js.Error.new("uncaught"))
    js.setTimeout(js.fetch.bind(None, "/blank.html", js.JSON.parse('{"method": "not a method"}')))
    await asyncio.sleep(0.2)

async def loop_forever():
    while True:
        pass
"""


def test_in_page_failures_are_reported(
    in_page_session: InPageSession, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (sample := tmp_path / "sample.py").write_text(SAMPLE)

    def get_failure(name: str, timeout: float = 20) -> str | None:
        return in_page_session.get_failure(InPageTest(sample, name, None, timeout), None)

    assert get_failure("check_new_page") is None
    assert get_failure("check_teardown_ran") is None
    variables = get_failure("fail_assertion").partition("Variables of fail_assertion")[2]
    assert all(text in variables for text in ("answer = 41", "calls = ['teardown'")), variables
    assert "await asyncio.Event().wait()" in get_failure("wait_forever", timeout=0.1)
    logged = get_failure("log_errors").partition("Console:")[0]
    assert all(text in logged for text in ("unretrieved", "Uncaught error", "Unhandled rejection")), logged
    monkeypatch.setattr(session_module, "GRACE_SECONDS", 1)
    assert "is unresponsive" in get_failure("loop_forever", timeout=0.1)
    assert get_failure("check_new_page") is None


def test_a_scripts_microtasks_run_before_a_pending_message(page: Page) -> None:
    page.run("""
        globalThis.worker = new Worker(URL.createObjectURL(new Blob(["onmessage = () => postMessage(0)"])));
        await new Promise((resolve) => ((worker.onmessage = resolve), worker.postMessage(0)));
    """)
    assert page.run("""
        const events = [];
        const received = new Promise((resolve) => (worker.onmessage = () => resolve(events.push("message"))));
        worker.postMessage(0);
        for (const endTime = performance.now() + 50; performance.now() < endTime; );
        Promise.resolve().then(() => events.push("microtask"));
        await received;
        return events;
    """) == ["microtask", "message"]


def test_page_accepts_input_and_takes_screenshots(page: Page, server: Server, tmp_path: Path) -> None:
    html = """<input><button onclick="console.error(document.querySelector('input').value)">Go</button>"""
    page.goto(server.publish({"index.html": f"<!doctype html>{html}"}))
    page.type("input", "abc")
    page.press("input", "Backspace")
    page.click("button")
    assert page.errors == ["ab"]
    page.resize(500, 600)
    page.wait_for("innerWidth <= 500")
    page.screenshot(tmp_path / "page.png")
    assert (tmp_path / "page.png").read_bytes().startswith(b"\x89PNG")


def test_server_faults_can_stall_and_can_expire(page: Page, server: Server) -> None:
    site = server.publish({"file.txt": "text"})

    def get_status(modifiers: str) -> int | None:
        fetch = f"fetch('{modifiers}{site}file.txt', {{ signal: AbortSignal.timeout(1000) }})"
        return page.run(f"return {fetch}.then((response) => response.status, () => null)")

    assert get_status("/stalled=*.txt") is None
    assert [get_status("/missing=*.txt/times=1") for _ in range(2)] == [404, 200]


@run_in_pyodide
def get_stock_platform(selenium: object) -> tuple[str, bool]:
    import importlib.util
    import sys

    return sys.platform, importlib.util.find_spec("offmain") is not None


def test_run_in_pyodide_uses_stock_pyodide(selenium: StockRunner) -> None:
    assert get_stock_platform(selenium) == ("emscripten", False)
