// The format of a snapshot, and how an interpreter is captured in one and restored from one.

import { instantiatePyodide } from "../loader/runtime.js";
import {
  createEarlyHandle,
  hasJavaScriptReferences,
  RESTORE_OPTIONS,
  restoreHeap,
  serializeHeap,
} from "../pyodide-internals.js";
import { yieldToEventLoop } from "../yield.js";
import { createContainer, openContainer } from "./container.js";
import { Linker } from "./linker.js";

/** @import { Runtime, RuntimeOptions } from "../loader/runtime.js" */
/** @typedef {[start: number, end: number]} Range Within the data of the container. */
/**
 * What the imports of installed packages did, and what they depend on.
 * @typedef {object} ImportRecord
 * @property {string[]} processedNames The modules that were imported, or found not to be installed.
 * @property {string[]} excludedNames The packages and modules whose import a snapshot cannot hold.
 * @property {string[]} topLevelNames The top-level modules that were imported, which no file may shadow.
 * @property {string[]} absentPaths The paths that the imports looked for in vain, such as configuration files.
 * @property {string[]} createdPaths The files and directories that the imports created.
 * @property {boolean} isStorable False if the heap holds the user's environment variables.
 */
/**
 * @typedef {object} SnapshotHeader
 * @property {string} id
 * @property {string} stdlibDigest
 * @property {Range} heap
 * @property {Record<string, Range>} libraries
 * @property {Record<string, Range | null>} createdFiles Null for a directory.
 * @property {import("./linker.js").LinkRecord} [links]
 * @property {ImportRecord} imports
 */
/**
 * A snapshot in a form that any thread can receive and restore.
 * @typedef {{ header: SnapshotHeader, data: Blob, modules: Record<string, WebAssembly.Module> }} Snapshot
 */
/** @typedef {{ snapshot: Snapshot, bytes: Uint8Array }} LoadedSnapshot With the content of its `data`. */
/**
 * @typedef {object} StartOptions
 * @property {(pyodide: any) => unknown} installFiles Adds the installed packages to `pyodide.FS`.
 * @property {(imports: any) => void} [patchImports] Called with the import object before instantiation.
 * @property {() => void} [onInstantiated] Called before a snapshot is awaited.
 * @property {Linker} [linker] Required to capture or restore a snapshot that has `links`.
 */

/** On its main thread, Chromium instantiates a larger module only asynchronously, from its bytes. */
export const MAX_SYNC_LIBRARY_BYTES = 8e6;
const IS_MAIN_THREAD = "document" in globalThis;

/** @type {ImportRecord} */
export const NO_IMPORTS = {
  processedNames: [],
  excludedNames: [],
  topLevelNames: [],
  absentPaths: [],
  createdPaths: [],
  isStorable: true,
};

/**
 * No user code may have run in `pyodide`.
 * @param {any} pyodide
 * @param {Runtime} runtime
 * @param {ImportRecord} imports
 * @param {Linker} [linker] Required if a shared library has been loaded.
 * @returns {Blob | undefined} Undefined if the interpreter has state that a snapshot cannot hold.
 */
export function captureSnapshot(pyodide, runtime, imports, linker) {
  const { FS } = pyodide;
  const links = linker?.getRecord();
  const hasOpenFiles = FS.streams.slice(3).some(Boolean);
  if ((linker && !links) || hasOpenFiles || hasJavaScriptReferences(pyodide)) return undefined;
  /** @type {Uint8Array<ArrayBuffer>[]} */
  const parts = [];
  let size = 0;
  /** @type {(bytes: Uint8Array<ArrayBuffer>) => Range} */
  const append = (bytes) => {
    parts.push(bytes);
    size += bytes.length;
    return [size - bytes.length, size];
  };
  /** @param {string} path */
  const appendFile = (path) => [path, FS.isDir(FS.stat(path).mode) ? null : append(FS.readFile(path))];
  /** @type {SnapshotHeader} */
  const header = {
    id: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    stdlibDigest: runtime.stdlibDigest,
    heap: append(serializeHeap(pyodide)),
    createdFiles: Object.fromEntries(imports.createdPaths.map(appendFile)),
    libraries: Object.fromEntries(linker?.listLibraryPaths().map(appendFile) ?? []),
    links,
    imports,
  };
  return createContainer(header, parts);
}

/**
 * Compiles the shared libraries of a captured snapshot.
 * @param {Blob} blob
 * @returns {Promise<Snapshot>}
 */
export async function openSnapshot(blob) {
  /** @type {{ header: SnapshotHeader, data: Blob }} */
  const { header, data } = await openContainer(blob);
  const compiling = Object.entries(header.libraries).map(async ([path, range]) => [
    path,
    await WebAssembly.compile(await data.slice(...range).arrayBuffer()),
  ]);
  return { header, data, modules: Object.fromEntries(await Promise.all(compiling)) };
}

/**
 * Returns true if one of the user's files would have changed what the snapshot's imports did.
 * @param {Snapshot} snapshot
 * @param {string[]} userPaths
 * @param {string[]} importDirectories
 */
export function conflictsWithFiles({ header: { imports } }, userPaths, importDirectories) {
  const modulePaths = importDirectories.flatMap((directory) =>
    imports.topLevelNames.flatMap((name) => [`${directory}/${name}.py`, `${directory}/${name}/__init__.py`]),
  );
  const existingPaths = new Set(userPaths);
  return [...modulePaths, ...imports.absentPaths].some((path) => existingPaths.has(path));
}

/**
 * @param {Runtime} runtime
 * @param {StartOptions} startOptions
 * @returns {(imports: any) => Promise<unknown>}
 */
function createInstantiator({ module }, { linker, patchImports }) {
  return (imports) => {
    patchImports?.(imports);
    return linker?.instantiate(module, imports) ?? WebAssembly.instantiate(module, imports);
  };
}

/**
 * @param {RuntimeOptions} options
 * @param {Runtime} runtime
 * @param {StartOptions} startOptions
 * @returns {Promise<any>}
 */
export async function bootInterpreter(options, runtime, startOptions) {
  const instantiate = createInstantiator(runtime, startOptions);
  const pyodide = await instantiatePyodide(options, runtime, instantiate, (module) =>
    startOptions.linker?.attach(module),
  );
  await startOptions.installFiles(pyodide);
  return pyodide;
}

/**
 * Reads what `restoreInterpreter` needs. A worker does not need the bytes of the libraries.
 * @param {Snapshot} snapshot
 * @returns {Promise<LoadedSnapshot>}
 */
export async function loadSnapshot(snapshot) {
  const libraryRanges = IS_MAIN_THREAD ? [] : Object.values(snapshot.header.libraries);
  return {
    snapshot,
    bytes: new Uint8Array(await snapshot.data.slice(0, libraryRanges[0]?.[0]).arrayBuffer()),
  };
}

/**
 * Instantiates Pyodide while `source` is pending, and then restores it. Rejects if `source` does, or is for
 * another Pyodide.
 * @param {RuntimeOptions} options
 * @param {Runtime} runtime
 * @param {Promise<LoadedSnapshot>} source
 * @param {StartOptions} startOptions
 * @returns {Promise<any>}
 */
export function restoreInterpreter(options, runtime, source, startOptions) {
  const { linker, installFiles } = startOptions;
  source.catch(() => {}); // It is awaited only after the instantiation.

  /** @param {any} module */
  async function restore(module) {
    startOptions.onInstantiated?.();
    const { snapshot, bytes } = await source;
    const { header, modules } = snapshot;
    if (header.stdlibDigest !== runtime.stdlibDigest) throw new Error("the snapshot is for another Pyodide");
    const handle = createEarlyHandle(module);
    const heap = bytes.subarray(...header.heap);
    linker?.attach(module);
    await yieldToEventLoop();
    await installFiles(handle);
    for (const [path, range] of Object.entries(header.createdFiles)) {
      module.FS.mkdirTree(range ? path.slice(0, path.lastIndexOf("/")) : path);
      if (range) module.FS.writeFile(path, bytes.subarray(...range));
    }
    restoreHeap(handle, heap);
    await yieldToEventLoop();
    if (!header.links) return;
    if (!linker) throw new Error("the snapshot has shared libraries");
    await linker.replay(header.links, (path) => {
      const library = bytes.subarray(...header.libraries[path]);
      return IS_MAIN_THREAD && library.length > MAX_SYNC_LIBRARY_BYTES ? library : modules[path];
    });
    // This undoes the data segments and constructors of the libraries.
    if (header.links.events.length > 0) restoreHeap(handle, heap);
  }

  const instantiate = createInstantiator(runtime, startOptions);
  return instantiatePyodide({ ...options, ...RESTORE_OPTIONS }, runtime, instantiate, restore);
}
