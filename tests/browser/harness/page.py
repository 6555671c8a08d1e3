"""One browser tab, with the same controls in every engine."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self
from urllib.parse import urljoin

from pytest_pyodide.runner import JavascriptException

from .browsers import WINDOW_SIZE
from .playwright_drivers import ChromiumDriver, FirefoxDriver
from .polling import wait_for
from .server import Server
from .webkit_driver import WebKitDriver

DRIVERS = {"chromium": ChromiumDriver, "firefox": FirefoxDriver, "webkit": WebKitDriver}
# The drivers convert values and errors differently, so results are returned as JSON text.
AS_JSON = """(async () => {{ {body}
}})().then((value) => JSON.stringify({{ value }}))
    .catch((error) => JSON.stringify({{ error: `${{error}}\\n${{error?.stack ?? ""}}` }}))"""


class Page:
    def __init__(self, engine: str, server: Server) -> None:
        self.engine = engine
        self.server = server
        self.navigation_count = 0
        self._cleanup = ExitStack()
        self._start_browser()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def _start_browser(self) -> None:
        self._cleanup.close()
        with ExitStack() as cleanup:
            self._driver = DRIVERS[self.engine](cleanup)
            self._cleanup = cleanup.pop_all()
        self.hidden = self._resized = self._needs_restart = False

    def restart(self) -> None:
        """Use a new browser process from the next `goto` on."""
        self._needs_restart = True

    def goto(self, url: str) -> None:
        """Open a URL, or a path on the test server, in a visible window of the default size."""
        if self._needs_restart:
            self._start_browser()
        # If navigation fails, the next `goto` restarts the browser.
        self._needs_restart = True
        if self.hidden:
            self._driver.show()
        if self._resized:
            self._driver.resize(*WINDOW_SIZE)
        self.hidden = self._resized = False
        self.navigation_count += 1
        self._driver.goto(urljoin(self.server.origin, url))
        self._needs_restart = False
        self.wait_for("document.readyState !== 'loading' && document.visibilityState === 'visible'")

    def run(self, body: str, timeout: float = 60) -> Any:
        """Run `body` as an async JavaScript function, and return its JSON-serializable result."""
        try:
            outcome = json.loads(self._driver.evaluate(AS_JSON.format(body=body), timeout))
        except Exception as error:
            self._needs_restart = True
            if isinstance(error, TimeoutError):
                raise TimeoutError(f"the page did not respond within {timeout} s") from None
            raise
        if "error" in outcome:
            raise JavascriptException(outcome["error"], "")
        return outcome.get("value")

    def wait_for(self, expression: str, timeout: float = 30) -> Any:
        """Poll the JavaScript `expression` until it is truthy, and return its value."""
        try:
            return wait_for(lambda: self.run(f"return ({expression}) || null"), expression, timeout)
        except TimeoutError as error:
            if not self._needs_restart:
                error.add_note(f"Console: {self.errors + self.warnings}")
            raise

    @property
    def errors(self) -> list[str]:
        """This document's `console.error` calls, uncaught errors, rejections and CSP violations."""
        return self.run("return globalThis.probe?.errors ?? []")

    @property
    def warnings(self) -> list[str]:
        """This document's `console.warn` calls, which include Python's stderr."""
        return self.run("return globalThis.probe?.warnings ?? []")

    @property
    def output(self) -> list[str]:
        """This document's `console.log` calls, which include Python's stdout."""
        return self.run("return globalThis.probe?.output ?? []")

    def hide(self) -> None:
        """Hide the page. Chromium then throttles its timers."""
        self.hidden = True
        self._driver.hide()
        self.wait_for("document.visibilityState === 'hidden'")

    def show(self) -> None:
        self._driver.show()
        self.wait_for("document.visibilityState === 'visible'")
        self.hidden = False

    def freeze(self, seconds: float) -> None:
        """Hide and freeze the page for `seconds`, like a background tab, and then restore it."""
        if not isinstance(self._driver, ChromiumDriver):
            raise TypeError("only Chromium can freeze a page")
        was_hidden = self.hidden
        self.hide()
        self._driver.freeze(seconds)
        if not was_hidden:
            self.show()

    def get_heap_bytes(self) -> int | None:
        """Return the JavaScript heap size after a full collection, or None outside Chromium."""
        return self._driver.get_heap_bytes() if isinstance(self._driver, ChromiumDriver) else None

    def type(self, selector: str, text: str) -> None:
        self._driver.type(selector, text)

    def press(self, selector: str, key: str) -> None:
        """Press a named key, such as "Enter", "Backspace" or "ArrowDown"."""
        self._driver.press(selector, key)

    def click(self, selector: str) -> None:
        self._driver.click(selector)

    def resize(self, width: int, height: int) -> None:
        self._resized = True
        self._driver.resize(width, height)

    def screenshot(self, path: str | Path) -> None:
        Path(path).write_bytes(self._driver.screenshot())
