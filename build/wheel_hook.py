"""Hatch build hook that links the JavaScript entry points into the wheel's offmain/_web/."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LinkScriptsHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (npm := shutil.which("npm")) is None:
            raise RuntimeError(
                "Building offmain's wheel requires npm, which is not on PATH. Install Node.js."
            )
        if not Path(self.root, "node_modules").exists():  # As in `pip install git+...`.
            subprocess.run([npm, "ci", "--ignore-scripts"], cwd=self.root, check=True)
        self._output_directory = TemporaryDirectory()
        command = [npm, "exec", "--no", "--", "rolldown"]
        command += ["--config", "build/rolldown.config.js", "--dir", self._output_directory.name]
        subprocess.run(command, cwd=self.root, check=True, stdout=subprocess.DEVNULL)
        build_data["force_include"][self._output_directory.name] = "offmain/_web"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._output_directory.cleanup()
