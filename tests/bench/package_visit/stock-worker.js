import { loadPyodide } from "/pyodide/pyodide.mjs";
import wheelUrls from "./wheels.js";

const source = fetch("tasks.py").then((response) => response.text());
const pyodide = await loadPyodide({ packages: wheelUrls });
postMessage(pyodide.runPython(`${await source}\ncompute()`));
