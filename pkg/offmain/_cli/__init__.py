"""The `offmain bundle` and `offmain serve` commands. They run on CPython, never in a browser."""
