"""Observing the execution of modules that are imported from files."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader, SourcelessFileLoader
from types import ModuleType
from typing import Any, NamedTuple


class _Observer(NamedTuple):
    accepts_path: Callable[[str], bool]
    observe: Callable[[ModuleType], AbstractContextManager[object]]


_observers: list[_Observer] = []


def add_import_observer(
    accepts_path: Callable[[str], bool], observe: Callable[[ModuleType], AbstractContextManager[object]]
) -> None:
    """Execute each module whose file satisfies `accepts_path` inside the context `observe(module)`."""
    if not _observers:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    _observers.append(_Observer(accepts_path, observe))


class _ObservedLoader:
    path: str

    def exec_module(self, module: ModuleType) -> None:
        with ExitStack() as stack:
            for observer in _observers:
                if observer.accepts_path(self.path):
                    stack.enter_context(observer.observe(module))
            super().exec_module(module)  # type: ignore[misc]


_LOADERS: dict[type, Any] = {
    base: type(base.__name__, (_ObservedLoader, base), {})
    for base in (SourceFileLoader, SourcelessFileLoader)
}


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is not None and spec.origin is not None and type(spec.loader) in _LOADERS:
            origin = spec.origin
            if any(observer.accepts_path(origin) for observer in _observers):
                spec.loader = _LOADERS[type(spec.loader)](name, origin)
        return spec
