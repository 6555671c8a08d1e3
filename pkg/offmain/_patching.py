"""`patch_all`, and the import hook that patches each library only once something imports it."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PATCHED_MODULES = (
    "multiprocessing",
    "multiprocessing.pool",
    "concurrent.futures.process",
    "joblib",
    "dask",
    "tqdm.std",
)


def patch_all() -> None:
    """Make `concurrent.futures`, `multiprocessing`, joblib and dask run on Web Workers.

    It imports none of them, and does nothing outside Pyodide.
    """
    if sys.platform == "emscripten":
        _apply_patch("os")
        install_import_patches()


def install_import_patches() -> None:
    """Patch the modules that have been imported, and the others when they are."""
    if _PatchingFinder not in sys.meta_path:
        sys.meta_path.insert(0, _PatchingFinder)
        for name in _PATCHED_MODULES:
            if name in sys.modules:
                _apply_patch(name)


def _apply_patch(module_name: str) -> None:
    import_module("offmain._adapters.patches").PATCHES[module_name](sys.modules[module_name])


class _PatchingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _apply_patch(module.__name__)


class _PatchingFinder:
    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "multiprocessing.shared_memory":
            raise ImportError(import_module("offmain._adapters.errors").describe_unsupported("shared_memory"))
        if name not in _PATCHED_MODULES:
            return None
        for finder in sys.meta_path:
            if finder is not cls and (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = spec.loader and _PatchingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None
