// A temporary worker that boots Python, imports installed packages and returns snapshots. It has none of
// the user's data, and runs none of the user's code.

import { callWithRollback } from "../pyodide-internals.js";
import { createContainer, openContainer } from "../snapshot/container.js";
import { Linker } from "../snapshot/linker.js";
import { isLibraryPath } from "../snapshot/package-files.js";
import {
  bootInterpreter,
  captureSnapshot,
  loadSnapshot,
  NO_IMPORTS,
  restoreInterpreter,
} from "../snapshot/snapshot.js";
import { installLibrary } from "./library.js";

/** @import { BuilderJob, BuilderResult, BuilderSetup } from "../snapshot/cache.js" */
/** @import { ImportRecord } from "../snapshot/snapshot.js" */

/** The page restores the same snapshot, so it also has the modules of both APIs. */
const OFFMAIN_MODULES = ["offmain._api.pool", "offmain._js_api.pool", "offmain._worker.boot"];

/**
 * Records the paths outside the installed packages that are looked up from now on.
 * @param {any} FS
 * @returns {() => { absentPaths: string[], createdPaths: string[] }}
 */
function trackPaths(FS) {
  const { lookupPath, nextInode: firstNewInode } = FS;
  /** @type {Set<string>} */
  const paths = new Set();
  FS.lookupPath = (/** @type {string} */ path, /** @type {unknown} */ options) => {
    if (!isLibraryPath(path)) paths.add(path.startsWith("/") ? path : `${FS.cwd()}/${path}`);
    return lookupPath(path, options);
  };
  return () => {
    const nodes = [...paths].map((path) => ({ path, node: FS.analyzePath(path).object }));
    const createdNodes = nodes.filter(({ node }) => node?.id >= firstNewInode && !FS.isChrdev(node.mode));
    return {
      absentPaths: nodes.filter(({ node }) => !node).map(({ path }) => path),
      createdPaths: createdNodes
        .map(({ node }) => FS.getPath(node))
        .filter((path) => !/^\/(proc|lib|usr)\b/.test(path)),
    };
  };
}

/**
 * @param {string[]} first
 * @param {string[]} second
 */
const mergeLists = (first, second) => [...new Set([...first, ...second])];

/**
 * @param {import("../loader/runtime.js").RuntimeOptions} options
 * @param {BuilderSetup} setup
 * @param {Promise<BuilderJob>} pendingJob
 * @returns {Promise<BuilderResult>}
 */
export async function buildSnapshots(options, { runtime, snapshot }, pendingJob) {
  const linker = new Linker();
  /** @param {any} pyodide */
  const installFiles = async (pyodide) => installLibrary(pyodide, (await pendingJob).library);
  let hasOutput = false;
  const noteOutput = () => {
    hasOutput = true;
  };
  const builderOptions = { ...options, stdout: noteOutput, stderr: noteOutput };
  const pyodide = await (snapshot
    ? restoreInterpreter(builderOptions, runtime, loadSnapshot(snapshot), { installFiles, linker })
    : bootInterpreter(builderOptions, runtime, { installFiles, linker }));
  const { environmentChanges, moduleNames, app, library } = await pendingJob;
  const capture = pyodide.pyimport("offmain._snapshot.capture");
  /** @type {BuilderResult} */
  const result = {};
  if (!snapshot) {
    capture.start_imports();
    for (const name of OFFMAIN_MODULES) pyodide.pyimport(name).destroy();
    capture.finish_imports();
    result.base = captureSnapshot(pyodide, runtime, NO_IMPORTS);
  }

  if (!app && moduleNames.length === 0) return result;

  const previous = snapshot?.header.imports ?? NO_IMPORTS;
  const planImports = pyodide.pyimport("offmain._snapshot.import_plan").plan_imports;
  const planRequest = JSON.stringify({ moduleNames, sources: {}, entryPaths: [], imports: [], ...app });
  // Without the rollback, the user's source code would remain in the heap's free memory.
  /** @type {{ groups: string[][], skippedNames: string[] }} */
  const { groups, skippedNames } = JSON.parse(callWithRollback(pyodide, () => planImports(planRequest)));
  const hasCustomEnvironment = capture.apply_environment(JSON.stringify(environmentChanges));
  const isBytecodeCurrent =
    library.wheels !== undefined &&
    library.unmountedPaths.length === 0 &&
    library.files.every(({ blobs }) => blobs.every(({ size }) => size === 0));
  const listPaths = trackPaths(pyodide.FS);
  /** The last state that could be captured. @type {ImportRecord} */
  let imports = { ...previous, processedNames: mergeLists(previous.processedNames, skippedNames) };
  let checkpoint = result.base;
  for (const group of groups) {
    const outcome = JSON.parse(capture.import_group(JSON.stringify(group), isBytecodeCurrent));
    const { absentPaths, createdPaths } = listPaths();
    const newImports = {
      ...imports,
      isStorable: imports.isStorable && !hasCustomEnvironment,
      processedNames: mergeLists(imports.processedNames, outcome.processedNames),
      topLevelNames: mergeLists(imports.topLevelNames, outcome.topLevelNames),
      absentPaths: mergeLists(imports.absentPaths, absentPaths),
      createdPaths: mergeLists(imports.createdPaths, createdPaths),
    };
    const blob = outcome.isClean && !hasOutput && captureSnapshot(pyodide, runtime, newImports, linker);
    if (!blob) {
      // An import cannot be undone, so a later build continues from the last checkpoint.
      imports = { ...imports, excludedNames: mergeLists(imports.excludedNames, outcome.suspectNames) };
      break;
    }
    [imports, checkpoint] = [newImports, blob];
  }
  return { ...result, app: await replaceImportRecord(checkpoint ?? snapshot, imports) };
}

/**
 * @param {Blob | import("../snapshot/snapshot.js").Snapshot | undefined} snapshot
 * @param {ImportRecord} imports
 */
async function replaceImportRecord(snapshot, imports) {
  const container = snapshot instanceof Blob ? await openContainer(snapshot) : snapshot;
  return container && createContainer({ ...container.header, imports }, [container.data]);
}
