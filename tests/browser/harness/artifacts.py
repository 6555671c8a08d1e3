"""Builds the bundle, the wheels and the demo site for the browser tests."""

import fcntl
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
STOCK_PYODIDE = ROOT / "node_modules" / "pyodide"


@contextmanager
def build_and_lock(*targets: str) -> Iterator[None]:
    """Build the make `targets`, and hold the build lock during the block."""
    subprocess.run(["make", "--silent", *targets], cwd=ROOT, check=True)
    with (ROOT / ".cache" / "build.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def copy_demo_site(directory: Path) -> Path:
    """Copy the site that `make demo` serves into `directory`."""
    with build_and_lock("demo-site"):
        return shutil.copytree(ROOT / ".cache" / "demo", directory / "demo")


def copy_build(directory: Path) -> Path:
    """Build and copy the result into `directory`, so that a later `make dist` affects no test."""
    with build_and_lock("dist", "served-wheels"):
        shutil.copytree(ROOT / "dist" / "offmain", directory / "offmain")
        shutil.copytree(ROOT / ".cache" / "wheels", directory / "wheels")
        for wheel in (ROOT / "dist").glob("offmain-*.whl"):
            shutil.copy(wheel, directory / "wheels")
    return directory
