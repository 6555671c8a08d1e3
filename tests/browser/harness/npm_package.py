"""Creates npm projects that have installed the packed package, as a user's would."""

import shutil
import subprocess
from pathlib import Path

from .artifacts import ROOT
from .manual import read_code_blocks

TOOL_DIRECTORY = ROOT / "node_modules" / ".bin"


def run_command(*arguments: str | Path, cwd: Path) -> str:
    result = subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install_packed_package(bundle_directory: Path, package_directory: Path, project_directory: Path) -> Path:
    """Run `npm pack` in `package_directory`, and install the result in `project_directory`."""
    for name in ("package.json", ".gitignore"):
        shutil.copy(ROOT / name, package_directory)
    shutil.copytree(ROOT / "web" / "vite", package_directory / "web" / "vite")
    shutil.copytree(bundle_directory, package_directory / "dist" / "offmain")
    run_command("npm", "pack", "--ignore-scripts", cwd=package_directory)
    (project_directory / "package.json").write_text('{"type": "module"}')
    [archive] = package_directory.glob("*.tgz")
    run_command("npm", "install", "--offline", "--no-audit", "--no-fund", archive, cwd=project_directory)
    return project_directory


def link_dependencies(project_directory: Path, *names: str) -> None:
    """Give the project the checkout's version of each package."""
    for name in names:
        (project_directory / "node_modules" / name).symlink_to(ROOT / "node_modules" / name)


def write_tooling_examples(directory: Path) -> None:
    """Write each example of javascript-tooling.md to the path that its first line names."""
    for language in ("js", "ts", "python"):
        for source in read_code_blocks("javascript-tooling.md", language):
            path = directory / source.splitlines()[0].lstrip("/# ")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source)
