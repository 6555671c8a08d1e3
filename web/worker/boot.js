// Starts a pool worker's Pyodide, with the page's files.

import { downloadRuntime, importLoader } from "../loader/runtime.js";
import { patchHeapAddresses, setFatalErrorHandler } from "../pyodide-internals.js";
import { BASE_PACKAGES, splitFiles } from "../snapshot/keys.js";
import { Linker } from "../snapshot/linker.js";
import { SITE_PACKAGES } from "../snapshot/package-files.js";
import {
  bootInterpreter,
  captureSnapshot,
  loadSnapshot,
  NO_IMPORTS,
  restoreInterpreter,
} from "../snapshot/snapshot.js";
import { installEffectHooks } from "./effect-hooks.js";
import { installLibrary } from "./library.js";

/** @import { Runtime, RuntimeOptions } from "../loader/runtime.js" */
/** @import { BootCache } from "../snapshot/boot-cache.js" */
/** @import { Snapshot } from "../snapshot/snapshot.js" */

const PROGRESS_INTERVAL_MS = 100;

/**
 * @param {RuntimeOptions} options
 * @param {(stage: string) => void} reportStage Shows the page that a slow download is progressing.
 */
async function loadRuntime(options, reportStage) {
  // A bundle's pyodide/pyodide.mjs exports the content-hashed directory of the other files.
  const { indexURL = options.indexURL } = await importLoader(options);
  let lastReportTime = Date.now();
  return downloadRuntime({ ...options, indexURL }, (url) => {
    if (Date.now() - lastReportTime < PROGRESS_INTERVAL_MS) return;
    lastReportTime = Date.now();
    reportStage(`downloading ${url}`);
  });
}

/**
 * Imports offmain and captures the interpreter, unless offmain is not an installed package.
 * @param {any} pyodide
 * @param {Runtime} runtime
 */
function captureBaseSnapshot(pyodide, runtime) {
  if (!BASE_PACKAGES.every((name) => pyodide.FS.analyzePath(`${SITE_PACKAGES}/${name}`).exists))
    return undefined;
  const capture = pyodide.pyimport("offmain._snapshot.capture");
  capture.start_imports();
  pyodide.pyimport("offmain._worker.boot").destroy();
  capture.finish_imports();
  return captureSnapshot(pyodide, runtime, NO_IMPORTS);
}

/**
 * @param {RuntimeOptions} options
 * @param {Runtime} runtime
 * @param {Promise<Parameters<typeof installLibrary>[1]>} library
 * @param {Promise<Snapshot>} [snapshot]
 * @param {Linker} [linker]
 */
async function startInterpreter(options, runtime, library, snapshot, linker) {
  /** @type {any} */
  let fileStore;
  /** @param {any} pyodide */
  const installFiles = async (pyodide) => {
    fileStore = await installLibrary(pyodide, await library);
  };
  const startOptions = { installFiles, patchImports: installEffectHooks, linker };
  const pyodide = await (snapshot
    ? restoreInterpreter(options, runtime, snapshot.then(loadSnapshot), startOptions)
    : bootInterpreter(options, runtime, startOptions));
  return { pyodide, fileStore, snapshotId: (await snapshot)?.header.id };
}

/** @type {Promise<Awaited<ReturnType<typeof startInterpreter>> | undefined> | undefined} */
let spareInterpreter;

/**
 * Restores the page's snapshot before any pool has asked for this worker.
 * @param {import("../snapshot/spare-worker.js").SpareSetup} setup
 * @param {Promise<import("../snapshot/spare-worker.js").SpareSource>} source
 */
export function startSpareInterpreter({ options, runtime }, source) {
  const library = source.then(({ wheels }) => ({ wheels, unmountedPaths: [], files: [] }));
  const snapshot = source.then((message) => message.snapshot);
  spareInterpreter = startInterpreter(options, runtime, library, snapshot, new Linker()).catch(
    () => undefined,
  );
}

/**
 * Returns the spare interpreter if it suits `library` and `snapshot`, or else restores or boots another.
 * @param {RuntimeOptions} options
 * @param {Runtime} runtime
 * @param {Parameters<typeof installLibrary>[1]} library
 * @param {Snapshot} [snapshot]
 */
async function acquireInterpreter(options, runtime, library, snapshot) {
  const spare = await spareInterpreter;
  spareInterpreter = undefined;
  if (spare && spare.snapshotId === snapshot?.header.id && library.unmountedPaths.length === 0) {
    for (const files of library.files) spare.fileStore.apply(files);
    return spare;
  }
  /** @param {Promise<Snapshot>} [source] */
  const start = (source) =>
    startInterpreter(
      options,
      runtime,
      Promise.resolve(library),
      source,
      source && snapshot?.header.links && new Linker(),
    );
  return snapshot ? start(Promise.resolve(snapshot)).catch(() => start()) : start();
}

/**
 * @param {any} request The attachments of the boot request.
 * @param {(stage: string) => void} reportStage
 * @param {(cause: unknown) => void} onFatalError
 */
export async function startPoolInterpreter(request, reportStage, onFatalError) {
  const { pyodide: options, python, files, bootCachePort } = request;
  reportStage(`loading Pyodide from ${options.indexURL}`);
  /** @type {BootCache} */
  const bootCache = await new Promise((resolve) => {
    bootCachePort.onmessage = (/** @type {MessageEvent} */ { data }) => resolve(data);
    bootCachePort.onmessageerror = () => onFatalError("the page's compiled Pyodide could not be received");
  });
  const runtime = bootCache.runtime ?? (await loadRuntime(options, reportStage));
  if (!bootCache.runtime) bootCachePort.postMessage({ runtime });
  reportStage("starting Python");

  const { path: importPath, unmounted_paths: unmountedPaths } = JSON.parse(files.layout);
  const [libraryFiles, userFiles] = splitFiles(files);
  const { wheels, installedFiles, snapshot } = bootCache;
  const library = {
    wheels,
    unmountedPaths,
    files: installedFiles ? [libraryFiles, installedFiles] : [libraryFiles],
  };
  const { pyodide, fileStore, snapshotId } = await acquireInterpreter(options, runtime, library, snapshot);

  setFatalErrorHandler(pyodide, onFatalError);
  patchHeapAddresses(pyodide);
  const sys = pyodide.pyimport("sys");
  if (sys.implementation.cache_tag !== python) {
    throw new Error(
      `the Pyodide at ${options.indexURL} has ${sys.implementation.cache_tag}, ` +
        `but the page's has ${python}. Workers need the same Python version as the page.`,
    );
  }
  if (snapshotId === undefined) bootCachePort.postMessage({ base: captureBaseSnapshot(pyodide, runtime) });
  fileStore.apply(userFiles);
  sys.path.extend(importPath);
  return {
    pyodide,
    /** The members of the host that concern files and packages. */
    hostMembers: {
      fileStore,
      hasInstalledPackages: installedFiles !== undefined,
      /** Offers what this worker has just installed to the pool's later workers. */
      shareInstalledPackages() {
        bootCachePort.postMessage({ installedFiles: fileStore.exportChanges() });
      },
    },
  };
}
