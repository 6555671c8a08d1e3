// Validates and downloads the `modules` and `files` of a pool.

import { fetchFile, resolvePageUrl, warnIfStalled } from "../loader/download.js";
import { createTypeError } from "./errors.js";

/** @typedef {Map<string, URL | Blob>} Sources */

const IDENTIFIER = /^[\p{XID_Start}_]\p{XID_Continue}*$/u;

/**
 * @param {string} name
 * @param {unknown} value
 */
function parseUrl(name, value) {
  if (typeof value !== "string" && !(value instanceof URL)) throw createTypeError(name, "a URL", value);
  return resolvePageUrl(value);
}

/**
 * @param {unknown} modules
 * @returns {Sources} By module name.
 */
export function parseModules(modules = []) {
  if (typeof modules !== "object" || modules === null) {
    throw createTypeError("modules", 'an array of URLs, such as ["tasks.py"]', modules);
  }
  const urls = new Map();
  for (const [key, value] of Object.entries(modules)) {
    const url = parseUrl("Each of modules", value);
    const encodedStem = url.pathname.replace(/^.*\/|\.py$/g, "");
    const name = Array.isArray(modules) ? new URLSearchParams(`stem=${encodedStem}`).get("stem") : key;
    if (!IDENTIFIER.test(name ?? "") || urls.has(name)) {
      const problem = urls.has(name) ? "is taken by another module" : "is not a Python identifier";
      throw new TypeError(
        `The module name "${name}" ${problem}. Name it, as in { modules: { tasks: url } }.`,
      );
    }
    urls.set(name, url);
  }
  return urls;
}

/**
 * @param {unknown} files
 * @returns {Sources} By path.
 */
export function parseFiles(files = {}) {
  if (Object.prototype.toString.call(files) !== "[object Object]") {
    throw createTypeError("files", 'an object, such as { "data/words.txt": url }', files);
  }
  const sources = new Map();
  for (const [path, source] of Object.entries(/** @type {object} */ (files))) {
    const isContent = source instanceof Blob || source instanceof Uint8Array;
    sources.set(
      path,
      isContent ? new Blob([/** @type {any} */ (source)]) : parseUrl(`files["${path}"]`, source),
    );
  }
  return sources;
}

/**
 * Resolves to pairs of a key of `sources` and its content.
 * @param {Sources} sources
 * @returns {Promise<[string, Uint8Array][]>}
 */
export function loadSources(sources) {
  const urls = [...sources.values()].filter((source) => source instanceof URL);
  const entries = [...sources].map(async ([name, source]) => {
    const bytes =
      source instanceof Blob
        ? new Uint8Array(await source.arrayBuffer())
        : await downloadSource(name, source);
    return /** @type {[string, Uint8Array]} */ ([name, bytes]);
  });
  return warnIfStalled(urls, Promise.all(entries));
}

/**
 * The server of a single-page app answers any missing path with the app's HTML.
 * @param {string} name
 * @param {URL} url
 */
function downloadSource(name, url) {
  return fetchFile(url, {}, async (response) => {
    if (response.headers.get("Content-Type")?.startsWith("text/html") && !/\.html?$/i.test(name)) {
      throw new Error("it is an HTML page; check that the file is hosted there");
    }
    return new Uint8Array(await response.arrayBuffer());
  });
}

/**
 * Returns the user's code in the form from which the loader learns which packages to preload.
 * @param {[string, Uint8Array][][]} entries Those of `modules`, and those of `files`.
 * @param {unknown} imports
 */
export function describeApp([moduleEntries, fileEntries], imports) {
  const modules = moduleEntries.map(([name, bytes]) => ({ path: `${name}.py`, bytes }));
  const files = fileEntries.map(([path, bytes]) => ({ path, bytes }));
  /** @type {Required<import("../loader/start.js").App>} */
  const app = { files: [...modules, ...files], entryPaths: modules.map(({ path }) => path), imports: [] };
  for (const name of Array.isArray(imports) ? imports.map(String) : []) {
    const stem = name.replaceAll(".", "/");
    const file = files.find(({ path }) => path === `${stem}.py` || path === `${stem}/__init__.py`);
    if (file) app.entryPaths.push(file.path);
    else app.imports.push(name);
  }
  return app;
}
