"""NumPy arrays."""

import os

import offmain
from cancellation_helpers import cancel_and_wait, loop_forever, work_until_cancel_requested
from support import cases, install_packages, raises

pool = offmain.Pool(workers=1)


async def import_numpy():
    await install_packages("numpy")
    import numpy as np

    return np


@cases(12, 120_000)
async def test_arrays_arrive_equal_and_writable(size):
    np = await import_numpy()
    base = np.arange(size, dtype="f8")
    arrays = [
        *(base, base[::2], base.reshape(3, -1).T, base.astype(">i4"), base[:0], np.array(5.0)),
        *(np.frombuffer(bytes(size)[: size // 8 * 8]), base.astype("datetime64[s]"), base.astype(object)),
        *(
            base.view([("a", "f4"), ("b", "f4")]),
            np.broadcast_to(base, (2, size)),
            np.ma.masked_less(base, 3),
        ),
    ]
    for sent in arrays:
        result, was_writable = await pool.run(lambda array: (array, array.flags.writeable), sent)
        assert np.array_equal(result, sent)
        assert (type(result), result.dtype.str[1:]) == (type(sent), sent.dtype.str[1:])
        assert (was_writable, result.flags.writeable) == (True, True)
    future = pool.submit(np.sum, base)
    base[:] = 0
    assert await future == sum(range(size))


async def test_shared_array_is_read_only_and_the_error_names_the_cause():
    np = await import_numpy()
    original = np.ones(10**5)
    for handle in (pool.share({"a": original}), await pool.share_result(lambda: {"a": np.ones(10**5)})):
        with raises(ValueError, "(?s)read-only.*shared"):
            await pool.run(lambda value: value["a"].fill(0), handle)
        assert (await pool.run(lambda value: value["a"], handle)).flags.writeable
        assert (await handle.get())["a"].flags.writeable
    assert original.flags.writeable


async def test_shared_containers_convert_to_arrays():
    np = await import_numpy()
    handle = pool.share(([[1, 2], [3, 4]], bytearray(b"\1\2")))
    assert await pool.run(lambda value: np.array(value[0]).sum(axis=0).tolist(), handle) == [4, 6]
    assert await pool.run(lambda value: np.frombuffer(value[1], "u1").tolist(), handle) == [1, 2]
    with raises(ValueError, "(?s)read-only.*shared"):
        await pool.run(lambda value: np.frombuffer(value[1], "u1").fill(0), handle)


async def test_cancellation_leaves_no_partial_array():
    np = await import_numpy()

    def initialize():
        global TABLE
        TABLE = np.zeros(10**5)

    def build():
        if not TABLE[0]:
            TABLE[0] = 1
            work_until_cancel_requested()
            TABLE[-1] = 2
        return TABLE.sum()

    async with offmain.Pool(workers=1, initializer=initialize) as local_pool:
        assert await cancel_and_wait(local_pool.submit(lambda: (TABLE.sum(), loop_forever()))) == "stopped"
        assert await cancel_and_wait(local_pool.submit(build)) == "finished"
        assert await local_pool.run(build) == 3


async def test_workers_draw_different_random_numbers():
    await import_numpy()

    def draw():
        import random

        import numpy as np

        return random.random(), np.random.random()

    async with offmain.Pool(workers=1) as other:
        draws = [await pool.run(draw), await other.run(draw)]
        with raises(offmain.WorkerLost):
            await other.run(os._exit, 1)
        draws.append(await other.run(draw))
    assert len({number for pair in draws for number in pair}) == 6
