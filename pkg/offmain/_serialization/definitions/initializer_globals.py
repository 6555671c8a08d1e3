"""The globals of `__main__` that a worker's initializer set, which outlive each task."""

from typing import Any


class InitializerGlobals:
    """Each task has its own namespace, so these values are copied in before it runs and out afterwards."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.namespaces: list[dict[str, Any]] = []
        """The initializer's own, whose functions the values may refer to."""

    def copy_into(self, namespaces: list[dict[str, Any]]) -> None:
        for namespace in namespaces:
            namespace.update(self.values)

    def copy_from(self, namespaces: list[dict[str, Any]]) -> None:
        """Adopt the values that a task has assigned."""
        assigned = {
            name: namespace[name]
            for namespace in (*self.namespaces, *namespaces)
            for name, value in self.values.items()
            if namespace.get(name, value) is not value
        }
        if assigned:
            self.values |= assigned
            self.copy_into([*self.namespaces, *namespaces])


initializer_globals = InitializerGlobals()
