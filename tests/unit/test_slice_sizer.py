"""The slice sizes of `sliced`, in simulated time."""

import asyncio
from collections.abc import Callable

import pytest

import offmain
from offmain._time_slicing.slice_sizer import SliceSizer

BUDGET = 0.012


def simulate_sizes(total: int, cost: Callable[[int], float]) -> list[int]:
    sizer, sizes = SliceSizer(BUDGET), []
    while total > 0:
        sizes.append(sizer.size)
        total -= sizer.size
        sizer.record_duration(cost(sizer.size))
    return sizes


@pytest.mark.parametrize("item_seconds", [1e-6, 5e-5, 1e-3, 5e-3])
def test_slice_fits_the_budget(item_seconds: float) -> None:
    assert max(simulate_sizes(20_000, lambda size: size * item_seconds)) * item_seconds <= BUDGET


def test_slice_is_bounded_with_a_millisecond_clock() -> None:
    assert max(simulate_sizes(20_000, lambda size: size * 100 // 1000 / 1000)) * 1e-4 <= BUDGET


def test_slow_items_are_almost_always_sliced_singly() -> None:
    sizes = simulate_sizes(1000, lambda size: size * 0.03)
    assert max(sizes) == 2
    assert sizes.count(2) <= 3


@pytest.mark.parametrize("fixed", [0.005, 0.02, 0.3])
def test_a_fixed_cost_is_not_paid_for_every_item(fixed: float) -> None:
    sizes = simulate_sizes(8000, lambda size: fixed + size * 2e-5)
    assert len(sizes) < 80
    assert max(sizes) * 2e-5 <= BUDGET * 1.05


def test_sliced_runs_outside_a_browser() -> None:
    async def collect() -> list[int]:
        return [item async for part in offmain.sliced(range(5000), 1e-5) for item in part]

    assert asyncio.run(collect()) == [*range(5000)]
