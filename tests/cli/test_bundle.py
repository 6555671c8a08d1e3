"""`offmain bundle`, run from an installed wheel outside the checkout."""

import hashlib
import json
import re
import shutil
import subprocess
import zipfile
from collections.abc import Callable
from pathlib import Path

import pytest
from packaging.metadata import Metadata

from harness.artifacts import ROOT, STOCK_PYODIDE
from harness.installation import Installation
from harness.packages import find_asset, read_stock_lock, write_wheel
from offmain._cli.archives import read_zip
from offmain._cli.pyodide_core import PYODIDE_VERSION
from offmain._version import __version__

type RunBundle = Callable[..., subprocess.CompletedProcess[str]]

PROVIDED_PACKAGES = {"offmain", "cloudpickle", "micropip"}


@pytest.fixture
def run_bundle(installation: Installation, tmp_path: Path) -> RunBundle:
    def run(*arguments: str | Path, pyodide: str | Path = STOCK_PYODIDE) -> subprocess.CompletedProcess[str]:
        return installation.run("bundle", "out", "--pyodide", pyodide, *arguments, cwd=tmp_path)

    return run


def read_locked_packages(result: subprocess.CompletedProcess[str], bundle: Path) -> dict[str, dict]:
    assert result.returncode == 0, result.stderr
    packages = json.loads((bundle / "pyodide/pyodide-lock.json").read_text())["packages"]
    hosted_hashes = {
        f"../{wheel.relative_to(bundle)}": hashlib.sha256(wheel.read_bytes()).hexdigest()
        for wheel in bundle.rglob("*.whl")
    }
    assert hosted_hashes == {entry["file_name"]: entry["sha256"] for entry in packages.values()}
    return packages


def get_error_line(result: subprocess.CompletedProcess[str]) -> str:
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert line.startswith("offmain: error: ")
    return line


def test_versions_agree_with_package_json() -> None:
    manifest = json.loads((ROOT / "package.json").read_text())
    assert (manifest["version"], manifest["devDependencies"]["pyodide"]) == (__version__, PYODIDE_VERSION)


def test_wheel_has_the_web_files_and_one_browser_dependency(build_directory: Path) -> None:
    with zipfile.ZipFile(next(build_directory.glob("wheels/offmain-*.whl"))) as wheel:
        names = wheel.namelist()
        metadata = Metadata.from_email(wheel.read(f"offmain-{__version__}.dist-info/METADATA"))
    web = {name.removeprefix("offmain/_web/") for name in names if name.startswith("offmain/_web/")}
    assert web == {"api.js", "offmain.js", "offmain.d.ts", "page.js", "worker.js"}
    assert "offmain/py.typed" in names
    assert {name.split("/")[0] for name in names} == {"offmain", f"offmain-{__version__}.dist-info"}
    assert (metadata.license_expression, metadata.license_files) == ("MIT", ["LICENSE"])
    browser = {"sys_platform": "emscripten"}
    [requirement] = [
        item for item in metadata.requires_dist if not item.marker or item.marker.evaluate(browser)
    ]
    assert requirement.name == "cloudpickle"
    assert read_stock_lock()["packages"]["cloudpickle"]["version"] in requirement.specifier


def test_downloads_pyodide_from_npm_and_byte_compiles(installation: Installation, tmp_path: Path) -> None:
    bundle = tmp_path / "new" / "out"
    packages = read_locked_packages(installation.run("bundle", bundle, cwd=tmp_path), bundle)
    assert packages.keys() == PROVIDED_PACKAGES
    assert packages["offmain"]["depends"] == ["cloudpickle"]
    assert (bundle / "offmain.js").is_file()
    for archive in packages["offmain"]["file_name"], packages["cloudpickle"]["file_name"]:
        with zipfile.ZipFile(bundle / "pyodide" / archive) as files:
            assert {Path(name).suffix for name in files.namelist()} & {".py", ".pyc"} == {".pyc"}


def test_stdlib_is_complete_and_no_larger_than_the_stock_one(build_directory: Path) -> None:
    bundled_archive = find_asset(build_directory / "offmain", "python_stdlib.zip").read_bytes()
    stock_archive = (STOCK_PYODIDE / "python_stdlib.zip").read_bytes()
    assert len(bundled_archive) <= len(stock_archive)
    bundled, stock = read_zip(bundled_archive), read_zip(stock_archive)
    assert {path.replace(".pyc", ".py") for path in bundled} == stock.keys()
    assert {"asyncio/tasks.pyc", "csv.py"} <= bundled.keys()
    for path in [path for path in bundled if path.endswith(".py")]:
        assert compile(bundled[path], path, "exec") == compile(stock[path], path, "exec"), path


def test_bundle_has_every_listed_license(build_directory: Path) -> None:
    licenses = build_directory / "offmain" / "licenses"
    listed = set(re.findall(r"^[\w-]+\.txt", (licenses / "README.txt").read_text(), re.MULTILINE))
    assert listed >= {"pyodide.txt", "python.txt", "python-parts.txt", "emscripten.txt"}
    assert {path.name for path in licenses.iterdir()} == {"README.txt", *listed, *PROVIDED_PACKAGES}
    assert (licenses / "offmain/LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert (licenses / "micropip/micropip/_vendored/packaging/LICENSE.BSD").is_file()


def test_works_when_installed_from_git(tmp_path: Path) -> None:
    repository = tmp_path / "repository"
    for name in "build", "pkg", "web":
        shutil.copytree(ROOT / name, repository / name)
    for path in ROOT.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, repository)
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in ["init"], ["add", "."], ["commit", "--message=Test"]:
        subprocess.run([*git, *command], check=True, capture_output=True)
    installation = Installation(tmp_path / "venv", f"git+{repository.as_uri()}")

    result = installation.run("bundle", "out", "--pyodide", STOCK_PYODIDE, cwd=tmp_path)

    wheel_name = read_locked_packages(result, tmp_path / "out")["offmain"]["file_name"]
    assert (tmp_path / "out/offmain.js").is_file()
    with zipfile.ZipFile(tmp_path / "out/pyodide" / wheel_name) as wheel:
        assert not any(bytes(tmp_path) in wheel.read(name) for name in wheel.namelist())


def test_adding_and_removing_requirements_changes_no_other_file(
    run_bundle: RunBundle, tmp_path: Path
) -> None:
    bundle = tmp_path / "out"
    markers = "pygments; sys_platform == 'emscripten'", "colorama; sys_platform != 'emscripten'"
    wheel = write_wheel(
        tmp_path,
        "my_app",
        "offmain",
        "cloudpickle",
        *markers,
        files={"my_app_template.py": "{% this does not compile %}"},
    )
    (tmp_path / "requirements.txt").write_text("# The app's own.\noffmain\nnumpy\n")

    packages = read_locked_packages(run_bundle("--with", wheel, "-r", "requirements.txt"), bundle)
    assert packages.keys() == {"my-app", "numpy", "pygments", *PROVIDED_PACKAGES}
    assert packages["my-app"]["depends"] == ["cloudpickle", "offmain", "pygments"]
    assert packages["numpy"]["file_name"].endswith("wasm32.whl")
    assert (bundle / "licenses/numpy").is_dir()
    with zipfile.ZipFile(bundle / "pyodide" / packages["my-app"]["file_name"]) as archive:
        code = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert code == {"my_app.py", "my_app_template.py", "__pycache__/my_app.cpython-314.pyc"}
    assert packages["my-app"]["imports"] == ["my_app", "my_app_template"]

    (bundle / "pyodide/notes.txt").write_text("user")
    stdlib_mtime = find_asset(bundle, "python_stdlib.zip").stat().st_mtime_ns
    assert read_locked_packages(run_bundle("--keep-days", "0"), bundle) == {
        name: packages[name] for name in PROVIDED_PACKAGES
    }
    assert not (bundle / "licenses/numpy").exists()
    assert (bundle / "pyodide/notes.txt").read_text() == "user"
    assert find_asset(bundle, "python_stdlib.zip").stat().st_mtime_ns == stdlib_mtime


def test_missing_npm_is_reported(installation: Installation, tmp_path: Path) -> None:
    assert "npm is needed" in get_error_line(
        installation.run("bundle", "out", cwd=tmp_path, PATH=str(tmp_path))
    )


@pytest.mark.parametrize(
    ("lock", "expected"),
    [
        (None, "wrong is not a Pyodide directory"),
        ("[]", "is not a Pyodide lock file"),
        ('{"info": {"python": "3.13.2", "platform": "emscripten"}, "packages": {}}', "has Python 3.13.2"),
        ('{"info": {"python": "3.14.2", "platform": "emscripten"}, "packages": {}}', "has no pyodide.mjs"),
    ],
)
def test_invalid_pyodide_directory_is_reported(
    run_bundle: RunBundle, tmp_path: Path, lock: str | None, expected: str
) -> None:
    if lock:
        (tmp_path / "wrong").mkdir()
        (tmp_path / "wrong/pyodide-lock.json").write_text(lock)
    assert expected in get_error_line(run_bundle(pyodide="wrong"))
    assert not (tmp_path / "out").exists()


def test_requirement_with_no_usable_wheel_is_reported(run_bundle: RunBundle, tmp_path: Path) -> None:
    write_wheel(tmp_path, "native", tag="cp314-cp314-manylinux_2_28_x86_64")
    (tmp_path / "requirements.txt").write_text("--no-index\n--find-links .\nnative\n")
    line = get_error_line(run_bundle("-r", "requirements.txt"))
    assert "native" in line
    assert "wasm32" in line
    assert not (tmp_path / "out").exists()


def test_malformed_requirement_is_reported(run_bundle: RunBundle) -> None:
    assert "numpy=>1" in get_error_line(run_bundle("--with", "numpy=>1"))


def test_missing_requirements_file_is_reported(run_bundle: RunBundle) -> None:
    assert "absent.txt does not exist" in get_error_line(run_bundle("-r", "absent.txt"))


def test_file_as_output_directory_is_reported(run_bundle: RunBundle, tmp_path: Path) -> None:
    (tmp_path / "out").write_text("user")
    assert "out is not a directory" in get_error_line(run_bundle())


def test_only_entry_points_and_licenses_have_no_content_hash(build_directory: Path) -> None:
    bundle = build_directory / "offmain"
    paths = {path.relative_to(bundle).as_posix() for path in bundle.rglob("*") if path.is_file()}
    unhashed_paths = {path for path in paths if not re.search(r"[0-9a-f]{16}|^licenses/|\.d\.ts$", path)}
    entry_points = {
        "api.js",
        "offmain.js",
        "page.js",
        "worker.js",
        "pyodide/pyodide.mjs",
        "pyodide/pyodide-lock.json",
    }
    assert unhashed_paths == {".offmain-bundle.json", *entry_points}


def test_workers_get_the_cdn_urls_and_hashes_of_unbundled_packages(build_directory: Path) -> None:
    lock = json.loads(find_asset(build_directory / "offmain", "distribution-lock.json").read_text())
    stock_entries = read_stock_lock()["packages"]
    base_url = f"https://cdn.jsdelivr.net/pyodide/v{PYODIDE_VERSION}/full/"
    assert {name: (entry["file_name"], entry["sha256"]) for name, entry in lock["packages"].items()} == {
        name: (base_url + entry["file_name"], entry["sha256"]) for name, entry in stock_entries.items()
    }


@pytest.mark.parametrize(
    ("option", "value", "expected"),
    [
        ("--distribution-url", "downloads/pyodide", "use --pyodide DIR"),
        ("--distribution-url", "http://user:secret@127.0.0.1/", "has credentials"),
        ("--keep-days", "1.5", "'1.5' is not a number of days"),
    ],
)
def test_invalid_option_is_rejected(run_bundle: RunBundle, option: str, value: str, expected: str) -> None:
    result = run_bundle(option, value)
    assert result.returncode == 2
    assert expected in result.stderr
