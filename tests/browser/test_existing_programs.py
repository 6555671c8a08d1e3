"""The files in programs/ and the manual's example print the same in a browser as on CPython."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.artifacts import ROOT
from harness.environments import create_environment
from harness.manual import read_code_blocks
from harness.page import Page
from harness.server import Server
from harness.sites import make_html

IN_PAGE_DIRECTORY = Path(__file__).with_name("in_page")
HELPER_NAMES = ["adapter_helpers.py", "support.py"]
MAIN = """
import contextlib, io, json, runpy
from adapter_helpers import install_libraries
from support import install_packages

await install_libraries()
await install_packages("numpy", "tqdm")
outputs = {{}}
for name in {names}:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(name, run_name="__main__")
    outputs[name] = output.getvalue()
print(json.dumps(outputs))
"""


@pytest.fixture(scope="session")
def program_paths(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    directory = tmp_path_factory.mktemp("programs")
    shutil.copytree(Path(__file__).with_name("programs"), directory, dirs_exist_ok=True)
    [example] = read_code_blocks("porting.md", "python")
    (directory / "manual_program.py").write_text(example)
    return sorted(directory.glob("*.py"))


@pytest.fixture(scope="session")
def cpython_outputs(program_paths: list[Path]) -> dict[str, str]:
    python, environment = (
        create_environment("adapted") / "python",
        os.environ | {"PYTHONPATH": str(ROOT / "pkg")},
    )
    return {
        path.name: subprocess.check_output([python, path], env=environment, text=True, timeout=120)
        for path in program_paths
    }


# Blocking calls need JSPI, which WebKit lacks. The in-page tests cover the adapters in every engine.
@pytest.mark.parametrize("engine", ["chromium"], indirect=True, scope="session")
def test_programs_print_the_same_as_on_cpython(
    page: Page, server: Server, program_paths: list[Path], cpython_outputs: dict[str, str]
) -> None:
    paths = [*program_paths, *(IN_PAGE_DIRECTORY / name for name in HELPER_NAMES)]
    files = {path.name: path.read_bytes() for path in paths}
    html = make_html("offmain/offmain.js", f'data-main="main.py" data-files="{" ".join(files)}"')
    page.goto(server.publish(files | {"index.html": html, "main.py": MAIN.format(names=[*cpython_outputs])}))
    page.wait_for("probe.output.length || probe.errors.length", timeout=180)
    assert page.errors == []
    assert json.loads(page.output[0]) == cpython_outputs
    assert cpython_outputs["manual_program.py"] == "[25, 168, 1229]\n"
