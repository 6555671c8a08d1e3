"""The speed-up of CPU-bound work from a second worker."""

import asyncio
from functools import partial

import offmain
from measure import Row, compare_rows

TASK_COUNT = 8
DIGIT_COUNT = 4000


def compute_pi_by_spigot(count: int) -> str:
    """Gibbons's unbounded spigot."""
    q, r, t, i = 1, 180, 60, 2
    digits = []
    while len(digits) < count:
        u = 3 * (3 * i + 1) * (3 * i + 2)
        digit = (q * (27 * i - 12) + 5 * r) // (5 * t)
        q, r, t, i = 10 * q * i * (2 * i - 1), 10 * u * (q * (5 * i - 2) + r - digit * t), t * u, i + 1
        digits.append(str(digit))
    return "".join(digits)


def compute_pi_by_machin(count: int) -> str:
    """A second method, to check the first."""
    scale = 10 ** (count + 10)

    def arctan_of_inverse(x: int) -> int:
        return sum((-1) ** k * (scale // x ** (2 * k + 1) // (2 * k + 1)) for k in range(count))

    return str(16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239))[:count]


async def run_tasks(pool: offmain.Pool) -> list[str]:
    return await asyncio.gather(*(pool.submit(compute_pi_by_spigot, DIGIT_COUNT) for _ in range(TASK_COUNT)))


async def main() -> None:
    async with offmain.Pool(workers=1) as one, offmain.Pool(workers=2) as two:
        await one.ready()
        await two.ready(workers=2)
        await compare_rows(
            f"{TASK_COUNT} tasks of {DIGIT_COUNT:,} digits of pi",
            Row("one worker", partial(run_tasks, one)),
            Row("two workers", partial(run_tasks, two), target=1.8),
            expected=[compute_pi_by_machin(DIGIT_COUNT)] * TASK_COUNT,
        )
