"""Runs the external programs that bundling needs."""

import re
import subprocess
from pathlib import Path

from uv import find_uv_bin

from .errors import CommandError

BOX_DRAWING = re.compile("[\N{MULTIPLICATION SIGN}\u2500-\u257f\N{BLACK RIGHT-POINTING TRIANGLE}]")


def run_program(*command: str | Path, action: str) -> str:
    """Return the command's stdout. If it fails, raise a CommandError that starts with "cannot `action`"."""
    result = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if result.returncode:
        details = BOX_DRAWING.sub("", result.stderr or result.stdout).strip().removeprefix("error: ")
        raise CommandError(f"cannot {action}: {details}")
    return result.stdout


def run_uv(*arguments: str | Path, action: str) -> str:
    return run_program(find_uv_bin(), "--quiet", "--color=never", *arguments, action=action)
