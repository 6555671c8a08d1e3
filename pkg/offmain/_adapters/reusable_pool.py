"""The pools behind joblib and dask, whose callers hold no pool of their own."""

from functools import lru_cache

import offmain

from .runner import create_pool


@lru_cache(maxsize=4)
def get_reusable_pool(worker_count: int) -> offmain.Pool:
    """Workers stay warm between calls. An evicted pool closes once its tasks have ended."""
    return create_pool(worker_count)
