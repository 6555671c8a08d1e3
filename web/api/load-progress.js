// Reports the start of one bundle to each `createPool` call that waits for it.

/** @import { LoadProgress } from "../offmain.js" */
/** @typedef {(progress: LoadProgress) => void} ProgressListener */

/** @type {Map<string, ProgressFeed>} */
const feedsByBundleUrl = new Map();

class ProgressFeed {
  /** @type {Set<ProgressListener>} */
  #listeners = new Set();
  /** @type {LoadProgress} */
  latest = { stage: "runtime", loadedBytes: 0 };

  /** @type {ProgressListener} */
  publish = (progress) => {
    this.latest = progress;
    for (const listener of this.#listeners) listener(progress);
  };

  /**
   * Calls `listener` now and on each change, until `promise` settles.
   * @template Result
   * @param {ProgressListener} listener
   * @param {Promise<Result>} promise
   */
  subscribeDuring(listener, promise) {
    this.#listeners.add(listener);
    listener(this.latest);
    return promise.finally(() => this.#listeners.delete(listener));
  }
}

/** @param {string | URL | undefined} bundleUrl */
export function getProgressFeed(bundleUrl) {
  const feed = feedsByBundleUrl.get(String(bundleUrl)) ?? new ProgressFeed();
  feedsByBundleUrl.set(String(bundleUrl), feed);
  return feed;
}
