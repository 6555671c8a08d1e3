"""The heavy work: plain Python that knows nothing of offmain, and runs the same on either side."""

import io
import re
import sys
import traceback
import unicodedata
from functools import cache

TILE = 100
WIDTH, HEIGHT = 800, 500
TILES = sorted(
    ((x, y) for x in range(0, WIDTH, TILE) for y in range(0, HEIGHT, TILE)),
    key=lambda corner: abs(complex(*corner) - complex(WIDTH - TILE, HEIGHT - TILE) / 2),
)
PALETTE = [(13, 10, 44), (76, 52, 190), (240, 80, 140), (255, 214, 150), (20, 184, 166), (13, 10, 44)]


@cache
def all_names() -> dict[str, str]:
    return {
        name: char for char in map(chr, range(sys.maxunicode + 1)) if (name := unicodedata.name(char, ""))
    }


def search(names: dict[str, str], query: str, limit: int = 2000) -> tuple[int, list[tuple[str, str]]]:
    """How many names have the query's letters in order, and the closest of them."""
    query = query.upper().strip()
    letters = [re.escape(letter) for letter in query.replace(" ", "")]
    pattern = re.compile("".join(letters[:1] + [f"[^{letter}]*+{letter}" for letter in letters[1:]]))
    ranked = sorted(
        (f" {query} " not in f" {name} ", query not in name, len(match[0]), len(name), name)
        for name in names
        if (match := pattern.search(name))
    )
    return len(ranked), [(names[name], name) for *_, name in ranked[:limit]]


def mandelbrot(centre: complex, width: float, corner: tuple[int, int]) -> tuple[tuple[int, int], bytes]:
    """One tile, as RGBA pixels."""
    import numpy as np

    y, x = np.indices((TILE, TILE)).reshape(2, -1)
    c = centre + (x + corner[0] - WIDTH / 2 + 1j * (y + corner[1] - HEIGHT / 2)) * width / WIDTH
    z, alive, escape = c.copy(), np.arange(c.size), np.zeros(c.size)
    for step in range(4, int(400 - 60 * np.log2(width)), 4):
        for _ in range(4):
            z = z * z + c
        if (out := abs(z) > 16).any():
            escape[alive[out]] = step + 3 - np.log2(np.log(abs(z[out])))
            z, c, alive = z[~out], c[~out], alive[~out]
    shade = np.maximum(np.sqrt(escape) / 2.6 - 1.8, 0) % (len(PALETTE) - 1)
    channels = [np.interp(shade, range(len(PALETTE)), channel) for channel in zip(*PALETTE, strict=True)]
    return corner, np.stack([*channels, np.full(shade.size, 255)], axis=1).astype(np.uint8).tobytes()


def run_code(source: str) -> str | None:
    """Run `source` with no standard input. Return its traceback if it fails."""

    def refuse_input(_prompt: object = "") -> str:
        raise EOFError("the main thread cannot wait for input. Try it with offmain.")

    stdin, sys.stdin = sys.stdin, io.StringIO()
    try:
        exec(compile(source, "<your code>", "exec"), {"__name__": "__main__", "input": refuse_input})
    except (Exception, SystemExit) as error:
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            frames = error.__traceback__ and error.__traceback__.tb_next
            return "".join(traceback.format_exception(type(error), error, frames))
    finally:
        sys.stdin = stdin
    return None
