"""The configuration of the page's own Pyodide and micropip, which its workers reuse."""

import sys
from functools import cache

from .ffi import js, pyodide_js
from .pyodide_internals import get_config
from .scripts import resolve_url


def get_core_count() -> int:
    return int(getattr(js.navigator, "hardwareConcurrency", 2))


@cache
def _serialize_lock_file() -> str:
    text: str = js.JSON.stringify(pyodide_js.lockfile)
    return text


def get_worker_options(index_url: str | None) -> dict[str, str]:
    """Return the options that a worker passes to `loadPyodide`."""
    if index_url is not None:
        return {"indexURL": resolve_url(index_url).removesuffix("/") + "/"}
    config = get_config()
    options = {"indexURL": resolve_url(config.indexURL), "lockFileContents": _serialize_lock_file()}
    options["packageBaseUrl"] = resolve_url(pyodide_js.lockfileBaseUrl or options["indexURL"])
    if stdlib := getattr(config, "stdLibURL", None):
        options["stdLibURL"] = resolve_url(stdlib)
    return options


def get_micropip_index_urls() -> list[str] | None:
    manager = getattr(sys.modules.get("micropip"), "_package_manager_singleton", None)
    return None if manager is None else list(manager.index_urls)
