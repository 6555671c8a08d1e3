"""Every Python and JavaScript example in the README and the manual runs as it is written."""

import re
from pathlib import Path

import pytest

from harness.in_page_session import InPageSession, InPageTest
from harness.manual import PAGES, read_code_blocks
from harness.page import Page
from harness.server import Server

SNIPPETS = Path(__file__).with_name("manual_snippets.py")
SNIPPET_PAGES = [
    "README.md",
    "callbacks.md",
    "code-and-data.md",
    "maps-and-streams.md",
    "page.md",
    "playground.md",
    "policies.md",
    "stopping.md",
]
# Each has a test of its own: here, in test_hosting.py, or in test_javascript_{manual,tooling}.py.
# porting.md's is in test_existing_programs.py, and notebooks.md's in test_jupyterlite.py.
WHOLE_FILES = {
    "quick-start.md": {"python"},
    "javascript.md": {"python", "js"},
    "javascript-tooling.md": {"python", "js", "ts"},
    "hosting.md": {"python"},
    "porting.md": {"python"},
    "notebooks.md": {"python"},
}
NOT_PROGRAMS = {"", "html", "mermaid", "sh", "text"}


def test_every_example_is_covered_by_a_test() -> None:
    languages_by_page = {
        name: set(re.findall(r"(?m)^ *```(.*)", path.read_text())) for name, path in PAGES.items()
    }
    programs = {
        name: languages - NOT_PROGRAMS
        for name, languages in languages_by_page.items()
        if languages - NOT_PROGRAMS
    }
    assert programs == {name: {"python"} for name in SNIPPET_PAGES} | WHOLE_FILES


@pytest.fixture(scope="session")
def snippets_file(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """One file, so that all the snippets share a load of the page."""
    file = tmp_path_factory.mktemp("manual") / SNIPPETS.name
    sources = {name: read_code_blocks(name, "python") for name in SNIPPET_PAGES}
    sources["playground.html"] = read_code_blocks("playground.md", "html")
    file.write_text(f"{SNIPPETS.read_text()}\nEXAMPLES.update({sources!r})\n")
    return file


@pytest.mark.parametrize("name", SNIPPET_PAGES)
def test_the_snippets_of_a_page(in_page_session: InPageSession, snippets_file: Path, name: str) -> None:
    check = "check_" + name.removesuffix(".md").lower().replace("-", "_")
    in_page_session.run(InPageTest(snippets_file, check, None, 60), None)


def test_the_quick_start(page: Page, server: Server) -> None:
    [index], [app] = read_code_blocks("quick-start.md", "html"), read_code_blocks("quick-start.md", "python")
    page.goto(server.publish({"index.html": index, "app.py": app}))
    page.wait_for("!document.querySelector('input').disabled || probe.errors.length", timeout=60)
    page.type("input", "100000000")
    page.wait_for("(({ value }) => value > 0 && value < 1)(document.querySelector('progress'))")
    for _ in range(5):
        page.press("input", "Backspace")
    page.wait_for("document.querySelector('output').value === '168'")
    assert page.errors == []
