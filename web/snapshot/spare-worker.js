// A worker that restores the page's snapshot while the page does, so that the first pool need not wait.

import { startWorker } from "../transport/start-worker.js";
import { scheduleTermination } from "../transport/termination.js";

/** @import { Runtime, RuntimeOptions } from "../loader/runtime.js" */
/** @typedef {{ options: RuntimeOptions, runtime: Runtime }} SpareSetup The worker's first message. */
/** @typedef {{ wheels: Blob, snapshot: import("./snapshot.js").Snapshot }} SpareSource Its second message. */

/** After this long without a pool, the spare worker is terminated to free its memory. */
const SPARE_TIMEOUT_MS = 10_000;

/** By script URL. @type {Map<string, Worker>} */
const spareWorkers = new Map();

/**
 * Starts a worker that instantiates Pyodide while `source` is pending. Failures are left to a pool's own
 * worker to report.
 * @param {string} url
 * @param {SpareSetup} spareSetup
 * @param {Promise<SpareSource>} source
 */
export async function startSpareWorker(url, spareSetup, source) {
  let hasFailed = false;
  const worker = startWorker(url);
  worker.onerror = (event) => {
    event.preventDefault();
    hasFailed = true;
    if (spareWorkers.get(url) === worker) discardSpareWorker(url);
  };
  worker.postMessage({ spareSetup });
  const message = await source.catch(() => undefined);
  if (!message || hasFailed || spareWorkers.has(url)) {
    scheduleTermination(() => worker.terminate(), true);
    return;
  }
  worker.postMessage(message);
  spareWorkers.set(url, worker);
  setTimeout(discardSpareWorker, SPARE_TIMEOUT_MS, url, false);
}

/**
 * Terminates the spare worker for `url`, unless a pool has acquired it.
 * @param {string} url
 * @param {boolean} mayBeStarting
 */
export function discardSpareWorker(url, mayBeStarting = true) {
  const worker = spareWorkers.get(url);
  if (worker) scheduleTermination(() => worker.terminate(), mayBeStarting);
  spareWorkers.delete(url);
}

/**
 * Returns the spare worker for `url` if there is one, or else a new worker.
 * @param {string} url
 */
export function acquireWorker(url) {
  const worker = spareWorkers.get(url) ?? startWorker(url);
  spareWorkers.delete(url);
  return worker;
}
