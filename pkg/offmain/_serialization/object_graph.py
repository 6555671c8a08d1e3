"""Traversing one level of an object graph at a time, with little Python code for each object."""

from collections import defaultdict
from itertools import compress
from typing import Any


def group_by_type(values: list[Any], ignored_types: frozenset[type]) -> list[tuple[type, list[Any]]]:
    """Return each type in `values` that is not in `ignored_types`, with its instances."""
    try:
        all_types = set(map(type, values))
    except TypeError:  # A metaclass can make a class unhashable.
        ignored_ids = set(map(id, ignored_types))
        values = [value for value in values if id(type(value)) not in ignored_ids]
    else:
        types = all_types - ignored_types
        if types != all_types:
            values = [*compress(values, map(types.__contains__, map(type, values)))] if types else []
        if len(types) == 1:
            return [(types.pop(), values)]
    groups = defaultdict[int, list[Any]](list)
    for value in values:
        groups[id(type(value))].append(value)
    return [(type(group[0]), group) for group in groups.values()]


def take_unvisited(values: list[Any], visited: dict[int, Any]) -> list[Any]:
    """Return the distinct `values` whose ids are not in `visited`, and add them to it."""
    unvisited = dict(zip(map(id, values), values, strict=True))
    for value_id in unvisited.keys() & visited.keys():
        del unvisited[value_id]
    visited |= unvisited
    return [*unvisited.values()]
