"""The overhead of a call to a trivial function."""

from functools import partial

import js

import offmain
from measure import Row
from peers import (
    call_sequentially,
    compare_calls,
    run_bare_round_trips,
    start_bare_transport,
    start_call_peers,
)


def increment(value: int) -> int:
    return value + 1


async def main() -> None:
    bare_worker = await js.peers.startBareWorker()
    async with (
        start_call_peers() as peers,
        start_bare_transport() as transport,
        offmain.Pool(workers=1) as pool,
    ):
        ours = {
            "pool.submit": partial(pool.submit, increment),
            "pool.run": partial(pool.run, increment),
            "offmain.to_worker": partial(offmain.to_worker, increment),
        }
        lower_bounds = (
            Row("offmain's transport alone", partial(call_sequentially, transport)),
            Row("bare postMessage", partial(run_bare_round_trips, bare_worker)),
        )
        await compare_calls("", peers, ours, *lower_bounds)
    bare_worker.terminate()
