// Loads Pyodide and the pool's sources, and opens a pool on them.

import { getErrorMessage } from "../loader/download.js";
import { adoptPyodide, startPyodide } from "../loader/start.js";
import { discardSpareWorker } from "../snapshot/spare-worker.js";
import { Channel } from "./channel.js";
import { createError, createTypeError } from "./errors.js";
import { getProgressFeed } from "./load-progress.js";
import { encodeOptions, isolateCallback, requireOptionsObject } from "./options.js";
import { Pool } from "./pool.js";
import { describeApp, loadSources, parseFiles, parseModules } from "./sources.js";
import { encodeCall, Target } from "./target.js";
import { parseCall } from "./view.js";

/** @import { LoadProgress, PoolOptions } from "../offmain.js" */

/** How long the spare worker of an aborted call waits for another call, such as StrictMode's second one. */
const ABORTED_SPARE_TIMEOUT_MS = 500;
const NO_BROWSER_MESSAGE =
  "createPool() needs a browser, and this environment has no Web Workers. " +
  "Call it only on the client, and run its tests in a browser, as with Vitest's browser mode.";

/** @param {PoolOptions} options */
export async function createPool(options) {
  if (typeof Worker === "undefined") throw createError({ code: "BOOT_FAILED", message: NO_BROWSER_MESSAGE });
  const { modules, files, initializer, pyodide, bundleUrl, signal, onLoadProgress, ...poolOptions } =
    requireOptionsObject(options);
  const [moduleSources, fileSources] = [parseModules(modules), parseFiles(files)];
  if (moduleSources.size === 0 && !poolOptions.imports?.length) {
    throw new TypeError('createPool() needs modules or imports, as in { modules: ["tasks.py"] }.');
  }
  if (pyodide !== undefined && typeof pyodide?.pyimport !== "function") {
    throw createTypeError("pyodide", "the result of loadPyodide()", pyodide);
  }
  if (onLoadProgress !== undefined && typeof onLoadProgress !== "function") {
    throw createTypeError("onLoadProgress", "a function", onLoadProgress);
  }
  encodeOptions({ ...poolOptions, signal }); // Invalid callbacks are reported before any download.
  const initializerCall = initializer === undefined ? undefined : encodeCall(parseCall(initializer, {}));
  const reportProgress = isolateCallback((/** @type {LoadProgress} */ progress) => {
    if (!signal?.aborted) onLoadProgress?.(progress);
  });

  const progressFeed = getProgressFeed(bundleUrl);

  const [[moduleEntries, fileEntries], runtime] = await runUnlessAborted(signal, async () => {
    try {
      const loadingSources = Promise.all([loadSources(moduleSources), loadSources(fileSources)]);
      const app = loadingSources
        .catch(() => [[], []])
        .then((entries) => describeApp(entries, poolOptions.imports));
      const starting = pyodide
        ? adoptPyodide(pyodide, bundleUrl)
        : startPyodide(bundleUrl, progressFeed.publish, app);
      const loaded = await progressFeed.subscribeDuring(
        reportProgress,
        Promise.all([loadingSources, starting]),
      );
      if (signal?.aborted) setTimeout(discardSpareWorker, ABORTED_SPARE_TIMEOUT_MS, loaded[1].workerUrl);
      return loaded;
    } catch (cause) {
      const message = `The pool could not start: ${getErrorMessage(cause)}`;
      throw createError({ code: "BOOT_FAILED", retryable: true, message }, cause);
    }
  });
  const { text: optionsText, objects } = encodeOptions({
    ...poolOptions,
    workerUrl: poolOptions.workerUrl ?? runtime.workerUrl,
  });
  const sources = { modules: moduleEntries, files: fileEntries, initializer: initializerCall };
  reportProgress({ ...progressFeed.latest, stage: "modules" });
  const pool = await runUnlessAborted(signal, () =>
    openPool(runtime.pyodide, [optionsText, objects, sources], signal),
  );
  reportProgress({ ...progressFeed.latest, stage: "ready" });
  return pool;
}

/**
 * @param {any} pyodide
 * @param {unknown[]} poolArguments For `open_pool` of `_js_api/pool.py`.
 * @param {AbortSignal | undefined} signal Closes the pool.
 */
async function openPool(pyodide, poolArguments, signal) {
  const channel = new Channel();
  const openPythonPool = pyodide.pyimport("offmain._js_api.pool.open_pool");
  /** @type {any} */
  let handle;
  function abort() {
    channel.listener.poolAbortReason = signal?.reason;
    channel.request((requestId) => handle.abort(requestId, getErrorMessage(signal?.reason)));
  }
  const removeListener = () => signal?.removeEventListener("abort", abort);
  try {
    signal?.addEventListener("abort", abort, { once: true });
    const callableTypes = await channel.request((requestId) => {
      handle = openPythonPool(requestId, channel.listener, ...poolArguments);
      return handle;
    });
    return new Pool(new Target(channel, handle, callableTypes), removeListener);
  } catch (error) {
    removeListener();
    throw error;
  } finally {
    openPythonPool.destroy();
  }
}

/**
 * Settles as `start()` does, or rejects with `ABORTED` as soon as `signal` is aborted.
 * @template Result
 * @param {AbortSignal | undefined} signal
 * @param {() => Promise<Result>} start
 * @returns {Promise<Result>}
 */
function runUnlessAborted(signal, start) {
  return new Promise((resolve, reject) => {
    function rejectAsAborted() {
      const message = `The signal of createPool() was aborted: ${getErrorMessage(signal?.reason)}`;
      reject(createError({ name: "AbortError", code: "ABORTED", message }, signal?.reason));
    }
    if (signal?.aborted) return rejectAsAborted();
    signal?.addEventListener("abort", rejectAsAborted);
    start()
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", rejectAsAborted));
  });
}
