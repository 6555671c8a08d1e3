"""Inputs of other shapes and sizes than those that the code was profiled on."""

from collections.abc import AsyncIterable, Iterator
from functools import partial
from random import Random

import offmain
from measure import Row, compare_rows
from peers import PickleWorker


def identity(value: object) -> object:
    return value


def summarize(text: str) -> tuple[str, int]:
    words = text.split()
    return max(words, key=len), len(words)


def clamp(value: float) -> float:
    return 0.0 if value < 0 else min(value, 1.0)


def generate_squares(count: int) -> Iterator[int]:
    for number in range(count):
        yield number * number


def create_tree(random: Random, depth: int) -> dict[str, object]:
    children = [create_tree(random, depth - 1) for _ in range(random.randint(2, 6) if depth else 0)]
    return {"label": f"nœud {random.getrandbits(32):x}", "weight": random.random(), "children": children}


async def collect(items: AsyncIterable[int]) -> list[int]:
    return [item async for item in items]


async def repeat(call: partial, count: int) -> list[object]:
    return [await call() for _ in range(count)]


async def main() -> None:
    random, peer = Random(7), await PickleWorker.start()
    words = [random.randbytes(random.randint(1, 6)).hex() for _ in range(5000)]
    texts = [" ".join(random.choices(words, k=random.randint(5, 200))) for _ in range(3000)]
    values = {
        "200 floats": ([random.random() for _ in range(200)], 200),
        "A tree of dicts": (create_tree(random, 6), 1),
        "5 MB of text": (" ".join(random.choices(words, k=640_000)) + "…", 1),
        "100 kB of bytes": (random.randbytes(100_000), 100),
    }
    async with offmain.Pool(workers=1) as pool:
        for name, (value, count) in values.items():
            await compare_rows(
                f"{name}, there and back",
                Row("pickle and transfer", partial(repeat, partial(peer.call, "same", value), count)),
                Row("pool.run", partial(repeat, partial(pool.run, identity, value), count)),
                expected=[value] * count,
                operation_count=count,
            )
        await compare_rows(
            "A map over 3,000 paragraphs",
            Row("pickle and transfer", partial(peer.call, "summarize_all", texts)),
            Row("pool.map", partial(pool.map, summarize, texts)),
            expected=[*map(summarize, texts)],
        )
        readings = [random.gauss(0.5, 0.5) for _ in range(300_000)]
        await compare_rows(
            "A map over 300,000 floats",
            Row("pickle and transfer", partial(peer.call, "clamp_all", readings)),
            Row("pool.map", partial(pool.map, clamp, readings)),
            expected=[*map(clamp, readings)],
        )
        await compare_rows(
            "A stream of 10,000 numbers",
            Row("a message for each", lambda: collect(peer.squares(10_000))),
            Row("pool.stream", lambda: collect(pool.stream(generate_squares, 10_000))),
            expected=[*generate_squares(10_000)],
        )
    peer.worker.terminate()
