"""Large containers: their transfer time, and how long they block the page."""

import pickle
import time
from functools import partial

import offmain
from measure import Figure, Row, compare_rows, measure_longest_gap, report_figures
from peers import PickleWorker


def identity(value: object) -> object:
    return value


def create_rows(count: int) -> list[dict[str, object]]:
    return [{"id": n, "name": f"row {n}", "score": n / 7, "active": n % 2 == 0} for n in range(count)]


def time_single_step_decoding(count: int) -> float:
    data = pickle.dumps(create_rows(count), 5)
    start_time = time.perf_counter()
    rows = pickle.loads(data)
    duration = time.perf_counter() - start_time
    assert len(rows) == count
    return duration


async def main() -> None:
    peer, rows = await PickleWorker.start(), create_rows(100_000)
    async with offmain.Pool(workers=1) as pool:
        await compare_rows(
            "100,000 dict rows, there and back",
            Row("pickle and transfer", partial(peer.call, "same", rows)),
            Row("pool.run", partial(pool.run, identity, rows), 1.4),
            expected=rows,
        )
        peer.worker.terminate()
        future = pool.submit(create_rows, 10**6)
        longest_gap = await measure_longest_gap(future.done)
    assert future.result()[-1]["name"] == "row 999999"
    del future
    duration = time_single_step_decoding(10**6)
    await report_figures(
        "A result of a million rows",
        Figure("decoding it in one step", duration * 1e3, "ms"),
        Figure("longest page task", longest_gap * 1e3, "ms", maximum=duration * 1e3 / 5),
    )
