"""The joblib backend and the dask scheduler. Blocking calls need JSPI, which WebKit lacks."""

import asyncio
import importlib
import multiprocessing
import operator
import time
from dataclasses import dataclass
from types import SimpleNamespace

import offmain
from adapter_helpers import (
    call_without_suspension,
    get_worker_token,
    install_libraries,
    sleep_and_return,
    square,
)
from support import only_engines, raises

offmain.patch_all()


async def import_library(name):
    """Install the libraries on first use, and return `name` after importing its adapter."""
    await install_libraries()
    importlib.import_module(f"offmain.{name}")
    return importlib.import_module(name)


@dataclass
class Point:
    x: int


class WorkerOnlyBuffer:
    """A large value that refuses to be decoded on the page."""

    def __init__(self):
        self.data = bytes(2**21)

    def __setstate__(self, state):
        assert offmain.in_worker()
        vars(self).update(state)


async def test_joblib_names_its_awaitable_form_where_it_cannot_block():
    joblib = await import_library("joblib")
    calls = [joblib.delayed(get_worker_token)(index) for index in range(3)]
    with raises(RuntimeError, r"JSPI.*await offmain\.joblib\.gather"):
        await call_without_suspension(lambda: joblib.Parallel(n_jobs=-1)(calls))
    assert [type(token) for token in await offmain.joblib.gather(calls)] == [bytes] * 3


@only_engines("chromium", "firefox")
async def test_joblib_uses_workers_unless_it_is_asked_for_one_job_or_threads():
    joblib = await import_library("joblib")

    def runs_in_worker(**options):
        return joblib.Parallel(**options)([joblib.delayed(offmain.in_worker)()]) == [True]

    assert joblib.effective_n_jobs(-1) == max(2, joblib.cpu_count()) == max(2, multiprocessing.cpu_count())
    assert runs_in_worker(n_jobs=-1)
    assert runs_in_worker(n_jobs=-1, backend="loky")
    assert runs_in_worker(n_jobs=-1, prefer="processes")
    assert not runs_in_worker()
    assert not runs_in_worker(n_jobs=-1, require="sharedmem")


@only_engines("chromium", "firefox")
async def test_joblib_timeout_stops_the_tasks():
    joblib = await import_library("joblib")
    with joblib.Parallel(n_jobs=-1, timeout=0.2) as parallel:
        with raises(multiprocessing.TimeoutError):
            parallel(joblib.delayed(time.sleep)(600) for _ in range(20))
        parallel.timeout = None
        assert parallel(joblib.delayed(square)(value) for value in range(3)) == [0, 1, 4]


@only_engines("chromium", "firefox")
async def test_joblib_reads_an_input_that_blocks_on_another_call():
    joblib = await import_library("joblib")
    calls = (joblib.delayed(sleep_and_return)(0.02, value) for value in range(12))
    values = joblib.Parallel(2, return_as="generator")(calls)
    results = joblib.Parallel(2)(joblib.delayed(square)(value) for value in values)
    assert results == [value**2 for value in range(12)]


async def test_dask_names_its_awaitable_form_where_it_cannot_block():
    dask = await import_library("dask")
    point = dask.delayed(Point)(2)
    with raises(RuntimeError, r"JSPI.*await offmain\.dask\.compute"):
        await call_without_suspension(point.compute)
    is_point = dask.delayed(lambda value: isinstance(value, Point) and offmain.in_worker())(point)
    assert await offmain.dask.compute(point, {"is_point": is_point}, 3) == (Point(2), {"is_point": True}, 3)


async def test_dask_frees_large_intermediate_results_without_decoding_them():
    """A batch often has both a size, which is needed until the end, and the next buffer."""
    dask = await import_library("dask")
    sizes = [
        dask.delayed(lambda buffer: len(buffer.data))(dask.delayed(WorkerOnlyBuffer)()) for _ in range(100)
    ]
    handles, peak = [], SimpleNamespace(size=0)
    original_init = offmain.Shared.__init__

    def record_handle(handle, definition):
        original_init(handle, definition)
        handles.append(handle)
        peak.size = max(peak.size, sum(each._definition.packet.size for each in handles if each._definition))

    offmain.Shared.__init__ = record_handle
    try:
        assert await offmain.dask.compute(dask.delayed(sum)(sizes), num_workers=2) == (100 * 2**21,)
    finally:
        offmain.Shared.__init__ = original_init
    assert 2**21 < peak.size < 12 * 2**21
    assert {repr(handle) for handle in handles} == {"<offmain.Shared, released>"}


async def test_dask_gives_each_node_a_writable_copy_of_its_inputs():
    dask = await import_library("dask")
    values = dask.delayed(lambda: [1, 2])()
    extended = [dask.delayed(operator.iadd)(values, [value]) for value in (3, 4)]
    assert await offmain.dask.compute(*extended) == ([1, 2, 3], [1, 2, 4])


async def test_dask_error_or_cancellation_stops_the_other_nodes():
    dask = await import_library("dask")
    with raises(ZeroDivisionError):
        await offmain.dask.compute(dask.delayed(time.sleep)(600), dask.delayed(divmod)(1, 0), num_workers=2)
    with raises(TimeoutError):
        async with asyncio.timeout(0.2):
            await offmain.dask.compute([dask.delayed(time.sleep)(600) for _ in range(2)], num_workers=2)
    assert await offmain.dask.compute(dask.delayed(square)(3), num_workers=2) == (9,)


@only_engines("chromium", "firefox")
async def test_dask_get_takes_plain_graphs_and_callbacks():
    await import_library("dask")
    from dask.callbacks import Callback

    graph, results = {"a": 1, "b": (operator.add, "a", 2), "c": "b", "unused": (divmod, 1, 0)}, {}
    with Callback(posttask=lambda key, result, *_: results.update({key: result})):
        assert offmain.dask.get(graph, [["a", "c"], "b"]) == ((1, 3), 3)
    assert results == {"a": 1, "b": 3, "c": 3}
    with raises(KeyError, "'missing' is not in the dask graph"):
        offmain.dask.get(graph, "missing")
    with raises(RuntimeError, "Cycle"):
        offmain.dask.get({"a": (abs, "b"), "b": (abs, "a")}, "a")


async def test_nested_use_runs_in_the_worker_of_its_task():
    dask = await import_library("dask")

    def run_nested():
        import dask
        import joblib

        tokens = joblib.Parallel(n_jobs=-1)(joblib.delayed(get_worker_token)() for _ in range(3))
        return {*tokens, dask.delayed(get_worker_token)().compute(scheduler="processes")} == {
            get_worker_token()
        }

    assert await offmain.dask.compute(dask.delayed(run_nested)()) == (True,)
