"""Time to the first NumPy and SymPy result, on a first visit, on a repeat visit and in a new worker."""

import json
import shutil
from collections.abc import Iterator
from functools import cache
from math import inf
from pathlib import Path
from typing import Any

from first_visit import LANDING
from harness.artifacts import STOCK_PYODIDE
from harness.installation import Installation
from harness.plain_browser import open_without_driver
from harness.server import Server
from throttled_server import ThrottledServer

SITE_DIRECTORY = Path(__file__).parent / "package_visit"
PAGES = {"a stock Pyodide worker": "stock.html", "offmain": "offmain.html"}
EXPECTED_RESULT = "[2.0, 3.0] x*cos(x) + sin(x)"
MAX_ROUNDS = 3
# A title, the factor by which offmain must beat the stock worker, and the measurement that each provides.
COMPARISONS = [
    ("NumPy and SymPy, a first visit", 2, "first visit", "first visit"),
    ("NumPy and SymPy, a repeat visit", 6, "repeat visit", "repeat visit"),
    ("NumPy and SymPy, a replacement worker", 12, "new worker", "new worker"),
    (
        "NumPy and SymPy, the longest main-thread task beside the stock start",
        50,
        "first visit",
        "longest task",
    ),
]


@cache
def publish_site(server: Server) -> str:
    directory = shutil.copytree(SITE_DIRECTORY, server.build_directory / "package-visit")
    offmain_wheel, *wheels = (
        next(server.mounts["wheels"].glob(f"{name}-*.whl"))
        for name in ("offmain", "numpy", "sympy", "mpmath")
    )
    installation = Installation(server.build_directory / "installation", offmain_wheel)
    arguments = ["bundle", "bundle", "--pyodide", STOCK_PYODIDE, "--with", *wheels]
    installation.run(*arguments, cwd=directory).check_returncode()
    (directory / "wheels.js").write_text(
        f"export default {json.dumps([f'/wheels/{path.name}' for path in wheels])};"
    )
    (directory / "landing.html").write_text(LANDING)
    return server.mount(directory)


def measure_visits(engine: str, server: Server, site: str, page: str) -> dict[str, float]:
    """Visit `page` twice in a new browser profile, and return the measurements in seconds."""
    with (
        ThrottledServer(server, inf, 0) as host,
        open_without_driver(engine, f"{host.origin}{site}landing.html?{page}"),
    ):
        _, first, repeat = (json.loads(server.posts.get(timeout=300)) for _ in range(3))
    if (results := first["results"] + repeat["results"]) != [EXPECTED_RESULT] * 4:
        raise AssertionError(f"{page} gave {results!r}")
    return {
        "first visit": first["visit"] / 1000,
        "repeat visit": repeat["visit"] / 1000,
        "new worker": first["worker"] / 1000,
        "longest task": max(first["longestTask"], repeat["longestTask"]) / 1000,
    }


def generate_reports(engine: str, server: Server, rounds: int) -> Iterator[dict[str, Any]]:
    site = publish_site(server)
    # The first round is discarded: the server compresses each file on its first request.
    _, *measurements = (
        [measure_visits(engine, server, site, page) for page in PAGES.values()]
        for _ in range(1 + min(rounds, MAX_ROUNDS))
    )
    for title, target, *keys in COMPARISONS:
        rows = [
            {
                "name": name,
                "samples": [measurement[index][key] for measurement in measurements],
                "error": None,
                "target": target if name == "offmain" else None,
            }
            for index, (name, key) in enumerate(zip(PAGES, keys, strict=True))
        ]
        yield {"title": title, "rows": rows}
