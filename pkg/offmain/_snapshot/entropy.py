"""Gives each restored interpreter its own random numbers."""

import gc
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_python_generators: dict[int, random.Random] = {}
"""The generators that an import seeded from the operating system, by `id`."""
_numpy_generators: list[Any] = []


@contextmanager
def track_generators() -> Iterator[None]:
    """Record the generators that are created without a seed. One with a fixed seed must keep its state."""
    original_seed, original_urandom = random.Random.seed, vars(random)["_urandom"]
    entropy_values: set[int] = set()

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None:
            _python_generators[id(self)] = self
        else:
            _python_generators.pop(id(self), None)
        original_seed(self, a, version)

    def read_entropy(size: int) -> bytes:
        """NumPy's `SeedSequence` gets its entropy here, through `secrets.randbits`."""
        data: bytes = original_urandom(size)
        entropy_values.add(int.from_bytes(data))
        return data

    random.Random.seed, vars(random)["_urandom"] = seed, read_entropy  # type: ignore[method-assign]
    try:
        yield
    finally:
        random.Random.seed, vars(random)["_urandom"] = original_seed, original_urandom  # type: ignore[method-assign]
    if entropy_values and (module := sys.modules.get("numpy.random")) is not None:
        generator_types = {*module.BitGenerator.__subclasses__()}
        _numpy_generators.extend(
            value
            for value in gc.get_objects()
            if type(value) in generator_types
            and getattr(value.seed_seq, "entropy", None) in [*entropy_values]
        )


def reseed_generators() -> None:
    random.seed()
    for generator in _python_generators.values():
        generator.seed()
    for bit_generator in _numpy_generators:
        # This also replaces the seed sequence, from which `spawn` derives its streams.
        bit_generator.__setstate__(type(bit_generator)().__getstate__())
    if (tempfile := sys.modules.get("tempfile")) is not None:
        vars(tempfile)["_name_sequence"] = None
