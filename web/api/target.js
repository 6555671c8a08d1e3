// Submits calls to the functions of a pool or a lane, or to the methods of an actor.

import { encodeArguments } from "./arguments.js";
import { createTypeError } from "./errors.js";
import { encodeOptions } from "./options.js";
import { ResultIterator } from "./result-iterator.js";

/** @import { Channel } from "./channel.js" */
/** @typedef {Record<string, "function" | "generator">} CallableTypes */
/** @typedef {{ kind: unknown, args: readonly unknown[] | undefined, options: Record<string, any> }} Call */

/** @type {unknown[]} */
const NO_HANDLES = [];

/**
 * Returns the JSON header of a call, and its signal and callbacks if it has any.
 * @param {unknown} kind
 * @param {Record<string, any>} options
 */
export function encodeHeader(kind, options) {
  if (typeof kind !== "string") throw createTypeError("kind", 'a string, such as "tasks.search"', kind);
  const { text, objects } = encodeOptions(options);
  return { header: `[${JSON.stringify(kind)},${text}]`, objects };
}

/**
 * Returns the last three arguments of the Python methods that take a call.
 * @param {Call} call
 */
export function encodeCall({ kind, args, options }) {
  const { transfer } = options;
  const { header, objects } = encodeHeader(
    kind,
    transfer === undefined ? options : { ...options, transfer: undefined },
  );
  return { header, payload: encodeArguments(args, transfer), objects };
}

export class Target {
  #submitBatch;

  /**
   * @param {Channel} channel
   * @param {any} handle A `JsTarget` of `_js_api/target.py`.
   * @param {CallableTypes} callableTypes
   */
  constructor(channel, handle, callableTypes) {
    this.channel = channel;
    this.handle = handle;
    this.callableTypes = callableTypes;
    this.#submitBatch = handle.submit_batch;
  }

  /** @param {Call} call */
  run(call) {
    const { header, payload, objects } = encodeCall(call);
    const signal = call.options.signal ?? undefined;
    // A call with a `supersedesKey` cannot wait for a batch: Python may be about to resolve the older call.
    const isBatchable =
      call.options.supersedesKey === undefined &&
      (!objects || (signal && !signal.aborted && Object.keys(objects).length === 1));
    if (typeof payload === "string" && isBatchable)
      return this.channel.enqueueCall(this.#submitBatch, header, payload, signal, NO_HANDLES);
    if (typeof payload === "object" && isBatchable) {
      const [text, ...attachments] = payload;
      if (typeof text === "string" && attachments.every(({ mode }) => mode === "shared")) {
        const handles = attachments.map(({ value }) => value);
        return this.channel.enqueueCall(this.#submitBatch, header, text, signal, handles);
      }
    }
    const send = (/** @type {number} */ requestId) => this.handle.submit(requestId, header, payload, objects);
    return this.channel.request(send, signal);
  }

  /** @param {Call} call */
  startStream(call) {
    const { header, payload, objects } = encodeCall(call);
    return { reader: this.handle.start_stream(header, payload, objects), signal: call.options.signal };
  }

  /**
   * Returns a function that calls `kind` with its arguments.
   * @param {string} kind
   * @param {Record<string, any>} options
   * @returns {(...args: unknown[]) => unknown}
   */
  bindFunction(kind, options) {
    if (this.callableTypes[kind] === "generator") {
      return (...args) => new ResultIterator(this.channel, () => this.startStream({ kind, args, options }));
    }
    return (...args) => {
      try {
        return this.run({ kind, args, options });
      } catch (error) {
        return Promise.reject(error);
      }
    };
  }
}
