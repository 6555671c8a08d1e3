// Reads a bundle's manifest, which is the lock file of its Pyodide.

import { download, getErrorMessage, warnIfStalled } from "./download.js";

/** @import { Lockfile } from "pyodide" */
/** @typedef {Lockfile["packages"][string] & { url: URL }} BundledPackage */
/**
 * @typedef {object} Bundle
 * @property {Lockfile} lock
 * @property {URL} packageBaseUrl
 * @property {URL} runtimeUrl
 * @property {URL} workerUrl
 * @property {BundledPackage[]} packages All but micropip, which is loaded only for an app that imports it.
 */

const VERSION = "0.2.0";
export const HOSTING_HINT = 'Host every file that "offmain bundle" wrote, unchanged.';

/**
 * @param {string | undefined} version
 * @param {string | URL} source Where `version` was found.
 */
export function validateVersion(version, source) {
  if (version === VERSION) return;
  const found = version === undefined ? "no offmain" : `offmain ${version}`;
  throw new Error(
    `${source} has ${found}, but this script is from ${VERSION}. Reload the page, or use one version for both.`,
  );
}

/**
 * @param {URL} bundleUrl
 * @returns {Promise<Bundle>}
 */
export async function readBundle(bundleUrl) {
  const packageBaseUrl = new URL("pyodide/", bundleUrl);
  const url = new URL("pyodide-lock.json", packageBaseUrl);
  const hint = `${HOSTING_HINT} If that directory is elsewhere, pass its URL as createPool({ bundleUrl }).`;
  const bytes = await warnIfStalled([url], download(url, { cache: "no-cache" })).catch((cause) => {
    throw new Error(`${getErrorMessage(cause)} ${hint}`, { cause });
  });
  let lock;
  try {
    lock = JSON.parse(new TextDecoder().decode(bytes));
  } catch (cause) {
    throw new Error(`${url} is not JSON (${getErrorMessage(cause)}). ${hint}`, { cause });
  }
  const version = lock.packages?.offmain?.version;
  if (version !== undefined && version !== VERSION) {
    // This script may be a stale copy from the HTTP cache, which a page reload alone does not revalidate.
    await download(new URL("offmain.js", bundleUrl), { cache: "reload" }).catch(() => {});
  }
  validateVersion(version, url);
  const { runtime, worker } = lock.tool.offmain;
  return {
    lock,
    packageBaseUrl,
    runtimeUrl: new URL(runtime, packageBaseUrl),
    workerUrl: new URL(worker, packageBaseUrl),
    packages: Object.values(lock.packages)
      .filter(({ name }) => name !== "micropip")
      .map((entry) => ({ ...entry, url: new URL(entry.file_name, packageBaseUrl) })),
  };
}
