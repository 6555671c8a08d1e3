"""Resolves the wheel URLs in a pool's `packages` on the page."""

import re

from .scripts import resolve_url

_WHEEL_URL = re.compile(r"^(?P<name>\s*(?:[\w.-]+\s*(?:\[.*\])?\s*@\s*)?)(?P<url>.+?\.whl\b[^\s;]*)")


def resolve_requirement_url(requirement: str) -> str:
    """Make the URL in `./a.whl` or `a @ ./a.whl` absolute. A worker would resolve it against its script."""
    return _WHEEL_URL.sub(lambda match: match["name"] + resolve_url(match["url"]), requirement)
