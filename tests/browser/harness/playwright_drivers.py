"""Drives Chromium and Firefox."""

import asyncio
import threading
import time
from collections.abc import Awaitable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from playwright.async_api import Page, async_playwright

from .browsers import FIREFOX_PREFS, WINDOW_SIZE, find_program, get_chromium_command, run_process_group
from .polling import wait_for


class PlaywrightDriver:
    """Runs Playwright on its own thread, so that any call can time out and tests can use `asyncio.run`."""

    tab: Page

    def __init__(self, cleanup: ExitStack) -> None:
        self.loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        thread.start()
        cleanup.callback(self.loop.close)
        cleanup.callback(thread.join)
        cleanup.callback(self.loop.call_soon_threadsafe, self.loop.stop)
        self.playwright = self.call(async_playwright().start())
        cleanup.callback(lambda: self.call(self.playwright.stop(), timeout=60))

    def call[T](self, action: Awaitable[T], timeout: float = 45) -> T:
        return asyncio.run_coroutine_threadsafe(asyncio.wait_for(action, timeout), self.loop).result()

    def goto(self, url: str) -> None:
        self.call(self.tab.goto(url, wait_until="commit"))

    def evaluate(self, promise: str, timeout: float) -> Any:
        return self.call(self.tab.evaluate(promise), timeout)

    def type(self, selector: str, text: str) -> None:
        self.call(self.tab.locator(selector).press_sequentially(text))

    def press(self, selector: str, key: str) -> None:
        self.call(self.tab.locator(selector).press(key))

    def click(self, selector: str) -> None:
        self.call(self.tab.locator(selector).click())

    def resize(self, width: int, height: int) -> None:
        self.call(self.tab.set_viewport_size({"width": width, "height": height}))

    def screenshot(self) -> bytes:
        return self.call(self.tab.screenshot())


class ChromiumDriver(PlaywrightDriver):
    """Attaches to a plain Chromium: one that Playwright launches never hides or throttles a page."""

    def __init__(self, cleanup: ExitStack) -> None:
        profile = cleanup.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        cleanup.enter_context(
            run_process_group(get_chromium_command(profile, "--remote-debugging-port=0", "about:blank"))
        )
        super().__init__(cleanup)
        port_file = Path(profile, "DevToolsActivePort")
        port, *_ = wait_for(lambda: port_file.exists() and port_file.read_text().split(), "Chromium to start")
        endpoint = f"http://127.0.0.1:{port}"
        [context] = self.call(self.playwright.chromium.connect_over_cdp(endpoint, no_defaults=True)).contexts
        self.covering_tab = self.call(context.new_page())
        self.tab = self.call(context.new_page())
        self.devtools = self.call(context.new_cdp_session(self.tab))
        self.show()

    def hide(self) -> None:
        self.call(self.covering_tab.bring_to_front())

    def show(self) -> None:
        self.call(self.tab.bring_to_front())

    def freeze(self, seconds: float) -> None:
        self.call(self.devtools.send("Page.setWebLifecycleState", {"state": "frozen"}))
        time.sleep(seconds)
        self.call(self.devtools.send("Page.setWebLifecycleState", {"state": "active"}))

    def get_heap_bytes(self) -> int:
        self.call(self.devtools.send("HeapProfiler.collectGarbage"))
        return self.call(self.devtools.send("Runtime.getHeapUsage"))["usedSize"]


class FirefoxDriver(PlaywrightDriver):
    def __init__(self, cleanup: ExitStack) -> None:
        executable = find_program("firefox-esr")
        super().__init__(cleanup)
        launching = self.playwright.firefox.launch(
            channel="moz-firefox", executable_path=executable, firefox_user_prefs=FIREFOX_PREFS
        )
        browser = self.call(launching)
        width, height = WINDOW_SIZE
        self.tab = self.call(browser.new_page(viewport={"width": width, "height": height}))

    def hide(self) -> None:
        # Playwright gives each new page a window; only a tab that the page opens covers it.
        self.evaluate("void window.open('about:blank', '_blank', 'noopener')", timeout=10)

    def show(self) -> None:
        self.call(self.tab.bring_to_front())
        for other in self.tab.context.pages:
            if other is not self.tab:
                self.call(other.close())
