"""Bytes and JavaScript values."""

import array
import asyncio
import collections
import datetime as dt
import decimal
import os
import re
import time
from random import Random

import js
from pyodide.ffi import jsnull, to_js

import offmain
from support import cases, raises

pool = offmain.Pool(workers=1)


def identity(value):
    return value


async def test_ordinary_values():
    values = [
        *(None, True, 2**200, -0.5, 1j, "é\ud800", "x" * 10**5, b"", jsnull, range(3), frozenset([1])),
        *(decimal.Decimal("1.1"), dt.date(2020, 1, 2), re.compile("a"), collections.Counter("aab")),
        *(os.urandom(10**6), bytearray(os.urandom(10**6)), array.array("d", range(10**5))),
    ]
    for value in (*values, values):
        result = await pool.run(identity, value)
        assert (result, type(result)) == (value, type(value))


async def test_cycles_and_identity_survive():
    cycle = []
    cycle.append(cycle)
    first, second = await pool.run(lambda *both: both, cycle, cycle)
    assert first is second is first[0]


@cases(10, 10**6)
async def test_buffer_is_copied_at_submit(size):
    buffer = bytearray(size)
    future = pool.submit(sum, buffer)
    buffer[0] = 1
    buffer.clear()
    assert await future == 0


async def test_javascript_values_pass_both_ways():
    image = js.ImageData.new(2, 2)
    image.data[0] = 9
    sent = [js.File.new(to_js(["abc"]), "a.txt"), js.Blob.new(to_js(["de"])), image, to_js(b"fg").buffer]
    file, blob, returned_image, buffer = await pool.run(identity, sent)
    assert (file.name, await file.text(), await blob.text()) == ("a.txt", "abc", "de")
    assert (returned_image.width, returned_image.data[0], buffer.to_bytes()) == (2, 9, b"fg")
    assert (sent[3].byteLength, image.data.length) == (2, 16)


async def test_javascript_buffer_is_copied_at_submit():
    view = to_js(b"ab")
    future = pool.submit(lambda value: value.to_bytes(), view)
    view[0] = 0
    assert await future == b"ab"


async def test_transfer_moves_both_ways():
    def return_transferred(buffer):
        js.kept = buffer
        return offmain.transfer(buffer)

    buffer = to_js(b"abc").buffer
    future = pool.submit(return_transferred, offmain.transfer(buffer))
    assert buffer.byteLength == 0
    assert (await future).to_bytes() == b"abc"
    assert await pool.run(lambda: js.kept.byteLength) == 0
    with raises(offmain.SerializationError, "transferred before"):
        await pool.run(identity, offmain.transfer(buffer))


async def test_transfer_rejects_retries_and_untransferable_values():
    buffer = js.ArrayBuffer.new(4)
    with raises(ValueError, "retries"):
        pool.options(retries=1).submit(identity, offmain.transfer(buffer))
    with raises(ValueError, "retries"):
        await pool.options(retries=1).map(identity, [offmain.transfer(buffer)])
    assert buffer.byteLength == 4
    with raises(TypeError, "JavaScript value"):
        offmain.transfer(b"abc")
    with raises(TypeError, "Blob"):
        offmain.transfer(js.Blob.new())


async def test_transfer_that_the_browser_rejects():
    canvas = js.OffscreenCanvas.new(1, 1)
    canvas.getContext("2d")
    with raises(offmain.SerializationError, "OffscreenCanvas"):
        await pool.submit(identity, offmain.transfer(canvas))
    assert await pool.run(identity, 1) == 1


async def test_large_result_follows_pending_progress_and_output():
    def report_then_return(size):
        time.sleep(0.03)
        for step in range(3):
            offmain.progress(step)
        print(end="no newline")
        return bytes(size)

    future = pool.options(on_output=lambda *_: None).submit(report_then_return, 10**6)
    assert (await future, future.progress.done) == (bytes(10**6), 2)


@cases((40_000, 140_000), (450_000, 700_000), (540_000, 800_000))
async def test_large_values_of_varying_sizes_stay_intact_when_buffers_are_reused(size_range):
    random = Random(5)
    for _ in range(5):
        values = [random.randbytes(random.randrange(*size_range)) for _ in range(6)]
        assert [await pool.run(bytes.swapcase, value) for value in values] == [*map(bytes.swapcase, values)]
        assert await asyncio.gather(*(pool.submit(bytes, value) for value in values)) == values


async def test_large_arguments_stay_intact_when_they_arrive_during_a_busy_task():
    async def reverse_after_busy_loop(value):
        end_time = time.monotonic() + 0.06
        while time.monotonic() < end_time:
            pass
        return value[::-1]

    values = [Random(seed).randbytes(100_000) for seed in range(8)]
    async with offmain.Pool(workers=1, concurrency=4) as local_pool:
        results = await asyncio.gather(*(local_pool.run(reverse_after_busy_loop, value) for value in values))
    assert results == [value[::-1] for value in values]


async def test_dedupe_accepts_an_argument_with_many_frozensets():
    rows, view = [{"tags": frozenset({index})} for index in range(200)], pool.options(dedupe=True)
    assert await asyncio.gather(view.submit(identity, rows), view.submit(len, rows)) == [rows, 200]


async def test_subscribers_of_a_large_result_get_it_intact_while_other_large_values_are_sent():
    async def run_twice(value):
        result = await pool.options(dedupe="large").run(bytes, value)
        return result, await pool.run(bytes.swapcase, result)

    value = Random(6).randbytes(600_000)
    assert await asyncio.gather(*map(run_twice, [value] * 3)) == [(value, value.swapcase())] * 3
