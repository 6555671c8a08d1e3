"""A bundle built outside the checkout, with an app's own requirements, needs no other server."""

from pathlib import Path

import pytest

from harness.artifacts import STOCK_PYODIDE
from harness.installation import Installation
from harness.page import Page
from harness.server import Server

HTML = '<!doctype html><script type="module" src="lib/offmain.js" data-main="app.py"></script>'
APP = """
import importlib, offmain
numpy, sympy = map(importlib.import_module, ["numpy", "sympy"])
print(numpy.arange(5).sum(), sympy.isprime(97))
"""


@pytest.fixture(scope="session")
def app_directory(installation: Installation, tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("app")
    (directory / "index.html").write_text(HTML)
    (directory / "app.py").write_text(APP)
    result = installation.run(
        "bundle", "lib", "--pyodide", STOCK_PYODIDE, "--with", "numpy", "sympy", cwd=directory
    )
    assert result.returncode == 0, result.stderr
    return directory


def test_requirements_are_loaded_before_the_app(page: Page, server: Server, app_directory: Path) -> None:
    page.goto("/strict-csp" + server.mount(app_directory))
    page.wait_for("probe.output.length || probe.errors.length", timeout=60)
    assert (page.output, page.errors) == (["10 True"], [])
