// The JavaScript side of the benchmarks: the peers.

import { wrap } from "/node_modules/comlink/dist/esm/comlink.mjs";
import { createSuspendableCaller } from "/web/pyodide-internals.js";
import { createSender } from "/web/transport/envelope.js";
import { startSpinWait } from "/web/transport/spin-wait.js";
import { startApiContenders } from "./javascript-api.js";

/** Starts a stock Pyodide in a worker, and resolves once `script` posts its ready message. */
function startWorker(script) {
  const worker = new Worker(script, { type: "module" });
  return new Promise((resolve, reject) => {
    worker.addEventListener("message", () => resolve(worker), { once: true });
    worker.addEventListener("error", (event) => reject(new Error(`${script}: ${event.message}`)));
  });
}

globalThis.peers = {
  async startComlink() {
    const worker = await startWorker("comlink-worker.js");
    // A plain function avoids a property lookup per call, and Pyodide's probing of Comlink's proxy.
    const { increment } = wrap(worker);
    return {
      increment: (value) => increment(value),
      terminate: () => worker.terminate(),
    };
  },
  startApiContenders: async () => startApiContenders(await startWorker("comlink-api-worker.js")),
  startBareWorker: () => startWorker("bare-worker.js"),
  async startTransport(pyodide, onReply) {
    const worker = await startWorker("transport-worker.js");
    const call = createSuspendableCaller(pyodide, reportError);
    worker.onmessage = ({ data }) => call(onReply, [data.body]);
    const request = createSender(worker, "request", 1);
    const post = (body) => {
      request(body);
      startSpinWait();
    };
    return { post, terminate: () => worker.terminate() };
  },
  async startPyScript() {
    const { PyWorker } = await import("/node_modules/@pyscript/core/dist/core.js");
    // Without this URL, the worker would load Pyodide from a CDN.
    const version = `${location.origin}/pyodide/pyodide.mjs`;
    const worker = await PyWorker("pyscript-worker.py", { type: "pyodide", version });
    const { increment } = worker.sync;
    return { increment: (value) => increment(value), terminate: () => worker.terminate() };
  },
};
