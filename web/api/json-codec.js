// Converts values to and from the format of `_js_api/json_codec.py`: JSON text, which the page's Python
// forwards without parsing. A value that JSON lacks is `{ [TAG_KEY]: [tag, content] }`.

import { invokeCallback } from "./callback-scope.js";
import { createError } from "./errors.js";

/**
 * A value that is sent beside the text. `mode` says what the page's Python does with it: "copy" or "move" it,
 * take it as it is because the codec made it ("own", "text"), or pass a handle for it ("callback", "shared").
 * @typedef {{ mode: "copy" | "move" | "own" | "text" | "callback" | "shared", value: any }} Attachment
 */
/**
 * A JSON number is its own encoding. An array has the text, or an attachment that holds it,
 * followed by the attachments that its tags index.
 * @typedef {number | string | [string | Attachment, ...Attachment[]]} Encoded
 */

const TAG_KEY = "\0offmain";
const QUOTED_TAG_KEY = JSON.stringify(TAG_KEY);
const CONVERTED_TYPES = /^\[object (ArrayBuffer|BigInt|Date|Map|Set)\]$/;
/** Text of at least this length is attached, so that it never enters the heap of the page's Python. */
const LARGE_TEXT_LENGTH = 2 ** 15;
/** `isLosslessJson` stops at this depth, so that `JSON.stringify` is what reports a cycle. */
const MAX_SCAN_DEPTH = 32;

/**
 * The Python handle behind each `Shared`.
 * @type {WeakMap<object, unknown>}
 */
export const sharedHandles = new WeakMap();

/**
 * @param {unknown} value
 * @param {Set<unknown>} [transfer] The transferables to move. Each is deleted from it once it is attached.
 * @returns {Encoded}
 */
export function encode(value, transfer) {
  if (isJsonNumber(value)) return value;
  /** @type {Attachment[]} */
  const attachments = [];
  // A replacer makes `JSON.stringify` several times slower than scanning the value first.
  const text = JSON.stringify(
    value ?? null,
    isLosslessJson(value, 0) ? undefined : createReplacer(attachments),
  );
  if (transfer) markTransferred(attachments, transfer);
  if (text.length >= LARGE_TEXT_LENGTH) return [createTextAttachment(text), ...attachments];
  return attachments.length === 0 ? text : [text, ...attachments];
}

/**
 * @param {unknown} value
 * @returns {value is number}
 */
function isJsonNumber(value) {
  return typeof value === "number" && Math.abs(value) <= Number.MAX_SAFE_INTEGER && !Object.is(value, -0);
}

/**
 * Returns true if no part of `value` needs a tag.
 * @param {any} value
 * @param {number} depth
 */
function isLosslessJson(value, depth) {
  if (typeof value === "string") return value.length < LARGE_TEXT_LENGTH;
  if (typeof value !== "object") return typeof value === "boolean" || isJsonNumber(value);
  if (value === null) return true;
  if (depth > MAX_SCAN_DEPTH) return false;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Array.prototype) {
    for (let index = 0; index < value.length; index++) {
      if (!isLosslessJson(value[index], depth + 1)) return false;
    }
    return true;
  }
  if (prototype !== Object.prototype) return false;
  for (const key in value) {
    if (key === TAG_KEY || !isLosslessJson(value[key], depth + 1)) return false;
  }
  return true;
}

/**
 * @param {Attachment[]} attachments Receives the values that the tags index.
 * @returns {(this: any, key: string, value: unknown) => unknown}
 */
function createReplacer(attachments) {
  const attach = (/** @type {Attachment} */ attachment) => attachments.push(attachment) - 1;
  return function (key, value) {
    const original = this[key]; // `value` is the result of its `toJSON`.
    const source = original !== value && hasOwnConversion(original) ? original : value;
    const tag = createTag(source, key, attach);
    return tag ? { [TAG_KEY]: tag } : (source ?? null);
  };
}

/**
 * Returns true if the `toJSON` of `value` must be ignored, as that of `Date` or of `BigInt.prototype`.
 * @param {unknown} value
 */
function hasOwnConversion(value) {
  return ArrayBuffer.isView(value) || CONVERTED_TYPES.test(Object.prototype.toString.call(value));
}

/**
 * @param {any} value
 * @param {string} key
 * @param {(attachment: Attachment) => number} attach
 * @returns {[string, unknown] | undefined}
 */
function createTag(value, key, attach) {
  switch (typeof value) {
    case "number":
      return isJsonNumber(value) ? undefined : ["float", Object.is(value, -0) ? "-0" : String(value)];
    case "bigint":
      return ["int", value.toString(16)];
    case "string":
      if (value.length < LARGE_TEXT_LENGTH) return undefined;
      return ["text", attach(createTextAttachment(value))];
    case "function":
      return ["handle", attach({ mode: "callback", value: wrapCallback(value) })];
    case "symbol":
      throw new TypeError(`${key ? `the value of ${JSON.stringify(key)}` : "it"} is a symbol`);
    case "object":
      return value === null || Array.isArray(value) ? undefined : createObjectTag(value, attach);
  }
}

/**
 * @param {any} value
 * @param {(attachment: Attachment) => number} attach
 * @returns {[string, unknown] | undefined}
 */
function createObjectTag(value, attach) {
  switch (Object.prototype.toString.call(value)) {
    case "[object Object]":
      if (sharedHandles.has(value))
        return ["handle", attach({ mode: "shared", value: sharedHandles.get(value) })];
      return TAG_KEY in value ? ["entries", Object.entries(value)] : undefined;
    case "[object Date]":
      if (Number.isNaN(value.getTime())) throw new TypeError("it contains an Invalid Date");
      return ["date", value.getTime()];
    case "[object Map]":
      return ["entries", [...value]];
    case "[object Set]":
      return ["set", [...value]];
    case "[object Float16Array]": // `array.array` has no such type, and widening is exact.
      return ["attached", attach({ mode: "own", value: new Float32Array(value) })];
    default:
      return ["attached", attach({ mode: "copy", value })];
  }
}

/**
 * Pyodide would copy a string into Python, but only refers to a `String` object.
 * @param {string} text
 * @returns {Attachment}
 */
function createTextAttachment(text) {
  return { mode: "text", value: Object(text) };
}

/**
 * @param {Attachment[]} attachments
 * @param {Set<unknown>} transfer
 */
function markTransferred(attachments, transfer) {
  const getStorage = (/** @type {any} */ value) => (value.data ?? value).buffer ?? value;
  const moved = attachments.filter(({ mode, value }) => mode === "copy" && transfer.has(getStorage(value)));
  for (const attachment of moved) {
    attachment.mode = "move";
    transfer.delete(getStorage(attachment.value));
  }
}

/**
 * Returns a function that takes encoded arguments, and resolves to the encoded result of `callback`.
 * @param {Function} callback
 */
function wrapCallback(callback) {
  return async (/** @type {any} */ encodedArguments) =>
    encode(await invokeCallback(callback, decode(encodedArguments)));
}

/**
 * @param {number | string | [string | Uint8Array, ...any[]]} encoded As `Encoded`, with plain attachments and large text as UTF-8.
 * @returns {any}
 */
export function decode(encoded) {
  if (typeof encoded === "number") return encoded;
  const [source, ...attachments] = typeof encoded === "string" ? [encoded] : encoded;
  const text = typeof source === "string" ? source : decodeText(source);
  if (!text.includes(QUOTED_TAG_KEY)) return JSON.parse(text);
  /** @type {Record<string, (content: any) => unknown>} */
  const readers = {
    int: (hex) => (hex.startsWith("-") ? -BigInt(`0x${hex.slice(1)}`) : BigInt(`0x${hex}`)),
    float: Number,
    date: (time) => new Date(time),
    set: (members) => new Set(members),
    entries: Object.fromEntries,
    typed: ([name, bytes]) => new /** @type {any} */ (globalThis)[name](bytes.buffer),
    text: (index) => decodeText(attachments[index]),
    attached: (index) => attachments[index],
    encoded: (index) => decode(attachments[index]),
    error: createError,
  };
  return JSON.parse(text, (_, value) => {
    const tag = value?.[TAG_KEY];
    return tag ? readers[tag[0]](tag[1]) : value;
  });
}

/** @param {Uint8Array} bytes */
function decodeText(bytes) {
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
}

/**
 * Returns an encoding that raises `SerializationError(message)` in the worker that decodes it.
 * @param {string} message
 */
export function encodeFailure(message) {
  return JSON.stringify({ [TAG_KEY]: ["error", message] });
}
