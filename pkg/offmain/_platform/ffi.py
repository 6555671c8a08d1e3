"""Pyodide's foreign function interface, and feature detection."""

import sys
from importlib import import_module
from typing import Any

type Js = Any
"""A JavaScript value."""

IN_PYODIDE = sys.platform == "emscripten"

js: Js = import_module("js") if IN_PYODIDE else None
pyodide_js: Js = import_module("pyodide_js") if IN_PYODIDE else None
bridge: Any = import_module("pyodide.ffi") if IN_PYODIDE else None


def has_workers() -> bool:
    return IN_PYODIDE and hasattr(js, "Worker")


def has_document() -> bool:
    return hasattr(js, "document")


def can_suspend() -> bool:
    """Return True if the engine has JSPI, with which synchronous Python can wait for the event loop."""
    return hasattr(js.WebAssembly, "Suspending")


def can_share_memory() -> bool:
    return getattr(js, "crossOriginIsolated", False) and hasattr(js, "SharedArrayBuffer")


def create_code_runner(source: str, **options: object) -> Any:
    """Return a `pyodide.code.CodeRunner` that has parsed `source`."""
    return import_module("pyodide.code").CodeRunner(source, **options)


def js_object(**fields: object) -> Js:
    return bridge.to_js(fields, create_pyproxies=False)
