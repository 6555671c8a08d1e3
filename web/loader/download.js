// Downloads whose errors and warnings name the URL, which the browser's own do not.

const STALL_WARNING_SECONDS = 10;

/**
 * Resolves `url` against the document, or against the worker's script if this runs in a worker.
 * @param {string | URL} url
 */
export function resolvePageUrl(url) {
  return new URL(url, /** @type {any} */ (globalThis).document?.baseURI ?? location.href);
}

/**
 * @param {URL} url
 * @param {unknown} cause
 */
export function createLoadError(url, cause) {
  const mayBeCors = cause instanceof TypeError && url.origin !== globalThis.origin;
  const hint = mayBeCors ? " Another origin must send the CORS header Access-Control-Allow-Origin." : "";
  return new Error(`could not load ${url} (${getErrorMessage(cause)}).${hint}`, { cause });
}

/**
 * @template T
 * @param {URL} url
 * @param {RequestInit} options
 * @param {(response: Response) => Promise<T>} readBody
 * @returns {Promise<T>}
 */
export async function fetchFile(url, options, readBody) {
  try {
    const response = await fetch(url, options);
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return await readBody(response);
  } catch (cause) {
    throw createLoadError(url, cause);
  }
}

/**
 * @param {URL} url
 * @param {RequestInit} [options]
 * @returns {Promise<Uint8Array>}
 */
export function download(url, options = {}) {
  return fetchFile(url, options, async (response) => new Uint8Array(await response.arrayBuffer()));
}

/**
 * Logs a warning if `promise` is slow. It is not rejected, because a stalled download looks like a slow one.
 * @template T
 * @param {URL[]} urls The files that `promise` waits for.
 * @param {Promise<T>} promise
 * @param {URL[]} [laterUrls] The files that are requested only after `urls` have arrived.
 * @returns {Promise<T>}
 */
export function warnIfStalled(urls, promise, laterUrls = []) {
  const timer = setTimeout(() => {
    const listPending = (/** @type {URL[]} */ candidates) =>
      candidates.filter((url) => performance.getEntriesByName(url.href).length === 0).join(", ");
    const pending = listPending(urls) || listPending(laterUrls) || "Pyodide to start";
    console.warn(`offmain: still waiting after ${STALL_WARNING_SECONDS} s for ${pending}`);
  }, STALL_WARNING_SECONDS * 1000);
  return promise.finally(() => clearTimeout(timer));
}

/**
 * Returns the message of `error`. Emscripten throws objects that have one but are not instances of Error.
 * @param {unknown} error
 * @returns {string}
 */
export function getErrorMessage(error) {
  return String(Object(error).message ?? error);
}
