"""Installs a pool's `packages` in a worker, with micropip.

A worker gets the page's packages as files, so its Pyodide has no record of them and would unpack other
versions over them. micropip's private compatibility layer is subclassed here to prevent that.
"""

import json
import re
from importlib import import_module, invalidate_caches, metadata
from typing import Any
from urllib.parse import urlsplit

from .ffi import Js, bridge, js, pyodide_js

type LockEntries = dict[str, dict[str, Any]]
"""The `packages` table of a lock file, by canonical name."""


async def install_packages(requirements: list[str], index_urls: list[str] | None) -> None:
    """Install `requirements` from Pyodide's distribution and `index_urls`, and keep the page's versions."""
    try:
        import_module("micropip")
    except ModuleNotFoundError:
        await _load_locked_packages(["micropip"], _read_lock()["packages"])
    invalidate_caches()
    lock = _read_lock()
    distribution_entries = await _fetch_distribution_entries(lock)
    entries = distribution_entries | lock["packages"]
    js.Object.assign(pyodide_js.lockfile.packages, js.JSON.parse(json.dumps(entries)))
    page_versions = {
        _canonicalize_name(item.name): item.version for item in metadata.distributions() if item.name
    }
    for name in page_versions.keys() & entries.keys():
        setattr(pyodide_js.loadedPackages, entries[name]["name"], "page")

    loaded_names: list[str] = []
    layer = _create_compatibility_layer(entries, page_versions, loaded_names)
    manager = import_module("micropip.package_manager").PackageManager(layer)
    await manager.install(requirements, index_urls=index_urls)

    # Lock entries have no version bounds. If the page has another version of a dependency than the
    # distribution, micropip compares it with the bounds in the dependent's metadata, and may raise.
    substituted_names = {
        name
        for name, entry in distribution_entries.items()
        if page_versions.get(name, entry["version"]) != entry["version"]
    }
    for name in loaded_names:
        names = substituted_names.intersection(map(_canonicalize_name, entries[name]["depends"]))
        if names and entries[name]["file_name"].endswith(".whl"):
            bounds = [line for line in metadata.requires(name) or () if _parse_project_name(line) in names]
            await manager.install(bounds)


def _create_compatibility_layer(
    entries: LockEntries, page_versions: dict[str, str], loaded_names: list[str]
) -> type:
    base: Any = import_module("micropip._compat").compatibility_layer

    class WorkerCompatibilityLayer(base):  # type: ignore[misc]
        lockfile_packages = entries

        @staticmethod
        async def loadPackage(names: Js) -> None:  # noqa: N802
            loaded_names.extend(await _load_locked_packages([*names], entries))

        @staticmethod
        async def fetch_bytes(url: str, options: dict[str, str]) -> bytes:
            data: bytes = await base.fetch_bytes(url, options)
            if urlsplit(url).path.endswith(".whl") and not data.startswith(b"PK"):
                raise ValueError(f"The response from {url} is not a wheel. Correct the URL in packages.")
            return data

        @staticmethod
        async def install(buffer: Js, file_name: str, *arguments: object) -> None:
            """micropip checks the installed version for a named requirement, but not for a wheel URL."""
            name, version, *_ = file_name.split("-")
            page_version = page_versions.get(_canonicalize_name(name))
            if page_version is None:
                await base.install(buffer, file_name, *arguments)
            elif page_version != version:
                raise ValueError(
                    f"packages contains {file_name}, but the page has {name} {page_version}, and workers "
                    "use the page's versions. Remove it from packages, or install it on the page."
                )

    return WorkerCompatibilityLayer


def _read_lock() -> dict[str, Any]:
    lock: dict[str, Any] = json.loads(js.JSON.stringify(pyodide_js.lockfile))
    return lock


async def _fetch_distribution_entries(lock: dict[str, Any]) -> LockEntries:
    """A bundle's lock file lists only the bundled packages, and refers to a second one for the rest."""
    path = lock.get("tool", {}).get("offmain", {}).get("distribution_lock")
    if path is not None:
        url = _resolve_lock_path(path)
        try:
            response = await import_module("pyodide.http").pyfetch(url)
            response.raise_for_status()
            lock = await response.json()
        except (OSError, ValueError) as error:
            raise OSError(f"Could not load {url} ({error}). Host every file of the bundle.") from error
    entries: LockEntries = lock["packages"]
    return entries


async def _load_locked_packages(names: list[str], entries: LockEntries) -> list[str]:
    """Load `names` and their dependencies, and return those that were not loaded before.

    Pyodide only logs a package that fails to load, without its URL, so this raises for it.
    """

    def is_loaded(name: str) -> bool:
        return hasattr(pyodide_js.loadedPackages, entries[name]["name"])

    pending_names: list[str] = []
    stack = [*names]
    while stack:
        name = _canonicalize_name(stack.pop())
        if name not in pending_names and name in entries and not is_loaded(name):
            pending_names.append(name)
            stack += entries[name]["depends"]
    errors: list[str] = []
    await pyodide_js.loadPackage(
        bridge.to_js(names), messageCallback=lambda _: None, errorCallback=errors.append
    )
    if failed_names := [name for name in pending_names if not is_loaded(name)]:
        urls = ", ".join(_resolve_lock_path(entries[name]["file_name"]) for name in failed_names)
        raise OSError(
            f"Could not load {urls} ({' '.join(errors)}). Each file must be reachable, allowed by CORS "
            "and the Content Security Policy, and match the hash in the lock file. "
            "To host a package yourself, add it with `offmain bundle --with`."
        )
    return pending_names


def _resolve_lock_path(path: str) -> str:
    url: str = js.URL.new(path, pyodide_js.lockfileBaseUrl).href
    return url


def _parse_project_name(requirement: str) -> str:
    return _canonicalize_name(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def _canonicalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
