"""Formats the benchmark's results as a table."""

from statistics import median
from typing import Any

LINE_FORMAT = "{:<44}{:>10}{:>8}{:>9}{:>8}  {}"


def format_header(engine: str) -> str:
    header = LINE_FORMAT.format(engine, "median", "spread", "ratio", "target", "").rstrip()
    return f"\n{header}\n{'-' * len(header)}"


def format_seconds(seconds: float) -> str:
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def format_row(row: dict[str, Any], baseline: list[float]) -> str:
    """Spread is the range of the samples divided by their median. Ratio is the speed-up over `baseline`."""
    name, samples, target = f"  {row['name']}", row["samples"], row["target"]
    if row["error"]:
        return f"{name}: FAILED\n{row['error']}"
    median_seconds = median(samples)
    if not median_seconds:
        return f"{name}: below the resolution of this browser's clock; increase the row's workload"
    ratio = median(baseline) / median_seconds if baseline else None
    return LINE_FORMAT.format(
        name,
        format_seconds(median_seconds),
        f"{(max(samples) - min(samples)) / median_seconds:.0%}",
        "" if ratio is None else f"{ratio:.2f}x",
        "" if target is None else f"{target:g}x",
        "" if ratio is None or target is None else "met" if ratio >= target else "missed",
    ).rstrip()


def format_figure(figure: dict[str, Any]) -> str:
    value, unit, minimum, maximum = (figure[field] for field in ("value", "unit", "minimum", "maximum"))
    bound = f">={minimum:g}" if minimum is not None else f"<={maximum:g}" if maximum is not None else ""
    is_met = (minimum is None or value >= minimum) and (maximum is None or value <= maximum)
    verdict = bound and ("met" if is_met else "missed")
    return LINE_FORMAT.format(f"  {figure['name']}", f"{value:.4g} {unit}", "", "", bound, verdict).rstrip()


def get_baseline(rows: list[dict[str, Any]]) -> list[float]:
    """Return the samples of the fastest peer, or of the first row if none is a peer."""
    candidates = [row for row in rows if row.get("is_peer")] or rows[:1]
    return (
        []
        if any(row["error"] for row in candidates)
        else min((row["samples"] for row in candidates), key=median)
    )


def format_comparison(title: str, rows: list[dict[str, Any]]) -> str:
    if "value" in rows[0]:
        return "\n".join([title, *map(format_figure, rows)])
    baseline = get_baseline(rows)
    return "\n".join([title, *(format_row(row, baseline) for row in rows)])
