"""`sliced` and `vitals` under real key presses."""

from harness.page import Page
from harness.server import Server

HTML = '<!doctype html><input><script type="module" src="offmain/offmain.js" data-main="app.py"></script>'
TEXT = "abcdefghijklmnopqrstuvwxyz"
SLICED = """
import asyncio, itertools, js, offmain

field, typed = js.document.querySelector("input"), asyncio.Event()
field.oninput = lambda _: typed.set()
print("ready")
await typed.wait()
async for _ in offmain.sliced(itertools.count(), budget={budget}):
    if field.value.endswith("z"):
        break
print(field.value)
"""
VITALS = """
import asyncio, time, js, offmain

def block(_):
    end = time.monotonic() + 0.2
    while time.monotonic() < end:
        pass

js.document.querySelector("input").onkeydown = block
with offmain.debug.vitals() as vitals:
    print("ready")
    if "event" in js.PerformanceObserver.supportedEntryTypes:
        while (vitals.slowest_interaction or 0) < 0.19:
            await asyncio.sleep(0.02)
        print("slow")
    else:
        print("unavailable" if vitals.slowest_interaction is None else vitals)
"""


def type_into(page: Page, server: Server, app: str, text: str) -> str:
    page.goto(server.publish({"index.html": HTML, "app.py": app}))
    page.wait_for("probe.output.length", timeout=60)
    page.type("input", text)
    outcome = page.wait_for("probe.output[1]")
    assert page.errors == []
    return outcome


def test_typing_is_handled_during_an_endless_loop(page: Page, server: Server) -> None:
    # Chromium reports pending input, which must end a slice regardless of its budget.
    budget = 3600 if page.engine == "chromium" else 0.012
    assert type_into(page, server, SLICED.format(budget=budget), TEXT) == TEXT


def test_vitals_measure_a_slow_key_handler(page: Page, server: Server) -> None:
    outcome = type_into(page, server, VITALS, "a")
    is_supported = page.run("return PerformanceObserver.supportedEntryTypes.includes('event')")
    assert outcome == ("slow" if is_supported else "unavailable")
