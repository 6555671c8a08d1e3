"""Creates the lock files of a bundle."""

import json
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from attrs import evolve
from pyodide_lock import PackageSpec, PyodideLockSpec


def serialize_lock(template: PyodideLockSpec, specs: Iterable[PackageSpec], **offmain_fields: str) -> bytes:
    """Return a lock file with `template`'s platform, `specs` as packages, and `tool.offmain` fields."""
    packages = {spec.name: spec for spec in specs}
    lock = evolve(template, packages=packages, tool={"offmain": offmain_fields} if offmain_fields else {})
    return json.dumps(lock.to_dict(), separators=(",", ":"), sort_keys=True).encode()


def restrict_dependencies(specs: list[PackageSpec]) -> list[PackageSpec]:
    """Return `specs` with `depends` limited to their own names, and with one edge of each cycle removed.

    Pyodide installs a package only after its dependencies, so it waits forever on a cycle.
    """
    names = {spec.name for spec in specs}
    graph = {spec.name: sorted(names.intersection(spec.depends)) for spec in specs}
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            dependency, dependent, *_ = error.args[1]
            graph[dependent].remove(dependency)
        else:
            return [evolve(spec, depends=graph[spec.name]) for spec in specs]
