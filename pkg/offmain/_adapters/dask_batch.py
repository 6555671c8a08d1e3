"""Running a batch of dask's graph nodes in a worker, and storing their results."""

import io
import json
import pickle
from collections.abc import Hashable, Mapping, Sequence
from operator import getitem
from time import monotonic
from types import FunctionType, NoneType
from typing import Any, NamedTuple, NoReturn, override

import cloudpickle

import offmain

MAX_BATCH_DURATION = 0.02
MAX_BATCH_BYTES = 2**20
"""A batch starts no more nodes after either limit. Its results are transferred as one shared value."""
MIN_LARGE_RESULT_BYTES = 2**16
SMALL_RESULT_RATIO = 1 / 8
"""A result below this fraction of a large one in its batch is stored separately, so as not to retain it."""

_UNENCODED_TYPES = frozenset({NoneType, bool, int, float})

type Node = Any
"""A dask `GraphNode`. Calling it with the values of its `dependencies` computes it."""
type Batch = Sequence[Any]
"""The encoded results of the nodes that ran."""


class _Encoded(NamedTuple):
    """A pickled result. A shared value is read-only, but each node that decodes this gets a writable copy."""

    data: bytes
    definitions: tuple[Any, ...]
    """The classes and functions that it refers to. offmain serializes these, and so keeps their identity."""


def _get_definition(_index: int) -> NoReturn:
    raise pickle.UnpicklingError("Only decode_result() can load this pickle.")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    definitions: list[Any]

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, type | FunctionType) or value is _get_definition:
            return NotImplemented
        self.definitions.append(value)
        return _get_definition, (len(self.definitions) - 1,)


class _Unpickler(pickle.Unpickler):
    definitions: Sequence[Any]

    @override
    def find_class(self, module_name: str, name: str, /) -> Any:
        value = super().find_class(module_name, name)
        return self.definitions.__getitem__ if value is _get_definition else value


def _encode_result(result: object) -> _Encoded:
    pickler = _Pickler(file := io.BytesIO())
    pickler.definitions = []
    pickler.dump(result)
    return _Encoded(file.getvalue(), tuple(pickler.definitions))


def decode_result(encoded: Any) -> Any:
    if type(encoded) is not _Encoded:
        return encoded
    unpickler = _Unpickler(io.BytesIO(encoded.data))
    unpickler.definitions = encoded.definitions
    return unpickler.load()


def run_batch(nodes: Sequence[Node], inputs: Mapping[Hashable, tuple[Batch, int]]) -> Batch:
    """Run `nodes` until a limit is reached. `inputs` has the batch and index of each dependency's result.

    The page does not decode the returned batch, so the number of nodes that ran is reported as progress. The
    message is a JSON array: whether a limit was reached, and the indices of the results to store separately.
    """
    results, size, deadline, is_limit_reached = [], 0, monotonic() + MAX_BATCH_DURATION, False
    for node in nodes:
        result = node({key: decode_result(getitem(*inputs[key])) for key in node.dependencies})
        if type(result) not in _UNENCODED_TYPES:
            result = _encode_result(result)
            size += len(result.data)
        results.append(result)
        if is_limit_reached := size > MAX_BATCH_BYTES or monotonic() > deadline:
            break
    offmain.progress(len(results), len(nodes), json.dumps([is_limit_reached, _find_small_results(results)]))
    return tuple(results)


def _find_small_results(batch: Batch) -> list[int]:
    sizes = [len(result.data) if type(result) is _Encoded else 0 for result in batch]
    if (max_size := max(sizes)) < MIN_LARGE_RESULT_BYTES:
        return []
    return [index for index, size in enumerate(sizes) if size < max_size * SMALL_RESULT_RATIO]


def select_results(batch: Batch, indices: Sequence[int]) -> Batch:
    return tuple(batch[index] for index in indices)
