"""Packages of a Pyodide distribution on loopback run from a bundle and from a pool's `packages`."""

import json
import shutil
import zipfile
from pathlib import Path
from typing import Any

import pytest

from harness.installation import Installation
from harness.packages import create_lock_entry, write_pyodide_directory, write_wheel
from harness.page import Page
from harness.server import Server
from harness.sites import make_html, make_stock_pyodide_script, read_first_output

PYPI_WHEEL_DEPENDENCIES = {
    "numpy": [],
    "pydantic": ["pydantic_core", "annotated-types", "typing-extensions", "typing-inspection"],
    "pydantic_core": ["typing-extensions"],
    "annotated_types": [],
    "typing_extensions": [],
    "typing_inspection": [],
}
APP = """
import json, js, offmain
from pyodide.ffi import create_proxy

def evaluate_with_imports(expression):
    import importlib
    return eval(expression, {"load": importlib.import_module})

async def evaluate(expression, packages):
    try:
        async with offmain.Pool(workers=1, packages=[*packages]) as pool:
            return json.dumps(await pool.run(evaluate_with_imports, expression))
    except offmain.BootError as error:
        return json.dumps(f"BootError: {error}".splitlines()[0])

js.evaluateInWorker = create_proxy(evaluate)
js.evaluateOnPage = create_proxy(lambda expression: json.dumps(evaluate_with_imports(expression)))
print("ready")
"""
# matplotlib has no wasm32 wheel outside Pyodide's CDN. This module has its `use` and `get_backend`.
MATPLOTLIB_SUBSTITUTE = """
_backends = ["webagg"]
use = _backends.append
get_backend = lambda: _backends[-1]
"""


@pytest.fixture(scope="session")
def distribution(build_directory: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("distribution")
    entries = []
    for name, depends in PYPI_WHEEL_DEPENDENCIES.items():
        [wheel] = build_directory.glob(f"wheels/{name}-*.whl")
        entries.append(create_lock_entry(Path(shutil.copy(wheel, directory)), *depends, name=name))

    with (
        zipfile.ZipFile(directory / entries[0]["file_name"]) as numpy_wheel,
        zipfile.ZipFile(directory / "libsample-1.zip", "w") as library,
    ):
        [module_path] = [path for path in numpy_wheel.namelist() if "_operand_flag_tests" in path]
        library.writestr("libsample.so", numpy_wheel.read(module_path))
    library_fields = {"install_dir": "dynlib", "package_type": "shared_library", "version": "1"}
    entries.append(create_lock_entry(directory / "libsample-1.zip", name="libsample", **library_fields))

    matplotlib_files = {"matplotlib/__init__.py": MATPLOTLIB_SUBSTITUTE}
    entries += [
        create_lock_entry(write_wheel(directory, "linked"), "libsample"),
        create_lock_entry(write_wheel(directory, "common"), name="Common"),
        create_lock_entry(write_wheel(directory, "tolerant", "common"), "common"),
        create_lock_entry(write_wheel(directory, "strict", "common<2"), "common"),
        create_lock_entry(write_wheel(directory, "matplotlib", files=matplotlib_files)),
        create_lock_entry(write_wheel(directory, "tampered"), sha256="0" * 64),
        create_lock_entry(write_wheel(directory, "deleted")),
        create_lock_entry(write_wheel(directory, "needs_deleted"), "deleted"),
    ]
    (directory / "deleted-1.0-py3-none-any.whl").unlink()
    return write_pyodide_directory(directory, entries)


@pytest.fixture(scope="session")
def distribution_url(server: Server, distribution: Path) -> str:
    return server.origin + server.mount(distribution)


@pytest.fixture(scope="session")
def site(
    installation: Installation,
    distribution: Path,
    distribution_url: str,
    tmp_path_factory: pytest.TempPathFactory,
) -> Path:
    directory = tmp_path_factory.mktemp("distribution-site")
    (directory / "index.html").write_text(make_html("offmain/offmain.js", 'data-main="app.py"'))
    (directory / "app.py").write_text(APP)
    (directory / "tasks.py").write_text(
        "def parse(text):\n    import pydantic\n    return pydantic.TypeAdapter(int).validate_python(text)\n"
    )
    write_wheel(directory / "wheels", "extra")
    write_wheel(directory / "wheels", "common", version="3.0")
    wheels = [
        write_wheel(directory / "wheels", "common", version="2.0"),
        write_wheel(directory / "wheels", "cycle_a", "cycle_b"),
        write_wheel(directory / "wheels", "cycle_b", "cycle_a"),
        write_wheel(directory / "wheels", "themed", files={"themed-1.0.data/data/share/theme.txt": "dark"}),
    ]
    options = ["--pyodide", distribution, "--distribution-url", distribution_url]
    result = installation.run(
        "bundle", "offmain", *options, "--with", "numpy", "linked", *wheels, cwd=directory
    )
    assert (result.returncode, result.stderr) == (0, "")
    return directory


def evaluate_in_worker(page: Page, expression: str, *packages: str) -> Any:
    return json.loads(page.run(f"return await evaluateInWorker(...{json.dumps([expression, packages])})", 90))


@pytest.fixture
def bundle_page(browser_tab: Page, server: Server, site: Path) -> Page:
    """The site, loaded once for consecutive tests. Its policy blocks every other origin."""
    if not browser_tab.run("return globalThis.isDistributionSite ?? false"):
        assert read_first_output(browser_tab, "/strict-csp" + server.mount(site)) == "ready"
        browser_tab.run("globalThis.isDistributionSite = true")
    return browser_tab


def test_bundled_packages_work_on_the_page_and_in_a_worker(bundle_page: Page) -> None:
    expression = """[
        int(load("numpy").linalg.det([[1, 2], [3, 4]]).round()),
        load("cycle_a").VERSION + load("cycle_b").VERSION,
        load("pathlib").Path(load("sys").prefix, "share/theme.txt").read_text(),
        load("ctypes").CDLL("/usr/lib/libsample.so").PyInit__operand_flag_tests.__name__,
    ]"""
    expected = [-2, "1.01.0", "dark", "PyInit__operand_flag_tests"]
    assert json.loads(bundle_page.run(f"return evaluateOnPage({json.dumps(expression)})")) == expected
    assert evaluate_in_worker(bundle_page, expression) == expected


def test_packages_come_from_the_distribution_and_keep_the_page_versions(bundle_page: Page) -> None:
    expression = """[
        load("pydantic_core").from_json("[1]"),
        load("matplotlib").get_backend(),
        [load(name).VERSION for name in ("tolerant", "extra", "common")],
    ]"""
    wheel_urls = "wheels/extra-1.0-py3-none-any.whl", "common @ ./wheels/common-2.0-py3-none-any.whl"
    result = evaluate_in_worker(
        bundle_page, expression, "pydantic-core", "matplotlib", "tolerant", *wheel_urls
    )
    assert result == [[1], "agg", ["1.0", "1.0", "2.0"]]


def test_javascript_packages_come_from_the_distribution(bundle_page: Page) -> None:
    script = """
const { createPool } = await import(new URL("offmain/offmain.js", location.href).href);
const pool = await createPool({ modules: ["tasks.py"], workers: 1, packages: ["pydantic"] });
return pool.run({ kind: "tasks.parse", payload: "12" }).finally(() => pool.close());
"""
    assert bundle_page.run(script, 90) == 12


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [
        ("tampered", "{distribution_url}tampered-1.0-py3-none-any.whl"),
        ("needs-deleted", "{distribution_url}deleted-1.0-py3-none-any.whl"),
        ("strict", "Requested 'common<2', but common==2.0 is already installed"),
        ("./wheels/common-3.0-py3-none-any.whl", "the page has common 2.0"),
        ("absent @ absent-1.0-py3-none-any.whl", "/absent-1.0-py3-none-any.whl is not a wheel"),
    ],
    ids=["wrong-hash", "missing-dependency", "conflicting-bound", "conflicting-wheel", "missing-wheel"],
)
def test_failed_installation_names_the_cause(
    bundle_page: Page, distribution_url: str, requirement: str, expected: str
) -> None:
    report = evaluate_in_worker(bundle_page, "0", requirement)
    assert report.startswith("BootError:")
    assert expected.format(distribution_url=distribution_url) in report


def test_bundled_packages_are_added_to_the_pages_own_pyodide(page: Page, server: Server, site: Path) -> None:
    script = f"""
import {{ createPool }} from "{server.mount(site)}offmain/offmain.js";
import {{ loadPyodide }} from "/quick-pyodide/pyodide.mjs";
const pool = await createPool({{ modules: ["tasks.py"], workers: 1, pyodide: await loadPyodide() }});
console.log(await pool.run({{ kind: "tasks.load_library" }}));
"""
    tasks = (
        "import ctypes, linked\ndef load_library(*_):\n    return ctypes.CDLL('/usr/lib/libsample.so')._name"
    )
    files = {"index.html": make_html(), "main.js": script, "tasks.py": tasks}
    assert read_first_output(page, "/strict-csp" + server.publish(files)) == "/usr/lib/libsample.so"


def test_packages_keep_the_versions_of_a_stock_page(
    page: Page, server: Server, site: Path, distribution: Path
) -> None:
    wheel_url = f"{server.origin}{server.mount(site)}wheels/common-2.0-py3-none-any.whl"
    app = f"import micropip\nawait micropip.install({wheel_url!r})\n{APP}"
    script = make_stock_pyodide_script(server, server.mount(distribution))
    script += f"await pyodide.runPythonAsync({json.dumps(app)});"
    assert read_first_output(page, server.publish({"index.html": make_html(), "main.js": script})) == "ready"
    expression = '[load("tolerant").VERSION, load("common").VERSION]'
    assert evaluate_in_worker(page, expression, "tolerant") == ["1.0", "2.0"]
