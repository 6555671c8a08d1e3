"""Helpers for the tests of the adapters for `concurrent.futures`, `multiprocessing`, joblib and dask."""

import asyncio
import os
import sys
import time
from importlib.util import find_spec

import js
from pyodide.ffi import create_once_callable

import offmain
from support import install_packages


def square(value):
    return value * value


def sleep_and_return(seconds, value=None):
    time.sleep(seconds)
    return value


def get_worker_token(_=None):
    """Return a value that identifies the current worker, or `None` on the page."""
    return vars(sys).setdefault("worker_token", os.urandom(8)) if offmain.in_worker() else None


def call_without_suspension(function):
    """Call `function` synchronously from JavaScript, where no engine can suspend, and return a future."""
    future = asyncio.Future()

    def call():
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    js.setTimeout(create_once_callable(call), 0)
    return future


async def install_libraries():
    """Install joblib and dask. dask pins a cloudpickle older than the bundle's, so it needs `deps=False`."""
    if find_spec("dask") is None:
        await install_packages("joblib", "click", "fsspec", "packaging", "partd", "pyyaml", "toolz")
        await sys.modules["micropip"].install("dask", deps=False)
