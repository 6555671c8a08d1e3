"""Running one dask graph on a pool, with intermediate results as shared values that the page never decodes.

The nodes that became ready last run first, so that a result is consumed and freed before more are produced.
They are sent in batches, whose size grows until a worker reports that one reached its time or size limit.
"""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from heapq import heappop, heappush
from math import ceil
from typing import Any

import offmain

from .dask_batch import Batch, Node, decode_result, run_batch, select_results

BATCHES_PER_WORKER = 2
BATCH_GROWTH_FACTOR = 8
MAX_BATCH_SIZE = 512

type Location = tuple[offmain.Shared[Batch], int]
"""A result's batch, and its index in that batch."""
type Priority = tuple[int, int]
"""The negated number of finished nodes when a node became ready, and its depth-first index."""


class GraphRun:
    """`callbacks` are dask's tuples of `(start, start_state, pretask, posttask, finish)`."""

    def __init__(
        self,
        pool: offmain.Pool,
        worker_count: int,
        graph: Mapping[Hashable, Node],
        output_keys: Iterable[Hashable],
        callbacks: Sequence[Sequence[Any]],
    ) -> None:
        self._pool = pool
        self._max_in_flight = BATCHES_PER_WORKER * worker_count
        self._graph = graph
        self._outputs = dict.fromkeys(output_keys)
        self._pretask_callbacks = [callback[2] for callback in callbacks if callback[2]]
        self._posttask_callbacks = [callback[3] for callback in callbacks if callback[3]]
        self._batch_size = 1
        self._in_flight = set[asyncio.Future[None]]()
        self._locations: dict[Hashable, Location] = {}
        self._live_result_counts = Counter[offmain.Shared[Batch]]()

        self._priorities: dict[Hashable, Priority] = {}
        self._dependents = defaultdict[Hashable, list[Hashable]](list)
        self._waiting: dict[Hashable, int] = {}
        """The number of unfinished dependencies of each key that has any."""
        self._ready: list[tuple[Priority, Hashable]] = []
        self._running, self._finished = set[Hashable](), set[Hashable]()
        self._traverse_graph()
        self._unfinished_dependent_counts = {key: len(keys) for key, keys in self._dependents.items()}
        self.state = {
            "waiting": self._waiting,
            "ready": self._ready,
            "running": self._running,
            "finished": self._finished,
        }
        """What dask's progress bars read."""

    async def compute_outputs(self) -> dict[Hashable, Any]:
        try:
            while self._ready or self._in_flight:
                self._dispatch_ready_nodes()
                done, _ = await asyncio.wait(self._in_flight, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    self._in_flight.remove(task)
                    task.result()
        finally:
            for task in self._in_flight:
                if not task.cancel():
                    task.exception()  # Only the first error is raised, and asyncio would log the others.
            for handle in self._live_result_counts:
                handle.release()
        if self._waiting:
            raise RuntimeError(
                f"Cycle detected in the dask graph at or below the key {next(iter(self._waiting))!r}."
            )
        return self._outputs

    def _traverse_graph(self) -> None:
        graph, priorities, dependents = self._graph, self._priorities, self._dependents
        stack = [*reversed(self._outputs)]
        while stack:
            if (key := stack.pop()) in priorities:
                continue
            if key not in graph:
                raise KeyError(f"The key {key!r} is not in the dask graph.")
            priority = priorities[key] = (0, len(priorities))
            if dependencies := graph[key].dependencies:
                self._waiting[key] = len(dependencies)
                stack += dependencies
                for dependency in dependencies:
                    dependents[dependency].append(key)
            else:
                self._ready.append((priority, key))

    def _dispatch_ready_nodes(self) -> None:
        while self._ready and len(self._in_flight) < self._max_in_flight:
            fair_share = ceil(len(self._ready) / (self._max_in_flight - len(self._in_flight)))
            keys = [heappop(self._ready)[1] for _ in range(min(self._batch_size, fair_share))]
            self._running.update(keys)
            for callback in self._pretask_callbacks:
                for key in keys:
                    callback(key, self._graph, self.state)
            self._in_flight.add(asyncio.ensure_future(self._run_batch(keys)))

    async def _run_batch(self, keys: list[Hashable]) -> None:
        nodes = [self._graph[key] for key in keys]
        inputs = {key: self._locations[key] for node in nodes for key in node.dependencies}
        reports: list[offmain.Progress] = []
        handle = await self._pool.options(on_progress=reports.append).share_result(run_batch, nodes, inputs)
        finished_count = int(reports[-1].done)
        finished_keys = keys[:finished_count]
        self._live_result_counts[handle] = finished_count
        is_limit_reached, small_indices = json.loads(reports[-1].message or "")
        if is_limit_reached:
            self._batch_size = finished_count
        else:
            self._batch_size = max(self._batch_size, min(BATCH_GROWTH_FACTOR * len(keys), MAX_BATCH_SIZE))
        needs_values = self._posttask_callbacks or not self._outputs.keys().isdisjoint(finished_keys)
        batch = await handle.get() if needs_values else None
        self._locations |= {key: (handle, index) for index, key in enumerate(finished_keys)}
        if small_keys := [keys[index] for index in small_indices if keys[index] in self._dependents]:
            await self._move_results(handle, small_keys)
        for key in keys[finished_count:]:
            self._running.remove(key)
            heappush(self._ready, (self._priorities[key], key))
        for index, key in enumerate(finished_keys):
            if batch is not None:
                self._publish_result(key, batch[index])
            self._finish_node(key)

    async def _move_results(self, handle: offmain.Shared[Batch], keys: list[Hashable]) -> None:
        """Store the results of `keys` as a new batch, so that `handle` can be freed before them."""
        indices = [self._locations[key][1] for key in keys]
        new_handle = await self._pool.share_result(select_results, handle, indices)
        self._live_result_counts[handle] -= len(keys)
        self._live_result_counts[new_handle] = len(keys)
        self._locations |= {key: (new_handle, index) for index, key in enumerate(keys)}

    def _publish_result(self, key: Hashable, encoded: Any) -> None:
        if key in self._outputs or self._posttask_callbacks:
            result = decode_result(encoded)
            if key in self._outputs:
                self._outputs[key] = result
            for callback in self._posttask_callbacks:
                callback(key, result, self._graph, self.state, None)

    def _finish_node(self, key: Hashable) -> None:
        self._running.remove(key)
        self._finished.add(key)
        for dependency in self._graph[key].dependencies:
            self._unfinished_dependent_counts[dependency] -= 1
            if not self._unfinished_dependent_counts[dependency]:
                self._free_result(dependency)
        if key not in self._dependents:
            self._free_result(key)
            return
        for dependent in self._dependents[key]:
            self._waiting[dependent] -= 1
            if not self._waiting[dependent]:
                del self._waiting[dependent]
                priority = (-len(self._finished), self._priorities[dependent][1])
                self._priorities[dependent] = priority
                heappush(self._ready, (priority, dependent))

    def _free_result(self, key: Hashable) -> None:
        handle, _ = self._locations.pop(key)
        self._live_result_counts[handle] -= 1
        if not self._live_result_counts[handle]:
            del self._live_result_counts[handle]
            handle.release()
