"""Builds dist/offmain-*.whl, and dist/offmain/ by running that wheel's own `offmain bundle`."""

import hashlib
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parent.parent
DIST_DIRECTORY = ROOT / "dist"
BUNDLE_DIRECTORY = DIST_DIRECTORY / "offmain"
STAMP_PATH = ROOT / ".cache" / "dist.sha256"


def compute_fingerprint(wheel: Path) -> str:
    """Hash the inputs of the bundle. Wheels are reproducible, so equal sources give an equal hash."""
    inputs = [wheel, ROOT / "package-lock.json"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()


def write_bundle(wheel: Path, site_directory: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site_directory)
    command = [sys.executable, "-m", "offmain._cli", "bundle", "dist/offmain"]
    command += ["--pyodide", "node_modules/pyodide", "--keep-days", "0"]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(site_directory)}, check=False
    )
    if result.returncode:
        sys.exit(result.returncode)


def main() -> None:
    with TemporaryDirectory(dir=STAMP_PATH.parent) as temp_directory:
        [wheel] = map(Path, WheelBuilder(str(ROOT)).build(directory=temp_directory, versions=["standard"]))
        expected_fingerprint = compute_fingerprint(wheel)
        is_built = (
            STAMP_PATH.exists() and BUNDLE_DIRECTORY.exists() and (DIST_DIRECTORY / wheel.name).exists()
        )
        if is_built and STAMP_PATH.read_text() == expected_fingerprint:
            return
        STAMP_PATH.unlink(missing_ok=True)
        write_bundle(wheel, Path(temp_directory, "site"))
        for old_wheel in DIST_DIRECTORY.glob("offmain-*.whl"):
            old_wheel.unlink()
        shutil.move(wheel, DIST_DIRECTORY)
        STAMP_PATH.write_text(expected_fingerprint)


if __name__ == "__main__":
    main()
