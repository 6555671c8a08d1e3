import { loadPyodide } from "/pyodide/pyodide.mjs";

export const pyodide = await loadPyodide();
/** A Python function in a stock Pyodide, looked up once. */
export const increment = pyodide.runPython("lambda value: value + 1");
