"""An app's requirements, and the uv commands that read them."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pyodide_lock import PyodideLockSpec

from .errors import CommandError
from .subprocesses import run_uv


@dataclass(frozen=True)
class RequirementSet:
    specifiers: list[str]
    """Requirement specifiers, wheel paths and wheel URLs."""
    file_paths: list[Path]
    """Requirements files. Only uv parses them."""
    target_lock: PyodideLockSpec
    """The lock file of the Pyodide to resolve for."""

    def __post_init__(self) -> None:
        for path in self.file_paths:
            if not path.is_file():
                raise CommandError(f"the requirements file {path} does not exist. Correct the path after -r.")

    def install(
        self, prefix: Path, *, action: str, constraints: Iterable[str], excluded_names: Iterable[str] = ()
    ) -> None:
        """Make `prefix` contain exactly the browser's wheels for the requirements and their dependencies."""
        with TemporaryDirectory() as temp_directory:
            run_uv(
                *("pip", "install", f"--prefix={prefix}", "--exact", "--link-mode=copy"),
                *self._create_common_options(temp_directory, excluded_names),
                f"--python-platform=wasm32-pyemscripten_{self.target_lock.info.abi_version}",
                f"--constraints={_write_lines(temp_directory, 'constraints.txt', constraints)}",
                *(f"--requirements={path}" for path in self.file_paths),
                # offmain is excluded. Listing it prevents an empty input, for which uv ignores --exact.
                *("--", "offmain", *self.specifiers),
                action=action,
            )

    def pin_newest_releases(self, *, action: str, excluded_names: Iterable[str]) -> list[str]:
        """Return pins of the newest releases with a wheel for any platform, ignoring their dependencies."""
        with TemporaryDirectory() as temp_directory:
            return run_uv(
                *("pip", "compile", "--no-deps", "--universal", "--no-header", "--no-annotate"),
                *self._create_common_options(temp_directory, excluded_names),
                "--",
                *self.file_paths,
                _write_lines(temp_directory, "requirements.txt", self.specifiers),
                action=action,
            ).splitlines()

    def _create_common_options(self, temp_directory: str, excluded_names: Iterable[str]) -> list[str]:
        # An app may require offmain. The bundle always contains the version that is running.
        excludes_path = _write_lines(temp_directory, "excludes.txt", ["offmain", *excluded_names])
        return [
            "--only-binary=:all:",
            f"--python={sys.executable}",
            f"--python-version={self.target_lock.info.python}",
            f"--excludes={excludes_path}",
        ]


def _write_lines(directory: str, file_name: str, lines: Iterable[str]) -> Path:
    path = Path(directory, file_name)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path
