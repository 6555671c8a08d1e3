// The items of a map, in the form that `_js_api/map_input.py` reads.

import { collectTransferables, encodeItem } from "./arguments.js";
import { createTypeError } from "./errors.js";

/** An array is encoded at the call. Any other iterable is read only as far as Python asks. */
export class MapInput {
  /** @type {Iterator<unknown> | AsyncIterator<unknown> | undefined} */
  #iterator;
  /** @type {(item: unknown) => unknown} */
  #encodeItem;
  /** What the iterator threw. @type {{ error: unknown } | undefined} */
  #failure;
  /** For an array: a JSON array of the encoded items, with null for those in `attachedItems`. */
  text = "";
  /** Pairs of an index and an encoded item that has attachments. @type {[number, unknown][]} */
  attachedItems = [];
  isAsync = false;

  /**
   * @param {any} items
   * @param {boolean} spread
   * @param {Iterable<unknown> | undefined} transfer
   */
  constructor(items, spread, transfer) {
    const transferables = collectTransferables(transfer);
    this.#encodeItem = (item) => encodeItem(item, spread, transferables);
    if (Array.isArray(items)) {
      this.#encodeArray(items);
    } else if (typeof items === "object" && (items?.[Symbol.asyncIterator] ?? items?.[Symbol.iterator])) {
      this.isAsync = !(Symbol.iterator in items);
      this.#iterator = items[this.isAsync ? Symbol.asyncIterator : Symbol.iterator]();
    } else {
      throw createTypeError("items", "an array, an iterable or an async iterable", items);
    }
  }

  /** @param {unknown[]} items */
  #encodeArray(items) {
    const encodedItems = [];
    for (let index = 0; index < items.length; index++) {
      const encoded = this.#encodeItem(items[index]);
      if (typeof encoded === "object") this.attachedItems.push([index, encoded]);
      encodedItems.push(typeof encoded === "object" ? null : encoded);
    }
    this.text = JSON.stringify(encodedItems);
  }

  /** Returns the next encoded item, or undefined after the last one or an exception. */
  readItem() {
    try {
      return this.#encodeStep(/** @type {any} */ (this.#iterator?.next()));
    } catch (error) {
      return this.#recordFailure(error);
    }
  }

  async readItemAsync() {
    try {
      return this.#encodeStep(await this.#iterator?.next());
    } catch (error) {
      return this.#recordFailure(error);
    }
  }

  /** @param {IteratorResult<unknown> | undefined} step */
  #encodeStep(step) {
    if (step !== undefined && !step.done) return this.#encodeItem(step.value);
    this.#iterator = undefined;
    return undefined;
  }

  /** @param {unknown} error */
  #recordFailure(error) {
    this.#failure = { error };
    this.#iterator = undefined;
  }

  /** Rethrows the iterator's exception, which follows the results of the items before it. */
  throwIfFailed() {
    if (this.#failure) throw this.#failure.error;
  }

  /** Closes an unfinished iterator, as `break` does. */
  close() {
    const iterator = this.#iterator;
    this.#iterator = undefined;
    // Deferred, because a generator cannot be closed from inside its own step.
    if (iterator)
      Promise.resolve()
        .then(() => iterator.return?.())
        .catch(reportError);
  }
}
