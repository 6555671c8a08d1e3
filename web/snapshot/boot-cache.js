// Gives each new worker what earlier interpreters have produced: the compiled runtime, the installed
// packages and a snapshot.

import { getSnapshot, SnapshotUpdater, saveSnapshot, setBounded, setSnapshot } from "./cache.js";
import { computeAppKey, computeBaseKey, splitFiles } from "./keys.js";
import { isLibraryPath } from "./package-files.js";
import { conflictsWithFiles } from "./snapshot.js";

/** @import { Runtime, RuntimeOptions } from "../loader/runtime.js" */
/** @import { Files, Library } from "./keys.js" */
/** @import { Snapshot } from "./snapshot.js" */
/**
 * What the page sends on a worker's boot cache port.
 * @typedef {object} BootCache
 * @property {Runtime} [runtime]
 * @property {Snapshot} [snapshot]
 * @property {Blob} [wheels]
 * @property {Files} [installedFiles] What an earlier worker of the same pool installed.
 */
/**
 * What a worker sends on that port.
 * @typedef {{ runtime?: Runtime, base?: Blob, installedFiles?: Files }} BootCacheUpdate
 */
/**
 * What the loader knows about an interpreter that it started.
 * @typedef {object} PageBundle
 * @property {Blob} wheels
 * @property {Library["wheelDigests"]} wheelDigests
 * @property {Promise<string>} appId
 * @property {() => Record<string, boolean>} describeRoots
 */

/** @type {Map<string, Runtime>} */
const runtimes = new Map();
/** By `pyodide` object. @type {WeakMap<object, PageBundle>} */
export const pageBundles = new WeakMap();
/** By app key, oldest first. @type {Map<string, SnapshotUpdater>} */
const updaters = new Map();
/** By app key and pool, oldest first. @type {Map<string, Files>} */
const installations = new Map();

/** @param {RuntimeOptions} options */
const getRuntimeKey = ({ indexURL, stdLibURL }) => `${indexURL} ${stdLibURL}`;

/**
 * @param {RuntimeOptions} options
 * @param {Runtime} runtime
 */
export function setRuntime(options, runtime) {
  runtimes.set(getRuntimeKey(options), runtime);
}

/**
 * Returns JSON: for each top-level path of the bundle's packages, whether it is unchanged.
 * @param {object} pyodide
 */
export const describeBundledPaths = (pyodide) =>
  JSON.stringify(pageBundles.get(pyodide)?.describeRoots() ?? {});

/** @param {Omit<ConstructorParameters<typeof SnapshotUpdater>[0], "getRuntime">} context */
export function getUpdater(context) {
  const getRuntime = () => runtimes.get(getRuntimeKey(context.options));
  const updater = updaters.get(context.appKey) ?? new SnapshotUpdater({ ...context, getRuntime });
  setBounded(updaters, context.appKey, updater);
  return updater;
}

/** The page's end of one worker's boot cache port. */
export class BootCacheServer {
  #port;
  /** Resolves once the worker's installed packages are known. @type {PromiseWithResolvers<SnapshotUpdater>} */
  #updater = Promise.withResolvers();

  /**
   * Adds the port to a boot request that is about to be sent.
   * @param {any} pyodide
   * @param {any} request
   * @param {Transferable[]} transfer
   */
  constructor(pyodide, request, transfer) {
    const { port1, port2 } = new MessageChannel();
    this.#port = port1;
    const bundle = pageBundles.get(pyodide);
    this.#serve(pyodide, bundle, { ...request }).catch((error) => {
      console.warn("offmain: a worker starts without a snapshot.", error);
      port1.postMessage({ wheels: bundle?.wheels });
    });
    request.bootCachePort = port2;
    transfer.push(port2);
  }

  /** @param {string[]} names Installed modules that the worker has imported. */
  addImports(names) {
    this.#updater.promise.then((updater) => updater.addImports(names));
  }

  close() {
    this.#port.close();
  }

  /**
   * @param {any} pyodide
   * @param {PageBundle | undefined} bundle
   * @param {any} request
   */
  async #serve(pyodide, bundle, { pyodide: options, files, startup }) {
    const { poolId, workerUrl, packages, preload, environmentChanges } = JSON.parse(startup);
    const { path: importPath, cwd, unmounted_paths: unmountedPaths } = JSON.parse(files.layout);
    const [libraryFiles, userFiles] = splitFiles(files);
    const { wheels, wheelDigests = {} } = bundle ?? {};
    /** @type {Library} */
    const pageLibrary = { wheels, wheelDigests, unmountedPaths, files: [libraryFiles] };
    const appId = (await bundle?.appId) ?? location.pathname;
    const baseKey = await computeBaseKey(options, pageLibrary);
    const pageKey = await computeAppKey(options, pageLibrary, appId, environmentChanges);
    const installationKey = JSON.stringify([pageKey, poolId]);

    /** @param {Files} [installedFiles] */
    const selectLibrary = async (installedFiles) => {
      const library = installedFiles
        ? { ...pageLibrary, files: [libraryFiles, installedFiles] }
        : pageLibrary;
      const appKey = installedFiles
        ? await computeAppKey(options, library, appId, environmentChanges)
        : pageKey;
      this.#updater.resolve(getUpdater({ appKey, baseKey, workerUrl, options, library, environmentChanges }));
      return appKey;
    };

    const installedFiles = installations.get(installationKey);
    // Until a worker has installed `packages`, no snapshot may import a module that might depend on them.
    const appKey = packages.length === 0 || installedFiles ? await selectLibrary(installedFiles) : undefined;
    const appSnapshot = appKey === undefined ? undefined : await getSnapshot(appKey);
    const userPaths = JSON.parse(userFiles.entries).map((/** @type {string[]} */ [path]) => path);
    const importDirectories = importPath
      .map((/** @type {string} */ entry) =>
        pyodide.PATH.normalize(entry.startsWith("/") ? entry : `${cwd}/${entry}`),
      )
      .filter((/** @type {string} */ directory) => !isLibraryPath(directory))
      .map((/** @type {string} */ directory) => directory.replace(/\/+$/, ""));
    const isUsable = appSnapshot && !conflictsWithFiles(appSnapshot, userPaths, importDirectories);
    const snapshot = isUsable ? appSnapshot : await getSnapshot(baseKey);

    this.#port.onmessage = async (/** @type {MessageEvent<BootCacheUpdate>} */ { data }) => {
      if (data.runtime) setRuntime(options, data.runtime);
      if (data.base && isUsable && appKey) setSnapshot(appKey, Promise.resolve(undefined)); // Its restore failed.
      // Workers that started together each send a snapshot. The first one replaces what they were given.
      if (data.base && (snapshot || !(await getSnapshot(baseKey)))) saveSnapshot(baseKey, data.base);
      if (data.installedFiles) {
        const firstInstallation = installations.get(installationKey) ?? data.installedFiles;
        setBounded(installations, installationKey, firstInstallation);
        selectLibrary(firstInstallation);
      }
    };
    /** @type {BootCache} */
    const bootCache = { runtime: runtimes.get(getRuntimeKey(options)), snapshot, wheels, installedFiles };
    this.#port.postMessage(bootCache);
    this.addImports(preload);
  }
}
