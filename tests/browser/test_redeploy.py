"""A new bundle in the same directory reaches returning visitors, and does not break open tabs."""

import json
import shutil
from pathlib import Path

import pytest

from harness.artifacts import ROOT
from harness.installation import Installation
from harness.packages import write_wheel
from harness.page import Page
from harness.server import Server
from harness.sites import make_html, read_first_output
from offmain._version import __version__

APP = """
import js, offmain
from pyodide.ffi import create_proxy

def describe_build():
    import app_package, pyodide_js
    return f"{app_package.BUILD} {pyodide_js.version}"

async def run_in_new_pool(*packages):
    async with offmain.Pool(workers=1, packages=packages) as pool:
        return await pool.run(describe_build)

js.runInNewPool = create_proxy(run_in_new_pool)
print(await run_in_new_pool())
"""


def test_redeploy_with_a_rebuilt_wheel_and_another_pyodide(
    page: Page, server: Server, installation: Installation, tmp_path: Path
) -> None:
    def deploy(build: str, npm_package: str) -> str:
        """Return what `describe_build` is expected to return."""
        wheel = write_wheel(tmp_path / build, "app_package", files={"app_package.py": f"BUILD = {build!r}"})
        pyodide = ROOT / "node_modules" / npm_package
        result = installation.run("bundle", "offmain", "--pyodide", pyodide, "--with", wheel, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return f"{build} {json.loads((pyodide / 'package.json').read_text())['version']}"

    (tmp_path / "index.html").write_text(make_html("offmain/offmain.js", 'data-main="app.py"'))
    (tmp_path / "app.py").write_text(APP)
    site = "/cacheable/strict-csp" + server.mount(tmp_path)
    old_build = deploy("old", "pyodide-314.0.0")
    assert read_first_output(page, site) == old_build

    new_build = deploy("new", "pyodide")

    # `packages` makes the worker download assets that the tab has not loaded yet.
    assert page.run("return await runInNewPool('app_package')") == old_build
    assert read_first_output(page, site) == new_build


def test_reload_replaces_a_cached_loader_of_an_earlier_version(
    page: Page, server: Server, tmp_path: Path
) -> None:
    if page.engine == "webkit":
        pytest.skip("WebKit under WebDriver does not reuse the cached script.")
    loader_path = shutil.copytree(server.mounts["offmain"], tmp_path / "offmain") / "offmain.js"
    loader = loader_path.read_text()
    loader_path.write_text(loader.replace(f'"{__version__}"', '"0.0.1"'))
    (tmp_path / "index.html").write_text(make_html("offmain/offmain.js", 'data-main="app.py"'))
    (tmp_path / "app.py").write_text("print('started')")
    site = "/cacheable" + server.mount(tmp_path)
    page.run(f"await import('{site}offmain/offmain.js')")
    loader_path.write_text(loader)

    page.goto(site)
    assert "this script is from 0.0.1. Reload the page" in page.wait_for("probe.errors[0]")
    assert read_first_output(page, site) == "started"
