"""Fixtures that run each test in Chromium, Firefox and WebKit. `-k chromium` selects one."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.artifacts import copy_demo_site
from harness.browsers import ENGINES
from harness.in_page_collector import InPageFile
from harness.in_page_session import IN_PAGE_DIRECTORY, InPageSession
from harness.page import Page
from harness.server import Server
from harness.stock_runner import StockRunner


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module | None:
    if module_path.parent == IN_PAGE_DIRECTORY:
        return InPageFile.from_parent(parent, path=module_path)
    return None


@pytest.fixture(scope="session")
def server(build_directory: Path) -> Iterator[Server]:
    with Server(build_directory) as running:
        yield running


@pytest.fixture(scope="session")
def demo_url(server: Server, tmp_path_factory: pytest.TempPathFactory) -> str:
    """The path of what `make demo` serves, under a strict CSP."""
    return "/strict-csp" + server.mount(copy_demo_site(tmp_path_factory.mktemp("demo")))


@pytest.fixture(scope="session")
def examples_url(demo_url: str) -> str:
    return demo_url + "examples/"


@pytest.fixture(scope="session", params=ENGINES)
def engine(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="session")
def browser_tab(engine: str, server: Server) -> Iterator[Page]:
    with Page(engine, server) as tab:
        yield tab


@pytest.fixture
def page(browser_tab: Page) -> Page:
    """An empty, visible document on the test server."""
    browser_tab.goto("/blank.html")
    return browser_tab


@pytest.fixture
def selenium(page: Page) -> StockRunner:
    """pytest-pyodide's fixture, for `run_in_pyodide`: npm's stock Pyodide, with no offmain."""
    return StockRunner(page)


@pytest.fixture(scope="session")
def in_page_session(browser_tab: Page) -> InPageSession:
    return InPageSession(browser_tab)
