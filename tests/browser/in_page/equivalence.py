"""Comparing a program's task in a worker with the same call on the page."""

import inspect
import linecache
import sys
import textwrap
from contextlib import contextmanager
from types import ModuleType


@contextmanager
def run_as_main(source, filename="<program>"):
    """Execute `source` in a new `__main__` module, and yield its globals."""
    source, original = textwrap.dedent(source), sys.modules["__main__"]
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    sys.modules["__main__"] = module = ModuleType("__main__")
    try:
        exec(compile(source, filename, "exec"), vars(module))
        yield vars(module)
    finally:
        sys.modules["__main__"] = original


async def assert_equivalent(pool, source):
    """`source` defines `task`, and may define `ARGS` and `change`, which the page calls between submits.

    The direct call comes last, because it may change the program's state.
    """
    with run_as_main(source) as program:
        task, args = program["task"], program.get("ARGS", ())
        if "change" in program:
            await pool.run(task, *args)
            program["change"]()
        results = [await pool.run(task, *args) for _ in range(3)]
        results += await pool.map(lambda _: task(*args), range(3), chunksize=3)
        expected = task(*args)
        expected = await expected if inspect.isawaitable(expected) else expected
        assert results == [expected] * 6, f"{results} differ from {expected}"
