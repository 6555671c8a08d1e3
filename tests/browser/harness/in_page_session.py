"""The host side of in-page tests: loads the page, runs a test, and hides or freezes the page on request."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from .page import Page
from .server import PAGE_SIDE

IN_PAGE_DIRECTORY = Path(__file__).resolve().parent.parent / "in_page"
# Added to the in-page timeout, whose report is more detailed but needs a responsive page.
GRACE_SECONDS = 15
HTML = """<!doctype html>
<meta charset="utf-8">
<title>{title}</title>
<script type="module" src="offmain/offmain.js" data-main="main.py" data-files="{files}"></script>
<body></body>
"""


@dataclass(frozen=True)
class InPageTest:
    file: Path
    name: str
    hosting: str | None
    timeout: float


class InPageSession:
    def __init__(self, page: Page) -> None:
        self.page = page
        self._loaded: tuple[Path, int] | None = None
        self._last_file: Path | None = None

    def run(self, test: InPageTest, case: int | None) -> None:
        if failure := self.get_failure(test, case):
            pytest.fail(failure, pytrace=False)

    def get_failure(self, test: InPageTest, case: int | None) -> str | None:
        """Run `test` and return its failure text. The page is reused only after a test that passes."""
        is_loaded = self._loaded == (test.file, self.page.navigation_count)
        self._loaded = None
        # In WebKit, a worker that was terminated inside a C call can keep a core busy for minutes.
        if self.page.engine == "webkit" and self._last_file not in {None, test.file}:
            self.page.restart()
        self._last_file = test.file
        try:
            failure = (None if is_loaded else self._load(test)) or self._execute(test, case)
        except TimeoutError as error:
            return f"{test.name} is unresponsive: {error}"
        if failure:
            console = [*self.page.output, *self.page.warnings, *self.page.errors]
            return "\n".join([failure, "Console:", *console[-50:]]) if console else failure
        if self.page.hidden:
            self.page.show()
        self._loaded = (test.file, self.page.navigation_count)
        return None

    def _load(self, test: InPageTest) -> str | None:
        helpers = [path for path in IN_PAGE_DIRECTORY.glob("*.py") if not path.name.startswith("test_")]
        modules = {path.name: path.read_bytes() for path in [PAGE_SIDE / "in_page_runner.py", *helpers]}
        site = self.page.server.publish(
            {
                "index.html": HTML.format(title=test.file.name, files=" ".join(modules)),
                "main.py": f"await __import__('in_page_runner').serve({test.file.name!r})",
                test.file.name: test.file.read_bytes(),
                **modules,
            }
        )
        self.page.goto(f"/{test.hosting}{site}" if test.hosting else site)
        started = self.page.wait_for("probe.ready || probe.errors.length", timeout=60)
        return None if started is True else f"{test.file.name} did not load."

    def _execute(self, test: InPageTest, case: int | None) -> str | None:
        message: dict[str, Any] = {"name": test.name, "case": case, "timeout": test.timeout}
        while True:
            script = f"return probe.toPage.put({json.dumps(json.dumps(message))}), probe.toHost.take()"
            match json.loads(self.page.run(script, test.timeout + GRACE_SECONDS)):
                case {"failure": failure}:
                    return failure
                case {"action": action, "arguments": arguments}:
                    getattr(self.page, action)(*arguments)
                    message = {}
