"""Each installation method produces, outside the checkout, a site that runs a task."""

from pathlib import Path

import pytest

from harness.artifacts import ROOT, STOCK_PYODIDE
from harness.installation import Installation
from harness.page import Page
from harness.server import Server
from harness.sites import APP, CREATE_POOL, TASKS, WORKER_SCOPE, make_html, read_first_output


def create_bundled_site(installation: Installation, directory: Path) -> Path:
    (directory / "index.html").write_text(make_html("lib/offmain.js", 'data-main="app.py"'))
    (directory / "app.py").write_text(APP.format(options=""))
    result = installation.run("bundle", "lib", "--pyodide", STOCK_PYODIDE, cwd=directory)
    assert result.returncode == 0, result.stderr
    return directory


@pytest.fixture(scope="session")
def wheel_site(installation: Installation, tmp_path_factory: pytest.TempPathFactory) -> Path:
    return create_bundled_site(installation, tmp_path_factory.mktemp("from-wheel"))


@pytest.fixture(scope="session")
def git_site(tmp_path_factory: pytest.TempPathFactory) -> Path:
    installation = Installation(tmp_path_factory.mktemp("git-install"), f"git+{ROOT.as_uri()}")
    return create_bundled_site(installation, tmp_path_factory.mktemp("from-git"))


@pytest.fixture(scope="session")
def npm_site(npm_project: Path) -> Path:
    script = 'import { createPool } from "./node_modules/offmain/dist/offmain/offmain.js";'
    (npm_project / "index.html").write_text(make_html())
    (npm_project / "main.js").write_text(script + CREATE_POOL.format(options=""))
    (npm_project / "tasks.py").write_text(TASKS)
    return npm_project


@pytest.mark.parametrize("site_fixture", ["wheel_site", "git_site", "npm_site"])
def test_site_runs_a_task(
    page: Page, server: Server, request: pytest.FixtureRequest, site_fixture: str
) -> None:
    site = "/strict-csp" + server.mount(request.getfixturevalue(site_fixture))
    assert (read_first_output(page, site), page.errors) == (WORKER_SCOPE, [])
