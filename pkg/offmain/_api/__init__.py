"""The Python API: thin `asyncio` wrappers of `_jobs`."""
