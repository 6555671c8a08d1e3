"""Independent random streams for the generators that tasks reach through globals and closures.

The page numbers the tasks that use a generator while its state is unchanged. Task 0 gets that state. Every
other task and map item gets a child stream, seeded from the state, the task's number and the item's index.
"""

import copy
import hashlib
import random
import struct
import sys
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

from .identity import ObjectTable

GLOBAL_GENERATORS = {"random": "_inst", "numpy.random.mtrand": "_rand"}
"""The name of the generator behind each module's functions, such as `random.random`."""

_counters = ObjectTable[tuple[bytes, Iterator[int]]]()


class GeneratorState(NamedTuple):
    generator: Any
    state: Any
    digest: bytes


def is_generator_type(cls: type) -> bool:
    if issubclass(cls, random.Random):
        return not issubclass(cls, random.SystemRandom)
    numpy_random = sys.modules.get("numpy.random.mtrand") and sys.modules["numpy.random"]
    return any(
        issubclass(cls, getattr(numpy_random, name, ()))
        for name in ("BitGenerator", "Generator", "RandomState")
    )


def get_global_generator(module_name: str) -> Any:
    return getattr(sys.modules.get(module_name), GLOBAL_GENERATORS[module_name], None)


def capture_states(generators: Iterable[Any]) -> list[GeneratorState]:
    """Return the state of each independent source among `generators`."""
    generators = [*generators]
    # A `Generator` has no state but its bit generator's, and `RandomState.seed` requires MT19937.
    legacy_sources = {
        id(source): generator
        for generator in generators
        if hasattr(generator, "set_state") and type(source := generator._bit_generator).__name__ == "MT19937"
    }
    sources = [
        generator
        for generator in generators
        if id(generator) not in legacy_sources
        and (not hasattr(generator, "_bit_generator") or id(generator._bit_generator) in legacy_sources)
        if not hasattr(generator, "bit_generator")
    ]
    return [*map(_capture_state, sources)]


def is_marked(generator: Any) -> bool:
    """Return False if the generator has been seeded since `_mark` was last called with it."""
    if isinstance(generator, random.Random):
        return vars(generator).get("gauss_next", 0) is not None
    return not hasattr(generator, "set_state") or repr(generator.get_state(legacy=False)["gauss"]) != "0.0"


def _mark(generator: Any) -> None:
    """Seeding again with the same seed must restart the numbering, although it gives the same state.

    Seeding resets the cached Gaussian variate, so the marker is another encoding of "no cached variate".
    """
    if isinstance(generator, random.Random):
        type.__setattr__(random.Random, "gauss_next", None)
        del vars(generator)["gauss_next"]
    else:
        generator.set_state(generator.get_state(legacy=False) | {"gauss": -0.0})


def _capture_state(generator: Any) -> GeneratorState:
    if not is_marked(generator):
        _mark(generator)
        _counters.remove(id(generator))
    if isinstance(generator, random.Random):
        state: Any = generator.getstate()
        position = state
    else:
        state = copy.deepcopy(generator.__getstate__())
        # A bit generator's state includes its seed sequence, which counts the children that it has spawned.
        position = state if isinstance(state, dict) else state[0] | getattr(state[1], "state", {})
    return GeneratorState(
        generator, state, hashlib.blake2b(repr(_convert_to_builtins(position)).encode()).digest()
    )


def _convert_to_builtins(state: Any) -> object:
    if isinstance(state, dict):
        return {name: _convert_to_builtins(value) for name, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def allocate_streams(states: list[GeneratorState]) -> tuple[int, ...]:
    """Return the next task number for each generator. It restarts at 0 when the state has changed."""
    numbers = []
    for generator, _, digest in states:
        if (counter := _counters.values.get(id(generator))) is None or counter[0] != digest:
            _counters.set(generator, counter := (digest, count()))
        numbers.append(next(counter[1]))
    return tuple(numbers)


def seed_generators(states: list[GeneratorState], task_numbers: tuple[int, ...], item_index: int) -> None:
    for (generator, state, digest), task_number in zip(states, task_numbers, strict=True):
        is_standard = isinstance(generator, random.Random)
        if task_number == item_index == 0:
            generator.setstate(state) if is_standard else generator.__setstate__(copy.deepcopy(state))
            continue
        seed = hashlib.blake2b(
            struct.pack("<2Q", task_number, item_index), key=digest, digest_size=32
        ).digest()
        if is_standard:
            generator.seed(int.from_bytes(seed))
        elif hasattr(generator, "set_state"):
            generator.seed(struct.unpack("<8I", seed))
        else:
            generator.__init__(int.from_bytes(seed))  # This also replaces the sequence that `spawn` uses.
