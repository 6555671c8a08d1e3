"""Builds JupyterLite and marimo sites that load nothing from the network."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .artifacts import ROOT
from .environments import create_environment
from .packages import create_lock_entry, read_stock_lock

KERNEL_PLUGIN = "@jupyterlite/pyodide-kernel-extension:kernel"
MARIMO_PYODIDE = ROOT / "node_modules" / "pyodide-314.0.0"
"""The release that marimo's worker script is built for."""


def _write_distribution(directory: Path, runtime: Path, wheels: list[Path], dependent_name: str = "") -> None:
    """Copy a Pyodide runtime, with a lock file of `wheels`. `dependent_name` depends on all others."""
    shutil.copytree(runtime, directory)
    packages = {entry["name"]: entry for entry in map(create_lock_entry, wheels)}
    if dependent_name:
        packages[dependent_name]["depends"] = [*packages.keys() - {dependent_name}]
    for wheel in wheels:
        shutil.copy(wheel, directory)
    lock = json.loads((runtime / "pyodide-lock.json").read_text()) | {"packages": packages}
    (directory / "pyodide-lock.json").write_text(json.dumps(lock))


def _find_wheels(directory: Path, *names: str) -> list[Path]:
    return [wheel for name in names for wheel in directory.glob(f"{name}-*.whl")]


def build_jupyterlite_site(directory: Path, wheel_directory: Path, files: dict[str, str]) -> Path:
    """Return a site whose `%pip install` reads `wheel_directory`, and whose drive has `files`."""
    lock_wheels = _find_wheels(wheel_directory, "micropip", "cloudpickle")
    _write_distribution(directory / "static" / "pyodide", ROOT / "node_modules" / "pyodide", lock_wheels)
    shutil.copytree(wheel_directory, directory / "pypi")
    (directory / "files").mkdir()
    for name, text in files.items():
        (directory / "files" / name).write_text(text)
    config = {
        "exposeAppInBrowser": True,
        "litePluginSettings": {KERNEL_PLUGIN: {"disablePyPIFallback": True}},
    }
    (directory / "jupyter-lite.json").write_text(json.dumps({"jupyter-config-data": config}))
    command = [create_environment("jupyterlite") / "jupyter-lite", "build", "--apps=lab", "--no-sourcemaps"]
    subprocess.run([*command, "--contents=files", "--output-dir=site"], cwd=directory, check=True)
    return directory / "site"


def build_marimo_site(directory: Path, wheel_directory: Path, notebook: Path, index_url: str) -> Path:
    """Return a site that runs `notebook` as an app, and whose micropip installs from `index_url`."""
    info, kernel_directory, site = read_stock_lock()["info"], directory / "kernel", directory / "site"
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    download += [f"--platform=pyemscripten_{info['abi_version']}_{info['arch']}", "--group=marimo-kernel"]
    subprocess.run([*download, "--dest", kernel_directory], cwd=ROOT, check=True)
    environment = os.environ | {
        "MARIMO_PYODIDE_LOCK_FILE": str(MARIMO_PYODIDE / "pyodide-lock.json"),
        "MARIMO_SKIP_UPDATE_CHECK": "1",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",  # It runs uv.
    }
    export = [create_environment("marimo") / "marimo", "export", "html-wasm", "--no-sandbox", "--mode=run"]
    subprocess.run([*export, notebook, "--output", site], env=environment, check=True)
    served_names = ("micropip", "cloudpickle", "jedi", "parso", "packaging", "pygments", "pyyaml")
    wheels = [*kernel_directory.iterdir(), *_find_wheels(wheel_directory, *served_names)]
    _write_distribution(site / "pyodide", MARIMO_PYODIDE, wheels, "marimo-base")
    urls = {
        "pyodide-index-url": "./pyodide/",
        "pyodide-lockfile-url": "./pyodide/pyodide-lock.json",
        "pypi-index-url": index_url,
    }
    attributes = "".join(f' data-{name}="{url}"' for name, url in urls.items())
    index = site / "index.html"
    index.write_text(index.read_text().replace("<marimo-wasm", f"<marimo-wasm{attributes}"))
    return site
