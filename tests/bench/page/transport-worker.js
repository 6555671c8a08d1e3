// offmain's envelopes and its way into Python, with no dispatcher behind them.

import { loadPyodide } from "/pyodide/pyodide.mjs";
import { createSuspendableCaller } from "/web/pyodide-internals.js";
import { createSender } from "/web/transport/envelope.js";
import { startSpinWait } from "/web/transport/spin-wait.js";

const pyodide = await loadPyodide();
const increment = pyodide.runPython("lambda post: lambda body: post(str(int(body) + 1))")(
  createSender(self, "response", 1),
);
const call = createSuspendableCaller(pyodide, reportError);
addEventListener("message", ({ data }) => {
  call(increment, [data.body]);
  startSpinWait();
});
postMessage("ready");
