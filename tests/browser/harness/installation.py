"""Installs offmain into a virtual environment outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path


class Installation:
    def __init__(self, directory: Path, requirement: str | Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", directory], check=True)
        self.python = directory / "bin" / "python"
        self.program = directory / "bin" / "offmain"
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", requirement], cwd=directory, check=True)

    def run(self, *arguments: str | Path, cwd: Path, **environment: str) -> subprocess.CompletedProcess[str]:
        """Run the installed `offmain` command."""
        return subprocess.run(
            [self.program, *arguments],
            cwd=cwd,
            env=os.environ | {"PYTHONPATH": ""} | environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
