"""Data transfer, compared with a hand-written pickling worker on stock Pyodide."""

import re
from functools import partial

import pyodide_js
from pyodide.http import pyfetch

import offmain
from measure import Row, compare_rows
from peers import WITHIN_TEN_PERCENT, PickleWorker


def identity(value: object) -> object:
    return value


def increment(value: int) -> int:
    return value + 1


def increment_all(values: list[int]) -> list[int]:
    return [increment(value) for value in values]


async def compare_arrays(pool: offmain.Pool, peer: PickleWorker) -> None:
    import numpy as np

    array = np.arange(2**22, dtype="f8")

    async def sample(call: partial) -> list[float]:
        return (await call(array))[::4099].tolist()

    await compare_rows(
        "A 32 MiB array, there and back",
        Row("pickle and transfer", partial(sample, partial(peer.call, "same"))),
        Row("pool.run", partial(sample, partial(pool.run, identity)), WITHIN_TEN_PERCENT),
        expected=array[::4099].tolist(),
    )


async def main() -> None:
    [wheel] = re.findall(r'href="(.*?)"', await (await pyfetch("/simple/numpy/")).text())
    await pyodide_js.loadPackage(wheel, messageCallback=lambda _: None)
    peer = await PickleWorker.start(wheel)
    items = [*range(20_000)]
    rows = [{"id": n, "name": f"row {n}", "score": n / 7, "active": n % 2 == 0} for n in range(10_000)]
    async with offmain.Pool(workers=1) as pool:
        await compare_rows(
            "A map of 20,000 tiny items",
            Row("pickle and transfer", partial(peer.call, "increment_all", items)),
            Row("pool.map", partial(pool.map, increment, items), WITHIN_TEN_PERCENT),
            Row("pool.run on the whole list", partial(pool.run, increment_all, items)),
            expected=[*range(1, 20_001)],
            repeats=5,
        )
        await compare_rows(
            "10,000 dict rows, there and back",
            Row("pickle and transfer", partial(peer.call, "same", rows)),
            Row("pool.run", partial(pool.run, identity, rows), WITHIN_TEN_PERCENT),
            expected=rows,
        )
        await compare_arrays(pool, peer)
    peer.worker.terminate()
