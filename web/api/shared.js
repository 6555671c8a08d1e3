import { DISPOSE } from "./disposal.js";
import { sharedHandles } from "./json-codec.js";

/** @import { Channel } from "./channel.js" */

export class Shared {
  #channel;
  #handle;

  /**
   * @param {Channel} channel
   * @param {any} handle A `JsShared` of `_js_api/shared.py`.
   */
  constructor(channel, handle) {
    this.#channel = channel;
    this.#handle = handle;
    sharedHandles.set(this, handle);
  }

  get() {
    return this.#channel.request((requestId) => this.#handle.get(requestId));
  }

  release() {
    this.#channel.flush();
    this.#handle.release();
  }

  [DISPOSE]() {
    this.release();
  }
}
