import { encodeValue } from "./arguments.js";
import { ASYNC_DISPOSE } from "./disposal.js";
import { createTypeError } from "./errors.js";
import { encodeOptions, mergeOptions, requireOptionsObject } from "./options.js";

/** @import { Channel } from "./channel.js" */

export class Console {
  #channel;
  #handle;
  #options;

  /**
   * @param {Channel} channel
   * @param {any} handle A `JsConsole` of `_js_api/console.py`.
   * @param {Record<string, any>} options
   */
  constructor(channel, handle, options) {
    this.#channel = channel;
    this.#handle = handle;
    this.#options = options;
  }

  /**
   * @param {string} source
   * @param {object} [options]
   */
  async run(source, options) {
    if (typeof source !== "string") throw createTypeError("source", "a string", source);
    const runOptions = mergeOptions(this.#options, options);
    const { text, objects } = encodeOptions(runOptions);
    const send = (/** @type {number} */ requestId) => this.#handle.run(requestId, source, text, objects);
    return this.#channel.request(send, runOptions.signal);
  }

  /** @param {object} options */
  options(options) {
    return new Console(this.#channel, this.#handle, mergeOptions(this.#options, options));
  }

  /** @param {object} [options] */
  async reset(options) {
    const { files, ...otherOptions } = requireOptionsObject(options);
    const [unknownName] = Object.keys(otherOptions);
    if (unknownName) throw new TypeError(`Unknown option '${unknownName}'. reset() takes only files.`);
    await this.#channel.request((requestId) => this.#handle.reset(requestId, encodeValue("files", files)));
  }

  async close() {
    await this.#channel.request((requestId) => this.#handle.close(requestId));
  }

  async [ASYNC_DISPOSE]() {
    await this.close();
  }
}
