// Sends requests to the page's Python, and settles their promises. `_js_api/channel.py` is the other end.

import { isInsideCallback } from "./callback-scope.js";
import { createError, createSerializationError } from "./errors.js";
import { decode } from "./json-codec.js";

/** @import { ErrorDetails } from "./errors.js" */
/**
 * @typedef {object} PendingRequest
 * @property {(value: any) => void} resolve
 * @property {(error: Error) => void} reject
 * @property {AbortSignal | undefined} signal
 */

/** A call with a longer payload is submitted at once, so that its worker starts while the caller goes on. */
const MAX_BATCHED_PAYLOAD_LENGTH = 4096;
/** The batches of a synchronous run double in size between these, so that the worker starts early. */
const FIRST_BATCH_SIZE = 64;
const MAX_BATCH_SIZE = 256;

/**
 * Returns what a Python method returned. The methods report an exception as a string of `ErrorDetails`.
 * @param {any} result
 */
export function unwrapResult(result) {
  if (typeof result === "string") throw createError(JSON.parse(result));
  return result;
}

/**
 * Returns the functions that Python calls. They refer to no Python object, which would form a cycle that
 * neither garbage collector can free.
 * @param {Map<number, PendingRequest>} requests
 */
function createListener(requests) {
  /** @param {number} requestId */
  function takeRequest(requestId) {
    const request = /** @type {PendingRequest} */ (requests.get(requestId));
    requests.delete(requestId);
    return request;
  }
  const listener = {
    /** The reason with which the signal of `createPool` was aborted. */
    poolAbortReason: /** @type {unknown} */ (undefined),
    /** @param {string} text A flat JSON array of result and id, or of `ErrorDetails` and negated id. */
    onSettled: (text) => {
      const entries = JSON.parse(text);
      for (let index = 0; index < entries.length; index += 2) {
        const { resolve, reject, signal } = takeRequest(Math.abs(entries[index + 1]));
        const outcome = entries[index];
        if (entries[index + 1] > 0) resolve(outcome);
        else if (outcome.code !== "ABORTED") reject(createError(outcome));
        else reject(createError(outcome, signal?.aborted ? signal.reason : listener.poolAbortReason));
      }
    },
    /** @type {(requestIds: number[], encoded: any) => void} */
    onEncodedResult: (requestIds, encoded) => {
      const settled = requestIds.map(takeRequest);
      try {
        const result = decode(encoded);
        for (const { resolve } of settled) resolve(result);
      } catch (cause) {
        for (const { reject } of settled) reject(createSerializationError("the result", cause));
      }
    },
  };
  return listener;
}

/** @type {(first: unknown[], second: unknown[]) => boolean} */
const hasSameElements = (first, second) =>
  first === second ||
  (first.length === second.length && first.every((element, index) => element === second[index]));

export class Channel {
  /** @type {Map<number, PendingRequest>} */
  #requests = new Map();
  #nextRequestId = 1;
  /** The calls that Python has not received yet, in the format of `submit_batch`. */
  #batchText = "";
  #batchSize = 0;
  #maxBatchSize = FIRST_BATCH_SIZE;
  #lastHeader = "";
  /** The `submit_batch` method of those calls' Python view. @type {Function | undefined} */
  #submitBatch;
  /** The shared values that each of those calls has as its attachments. @type {unknown[]} */
  #sharedHandles = [];
  /** The signal that each of those calls has. @type {AbortSignal | undefined} */
  #signal;
  #isFlushScheduled = false;
  listener = createListener(this.#requests);

  /**
   * Calls `send`, which must pass the request's id to a Python method. Python settles the promise later.
   * @param {(requestId: number) => unknown} send
   * @param {AbortSignal} [signal] Its reason is the cause of an `ABORTED` error.
   * @returns {Promise<any>}
   */
  request(send, signal) {
    return new Promise((resolve, reject) => {
      this.flush();
      const requestId = this.#nextRequestId++;
      this.#requests.set(requestId, { resolve, reject, signal });
      try {
        unwrapResult(send(requestId));
      } catch (error) {
        this.#requests.delete(requestId);
        throw error;
      }
    });
  }

  /**
   * Like `request`, for a Python method that returns a handle. Resolves to the handle and the result.
   * @param {(requestId: number) => unknown} send
   * @param {AbortSignal} [signal]
   * @returns {Promise<[any, any]>}
   */
  async requestHandle(send, signal) {
    let handle;
    const result = await this.request((requestId) => (handle = send(requestId)), signal);
    return [handle, result];
  }

  /**
   * Submits a call that is only text, shared values and a signal. Entering Python costs as much as
   * scheduling a task, so after the first call of a synchronous run, the others are submitted together.
   * @param {Function} submitBatch
   * @param {string} header
   * @param {string} payload
   * @param {AbortSignal | undefined} signal It must not be aborted yet.
   * @param {unknown[]} sharedHandles
   * @returns {Promise<any>}
   */
  enqueueCall(submitBatch, header, payload, signal, sharedHandles) {
    return new Promise((resolve, reject) => {
      if (
        submitBatch !== this.#submitBatch ||
        signal !== this.#signal ||
        !hasSameElements(sharedHandles, this.#sharedHandles)
      )
        this.flush();
      this.#submitBatch = submitBatch;
      this.#signal = signal;
      this.#sharedHandles = sharedHandles;
      this.#requests.set(this.#nextRequestId++, { resolve, reject, signal });
      const batchSize = ++this.#batchSize;
      if (batchSize === 1) this.#batchText = header;
      else if (header !== this.#lastHeader) this.#batchText += `\n${header}`;
      this.#batchText += `\t${payload}`;
      this.#lastHeader = header;
      if (!this.#isFlushScheduled) {
        this.#isFlushScheduled = true;
        Promise.resolve().then(this.#runScheduledFlush);
      } else if (
        batchSize < this.#maxBatchSize &&
        payload.length < MAX_BATCHED_PAYLOAD_LENGTH &&
        !isInsideCallback()
      ) {
        return;
      } else {
        this.#maxBatchSize = Math.min(2 * this.#maxBatchSize, MAX_BATCH_SIZE);
      }
      this.flush();
    });
  }

  #runScheduledFlush = () => {
    this.#isFlushScheduled = false;
    this.#maxBatchSize = FIRST_BATCH_SIZE;
    this.flush();
  };

  /** Submits the batched calls. Every other entry into Python must do this first, to keep the order. */
  flush() {
    const [text, batchSize, submitBatch] = [this.#batchText, this.#batchSize, this.#submitBatch];
    if (submitBatch === undefined) return;
    this.#batchText = "";
    this.#batchSize = 0;
    this.#submitBatch = undefined;
    const [signal, sharedHandles] = [this.#signal, this.#sharedHandles];
    this.#signal = undefined;
    this.#sharedHandles = [];
    submitBatch(this.#nextRequestId - batchSize, text, signal, ...sharedHandles);
  }
}
