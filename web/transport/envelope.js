// Posts and validates envelopes, on the page and in workers. Reading a JavaScript object costs Python ten
// times as much as a string or a number, so Python receives an envelope's fields as separate arguments.

/**
 * @typedef {object} Envelope
 * @property {string} protocol
 * @property {string} direction
 * @property {number} generation
 * @property {string | Uint8Array} body
 * @property {number} [sequence] The order in which a worker sent it, over both channels.
 * @property {number} [memory] The size of the worker's heap, if that has changed.
 * @property {string} [imports] JSON: the installed modules that the worker has newly imported.
 * @property {unknown} [extra] The attachments.
 */
/** @typedef {{ postMessage(envelope: Envelope, transfer?: Transferable[]): void }} Target */
/** @typedef {(body: string | Uint8Array, extra?: unknown, transfer?: Transferable[]) => void} Sender */
/** @typedef {(handler: any, args: unknown[]) => void} PythonCaller Calls a Python function that returns None. */

export const PROTOCOL = "worker-task-v1";

/** @type {Transferable[]} */
const NO_TRANSFERABLES = [];

/**
 * @param {Target} target
 * @param {string} direction
 * @param {number} generation
 * @returns {Sender}
 */
export function createSender(target, direction, generation) {
  return (body, extra, transfer) => {
    /** @type {Envelope} */
    const envelope = { protocol: PROTOCOL, direction, generation, body };
    if (extra !== undefined) envelope.extra = extra;
    const transferables =
      typeof body === "string" ? transfer : [body.buffer, ...(transfer ?? NO_TRANSFERABLES)];
    target.postMessage(envelope, /** @type {Transferable[]} */ (transferables));
  };
}

/**
 * Returns an error code, unless `message` is an envelope of `generation` with one of `directions`.
 * @param {any} message
 * @param {number} generation
 * @param {string[]} directions
 * @returns {"malformed" | "stale" | undefined}
 */
export function findEnvelopeError(message, generation, directions) {
  if (message?.protocol !== PROTOCOL) return "malformed";
  if (message.generation !== generation) return "stale";
  const hasBody = typeof message.body === "string" || message.body instanceof Uint8Array;
  return hasBody && directions.includes(message.direction) ? undefined : "malformed";
}

/**
 * Returns a function that calls Python synchronously, so that it cannot suspend.
 * @param {(cause: unknown) => void} onError Receives any exception that a handler raises.
 * @returns {PythonCaller}
 */
export function createDirectCaller(onError) {
  return (handler, args) => {
    try {
      handler(...args);
    } catch (cause) {
      onError(cause);
    }
  };
}
