"""A real marimo app. It is slow to build, so `make test-marimo` runs it and `make test` does not."""

from pathlib import Path

from harness.notebooks import build_marimo_site
from harness.page import Page
from harness.server import Server

NOTEBOOK = Path(__file__).with_name("marimo_notebook.py")


def wait_for_text(page: Page, *texts: str) -> None:
    try:
        page.wait_for(f"{[*texts]}.every((text) => document.body.innerText.includes(text))", timeout=120)
    except TimeoutError as error:
        error.add_note(page.run("return document.body.innerText"))
        raise


def test_cells_run_in_workers_and_rerun_after_a_change(page: Page, server: Server, tmp_path: Path) -> None:
    site = build_marimo_site(tmp_path, server.mounts["wheels"], NOTEBOOK, f"{server.origin}/simple")
    page.goto(server.mount(site))
    wait_for_text(page, "offmain: [2, 4]", "standard pools: [6, 8, 10]")
    wait_for_text(
        page, "error: from a file at raise LookupError(", "multiprocessing.Process is not supported"
    )
    page.press("marimo-number input", "ArrowUp")
    wait_for_text(page, "offmain: [3, 6]", "standard pools: [9, 12, 15]")
