import { getErrorMessage } from "../loader/download.js";

/**
 * The fields of an error, as `_js_api/errors.py` serializes them.
 * @typedef {{ name?: string, message: string, code?: string, retryable?: boolean }} ErrorDetails
 */

export class OffmainError extends Error {
  name = "OffmainError";
  code = "ERROR";
  retryable = false;
}

/**
 * @param {ErrorDetails} details
 * @param {unknown} [cause]
 * @returns {Error}
 */
export function createError({ message, ...fields }, cause) {
  if (fields.name === "TypeError") return new TypeError(message);
  if (fields.name === "RangeError") return new RangeError(message);
  return Object.assign(new OffmainError(message, cause === undefined ? {} : { cause }), fields);
}

/**
 * @param {string} subject What could not be converted.
 * @param {unknown} cause
 */
export function createSerializationError(subject, cause) {
  const message = `Cannot convert ${subject}: ${getErrorMessage(cause)}`;
  return createError({ code: "SERIALIZATION_FAILED", message }, cause);
}

/**
 * @param {string} name
 * @param {string} expected
 * @param {unknown} value
 */
export function createTypeError(name, expected, value) {
  const isObject = Object(value) === value;
  const actual = isObject ? Object.prototype.toString.call(value) : String(value);
  return new TypeError(
    `${name} must be ${expected}, not ${typeof value === "string" ? `"${value}"` : actual}.`,
  );
}
