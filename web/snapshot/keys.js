// The keys of snapshots. A key covers everything that the heap depends on.

import { isLibraryPath, SITE_PACKAGES } from "./package-files.js";
import { computeDigest } from "./storage.js";

/** @import { RuntimeOptions } from "../loader/runtime.js" */
/** @typedef {{ blobs: Blob[], entries: string }} Files `_file_sync/index.py` defines `entries`. */
/**
 * The installed packages of an interpreter.
 * @typedef {object} Library
 * @property {Blob} [wheels] The container of the bundle's wheels.
 * @property {Record<string, string>} wheelDigests By package name.
 * @property {string[]} unmountedPaths The top-level paths of `wheels` that the page has changed.
 * @property {Files[]} files All other files.
 */

/** What every snapshot has imported. */
export const BASE_PACKAGES = ["offmain", "cloudpickle"];

/** @type {WeakMap<Blob, Promise<string>>} */
const blobDigests = new WeakMap();

/** @param {Blob} blob */
function getBlobDigest(blob) {
  const digest = blobDigests.get(blob) ?? blob.arrayBuffer().then(computeDigest);
  blobDigests.set(blob, digest);
  return digest;
}

/**
 * Splits `files` into those of installed packages and those of the user.
 * @param {Files} files
 * @returns {[Files, Files]}
 */
export function splitFiles({ blobs, entries }) {
  /** @type {any[][]} */
  const rows = JSON.parse(entries);
  const { library = [], user = [] } = Object.groupBy(rows, ([path]) =>
    isLibraryPath(path) ? "library" : "user",
  );
  const libraryIndexes = new Set(library.map(([, , , , blobIndex]) => blobIndex));
  const libraryBlobs = blobs.map((blob, index) => (libraryIndexes.has(index) ? blob : new Blob()));
  return [
    { blobs: libraryBlobs, entries: JSON.stringify(library) },
    { blobs, entries: JSON.stringify(user) },
  ];
}

/**
 * Describes the content of the files for which `isIncluded` holds.
 * @param {Files} files
 * @param {(path: string) => boolean} isIncluded
 */
async function describeFiles({ blobs, entries }, isIncluded) {
  /** @type {any[][]} */
  const rows = JSON.parse(entries).filter(
    (/** @type {any[]} */ [path, type]) => type !== "directory" && isIncluded(path),
  );
  const indexes = new Set(rows.filter(([, type]) => type === "file").map(([, , , , blobIndex]) => blobIndex));
  const digests = await Promise.all([...indexes].map((index) => getBlobDigest(blobs[index])));
  const positions = new Map([...indexes].map((blobIndex, position) => [blobIndex, position]));
  const locations = rows.map(([path, , modeOrTarget, , blobIndex, ...range]) => [
    path,
    modeOrTarget,
    positions.get(blobIndex),
    range.slice(0, 2),
  ]);
  return [...digests, ...locations];
}

/**
 * @param {RuntimeOptions} options
 * @param {Library} library
 * @param {(path: string) => boolean} isIncluded
 * @param {unknown[]} details
 */
async function computeKey({ indexURL, stdLibURL }, library, isIncluded, details) {
  // A bundle's runtime is identified by its content hash. Restoring checks the build in either case.
  const runtime = indexURL.match(/\/assets\/([0-9a-f]{16})\/$/)?.[1] ?? indexURL;
  // The heap holds LANG and the time zone's offsets, and depends on the engine's features.
  const offsets = [0, 6].map((month) => new Date(new Date().getFullYear(), month).getTimezoneOffset());
  const platform = [navigator.userAgent, navigator.language, offsets];
  const files = await Promise.all(library.files.map((files) => describeFiles(files, isIncluded)));
  const unmountedPaths = library.unmountedPaths.filter(isIncluded).toSorted();
  return computeDigest(JSON.stringify([runtime, stdLibURL, platform, unmountedPaths, files.flat(), details]));
}

/**
 * Returns the key of the snapshot in which only offmain is imported.
 * @param {RuntimeOptions} options
 * @param {Library} library
 */
export function computeBaseKey(options, library) {
  /** @param {string} path */
  const isIncluded = (path) =>
    BASE_PACKAGES.some((name) => `${path}/`.startsWith(`${SITE_PACKAGES}/${name}/`));
  return computeKey(
    options,
    library,
    isIncluded,
    BASE_PACKAGES.map((name) => library.wheelDigests[name]),
  );
}

/**
 * Returns the key of the snapshot in which an app's packages are imported.
 * @param {RuntimeOptions} options
 * @param {Library} library
 * @param {string} appId
 * @param {Record<string, string | null>} environmentChanges
 */
export function computeAppKey(options, library, appId, environmentChanges) {
  return computeKey(options, library, () => true, [library.wheelDigests, appId, environmentChanges]);
}
