// Encodes the arguments of a call, and the items of a map.

import { createSerializationError, createTypeError } from "./errors.js";
import { encode, encodeFailure } from "./json-codec.js";

/** @import { Encoded } from "./json-codec.js" */

class Kwargs {
  /** @param {object} keywords */
  constructor(keywords) {
    this.keywords = keywords;
  }

  toJSON() {
    throw new TypeError("kwargs() must be the last argument of the call");
  }
}

/** @param {object} keywords */
export function kwargs(keywords) {
  if (Object.prototype.toString.call(keywords) !== "[object Object]") {
    throw createTypeError("kwargs", "a plain object", keywords);
  }
  return new Kwargs(keywords);
}

/**
 * Returns the positional arguments of `call`, followed by its `Kwargs` if it has any.
 * @param {{ args?: unknown, kwargs?: any, payload?: unknown }} call
 * @returns {unknown[] | undefined} Undefined if `call` has no `args`, `kwargs` or `payload`.
 */
export function collectArguments({ args, kwargs: keywords, payload }) {
  if (args !== undefined && !Array.isArray(args)) throw createTypeError("args", "an array", args);
  if (args !== undefined && payload !== undefined) throw new TypeError("Pass args or payload, not both.");
  const positional = payload === undefined ? args : [payload];
  return keywords === undefined ? positional : [...(positional ?? []), kwargs(keywords)];
}

/**
 * Returns the array itself, or `{ args, kwargs }` if it ends with `Kwargs`.
 * @param {readonly unknown[]} args
 */
function splitKeywords(args) {
  const last = args.at(-1);
  return last instanceof Kwargs ? { args: args.slice(0, -1), kwargs: withoutUndefined(last.keywords) } : args;
}

/**
 * An undefined keyword is an omitted one, so that the parameter's default applies.
 * @param {object} keywords
 */
function withoutUndefined(keywords) {
  return Object.fromEntries(Object.entries(keywords).filter(([, value]) => value !== undefined));
}

/** @param {Iterable<unknown> | undefined} transfer */
export function collectTransferables(transfer) {
  if (transfer === undefined || transfer === null) return undefined;
  const values =
    Symbol.iterator in Object(transfer) && !ArrayBuffer.isView(transfer) ? [...transfer] : [null];
  if (values.some((value) => Object(value) !== value)) {
    throw createTypeError("transfer", "an array of transferable objects", transfer);
  }
  return new Set(values);
}

/**
 * @param {string} subject Names `value` in an error.
 * @param {unknown} value
 * @param {Iterable<unknown>} [transfer]
 * @returns {Encoded}
 */
export function encodeValue(subject, value, transfer) {
  const transferables = collectTransferables(transfer);
  let encoded;
  try {
    encoded = encode(value, transferables);
  } catch (cause) {
    throw createSerializationError(subject, cause);
  }
  if (!transferables?.size) return encoded;
  // As with `postMessage`, a transferable is moved even if `value` does not contain it.
  /** @type {Encoded} */
  const parts = typeof encoded === "object" ? encoded : [String(encoded)];
  for (const transferable of transferables) parts.push({ mode: "move", value: transferable });
  return parts;
}

/**
 * @param {readonly unknown[] | undefined} args
 * @param {Iterable<unknown>} [transfer]
 * @returns {Encoded} An array, an object with `args` and `kwargs`, or null if `args` is undefined.
 */
export function encodeArguments(args, transfer) {
  return encodeValue("the arguments", args && splitKeywords(args), transfer);
}

/**
 * An item that cannot be encoded fails alone, when its turn comes.
 * @param {unknown} item
 * @param {boolean} spread Whether `item` is an array of arguments.
 * @param {Set<unknown> | undefined} transferables
 * @returns {Encoded}
 */
export function encodeItem(item, spread, transferables) {
  try {
    if (!spread) return encode(item, transferables);
    if (!Array.isArray(item)) throw createTypeError("with spread, each item", "an array", item);
    return encode(splitKeywords(item), transferables);
  } catch (cause) {
    return encodeFailure(createSerializationError("an item", cause).message);
  }
}
