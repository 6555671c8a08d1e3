"""Actors: stateful objects, each in a dedicated worker."""

import asyncio
import copy
import gc
import os

import offmain
from support import raises, wait_until

pool = offmain.Pool(workers=1, max_worker_memory=100 * 2**20)


class Ledger:
    instance_count = 0

    def __init__(self, *entries, fail=False):
        if fail:
            raise KeyError("no ledger")
        self.entries = [*entries]
        Ledger.instance_count += 1

    def add(self, entry):
        self.entries.append(entry)
        return len(self.entries)

    async def add_later(self, entry):
        await asyncio.sleep(0.01)
        return self.add(entry)

    def read(self):
        return self.entries

    def get_instance_count(self, _other=None):
        return Ledger.instance_count

    def call(self, function, *args):
        return function(*args)

    def run_until_cancelled(self):
        offmain.progress(1)
        while True:
            offmain.checkpoint()


async def test_calls_run_in_order_on_one_object():
    async with await pool.actor(Ledger, "first") as ledger:
        urgent = ledger.options(priority="user-blocking")
        futures = [(ledger.add, ledger.add_later, urgent.add)[n % 3](n) for n in range(60)]
        assert await asyncio.gather(*futures) == [*range(2, 62)]
        assert await ledger.read() == ["first", *range(60)]
        assert await ledger.call(sum, pool.share([1, 2])) == 3
        with raises(AttributeError, "no method 'entries'"):
            ledger.entries()
        last = ledger.add_later("last")
    assert last.result() == 62
    with raises(offmain.PoolClosed, "actor"):
        await ledger.read()


async def test_state_survives_errors_cancellation_and_heap_growth():
    async with await pool.actor(Ledger, 1) as ledger:
        with raises(ZeroDivisionError):
            await ledger.call(divmod, 1, 0)
        working = ledger.run_until_cancelled()
        await wait_until(lambda: working.progress)
        working.cancel()
        assert await ledger.call(lambda: len(bytearray(150 * 2**20))) == 150 * 2**20
        assert await ledger.read() == [1]
        assert await ledger.get_instance_count(Ledger.__new__(Ledger)) == 1


async def test_constructor_error_keeps_its_type():
    with raises(KeyError, "no ledger"):
        await pool.actor(Ledger, fail=True)


async def test_calls_to_a_crashed_actor_raise_worker_lost():
    ledger = await pool.actor(Ledger)
    crashing, queued = ledger.call(os._exit, 1), ledger.read()
    for future in (crashing, queued):
        with raises(offmain.WorkerLost):
            await future
    with raises(offmain.WorkerLost, "actor"):
        await ledger.read()
    await ledger.close()


async def test_close_with_kill_fails_the_running_call():
    ledger = await pool.actor(Ledger)
    working = ledger.run_until_cancelled()
    await wait_until(lambda: working.progress)
    await ledger.close(kill=True)
    with raises(offmain.PoolClosed):
        await working


async def test_collected_actor_finishes_its_calls():
    future = (await pool.actor(Ledger)).add_later(1)
    gc.collect()
    assert await future == 1


async def test_closing_the_pool_finishes_and_closes_its_actors():
    async with offmain.Pool(workers=1) as local_pool:
        ledger = await local_pool.actor(Ledger)
        future = ledger.add_later(1)
    assert future.result() == 1
    with raises(offmain.PoolClosed):
        await ledger.read()
    with raises(offmain.PoolClosed):
        await local_pool.actor(Ledger)


async def test_copy_is_a_proxy_for_the_same_actor():
    async with await pool.actor(Ledger) as ledger:
        await copy.copy(ledger).add("entry")
        assert await ledger.add("other") == 2
        with raises(AttributeError):
            _ = offmain.Actor.__new__(offmain.Actor).add
