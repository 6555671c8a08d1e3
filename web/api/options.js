// Encodes options for `_js_api/options.py`, which validates their names and values.

import { invokeCallback } from "./callback-scope.js";
import { createTypeError } from "./errors.js";
import { encode } from "./json-codec.js";

/**
 * Returns a function that reports an exception of `callback` as uncaught, so that no task fails from it.
 * @param {Function} callback
 */
export function isolateCallback(callback) {
  return (/** @type {unknown[]} */ ...args) => {
    try {
      callback(...args);
    } catch (error) {
      reportError(error);
    }
  };
}

/**
 * Adapts each callback option to the arguments that Python passes.
 * @type {Record<string, (callback: Function) => Function>}
 */
const CALLBACK_ADAPTERS = {
  onOutput: isolateCallback,
  onProgress: (callback) =>
    isolateCallback((/** @type {unknown[]} */ ...[done, total, message]) =>
      callback({ done, total, message }),
    ),
  onMetric: (callback) => isolateCallback((/** @type {string} */ text) => callback(JSON.parse(text))),
  onInput: (callback) => async (/** @type {string} */ prompt) =>
    (await invokeCallback(callback, [prompt])) ?? undefined,
};

/**
 * @template {object} Options
 * @param {Options | undefined} options
 * @returns {Record<string, any>} `options`, or an empty object if it is undefined.
 */
export function requireOptionsObject(options) {
  if (options === undefined) return {};
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw createTypeError("options", "an object", options);
  }
  return options;
}

/**
 * Returns `defaults` with the entries of `options` that are not undefined.
 * @param {Record<string, any>} defaults
 * @param {object | undefined} options
 * @param {string[]} excludedNames
 */
export function mergeOptions(defaults, options, excludedNames = []) {
  const merged = { ...defaults };
  const overrides = requireOptionsObject(options);
  for (const name in overrides) {
    if (overrides[name] !== undefined && !excludedNames.includes(name)) merged[name] = overrides[name];
  }
  return merged;
}

/**
 * Splits options into JSON text and, if there are any, the signal and callbacks.
 * @param {Record<string, any>} options
 * @returns {{ text: string, objects: Record<string, unknown> | undefined }}
 */
export function encodeOptions(options) {
  let members = "";
  /** @type {Record<string, unknown> | undefined} */
  let objects;
  for (const name in options) {
    const value = options[name];
    if (value === undefined || (name === "signal" && value === null)) continue;
    if (name === "signal") {
      if (!(value instanceof AbortSignal)) throw createTypeError(name, "an AbortSignal", value);
      objects = { ...objects, signal: value };
    } else if (Object.hasOwn(CALLBACK_ADAPTERS, name)) {
      if (typeof value !== "function") throw createTypeError(name, "a function", value);
      objects = { ...objects, [name]: CALLBACK_ADAPTERS[name](value) };
    } else {
      const encoded = encode(value);
      if (typeof encoded === "object")
        throw createTypeError(`The option ${name}`, "a short JSON value", value);
      members += `${members && ","}${JSON.stringify(name)}:${encoded}`;
    }
  }
  return { text: `{${members}}`, objects };
}
