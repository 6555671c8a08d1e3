"""The only code that uses JavaScript or Pyodide. It can be imported on CPython, but not used there."""
