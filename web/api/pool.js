// The pool of the JavaScript API. It holds no policy: `_js_api/pool.py` forwards each call to the scheduler.

import { Actor } from "./actor.js";
import { encodeValue } from "./arguments.js";
import { unwrapResult } from "./channel.js";
import { Console } from "./console.js";
import { ASYNC_DISPOSE } from "./disposal.js";
import { encodeOptions, mergeOptions, requireOptionsObject } from "./options.js";
import { Shared } from "./shared.js";
import { encodeCall, Target } from "./target.js";
import { parseCall, View } from "./view.js";

export class Pool extends View {
  #target;
  #onClosed;

  /**
   * @param {Target} target
   * @param {() => void} onClosed
   */
  constructor(target, onClosed) {
    super(target, {});
    this.#target = target;
    this.#onClosed = onClosed;
  }

  /** @param {unknown} value */
  share(value) {
    const { channel, handle } = this.#target;
    return new Shared(channel, unwrapResult(handle.share(encodeValue("the shared value", value))));
  }

  /**
   * @param {string} name
   * @param {object} [options]
   */
  lane(name, options) {
    const { channel, handle, callableTypes } = this.#target;
    const { maxQueued, overload, rate, maxRunning, ...callOptions } = requireOptionsObject(options);
    const { text } = encodeOptions({ name, maxQueued, overload, rate, maxRunning });
    const lane = unwrapResult(handle.create_lane(text));
    return new View(new Target(channel, lane, callableTypes), mergeOptions({}, callOptions));
  }

  /** @param {object} call */
  async actor(call) {
    const parsedCall = parseCall(call, {});
    const { header, payload, objects } = encodeCall(parsedCall);
    const { channel, handle } = this.#target;
    const send = (/** @type {number} */ requestId) =>
      handle.create_actor(requestId, header, payload, objects);
    const [actorHandle, methodTypes] = await channel.requestHandle(send, parsedCall.options.signal);
    return new Actor(new Target(channel, actorHandle, methodTypes), {});
  }

  /** @param {object} [options] */
  async console(options) {
    const { files, ...runOptions } = mergeOptions({}, options);
    const { channel, handle } = this.#target;
    const send = (/** @type {number} */ requestId) =>
      handle.create_console(requestId, encodeValue("files", files));
    const [consoleHandle] = await channel.requestHandle(send);
    return new Console(channel, consoleHandle, runOptions);
  }

  async ready(workers = 1) {
    const { channel, handle } = this.#target;
    await channel.request((requestId) => handle.wait_until_ready(requestId, encodeOptions({ workers }).text));
  }

  /** @param {string | number} key */
  supersede(key) {
    this.#target.channel.flush();
    unwrapResult(this.#target.handle.supersede(encodeOptions({ supersedesKey: key }).text));
  }

  stats() {
    this.#target.channel.flush();
    return JSON.parse(this.#target.handle.format_stats());
  }

  /** @param {object} [options] */
  async close(options) {
    const { channel, handle } = this.#target;
    await channel.request((requestId) =>
      handle.close(requestId, encodeOptions(requireOptionsObject(options)).text),
    );
    this.#onClosed();
  }

  async [ASYNC_DISPOSE]() {
    await this.close();
  }
}
