"""Virtual environments for the dependency groups that are not installed with the development tools."""

import fcntl
import subprocess
import sys
from pathlib import Path

from .artifacts import ROOT


def create_environment(group: str) -> Path:
    """Install a dependency group of pyproject.toml under .cache/, and return its bin directory."""
    directory = ROOT / ".cache" / "environments" / group
    directory.mkdir(parents=True, exist_ok=True)
    uv = [sys.executable, "-m", "uv", "--quiet"]
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, directory], check=True)
        subprocess.run([*uv, "pip", "install", "--python", directory, "--group", group], cwd=ROOT, check=True)
    return directory / "bin"
