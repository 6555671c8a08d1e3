// The JavaScript functions that the page's Python calls.

import { watchFiles } from "../file-watcher.js";
import { describeBundledPaths } from "../snapshot/boot-cache.js";
import { acquireWorker } from "../snapshot/spare-worker.js";
import { connect } from "./connection.js";

/** Defines a global, because Python cannot import a module without `eval`, which a strict CSP refuses. */
export function installPageScript() {
  Object.defineProperty(globalThis, "offmainPage", {
    value: { acquireWorker, connect, describeBundledPaths, watchFiles },
    configurable: true,
  });
}
