from bench_table import format_comparison


def create_row(name: str, *samples: float, target: float | None = None, error: str | None = None) -> dict:
    return {"name": name, "samples": list(samples), "target": target, "error": error}


def test_rows_are_compared_by_median_with_the_first_row() -> None:
    rows = [
        create_row("peer", 0.09, 0.1, 0.11),
        create_row("fast", 0.02, target=5),
        create_row("slow", 0.2, target=1),
    ]
    assert [line.split() for line in format_comparison("Work", rows).splitlines()] == [
        ["Work"],
        ["peer", "100.0", "ms", "20%", "1.00x"],
        ["fast", "20.0", "ms", "0%", "5.00x", "5x", "met"],
        ["slow", "200.0", "ms", "0%", "0.50x", "1x", "missed"],
    ]


def test_no_target_is_met_against_a_baseline_that_failed() -> None:
    table = format_comparison(
        "Work", [create_row("peer", 1, error="wrong result"), create_row("ours", 0.1, target=1)]
    )
    assert "peer: FAILED\nwrong result" in table
    assert "met" not in table


def test_the_fastest_peer_is_the_baseline() -> None:
    peers = [
        create_row(name, seconds) | {"is_peer": True} for name, seconds in [("slow", 0.4), ("quick", 0.2)]
    ]
    table = format_comparison("Work", [*peers, create_row("floor", 0.05), create_row("ours", 0.1, target=3)])
    assert table.splitlines()[-1].split()[-3:] == ["2.00x", "3x", "missed"]
