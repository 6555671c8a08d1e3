"""Errors and warnings of the command line."""

import sys


class CommandError(Exception):
    """A failure that the user can fix. Its message is printed as one line, with no traceback."""


def print_diagnostic(severity: str, message: object) -> None:
    """Print `message` to stderr as one line."""
    print(f"offmain: {severity}: {' '.join(str(message).split())}", file=sys.stderr)
