"""A dask scheduler that runs on Web Workers: `collection.compute(scheduler=offmain.dask.get)`."""

from collections.abc import Mapping
from typing import Any

import dask
from dask._task_spec import convert_legacy_graph
from dask.callbacks import local_callbacks
from dask.core import flatten
from dask.local import nested_get

import offmain

from ._adapters.browser import cpu_count, suspend_until
from ._adapters.condition import require_suspension
from ._adapters.dask_scheduler import GraphRun
from ._adapters.reusable_pool import get_reusable_pool

__all__ = ["compute", "get", "get_async"]


def get(graph: Any, keys: Any, **options: Any) -> Any:
    """Compute a key, or a nested list of keys. `num_workers` and `callbacks` are as for dask's schedulers."""
    if offmain.in_worker():
        return dask.get(graph, keys, **options)
    require_suspension("`await offmain.dask.compute(*collections)`")
    return suspend_until(get_async(graph, keys, **options))


async def compute(*collections: Any, **options: Any) -> tuple[Any, ...]:
    """The awaitable form of `dask.compute(*collections, scheduler=get)`."""
    combined = dask.delayed(tuple)(list(collections))
    return tuple(await get_async(combined.dask, combined.key, **options))


async def get_async(
    graph: Any, keys: Any, *, num_workers: int | None = None, callbacks: Any = None, **_options: object
) -> Any:
    """The awaitable form of `get`."""
    if offmain.in_worker():
        return dask.get(graph, keys, callbacks=callbacks)
    worker_count = dask.config.get("num_workers", None, override_with=num_workers) or cpu_count()
    pool = get_reusable_pool(worker_count)
    nodes = convert_legacy_graph(dict(graph if isinstance(graph, Mapping) else graph.__dask_graph__()))
    with local_callbacks(callbacks) as active_callbacks:
        for start, *_ in active_callbacks:
            if start:
                start(nodes)
        run = GraphRun(pool, worker_count, nodes, flatten([keys]), active_callbacks)
        has_failed = True
        try:
            for _, start_state, *_ in active_callbacks:
                if start_state:
                    start_state(nodes, run.state)
            outputs = await run.compute_outputs()
            has_failed = False
        finally:
            for *_, finish in active_callbacks:
                if finish:
                    finish(nodes, run.state, has_failed)
    return nested_get(keys, outputs)
