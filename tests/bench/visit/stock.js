// The page and its worker boot side by side.

import { wrap } from "/node_modules/comlink/dist/esm/comlink.mjs";
import { loadPyodide } from "/pyodide/pyodide.mjs";

const worker = new Worker("comlink-worker.js", { type: "module" });
const ready = new Promise((resolve) => worker.addEventListener("message", resolve, { once: true }));
const [pyodide] = await Promise.all([loadPyodide(), ready]);
const { increment } = wrap(worker);
globalThis.increment = (value) => increment(value);
await pyodide.runPythonAsync(`
import js
result = await js.increment(1)
js.fetch("/report", method="POST", body=f"[{result}, {js.performance.now()}]")
`);
