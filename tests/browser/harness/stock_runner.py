"""Connects pytest-pyodide to the harness's browsers, which its own runners cannot start."""

from typing import Any

# This class is private, which is why pytest-pyodide is pinned.
from pytest_pyodide.runner import _BrowserBaseRunner

from .page import Page

BROWSER_NAMES = {"chromium": "chrome", "firefox": "firefox", "webkit": "safari"}


class StockRunner(_BrowserBaseRunner):
    def __init__(self, page: Page) -> None:
        self.page = page
        self.browser = BROWSER_NAMES[page.engine]
        super().__init__(server_port=page.server.origin.rpartition(":")[2])

    def get_driver(self, jspi: bool = False) -> Page:
        return self.page

    def set_script_timeout(self, timeout: float) -> None:
        self.script_timeout = max(timeout, 60)

    def prepare_driver(self) -> None:
        self.page.run("globalThis.loadPyodide = (await import('/pyodide/pyodide.mjs')).loadPyodide")

    def run_js_inner(self, code: str, check_code: str) -> Any:
        body = f"const value = await (async () => {{ {code}\n}})(); {check_code}; return value"
        return self.page.run(body, self.script_timeout)
