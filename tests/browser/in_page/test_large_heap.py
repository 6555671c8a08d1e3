"""Data is copied correctly at heap addresses of 2 GiB and above, on the page and in a worker."""

import array
import sys
from pathlib import Path

import js
from pyodide.ffi import to_js

import offmain
from support import with_timeout

HIGH_ADDRESS = 2**31
SIZES = (100, 5000, 300_000, 600_000, 5_000_000)


def fill_low_addresses():
    """Allocate until new objects of every size are placed above HIGH_ADDRESS."""
    blocks = sys.__dict__.setdefault("test_heap_blocks", [])
    for size in (2**26, 2**20, 2**14, 2**10):
        while id(block := bytes(size)) < HIGH_ADDRESS:
            blocks.append(block)
        blocks.append(block)


def make_data(size):
    return (bytes(range(1, 251)) * (size // 250 + 1))[:size]


def check_and_reverse(data, text):
    assert data == make_data(len(data))
    assert text == "é€" * len(data)
    return data[::-1], text[::-1]


def check_pyodide_copies():
    data = make_data(100_000)
    assert id(data) >= HIGH_ADDRESS
    assigned = js.Uint8Array.new(len(data))
    assigned.assign(data)
    assert list(assigned.subarray(0, 3)) == list(to_js(data).subarray(0, 3)) == [1, 2, 3]
    assigned.assign_to(target := bytearray(len(data)))
    assert target == assigned.to_bytes() == assigned.to_memoryview() == data
    assert to_js(array.array("d", range(10_000)))[9999] == 9999


async def check_round_trips(pool):
    for size in SIZES:
        data = make_data(size)
        assert await pool.run(check_and_reverse, data, "é€" * size) == (data[::-1], "€é" * size)
        Path("input.bin").write_bytes(data)
        assert await pool.run(Path("input.bin").read_bytes) == data
        blob = js.Blob.new(to_js([data]))
        assert await pool.run(lambda blob: offmain.open(blob, "rb").read(), blob) == data


@with_timeout(120)
async def test_worker_heap_above_2_gib():
    async with offmain.Pool(workers=1, max_worker_memory=None) as pool:
        await pool.run(fill_low_addresses)
        await check_round_trips(pool)
        await pool.run(check_pyodide_copies)
        assert pool.stats().restarts == 0


@with_timeout(120)
async def test_page_heap_above_2_gib():
    fill_low_addresses()
    async with offmain.Pool(workers=1) as pool:
        await check_round_trips(pool)
    check_pyodide_copies()
