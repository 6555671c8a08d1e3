// Every use of Pyodide's private `_module` and `_api`. `test_private_apis.py` tests each.

import { createDirectCaller } from "./transport/envelope.js";

/** @import { PythonCaller } from "./transport/envelope.js" */

const MAX_SIGNED_SIZE = 2 ** 31;
const ADDRESS_SPACE_SIZE = 2 ** 32;
/** In `PyThreadState`, `eval_breaker` follows the pointers `prev`, `next` and `interp`. */
const EVAL_BREAKER_INDEX = 3;
/** CPython's `_PY_SIGNALS_PENDING_BIT`. */
const SIGNALS_PENDING_BIT = 1 << 1;
/** @type {string[]} */
const NO_KEYWORDS = [];

/**
 * Returns the WebAssembly memory. The array is replaced whenever the memory grows.
 * @param {any} pyodide
 * @returns {Uint8Array<ArrayBuffer>}
 */
export function getHeap(pyodide) {
  return pyodide._module.HEAPU8;
}

/**
 * Returns a view of `heap` whose `set` and `subarray` interpret a negative index as an unsigned pointer.
 * @param {Uint8Array} heap
 * @returns {Uint8Array}
 */
function createUnsignedView(heap) {
  if (heap.length <= MAX_SIGNED_SIZE) return heap;
  return Object.assign(new Uint8Array(heap.buffer), {
    /** @type {Uint8Array["set"]} */
    set: (source, offset = 0) => heap.set(source, offset >>> 0),
    subarray(begin = 0, end = heap.length) {
      const shift = begin < 0 ? ADDRESS_SPACE_SIZE : 0;
      return heap.subarray(begin + shift, end + shift);
    },
  });
}

/**
 * Makes Pyodide's buffer copies correct at addresses of 2 GiB and above. Calling it again has no effect.
 *
 * WebAssembly passes a pointer to JavaScript as a signed 32-bit integer. Pyodide 314 uses that value as an
 * index in `assign`, `assign_to`, `to_bytes`, `to_memoryview` and `to_js`, which then copy the wrong bytes.
 * @param {any} pyodide
 */
export function patchHeapAddresses({ _module: module }) {
  if (Object.getOwnPropertyDescriptor(module, "HEAPU8")?.get) return;
  let view = createUnsignedView(module.HEAPU8);
  Object.defineProperty(module, "HEAPU8", {
    get: () => view,
    set(heap) {
      view = createUnsignedView(heap);
    },
  });
  const copyContiguous = module.python2js_buffer_1d_contiguous;
  /** @type {(pointer: number, stride: number, count: number) => ArrayBuffer} */
  module.python2js_buffer_1d_contiguous = (pointer, stride, count) =>
    copyContiguous(pointer >>> 0, stride, count);
}

/**
 * Returns true if a Python frame is on the stack, or Python has released the GIL for a blocking call.
 * @param {any} pyodide
 */
export function isPythonRunning({ _module: module }) {
  return !module._PyThreadState_GetUnchecked() || module._PyEval_GetGlobals() !== 0;
}

/**
 * @template T
 * @param {any} pyodide
 * @param {() => T} callback
 * @returns {T}
 */
export function callWithGil({ _module: module }, callback) {
  const state = module._PyGILState_Ensure();
  try {
    return callback();
  } finally {
    module._PyGILState_Release(state);
  }
}

/**
 * Returns a function that calls Python so that it may suspend (`run_sync`), where the engine has JSPI.
 *
 * Pyodide's `callPromising` first waits one event loop iteration for any Python caller to return. This
 * skips that wait, so no Python frame may be on the stack.
 * @param {any} pyodide
 * @param {(cause: unknown) => void} onError Receives any exception that a handler raises.
 * @returns {PythonCaller}
 */
export function createSuspendableCaller({ _module: module, _api: api }, onError) {
  if (!module.jspiSupported) return createDirectCaller(onError);
  /** Addresses of heap words in which a call stores its exception. @type {number[]} */
  const freeSlots = [];

  /**
   * @param {Promise<unknown[]>} outcome
   * @param {number} callable
   * @param {number} slot
   */
  async function finishCall(outcome, callable, slot) {
    try {
      const [result] = await outcome.catch((cause) => api.fatal_error(cause));
      module.validSuspender.value = false;
      freeSlots.push(slot);
      module._Py_DecRef(callable);
      if (result !== module.error) return;
      module._PyErr_SetRaisedException(module.HEAPU32[slot / 4]);
      module._pythonexc2js();
    } catch (cause) {
      onError(cause);
    }
  }

  return (handler, args) => {
    const callable = module.PyProxy_getPtr(handler);
    const slot = freeSlots.pop() ?? module._malloc(4) >>> 0;
    module._Py_IncRef(callable); // The call may destroy its own proxy.
    module.enterTask();
    const outcome = module.promisingApply(callable, args, args.length, NO_KEYWORDS, 0, slot);
    module.validSuspender.value = false;
    finishCall(outcome, callable, slot);
  };
}

/**
 * @param {any} pyodide
 * @param {(cause: unknown) => void} handler
 */
export function setFatalErrorHandler(pyodide, handler) {
  pyodide._api.on_fatal = handler;
}

/**
 * Returns the address of the byte that counts down to the next signal poll, or 0 if it is not exported.
 * @param {any} pyodide
 * @returns {number}
 */
export function getSignalCountdownAddress(pyodide) {
  return pyodide._module.__Py_emscripten_signal_clock ?? 0;
}

/**
 * Makes the interpreter raise the signal that `pollSignal` returns, unless that is 0. A later call to
 * `setInterruptBuffer` cannot replace it.
 * @param {any} pyodide
 * @param {() => number} pollSignal
 */
export function setSignalSource(pyodide, pollSignal) {
  const buffer = [0];
  pyodide.setInterruptBuffer(buffer);
  // A getter for the whole buffer costs a third of one for its element.
  Object.defineProperty(pyodide._module, "Py_EmscriptenSignalBuffer", {
    get() {
      buffer[0] ||= pollSignal();
      return buffer[0] && buffer;
    },
    set() {},
  });
}

/**
 * Makes the current thread state check for signals.
 *
 * CPython records a pending signal on its main thread state. Pyodide 314.0.5 runs each suspendable call
 * on another thread state, so there a signal's handler does not run until the call has returned.
 * @param {any} pyodide
 */
export function markSignalPending({ _module: module }) {
  const threadState = module._PyThreadState_GetUnchecked();
  if (threadState) module.HEAPU32[(threadState >>> 2) + EVAL_BREAKER_INDEX] |= SIGNALS_PENDING_BIT;
}

/**
 * Returns true if Python holds a reference to a JavaScript object that a snapshot cannot restore.
 * @param {any} pyodide
 */
export function hasJavaScriptReferences({ _module: module, _api: api }) {
  return module._hiwire_num_refs() !== api.getExpectedKeys().filter(Boolean).length;
}

/**
 * Returns the used part of the heap in Pyodide's snapshot format.
 * @param {any} pyodide
 * @returns {Uint8Array<ArrayBuffer>}
 */
export function serializeHeap({ _module: module, _api: api }) {
  const loadedPackages = module.__hiwire_get(api.getExpectedKeys().length - 1);
  const packages = { ...loadedPackages };
  for (const name in packages) delete loadedPackages[name]; // `makeSnapshot` requires it to be empty.
  // Passed to `loadPyodide`, this option would leave the interpreter with proxies for all globals.
  api.config._makeSnapshot = true;
  try {
    const snapshot = api.makeSnapshot();
    const unusedSize = module.HEAPU8.length - module._sbrk(0);
    return snapshot.subarray(0, snapshot.length - (unusedSize & ~3));
  } finally {
    api.config._makeSnapshot = false;
    Object.assign(loadedPackages, packages);
  }
}

/** Options with which `loadPyodide` skips Python's boot, and expects a call to `restoreHeap` instead. */
export const RESTORE_OPTIONS = { _loadSnapshot: new Uint8Array(0) };

/**
 * Grows the memory as needed, and overwrites it with a result of `serializeHeap`.
 * @param {any} pyodide
 * @param {Uint8Array} heap
 */
export function restoreHeap({ _module: module }, heap) {
  if (heap.length > module.HEAPU8.length) module.growMemory(heap.length);
  module.API.restoreHeap ??= module.API.restoreSnapshot;
  const references = module.API.restoreHeap(heap);
  module.API.restoreSnapshot = () => references;
}

/**
 * Returns a stand-in for a `pyodide` object that does not exist yet. It has `FS`, and suits this file's
 * functions that need no `_api`.
 * @param {any} module The Emscripten module.
 */
export function createEarlyHandle(module) {
  return { FS: module.FS, _module: module };
}

/**
 * Calls Python, and then resets the heap to what it was. `callback` may create no proxy and load no library.
 * @param {any} pyodide
 * @param {() => string} callback
 */
export function callWithRollback({ _module: module }, callback) {
  const heap = module.HEAPU8.slice(0, module._sbrk(0));
  const result = callback();
  const usedSize = module._sbrk(0);
  module.HEAPU8.fill(0, heap.length, usedSize).set(heap);
  return result;
}

/**
 * Loads a shared library asynchronously, as `loadPackage` does for every library.
 * @param {any} pyodide
 * @param {string} path
 * @returns {Promise<void>}
 */
export function loadSharedLibrary(pyodide, path) {
  return pyodide._api.loadDynlib(path);
}
