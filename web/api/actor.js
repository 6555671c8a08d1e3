import { ASYNC_DISPOSE } from "./disposal.js";
import { encodeOptions, mergeOptions, requireOptionsObject } from "./options.js";

/** @import { Target } from "./target.js" */

/** Has a property for each public method of the Python object, apart from `options`, `close` and `then`. */
export class Actor {
  #target;
  #options;

  /**
   * @param {Target} target
   * @param {Record<string, any>} options
   */
  constructor(target, options) {
    this.#target = target;
    this.#options = options;
    for (const name of Object.keys(target.callableTypes)) {
      if (Object.hasOwn(Actor.prototype, name) || name === "then") continue;
      Object.defineProperty(this, name, { value: target.bindFunction(name, options), enumerable: true });
    }
  }

  /** @param {object} options */
  options(options) {
    return new Actor(this.#target, mergeOptions(this.#options, options));
  }

  /** @param {object} [options] */
  async close(options) {
    const { text } = encodeOptions(requireOptionsObject(options));
    await this.#target.channel.request((requestId) => this.#target.handle.close(requestId, text));
  }

  async [ASYNC_DISPOSE]() {
    await this.close();
  }
}
