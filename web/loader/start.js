// Starts the bundle's Pyodide with its packages installed, or adds offmain to the page's own Pyodide.

import { patchHeapAddresses } from "../pyodide-internals.js";
import { installPageScript } from "../transport/page-script.js";
import { resolvePageUrl } from "./download.js";
import { HOSTING_HINT, readBundle, validateVersion } from "./lock-file.js";
import { startPageInterpreter } from "./page-interpreter.js";

/** @import { PyodideAPI } from "pyodide" */
/** @import { BundledPackage } from "./lock-file.js" */
/** @typedef {{ pyodide: PyodideAPI, workerUrl?: string }} Interpreter */
/** @typedef {{ stage: "runtime" | "packages" | "interpreter", loadedBytes: number }} LoadProgress */
/**
 * The user's code, from which a first visit learns which packages to import into its snapshot.
 * @typedef {object} App
 * @property {{ path: string, bytes: Uint8Array }[]} files Relative to the working directory.
 * @property {string[]} entryPaths The files that run, or are imported, before any other user code.
 * @property {string[]} [imports] Installed modules that are imported before any other user code.
 */

/** One Pyodide for each bundle, shared by all pools and script tags. @type {Map<string, Promise<Interpreter>>} */
const interpreters = new Map();
/** The page's own interpreters that got offmain from a bundle, and its worker URL. @type {WeakMap<object, string>} */
const adoptedWorkerUrls = new WeakMap();

/** @param {string | URL} bundleUrl */
function resolveBundleUrl(bundleUrl = "offmain/") {
  return resolvePageUrl(String(bundleUrl).replace(/\/?$/, "/"));
}

/**
 * Rejects, naming the file, if any part of the bundle fails to load. Only the first call for a bundle
 * uses `onProgress` and `app`.
 * @param {string | URL} [bundleUrl]
 * @param {(progress: LoadProgress) => void} [onProgress]
 * @param {Promise<App>} [app]
 * @returns {Promise<Interpreter>}
 */
export function startPyodide(bundleUrl, onProgress = () => {}, app = undefined) {
  const url = resolveBundleUrl(bundleUrl);
  const starting = interpreters.get(url.href) ?? startBundle(url, onProgress, app);
  interpreters.set(url.href, starting);
  starting.catch(() => interpreters.delete(url.href));
  return starting;
}

/**
 * @param {URL} bundleUrl
 * @param {(progress: LoadProgress) => void} onProgress
 * @param {Promise<App>} [app]
 * @returns {Promise<Interpreter>}
 */
async function startBundle(bundleUrl, onProgress, app) {
  // The caller reports an app that fails to load.
  const optionalApp = Promise.resolve(app).catch(() => undefined);
  const bundle = await readBundle(bundleUrl);
  const pyodide = await startPageInterpreter(bundle, optionalApp, onProgress);
  const workerUrl = bundle.workerUrl.href;
  installPageScript();
  pyodide.registerJsModule("offmain_host", { workerUrl });
  return { pyodide, workerUrl };
}

/**
 * Installs the bundle's wheels, unless the page's Pyodide has offmain already.
 * @param {any} pyodide
 * @param {string | URL} [bundleUrl]
 * @returns {Promise<Interpreter>}
 */
export async function adoptPyodide(pyodide, bundleUrl) {
  const url = resolveBundleUrl(bundleUrl);
  const isInstalled = (/** @type {string} */ name) =>
    pyodide.runPython(`__import__("importlib.util").util.find_spec(${JSON.stringify(name)}) is not None`);
  patchHeapAddresses(pyodide);
  installPageScript();
  if (!isInstalled("offmain")) {
    const { lock, packages, workerUrl } = await readBundle(url);
    const [expected, actual] = [lock, pyodide.lockfile].map(({ info }) =>
      info.python.split(".", 2).join("."),
    );
    if (expected !== actual) {
      const hint = `Load a Pyodide with Python ${expected}, or omit the pyodide option.`;
      throw new Error(`the page's Pyodide has Python ${actual}, but the bundle is for ${expected}. ${hint}`);
    }
    // A shared library has no imports. Pyodide skips it if the page has loaded it.
    const missingPackages = packages.filter(({ imports }) => !imports.length || !imports.every(isInstalled));
    const missingNames = missingPackages.map(({ name }) => name);
    // Only through lock entries does Pyodide check hashes, follow dependencies and install shared libraries.
    for (const { url, depends, ...entry } of missingPackages) {
      const missingDepends = depends.filter((name) => missingNames.includes(name));
      pyodide.lockfile.packages[entry.name] = { ...entry, file_name: url.href, depends: missingDepends };
    }
    await pyodide.loadPackage(missingNames, { messageCallback() {} });
    validateInstalled(pyodide, missingPackages);
    adoptedWorkerUrls.set(pyodide, workerUrl.href);
  }
  const version = pyodide.runPython('__import__("offmain._version")._version.__version__');
  validateVersion(version, "the page's Pyodide");
  // With no bundle, the worker script comes from the installed wheel.
  const entryPointUrl = bundleUrl === undefined ? undefined : new URL("worker.js", url).href;
  return { pyodide, workerUrl: adoptedWorkerUrls.get(pyodide) ?? entryPointUrl };
}

/**
 * Pyodide only logs a wheel that fails to load.
 * @param {PyodideAPI} pyodide
 * @param {BundledPackage[]} packages
 */
function validateInstalled(pyodide, packages) {
  const loadedNames = Object.keys(pyodide.loadedPackages).map((name) => name.replaceAll("_", "-"));
  const missingUrls = packages.filter(({ name }) => !loadedNames.includes(name)).map(({ url }) => url);
  if (missingUrls.length > 0) throw new Error(`could not install ${missingUrls.join(", ")}. ${HOSTING_HINT}`);
}
