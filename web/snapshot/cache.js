// The page's snapshots: those in memory, those in storage, and those that it builds in the background.

import { startWorker } from "../transport/start-worker.js";
import { scheduleTermination } from "../transport/termination.js";
import { openSnapshot } from "./snapshot.js";
import { readEntry, writeEntry } from "./storage.js";

/** @import { Runtime, RuntimeOptions } from "../loader/runtime.js" */
/** @import { Library } from "./keys.js" */
/** @import { Snapshot } from "./snapshot.js" */
/** @typedef {{ runtime: Runtime, snapshot?: Snapshot }} BuilderSetup */
/**
 * @typedef {object} BuilderJob
 * @property {Library} library
 * @property {Record<string, string | null>} environmentChanges
 * @property {string[]} moduleNames What to import.
 * @property {{ sources: Record<string, string>, entryPaths: string[], imports: string[] }} [app] Its leading
 *   imports are imported too.
 */
/** @typedef {{ base?: Blob, app?: Blob }} BuilderResult The snapshots that are new. */

const MAX_ENTRIES_IN_MEMORY = 4;
const MAX_BUILD_COUNT = 5;
/** Each later build waits BUILD_DELAY_FACTOR times as long, so that lazy imports cause few builds. */
const FIRST_BUILD_DELAY_MS = 250;
const BUILD_DELAY_FACTOR = 4;

/** Least recently used first. @type {Map<string, Promise<Snapshot | undefined>>} */
const snapshots = new Map();

/**
 * Sets `key`, and evicts all but the MAX_ENTRIES_IN_MEMORY entries that were set last.
 * @template T
 * @param {Map<string, T>} map
 * @param {string} key
 * @param {T} value
 */
export function setBounded(map, key, value) {
  map.delete(key);
  map.set(key, value);
  for (const oldKey of [...map.keys()].slice(0, -MAX_ENTRIES_IN_MEMORY)) map.delete(oldKey);
}

/**
 * @param {string} key
 * @param {Promise<Snapshot | undefined>} snapshot
 */
export function setSnapshot(key, snapshot) {
  const settled = snapshot.catch(() => undefined);
  setBounded(snapshots, key, settled);
  return settled;
}

/** @param {string} key */
export function getSnapshot(key) {
  return setSnapshot(
    key,
    snapshots.get(key) ?? readEntry(key).then((entry) => entry && openSnapshot(entry.blob)),
  );
}

/**
 * @param {string} key
 * @param {Blob} blob
 */
export async function saveSnapshot(key, blob) {
  const snapshot = await setSnapshot(key, openSnapshot(blob));
  if (snapshot?.header.imports.isStorable) writeEntry(key, blob);
  return snapshot;
}

/**
 * Builds snapshots in a temporary worker, which boots while `job` is pending. The result is empty if that
 * worker fails; an ordinary boot then reports any cause that matters.
 * @param {string} workerUrl
 * @param {RuntimeOptions} options
 * @param {Promise<BuilderSetup>} setup
 * @param {Promise<BuilderJob>} job
 * @returns {Promise<BuilderResult>}
 */
export async function runBuilder(workerUrl, options, setup, job) {
  /** @type {Worker | undefined} */
  let worker;
  /** @type {BuilderResult | undefined} */
  let result;
  try {
    const builder = startWorker(workerUrl);
    worker = builder;
    result = await new Promise((resolve, reject) => {
      builder.onmessage = ({ data }) => resolve(data);
      builder.addEventListener("messageerror", reject);
      builder.onerror = (event) => {
        event.preventDefault();
        reject(event);
      };
      builder.postMessage({ builderOptions: options });
      const sendingSetup = setup.then((message) => builder.postMessage(message));
      Promise.all([job, sendingSetup])
        .then(([message]) => builder.postMessage(message))
        .catch(reject);
    });
  } catch {} // The caller boots without a new snapshot, which reports any error that matters.
  scheduleTermination(() => worker?.terminate(), result === undefined);
  return result ?? {};
}

/** Adds the modules that an app imports to its snapshot, for later workers and later visits. */
export class SnapshotUpdater {
  /** @type {Set<string>} */
  #moduleNames = new Set();
  #buildCount = 0;
  #isScheduled = false;
  #context;

  /**
   * @param {object} context
   * @param {string} context.appKey
   * @param {string} context.baseKey
   * @param {string} context.workerUrl
   * @param {RuntimeOptions} context.options
   * @param {() => Runtime | undefined} context.getRuntime
   * @param {Library} context.library
   * @param {BuilderJob["environmentChanges"]} context.environmentChanges
   */
  constructor(context) {
    this.#context = context;
  }

  /** @param {string[]} names */
  addImports(names) {
    for (const name of names) this.#moduleNames.add(name);
    if (names.length === 0 || this.#isScheduled || this.#buildCount >= MAX_BUILD_COUNT) return;
    this.#isScheduled = true;
    setTimeout(() => this.#updateSnapshot(), FIRST_BUILD_DELAY_MS * BUILD_DELAY_FACTOR ** this.#buildCount);
  }

  /** @param {Snapshot} [snapshot] */
  #listMissingNames(snapshot) {
    const { processedNames = [], excludedNames = [] } = snapshot?.header.imports ?? {};
    return [...this.#moduleNames.difference(new Set(processedNames))].filter(
      (name) => !excludedNames.some((excluded) => `${name}.`.startsWith(`${excluded}.`)),
    );
  }

  async #updateSnapshot() {
    const { appKey, baseKey, workerUrl, options, getRuntime, library, environmentChanges } = this.#context;
    let snapshot = (await getSnapshot(appKey)) ?? (await getSnapshot(baseKey));
    const [moduleNames, runtime] = [this.#listMissingNames(snapshot), getRuntime()];
    if (moduleNames.length > 0) this.#buildCount += 1;
    if (moduleNames.length > 0 && runtime) {
      const job = Promise.resolve({ library, environmentChanges, moduleNames });
      const { app } = await runBuilder(workerUrl, options, Promise.resolve({ runtime, snapshot }), job);
      if (app) snapshot = await saveSnapshot(appKey, app);
    }
    this.#isScheduled = false;
    this.addImports(this.#listMissingNames(snapshot));
  }
}
