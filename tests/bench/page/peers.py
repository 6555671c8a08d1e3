"""The page side of each peer implementation."""

import asyncio
import pickle
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Self

import js
import pyodide_js
from pyodide.ffi import create_proxy, to_js

from measure import Row, compare_rows
from offmain._runtime.callback_queue import BatchedCallbackFuture, callback_queue

CALL_COUNT = 500
WITHIN_TEN_PERCENT = round(1 / 1.1, 2)

type Call = Callable[[int], Awaitable[int]]


@asynccontextmanager
async def start_call_peers() -> AsyncIterator[dict[str, Call]]:
    """Yield, for each peer's name, a function that increments a number in that peer's worker."""
    started = {"Comlink": await js.peers.startComlink(), "PyScript worker": await js.peers.startPyScript()}
    yield {name: peer.increment for name, peer in started.items()}
    for peer in started.values():
        peer.terminate()


async def call_sequentially(call: Call) -> list[int]:
    return [await call(value) for value in range(CALL_COUNT)]


async def call_concurrently(call: Call) -> list[int]:
    return await asyncio.gather(*map(call, range(2000)))


async def compare_calls(
    title: str, peers: dict[str, Call], ours: dict[str, Call], *lower_bounds: Row
) -> None:
    def create_rows(run_calls: Callable[[Call], Awaitable[list[int]]], target: float) -> list[Row]:
        return [
            Row(name, partial(run_calls, call), target if name in ours else None, is_peer=name in peers)
            for name, call in (peers | ours).items()
        ]

    await compare_rows(
        f"One call at a time{title}",
        *create_rows(call_sequentially, 1.25),
        *lower_bounds,
        expected=[*range(1, CALL_COUNT + 1)],
        operation_count=CALL_COUNT,
    )
    await compare_rows(
        f"gather of 2,000{title}", *create_rows(call_concurrently, 5), expected=[*range(1, 2001)]
    )


async def run_bare_round_trips(worker: js.Worker, count: int = CALL_COUNT) -> list[int]:
    """The lower bound: each side's Python posts from its message handler, and no event loop takes part."""
    results, finished, post = [], asyncio.Future(), worker.postMessage

    def on_reply(event: js.MessageEvent) -> None:
        results.append(value := event.data)
        if value < count:
            post(value)
        else:
            finished.set_result(results)

    worker.onmessage = create_proxy(on_reply)
    post(0)
    return await finished


@asynccontextmanager
async def start_bare_transport() -> AsyncIterator[Call]:
    """Yield a call that uses only offmain's envelopes and callback queue, with no scheduler."""
    replies = []

    def on_reply(body: str) -> None:
        replies.pop()._succeed(int(body))
        callback_queue.run(0.0)

    def call(value: int) -> Awaitable[int]:
        replies.append(reply := BatchedCallbackFuture())
        post(str(value))
        return reply

    transport = await js.peers.startTransport(pyodide_js, create_proxy(on_reply))
    post = transport.post
    yield call
    transport.terminate()


class PickleWorker:
    """The page side of pickle-worker.js."""

    def __init__(self, wheels: tuple[str, ...]) -> None:
        query = "&".join(f"wheel={wheel}" for wheel in wheels)
        self.worker = js.Worker.new(f"pickle-worker.js?{query}", type="module")
        self._reply = asyncio.Future()
        self._on_message = self._reply.set_result
        self.worker.onmessage = create_proxy(lambda event: self._on_message(event.data))

    @classmethod
    async def start(cls, *wheels: str) -> Self:
        worker = cls(wheels)
        await worker._reply
        return worker

    async def call(self, name: str, value: object) -> object:
        request, reply = to_js(pickle.dumps((name, value), 5)), asyncio.Future()
        self._on_message = reply.set_result
        self.worker.postMessage(request, to_js([request.buffer]))
        return pickle.loads((await reply).to_bytes())

    async def squares(self, count: int) -> AsyncIterator[int]:
        """Stream `count` squares, with one message per item and no backpressure."""
        items = asyncio.Queue()
        self._on_message = items.put_nowait
        self.worker.postMessage(count)
        for _ in range(count):
            yield await items.get()
