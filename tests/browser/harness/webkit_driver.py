"""Drives WebKitGTK."""

import re
from contextlib import ExitStack
from typing import Any

from selenium.webdriver import Keys, Remote, WebKitGTKOptions
from selenium.webdriver.common.by import By
from selenium.webdriver.common.utils import free_port, is_connectable
from selenium.webdriver.remote.client_config import ClientConfig
from selenium.webdriver.remote.webelement import WebElement
from urllib3.exceptions import HTTPError

from .browsers import (
    WINDOW_SIZE,
    find_program,
    get_webkit_environment,
    run_process_group,
    start_virtual_display,
)
from .polling import wait_for

COMMAND_TIMEOUT = 45
# WebKit optimises the interpreter's WebAssembly again for each page, which more than doubles the processor
# time of a short test. The benchmark, the soak and any run with JSC_useOMGJIT=1 keep that compiler.
SKIP_OPTIMISING = {"JSC_useOMGJIT": "0"}


class WebKitDriver:
    def __init__(self, cleanup: ExitStack) -> None:
        port = free_port()
        command = [find_program("WebKitWebDriver"), "--host=127.0.0.1", f"--port={port}"]
        environment = SKIP_OPTIMISING | get_webkit_environment(cleanup.enter_context(start_virtual_display()))
        # Ending the process group works even when the page has hung, which `quit` does not.
        cleanup.enter_context(run_process_group(command, env=environment))
        wait_for(lambda: is_connectable(port, "127.0.0.1"), "WebKitWebDriver to start")
        url = f"http://127.0.0.1:{port}"
        self.config = ClientConfig(url, timeout=COMMAND_TIMEOUT)
        self.browser = Remote(url, options=WebKitGTKOptions(), client_config=self.config)
        self.browser.set_script_timeout(3600)
        self.size = WINDOW_SIZE
        self.show()

    def goto(self, url: str) -> None:
        self.browser.get(url)

    def evaluate(self, promise: str, timeout: float) -> Any:
        self.config.timeout = timeout
        try:
            # WebKit has no microtask checkpoint after an injected script, so a message could overtake the
            # script's microtasks. Starting in a microtask gives the order that a page's own script has.
            return self.browser.execute_async_script(
                f"Promise.resolve().then(() => {promise}).then(arguments[0])"
            )
        except HTTPError as error:
            raise TimeoutError from error
        finally:
            self.config.timeout = COMMAND_TIMEOUT

    def find(self, selector: str) -> WebElement:
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def type(self, selector: str, text: str) -> None:
        self.find(selector).send_keys(text)

    def press(self, selector: str, key: str) -> None:
        self.find(selector).send_keys(getattr(Keys, re.sub(r"\B([A-Z])", r"_\1", key).upper()))

    def click(self, selector: str) -> None:
        self.find(selector).click()

    def resize(self, width: int, height: int) -> None:
        self.size = (width, height)
        self.show()

    def screenshot(self) -> bytes:
        return self.browser.get_screenshot_as_png()

    def hide(self) -> None:
        self.browser.minimize_window()

    def show(self) -> None:
        self.browser.set_window_rect(0, 0, *self.size)
