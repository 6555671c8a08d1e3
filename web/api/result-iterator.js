// Async iterators over the results of a stream or a map.

import { unwrapResult } from "./channel.js";
import { ASYNC_DISPOSE } from "./disposal.js";

/** @import { Channel } from "./channel.js" */
/** @import { MapInput } from "./map-input.js" */
/**
 * @typedef {object} Job
 * @property {any} reader The `JsReader` of `_js_api/reader.py`, or the error that creating it reported.
 * @property {AbortSignal} [signal]
 * @property {MapInput} [input]
 */

/** Unlike an async generator, it starts at once, and `return` does not wait for a pending `next`. */
export class ResultIterator {
  #channel;
  /** Undefined once iteration has ended. @type {Job | undefined} */
  #job;
  /** @type {unknown[]} */
  #items = [];
  #index = 0;
  /** @type {Promise<void> | undefined} */
  #pendingRead;

  /**
   * @param {Channel} channel
   * @param {() => Job} startJob Its exception rejects the first read.
   */
  constructor(channel, startJob) {
    this.#channel = channel;
    try {
      channel.flush();
      this.#job = startJob();
      unwrapResult(this.#job.reader);
    } catch (error) {
      this.#job?.input?.close();
      const fail = () => {
        throw error;
      };
      this.#job = { reader: { read: fail, read_all: fail } };
    }
  }

  [Symbol.asyncIterator]() {
    return this;
  }

  /** @returns {Promise<IteratorResult<any, undefined>>} */
  async next() {
    while (this.#index === this.#items.length) {
      if (this.#job === undefined) return { done: true, value: undefined };
      this.#pendingRead ??= this.#read(this.#job, false);
      await this.#pendingRead;
    }
    return { done: false, value: this.#items[this.#index++] };
  }

  /** @returns {Promise<IteratorResult<any, undefined>>} */
  async return() {
    const reader = this.#job?.reader;
    this.#finish();
    this.#items = [];
    this.#index = 0;
    if (reader?.cancel) {
      await this.#channel.request((requestId) => reader.cancel(requestId));
      reader.destroy();
    }
    return { done: true, value: undefined };
  }

  async [ASYNC_DISPOSE]() {
    await this.return();
  }

  /**
   * Resolves to the results of `iterator` that `next` has not returned.
   * @param {ResultIterator} iterator
   */
  static async collect(iterator) {
    if (iterator.#pendingRead) await iterator.#pendingRead;
    if (iterator.#job === undefined) throw new TypeError("The map was cancelled, or its results were read.");
    iterator.#pendingRead = iterator.#read(iterator.#job, true);
    await iterator.#pendingRead;
    return iterator.#items.splice(iterator.#index);
  }

  /**
   * @param {Job} job
   * @param {boolean} readsAll
   */
  async #read(job, readsAll) {
    try {
      const send = (/** @type {number} */ requestId) => job.reader[readsAll ? "read_all" : "read"](requestId);
      const items = await this.#channel.request(send, job.signal);
      if (this.#job === undefined && !readsAll) return;
      this.#items = this.#items.slice(this.#index).concat(items);
      this.#index = 0;
      if (readsAll || items.length === 0) {
        job.input?.throwIfFailed();
        this.#finish();
      }
    } catch (error) {
      const wasCancelled = this.#job === undefined;
      this.#finish();
      if (readsAll || !wasCancelled) throw error;
    } finally {
      this.#pendingRead = undefined;
      // Python's job would otherwise remain until the browser's next garbage collection.
      if (this.#job === undefined) job.reader.destroy?.();
    }
  }

  #finish() {
    this.#job?.input?.close();
    this.#job = undefined;
  }
}

/** Also a thenable, which resolves to the array of results. */
export class MapResults extends ResultIterator {
  /** @type {Promise<unknown[]> | undefined} */
  #results;

  /** @type {Promise<unknown[]>["then"]} */
  // biome-ignore lint/suspicious/noThenProperty: `await pool.map(...)` is the documented use
  then(onFulfilled, onRejected) {
    this.#results ??= ResultIterator.collect(this);
    return this.#results.then(onFulfilled, onRejected);
  }

  /** @type {Promise<unknown[]>["catch"]} */
  catch(onRejected) {
    return this.then(undefined, onRejected);
  }

  /** @type {Promise<unknown[]>["finally"]} */
  finally(onFinally) {
    return this.then().finally(onFinally);
  }
}
