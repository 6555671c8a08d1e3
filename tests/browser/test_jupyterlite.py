"""Real JupyterLite cells. The kernel is a worker of its own, and its working directory is a mount."""

import json
import re
from collections.abc import Iterator

import pytest

from harness.manual import read_code_blocks
from harness.notebooks import build_jupyterlite_site
from harness.page import Page
from harness.server import Server

# The site takes long to load, and its kernel does not start in WebKitGTK.
pytestmark = pytest.mark.parametrize("engine", ["chromium"], indirect=True, scope="session")

KERNEL = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}
EMPTY_NOTEBOOK = {"cells": [], "metadata": {"kernelspec": KERNEL}, "nbformat": 4, "nbformat_minor": 5}
IS_KERNEL_IDLE = (
    "globalThis.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
)
RUN_CELL = """
const cell = jupyterapp.shell.currentWidget.content.activeCell;
cell.model.sharedModel.setSource({source});
await jupyterapp.commands.execute("notebook:run-cell-and-insert-below");
return cell.model.outputs.toJSON();
"""


class Notebook:
    def __init__(self, page: Page) -> None:
        self._page = page

    def run_cell(self, source: str) -> list[dict]:
        return self._page.run(RUN_CELL.format(source=json.dumps(source)), timeout=120)

    def evaluate(self, source: str) -> str | None:
        """Run a cell that must not fail, and return the `repr` of its last expression."""
        outputs = {output["output_type"]: output for output in self.run_cell(source)}
        assert "error" not in outputs, "\n".join(outputs["error"]["traceback"])
        return outputs["execute_result"]["data"]["text/plain"] if "execute_result" in outputs else None

    def save_file(self, path: str, text: str) -> None:
        """Save a file as the editor does."""
        model = json.dumps({"type": "file", "format": "text", "content": text})
        self._page.run(f"await jupyterapp.serviceManager.contents.save({json.dumps(path)}, {model})")


@pytest.fixture(scope="session")
def site_url(server: Server, tmp_path_factory: pytest.TempPathFactory) -> str:
    files = {"test.ipynb": json.dumps(EMPTY_NOTEBOOK), "helpers.py": "def get_version():\n    return 1\n"}
    site = build_jupyterlite_site(tmp_path_factory.mktemp("jupyterlite"), server.mounts["wheels"], files)
    return server.mount(site)


@pytest.fixture(scope="module")
def notebook(engine: str, server: Server, site_url: str) -> Iterator[Notebook]:
    # The site registers a service worker and fills IndexedDB, so it gets a browser of its own.
    with Page(engine, server) as page:
        page.goto(f"{site_url}lab/index.html?path=test.ipynb")
        page.wait_for(IS_KERNEL_IDLE, timeout=120)
        notebook = Notebook(page)
        notebook.evaluate("%pip install offmain tqdm")
        notebook.evaluate("import offmain\npool = offmain.Pool(2)")
        yield notebook


def test_cells_define_redefine_and_map_functions(notebook: Notebook) -> None:
    notebook.evaluate("OFFSET = 1\ndef shift(value):\n    return value + OFFSET")
    assert notebook.evaluate("await pool.map(shift, [1, 2])") == "[2, 3]"
    notebook.evaluate("def shift(value):\n    return value - OFFSET")
    assert notebook.evaluate("OFFSET = 10\nawait pool.map(shift, [1, 2])") == "[-9, -8]"
    assert notebook.evaluate("offmain.in_worker(), await pool.run(offmain.in_worker)") == "(False, True)"


def test_cell_displays_the_output_and_the_error_of_its_task(notebook: Notebook) -> None:
    notebook.evaluate("def fail():\n    print('before the error')\n    return {}['missing']")
    stream, error = notebook.run_cell("await pool.run(fail)")
    assert (stream["text"], error["evalue"]) == ("before the error\n", "'missing'")
    assert "return {}['missing']" in re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error["traceback"]))


def test_edited_file_reaches_the_workers(notebook: Notebook) -> None:
    assert notebook.evaluate("import helpers\nawait pool.run(helpers.get_version)") == "1"
    notebook.save_file("helpers.py", "def get_version():\n    return 2\n")
    assert notebook.evaluate("await pool.run(helpers.get_version)") == "2"
    notebook.evaluate("await pool.run(lambda: open('result.txt', 'w').write('from a task'))")
    assert notebook.evaluate("open('result.txt').read()") == "'from a task'"


def test_tqdm_shows_the_total_of_a_map(notebook: Notebook) -> None:
    [source] = read_code_blocks("notebooks.md", "python")
    assert "7/7" in "".join(output["text"] for output in notebook.run_cell(source))
    assert notebook.evaluate("cubes") == "[0, 1, 8, 27, 64, 125, 216]"


def test_standard_pool_runs_in_workers(notebook: Notebook) -> None:
    source = """
import multiprocessing
offmain.patch_all()
with multiprocessing.Pool(1) as process_pool:
    is_in_worker = process_pool.apply(offmain.in_worker)
is_in_worker
"""
    assert notebook.evaluate(source) == "True"


def test_large_unused_file_is_not_polled_for_each_task(notebook: Notebook) -> None:
    notebook.save_file("large.txt", "x" * 2**21)
    source = """
import os
from unittest import mock
with mock.patch("os.lstat", wraps=os.lstat) as lstat:
    for value in range(200):
        await pool.run(abs, value)
lstat.call_args_list.count(mock.call("/drive/large.txt"))
"""
    assert 1 <= int(notebook.evaluate(source)) <= 20
