// The calls that a pool, a lane and a set of options all have.

import { collectArguments, encodeValue } from "./arguments.js";
import { unwrapResult } from "./channel.js";
import { createTypeError } from "./errors.js";
import { MapInput } from "./map-input.js";
import { mergeOptions } from "./options.js";
import { MapResults, ResultIterator } from "./result-iterator.js";
import { Shared } from "./shared.js";
import { encodeCall, encodeHeader } from "./target.js";

/** @import { Call, Target } from "./target.js" */

const CALL_FIELDS = ["kind", "args", "kwargs", "payload"];

/**
 * Splits a call object into its kind, its arguments, and its options on top of `defaults`.
 * @param {any} call
 * @param {Record<string, any>} defaults
 * @returns {Call}
 */
export function parseCall(call, defaults) {
  const { kind } = requireCallObject(call);
  return { kind, args: collectArguments(call), options: mergeOptions(defaults, call, CALL_FIELDS) };
}

/** @param {any} call */
function requireCallObject(call) {
  if (typeof call === "object" && call !== null) return call;
  throw createTypeError("The call", 'an object, such as { kind: "tasks.search" }', call);
}

export class View {
  #target;
  #options;
  /** @type {Record<string, any> | undefined} */
  #modules;

  /**
   * @param {Target} target
   * @param {Record<string, any>} options Kept here, so that Python holds a callback only during a call.
   */
  constructor(target, options) {
    this.#target = target;
    this.#options = options;
  }

  get modules() {
    this.#modules ??= createNamespaces(this.#target, this.#options);
    return this.#modules;
  }

  /** @param {object} options */
  options(options) {
    return new View(this.#target, mergeOptions(this.#options, options));
  }

  /** @param {object} call */
  run(call) {
    try {
      return this.#target.run(parseCall(call, this.#options));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** @param {object} call */
  stream(call) {
    const target = this.#target;
    return new ResultIterator(target.channel, () => target.startStream(parseCall(call, this.#options)));
  }

  /** @param {object} call */
  map(call) {
    return new MapResults(this.#target.channel, () => {
      const { kind, items, transfer, ...options } = mergeOptions(this.#options, requireCallObject(call));
      const { header, objects } = encodeHeader(kind, options);
      const input = new MapInput(items, options.spread === true, transfer);
      return { reader: this.#target.handle.start_map(header, input, objects), signal: options.signal, input };
    });
  }

  /** @param {object} call */
  async shareResult(call) {
    const parsedCall = parseCall(call, this.#options);
    const { header, payload, objects } = encodeCall(parsedCall);
    const { channel, handle } = this.#target;
    const send = (/** @type {number} */ requestId) =>
      handle.share_result(requestId, header, payload, objects);
    const [sharedHandle] = await channel.requestHandle(send, parsedCall.options.signal);
    return new Shared(channel, sharedHandle);
  }

  /** @param {object} call */
  coalesce(call) {
    const { kind, ...options } = mergeOptions(this.#options, requireCallObject(call));
    const { channel, handle } = this.#target;
    const { header, objects } = encodeHeader(kind, options);
    const coalescer = unwrapResult(handle.create_coalescer(header, objects));
    return {
      add: (/** @type {unknown} */ item) =>
        channel.request(
          (requestId) => coalescer.add(requestId, encodeValue("the item", item)),
          options.signal,
        ),
    };
  }
}

/**
 * Returns nested objects in which each function is at the path of its kind.
 * @param {Target} target
 * @param {Record<string, any>} options
 */
function createNamespaces(target, options) {
  const root = Object.create(null);
  // In reverse order a submodule comes before a function of the same name, which then takes its members.
  for (const kind of Object.keys(target.callableTypes).sort().reverse()) {
    const path = kind.split(".");
    const name = /** @type {string} */ (path.pop());
    const namespace = path.reduce((parent, part) => (parent[part] ??= Object.create(null)), root);
    const members = Object.getOwnPropertyDescriptors(namespace[name] ?? {});
    namespace[name] = Object.defineProperties(target.bindFunction(kind, options), members);
  }
  return root;
}
