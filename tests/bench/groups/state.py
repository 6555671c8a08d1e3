"""The cost of accessing state that is already in a worker, compared with an empty call."""

from collections.abc import Awaitable, Callable
from functools import partial

import offmain
from measure import Row, compare_rows

CALL_COUNT = 500
SHARED_BYTES = 50_000_000


class Store:
    def get_size(self) -> int:
        return SHARED_BYTES


def get_constant_size() -> int:
    return SHARED_BYTES


def get_length(value: bytes) -> int:
    return len(value)


async def call_repeatedly(call: Callable[[], Awaitable[int]]) -> list[int]:
    return [await call() for _ in range(CALL_COUNT)]


async def main() -> None:
    async with offmain.Pool(workers=1) as pool:
        shared, store = pool.share(bytes(SHARED_BYTES)), await pool.actor(Store)
        await compare_rows(
            "One call to state in a worker",
            Row("an empty call", partial(call_repeatedly, partial(pool.submit, get_constant_size))),
            Row(
                "naming a shared 50 MB value",
                partial(call_repeatedly, partial(pool.submit, get_length, shared)),
                0.5,
            ),
            Row("an actor's method", partial(call_repeatedly, store.get_size)),
            expected=[SHARED_BYTES] * CALL_COUNT,
            operation_count=CALL_COUNT,
        )
