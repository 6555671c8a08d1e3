# /// script
# dependencies = ["matplotlib>=3.10"]
# ///
"""Draws docs/performance.svg from the latest results of `make bench`."""

import json
from pathlib import Path
from statistics import median

import matplotlib.pyplot as plt

from bench_table import get_baseline

ROOT = Path(__file__).parents[2]
ENGINES = {"chromium": "Chromium", "firefox": "Firefox", "webkit": "WebKit"}
BARS = {
    "From Pool() to the first result": ("From no worker to the first result", "Pool()"),
    "gather of 2,000 calls": ("gather of 2,000", "pool.run"),
    "gather of 2,000 fresh closures": ("gather of 2,000, varied", "a fresh closure"),
    "One call at a time": ("One call at a time", "pool.run"),
    "A 32 MiB array": ("A 32 MiB array, there and back", "pool.run"),
    "10,000 dict rows": ("10,000 dict rows, there and back", "pool.run"),
    "A map of 20,000 tiny items": ("A map of 20,000 tiny items", "pool.map"),
    "2,000 calls at once from JavaScript": (
        "2,000 tiny calls at once, from JavaScript",
        "offmain from JavaScript",
    ),
    "One call at a time from JavaScript": (
        "One call at a time, from JavaScript, beside Comlink",
        "offmain from JavaScript",
    ),
}


def get_speedup(rows: list[dict], name: str) -> float:
    [samples] = [row["samples"] for row in rows if row["name"] == name]
    return median(get_baseline(rows)) / median(samples)


def main() -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "offmain", "font.size": 9}
    figure, axes = plt.subplots(figsize=(8, 5.5), layout="constrained")
    for offset, (engine, label) in enumerate(ENGINES.items(), start=-1):
        results = json.loads((ROOT / ".cache" / "bench" / f"{engine}.json").read_text())
        ratios = [get_speedup(results[title], name) for title, name in BARS.values()]
        positions = [index + offset * 0.28 for index in range(len(BARS))]
        bars = axes.barh(positions, [ratio - 1 for ratio in ratios], height=0.26, left=1, label=label)
        axes.bar_label(
            bars, [f"{ratio:.3g}x" if ratio > 10 else f"{ratio:.2f}x" for ratio in ratios], padding=3, size=7
        )
    ticks = [0.25, 0.5, 1, 2, 4, 8, 16]
    axes.set(
        xscale="log", xlim=(0.15, 24), xlabel="The best peer's time over offmain's: above 1x, offmain wins"
    )
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.set_yticks(range(len(BARS)), BARS)
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(
        ROOT / "docs" / "performance.svg",
        metadata={"Title": "Speed against the best peer", "Date": None, "Creator": None},
    )


if __name__ == "__main__":
    main()
