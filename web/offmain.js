// The JavaScript API, and the loader:
// <script type="module" src="offmain/offmain.js" data-main="app.py"></script>

import { createPool as createPoolFromBundle } from "./api/create-pool.js";
import { reportFailure } from "./loader/report-failure.js";
import { runMain } from "./loader/run-main.js";

export { kwargs, OffmainError } from "./api.js";

const OWN_URL = import.meta.url;
/** Undefined if a bundler copied this code away from the bundle. Vite's dev server does so into deps/. */
const OWN_BUNDLE_URL = /(?<!\/deps)\/offmain\.js($|[?#])/.test(OWN_URL) ? new URL(".", OWN_URL) : undefined;

/** @type {typeof createPoolFromBundle} */
export function createPool(options) {
  return createPoolFromBundle({ ...options, bundleUrl: options?.bundleUrl ?? OWN_BUNDLE_URL });
}

/**
 * A module has no `document.currentScript`, and after a redirect its URL is not its tag's `src`.
 * @returns {HTMLScriptElement[]}
 */
function findLoaderTags() {
  return [...(globalThis.document?.scripts ?? [])].filter(
    ({ dataset, src }) => "main" in dataset && (src === OWN_URL || /\/offmain\.js($|[?#])/.test(src)),
  );
}

for (const tag of findLoaderTags()) {
  runMain(tag, OWN_BUNDLE_URL).catch((error) => reportFailure(tag, error));
}
