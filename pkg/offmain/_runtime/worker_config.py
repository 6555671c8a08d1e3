"""The configuration with which each worker of a pool starts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from offmain._platform import page_pyodide, scripts
from offmain._platform.ffi import has_workers
from offmain._platform.requirement_urls import resolve_requirement_url
from offmain._serialization.encoder import encode_initializer
from offmain._serialization.packet import Packet
from offmain._serialization.reducers.functions import GlobalName

MAX_DEFAULT_WORKER_COUNT = 8


def require_browser() -> None:
    if not has_workers():
        raise RuntimeError(
            "offmain.Pool needs a browser: it runs in Pyodide and starts Web Workers. "
            "Elsewhere, call your task functions directly."
        )


def get_default_worker_count() -> int:
    return min(page_pyodide.get_core_count(), MAX_DEFAULT_WORKER_COUNT)


@dataclass(frozen=True, slots=True)
class WorkerConfig:
    script_url: str
    pyodide_options: dict[str, str]
    concurrency: int
    packages: list[str]
    preload: list[str]
    initializer: Packet | None
    assigned_globals: frozenset[GlobalName]
    """The globals that the initializer assigns."""
    pool_id: int = field(default_factory=count().__next__)
    """Workers with the same value share one installation of `packages`."""


def create_worker_config(
    *,
    worker_url: str | None,
    index_url: str | None,
    concurrency: int,
    packages: list[str],
    preload: list[str],
    initializer: Callable[..., object] | None,
    initargs: tuple[object, ...],
) -> WorkerConfig:
    packet, assigned_globals = (
        (None, frozenset[GlobalName]()) if initializer is None else encode_initializer(initializer, initargs)
    )
    return WorkerConfig(
        script_url=scripts.get_worker_script_url(worker_url),
        pyodide_options=page_pyodide.get_worker_options(index_url),
        concurrency=concurrency,
        packages=[resolve_requirement_url(requirement) for requirement in packages],
        preload=preload,
        initializer=packet,
        assigned_globals=assigned_globals,
    )
