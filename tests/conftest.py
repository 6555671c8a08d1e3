from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from harness.artifacts import copy_build
from harness.installation import Installation
from harness.npm_package import install_packed_package, link_dependencies

# Each of these boots stock Pyodide, installs packages or waits for a slow download. To keep `make test` under
# 30 minutes they run only in Chromium, unless --all-engines is given.
SLOW_TEST_PATTERNS = (
    "test_boot_failures::test_download_progress_extends_boot_timeout",
    "test_bundled_app::*",
    "test_distribution::*",
    "test_distribution_packages::*",
    "test_harness_controls::test_in_page_failures_are_reported",
    "test_hosting::test_inside_pyscript",
    "test_hosting::test_javascript_api_uses_the_pages_own_pyodide",
    "test_hosting::test_micropip_inside_a_worker*",
    "test_hosting::test_pyodide_urls_may_be_relative",
    "test_hosting::test_strict_csp_inside_a_worker*",
    "test_hosting::test_trusted_types",
    "test_hosting::test_workers_start_if_the_host_has_no_pyodide_mjs",
    "test_loader::test_a_slow_download_is_named_and_waited_for",
    "test_modules::test_sympy_installed_before_the_pool",
    "test_other_pyodide::*",
    "test_redeploy::*",
    "test_tracebacks::test_tool_formats_the_traceback",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--all-engines", action="store_true", help="run the slow tests in Firefox and WebKit too"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    """Run a file's tests for one engine in one process, so that they share a page and its pools."""
    for item in items:
        engine = item.callspec.params.get("engine", "host") if hasattr(item, "callspec") else "host"
        item.add_marker(pytest.mark.xdist_group(f"{engine}-{item.path.stem}"))
        name = f"{item.path.stem}::{item.name.partition('[')[0]}"
        is_slow = any(fnmatchcase(name, pattern) for pattern in SLOW_TEST_PATTERNS)
        if is_slow and engine in {"firefox", "webkit"} and not config.getoption("--all-engines"):
            item.add_marker(pytest.mark.skip(reason="slow: pass --all-engines to run it"))


@pytest.fixture(scope="session")
def build_directory(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A copy of the current build: offmain/ is the bundle, and wheels/ has offmain's wheel and others."""
    return copy_build(tmp_path_factory.mktemp("built"))


@pytest.fixture(scope="session")
def installation(build_directory: Path, tmp_path_factory: pytest.TempPathFactory) -> Installation:
    """The built wheel, in a virtual environment of its own."""
    [wheel] = build_directory.glob("wheels/offmain-*.whl")
    return Installation(tmp_path_factory.mktemp("installed"), wheel)


@pytest.fixture(scope="session")
def npm_project(build_directory: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A project that has installed what `npm pack` makes of this build, and has React and Vite."""
    package, project = tmp_path_factory.mktemp("package"), tmp_path_factory.mktemp("npm-project")
    install_packed_package(build_directory / "offmain", package, project)
    link_dependencies(project, "@types", "react", "react-dom", "vite")
    return project
