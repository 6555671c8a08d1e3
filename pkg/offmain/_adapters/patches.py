"""What `patch_all` changes in each module.

A patch runs at the end of its module's import, which an adapter's own import may have caused. So it refers
to that adapter lazily.
"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from typing import Any

from .browser import cpu_count
from .errors import FACTORY_ALTERNATIVES, UnsupportedError, create_unsupported_function

_CONTEXT_KINDS = ("Default", "Fork", "ForkServer", "Spawn")


def _create_lazy_function(module_name: str, name: str) -> Callable[..., Any]:
    def import_and_call(*args: Any, **kwargs: Any) -> Any:
        function = getattr(import_module(module_name), name)
        return function(*args, **kwargs)

    return import_and_call


def _replace_class(module: Any, name: str, replacement: type) -> None:
    """Also redirect the original class, which a program may have imported before calling `patch_all`."""
    original = getattr(module, name)

    def create_instance(cls: type, /, *args: Any, **kwargs: Any) -> object:
        if cls is not original:
            raise UnsupportedError(
                f"{cls.__qualname__} derives from the unpatched {name}. "
                "Call offmain.patch_all() before importing its base class."
            )
        return replacement(*args, **kwargs)

    original.__new__ = create_instance
    setattr(module, name, replacement)


def _patch_os(os: Any) -> None:
    os.cpu_count = os.process_cpu_count = cpu_count


def _patch_multiprocessing(multiprocessing: Any) -> None:
    base_process = multiprocessing.process.BaseProcess
    base_process.start = create_unsupported_function("Process")
    functions: dict[str, Any] = {name: create_unsupported_function(name) for name in FACTORY_ALTERNATIVES}
    functions |= {"Pool": _create_lazy_function("offmain.multiprocessing", "Pool"), "cpu_count": cpu_count}
    # marimo assigns its own versions, which run in one interpreter, to the package and to each context.
    for name, function in (functions | {"Process": base_process}).items():
        setattr(multiprocessing, name, function)
        for kind in _CONTEXT_KINDS:
            setattr(getattr(multiprocessing.context, f"{kind}Context"), name, staticmethod(function))


def _patch_multiprocessing_pool(pool: Any) -> None:
    from offmain.multiprocessing import AsyncResult, Pool

    pool.ThreadPool.__new__ = create_unsupported_function("pool.ThreadPool")
    _replace_class(pool, "Pool", Pool)
    pool.AsyncResult = pool.ApplyResult = AsyncResult


def _patch_futures_process(process: Any) -> None:
    from offmain.futures import ProcessPoolExecutor

    _replace_class(process, "ProcessPoolExecutor", ProcessPoolExecutor)
    vars(sys.modules["concurrent.futures"])["ProcessPoolExecutor"] = ProcessPoolExecutor


def _patch_joblib(joblib: Any) -> None:
    create_backend = _create_lazy_function("offmain.joblib", "OffmainBackend")
    for name in ("loky", "multiprocessing", "offmain"):
        joblib.register_parallel_backend(name, create_backend, make_default=True)
    joblib.cpu_count = joblib.parallel.cpu_count = lambda only_physical_cores=False: cpu_count()


def _patch_dask(dask: Any) -> None:
    names = ("offmain", "processes", "multiprocessing", "threads", "threading")
    dask.base.named_schedulers |= dict.fromkeys(names, _create_lazy_function("offmain.dask", "get"))
    if dask.config.get("scheduler", None) is None:
        dask.config.set(scheduler="offmain")


class _OutputLock(nullcontext[None]):
    """Workers send their output to the page, which orders it, so writing it needs no lock."""

    def acquire(self) -> None: ...

    def release(self) -> None: ...


def _patch_tqdm(std: Any) -> None:
    """`process_map` fails unless this lock exists and can be pickled."""
    std.TqdmDefaultWriteLock.mp_lock = _OutputLock()


PATCHES: dict[str, Callable[[Any], None]] = {
    "os": _patch_os,
    "multiprocessing": _patch_multiprocessing,
    "multiprocessing.pool": _patch_multiprocessing_pool,
    "concurrent.futures.process": _patch_futures_process,
    "joblib": _patch_joblib,
    "dask": _patch_dask,
    "tqdm.std": _patch_tqdm,
}
