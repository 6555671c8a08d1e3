// Times a worker's termination. In WebKit, it can crash the page while the worker loads or instantiates Pyodide.

import { IS_WEBKIT } from "../engine.js";

/** The timeout for a worker to finish starting its interpreter in WebKit. */
const MAX_TERMINATION_DELAY_MS = 3000;

/**
 * Calls `terminate` at once, or for a starting worker in WebKit after MAX_TERMINATION_DELAY_MS.
 * @param {() => void} terminate
 * @param {boolean} isStarting
 * @returns {(() => void) | undefined} If the call is delayed, a function that makes it earlier.
 */
export function scheduleTermination(terminate, isStarting) {
  if (!(IS_WEBKIT && isStarting)) {
    terminate();
    return undefined;
  }
  const timer = setTimeout(terminateNow, MAX_TERMINATION_DELAY_MS);
  function terminateNow() {
    clearTimeout(timer);
    terminate();
  }
  return terminateNow;
}
