// Starts the page's interpreter from a snapshot, so that no slow step runs on the main thread.

import { IS_WEBKIT } from "../engine.js";
import { loadSharedLibrary, patchHeapAddresses } from "../pyodide-internals.js";
import { getUpdater, pageBundles, setRuntime } from "../snapshot/boot-cache.js";
import { getSnapshot, runBuilder, saveSnapshot, setSnapshot } from "../snapshot/cache.js";
import { parseContainer } from "../snapshot/container.js";
import { BASE_PACKAGES, computeAppKey, computeBaseKey } from "../snapshot/keys.js";
import { Linker } from "../snapshot/linker.js";
import { findLibraries, mountPackages } from "../snapshot/package-files.js";
import {
  bootInterpreter,
  conflictsWithFiles,
  loadSnapshot,
  MAX_SYNC_LIBRARY_BYTES,
  openSnapshot,
  restoreInterpreter,
} from "../snapshot/snapshot.js";
import { startSpareWorker } from "../snapshot/spare-worker.js";
import { computeDigest, hasEntry, readEntry, writeEntry } from "../snapshot/storage.js";
import { yieldToEventLoop } from "../yield.js";
import { getErrorMessage, warnIfStalled } from "./download.js";
import { downloadRuntime, getRuntimeUrls, importPyodide } from "./runtime.js";
import { downloadWheels } from "./wheels.js";

/** @import { LoadedSnapshot, Snapshot } from "../snapshot/snapshot.js" */
/** @import { Bundle } from "./lock-file.js" */
/** @import { Runtime, RuntimeOptions } from "./runtime.js" */
/** @import { App, LoadProgress } from "./start.js" */
/** @typedef {{ blob: Blob, buffer: ArrayBuffer }} Wheels A container, and its content. */
/**
 * @typedef {object} Startup
 * @property {RuntimeOptions} options
 * @property {string} workerUrl
 * @property {import("../snapshot/keys.js").Library} library Without `wheels`.
 * @property {boolean} hasPackages Whether the bundle has any but BASE_PACKAGES.
 * @property {Promise<Runtime>} runtime
 * @property {PromiseWithResolvers<void>} instantiation Resolves once the page's first attempt at it has ended.
 * @property {Promise<Wheels>} wheels
 * @property {Promise<App | undefined>} app
 * @property {Promise<string>} baseKey
 * @property {Promise<string>} appKey
 */

const WORKING_DIRECTORY = "/home/pyodide";

/** @param {App} [app] */
function decodeSources(app) {
  const pythonFiles = app?.files.filter(({ path }) => path.endsWith(".py") || app.entryPaths.includes(path));
  return Object.fromEntries(
    pythonFiles?.map(({ path, bytes }) => [path, new TextDecoder().decode(bytes)]) ?? [],
  );
}

/**
 * An app that has changed may import other packages, or configure them first, so it gets another snapshot.
 * @param {App} [app]
 */
async function computeAppId(app) {
  return app ? computeDigest(JSON.stringify([decodeSources(app), app.imports])) : location.pathname;
}

/**
 * Reads the wheels from storage, or else downloads them after `runtime`, from which they take no bandwidth.
 * @param {Bundle} bundle
 * @param {Promise<unknown>} runtime
 * @param {(byteCount: number) => void} onLoad
 * @returns {Promise<Wheels>}
 */
async function loadWheels({ packages }, runtime, onLoad) {
  const key = await computeDigest(JSON.stringify(packages.map(({ url, sha256 }) => [url, sha256])));
  const entry = await readEntry(key);
  if (entry) return entry;
  await runtime;
  const blob = await warnIfStalled(
    packages.map(({ url }) => url),
    downloadWheels(packages, onLoad),
  );
  writeEntry(key, blob);
  return { blob, buffer: await blob.arrayBuffer() };
}

/**
 * @param {string} key
 * @returns {Promise<LoadedSnapshot | undefined>}
 */
async function readStoredSnapshot(key) {
  const entry = await readEntry(key);
  const snapshot = entry && (await setSnapshot(key, openSnapshot(entry.blob)));
  return snapshot && { snapshot, bytes: parseContainer(entry.buffer).data };
}

/**
 * @param {Startup} startup
 * @param {Snapshot} [base]
 * @returns {Promise<LoadedSnapshot>}
 */
async function buildSnapshot(startup, base) {
  const { options, workerUrl, library, hasPackages, runtime, wheels, app, baseKey, appKey } = startup;
  // Instantiation is the page's longest task, and takes twice as long while the builder competes for the cores.
  const setup = Promise.all([runtime, hasPackages && startup.instantiation.promise]).then(([value]) => ({
    runtime: value,
    snapshot: base,
  }));
  const job = Promise.all([wheels, hasPackages ? app : undefined]).then(([{ blob }, loadedApp]) => ({
    library: { ...library, wheels: blob },
    environmentChanges: {},
    moduleNames: [],
    app: loadedApp && {
      sources: decodeSources(loadedApp),
      entryPaths: loadedApp.entryPaths,
      imports: loadedApp.imports ?? [],
    },
  }));
  const result = await runBuilder(workerUrl, options, setup, job);
  const newBase = result.base && saveSnapshot(await baseKey, result.base);
  const snapshot = (result.app && (await saveSnapshot(await appKey, result.app))) ?? (await newBase) ?? base;
  if (!snapshot) throw new Error("no snapshot could be built");
  return loadSnapshot(snapshot);
}

/**
 * Returns the stored snapshot, or else builds one.
 * @param {Startup} startup
 */
async function findSnapshot(startup) {
  const baseKey = await startup.baseKey;
  // On a first visit the builder starts at once, without waiting for the app's files.
  if (!(await hasEntry(baseKey))) return buildSnapshot(startup);
  const stored = await readStoredSnapshot(startup.hasPackages ? await startup.appKey : baseKey);
  return stored ?? buildSnapshot(startup, startup.hasPackages ? await getSnapshot(baseKey) : undefined);
}

/**
 * Returns `source`, or the base snapshot if one of the app's files affects the imports of `source`.
 * @param {Startup} startup
 * @param {LoadedSnapshot} source
 */
async function matchSnapshotToApp({ app, baseKey }, source) {
  const { snapshot } = source;
  if (snapshot.header.imports.topLevelNames.length === 0) return source;
  const userPaths = (await app)?.files.map(({ path }) => `${WORKING_DIRECTORY}/${path}`) ?? [];
  if (conflictsWithFiles(snapshot, userPaths, [WORKING_DIRECTORY])) {
    const base = await getSnapshot(await baseKey);
    if (!base) throw new Error("there is no base snapshot");
    return loadSnapshot(base);
  }
  return source;
}

/**
 * @param {Startup} startup
 * @param {Promise<LoadedSnapshot>} [source] Without it, Python boots on this thread.
 */
async function startInterpreter(startup, source) {
  const { options, workerUrl, hasPackages, wheels } = startup;
  const matchedSource = source?.then((loaded) => matchSnapshotToApp(startup, loaded));
  matchedSource?.catch(() => {}); // It is awaited only once the runtime has arrived.
  /** @type {any} */
  let mount;
  /** @type {string[]} */
  let largeLibraryPaths = [];
  /** @param {any} pyodide */
  async function installFiles({ FS }) {
    const { header: tree, data } = parseContainer((await wheels).buffer);
    mount = mountPackages(FS, tree, (start, end) => data.subarray(start, end), []);
    largeLibraryPaths = findLibraries(tree, MAX_SYNC_LIBRARY_BYTES);
  }
  const runtime = await startup.runtime;
  function onInstantiated() {
    startup.instantiation.resolve();
    // WebKit can crash if a worker ends while it starts, which only the gain with packages outweighs.
    if (!matchedSource || (IS_WEBKIT && !hasPackages)) return;
    const spareSource = matchedSource.then(async ({ snapshot }) => ({
      snapshot,
      wheels: (await wheels).blob,
    }));
    Promise.allSettled([spareSource, startSpareWorker(workerUrl, { options, runtime }, spareSource)]);
  }
  const linker = hasPackages ? new Linker() : undefined;
  // Instantiate at once: in WebKit, this thread would later wait for the builder's queued compilations.
  const pyodide = await (matchedSource
    ? restoreInterpreter(options, runtime, matchedSource, { installFiles, linker, onInstantiated })
    : bootInterpreter(options, runtime, { installFiles }));
  // Python loads any smaller library when it is imported.
  for (const path of largeLibraryPaths) await loadSharedLibrary(pyodide, path);
  return { pyodide, mount };
}

/**
 * Restores a snapshot. If that fails, it builds a new one, and finally boots on this thread.
 * @param {Startup} startup
 */
async function restoreOrBoot(startup) {
  for (const getSource of [findSnapshot, buildSnapshot]) {
    const interpreter = await startInterpreter(startup, getSource(startup)).catch(() => undefined);
    if (interpreter) return interpreter;
    startup.instantiation.resolve();
    await Promise.all([startup.runtime, startup.wheels]);
  }
  return startInterpreter(startup).catch((cause) => {
    const urls = Object.values(getRuntimeUrls(startup.options)).join(", ");
    throw new Error(`Pyodide did not start from ${urls}: ${getErrorMessage(cause)}`, { cause });
  });
}

/**
 * @param {Bundle} bundle
 * @param {Promise<App | undefined>} app
 * @param {(progress: LoadProgress) => void} onProgress
 */
export async function startPageInterpreter(bundle, app, onProgress) {
  const { lock, packageBaseUrl, runtimeUrl, packages } = bundle;
  const options = { indexURL: runtimeUrl.href, packageBaseUrl: packageBaseUrl.href, lockFileContents: lock };
  let loadedBytes = 0;
  /** @type {(stage: LoadProgress["stage"], byteCount: number) => void} */
  const reportProgress = (stage, byteCount) => {
    loadedBytes += byteCount;
    onProgress({ stage, loadedBytes });
  };
  const downloading = downloadRuntime(options, (_url, byteCount) => reportProgress("runtime", byteCount));
  const runtimeUrls = Object.values(getRuntimeUrls(options));
  const runtime = warnIfStalled(runtimeUrls, Promise.all([downloading, importPyodide(options)])).then(
    ([value]) => value,
  );
  const wheels = loadWheels(bundle, runtime, (byteCount) => reportProgress("packages", byteCount));
  const wheelDigests = Object.fromEntries(packages.map(({ name, sha256 }) => [name, sha256]));
  const library = { wheelDigests, unmountedPaths: [], files: [] };
  const appId = app.then(computeAppId);
  const baseKey = computeBaseKey(options, library);
  const appKey = appId.then((id) => computeAppKey(options, library, id, {}));
  const workerUrl = bundle.workerUrl.href;

  const [{ pyodide, mount }] = await Promise.all([
    restoreOrBoot({
      options,
      workerUrl,
      library,
      hasPackages: packages.length > BASE_PACKAGES.length,
      runtime,
      instantiation: Promise.withResolvers(),
      wheels,
      app,
      baseKey,
      appKey,
    }),
    Promise.all([runtime, wheels]).then(() => reportProgress("interpreter", 0)),
  ]);
  await yieldToEventLoop();
  const { blob } = await wheels;
  patchHeapAddresses(pyodide);
  setRuntime(options, await runtime);
  pageBundles.set(pyodide, { wheels: blob, wheelDigests, appId, describeRoots: mount.describeRoots });
  for (const { name } of packages) pyodide.loadedPackages[name] = "default channel";

  async function reportImports() {
    const context = {
      appKey: await appKey,
      baseKey: await baseKey,
      workerUrl,
      options,
      environmentChanges: {},
    };
    const names = JSON.parse(recorder.take_names());
    // The next visit starts with the bundle's own packages, whose imports might then do something else.
    if (!mount.hasChanged())
      getUpdater({ ...context, library: { ...library, wheels: blob } }).addImports(names);
  }
  const recorder = pyodide.pyimport("offmain._snapshot.page").start_page(() => setTimeout(reportImports));
  return pyodide;
}
