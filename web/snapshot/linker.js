// Records how Emscripten's dynamic linker loads shared libraries, and repeats that in another instance.
//
// A heap contains the libraries' data and their indexes in the function table, but not the table or the
// WebAssembly instances. So each library must be instantiated again at the same address and table index.

import { yieldToEventLoop } from "../yield.js";

/**
 * The state of the function table.
 * @typedef {{ tableLength: number, freeIndexes: number[] }} TableState
 */
/**
 * A `dlopen` that succeeded, or a `dlsym` that added a function to the table.
 * @typedef {object} LinkEvent
 * @property {TableState} table The state before the event.
 * @property {number} handle
 * @property {{ path: string, global: boolean, nodelete: boolean, addresses: number[] }} [library]
 * @property {string} [symbol]
 */
/** @typedef {{ events: LinkEvent[], table: TableState }} LinkRecord */

const RTLD_GLOBAL = 256;
const RTLD_NODELETE = 4096;

export class Linker {
  /** The Emscripten module. @type {any} */
  #module;
  /** @type {LinkEvent[]} */
  #events = [];
  /** The table indexes that replaying `#events` fills. @type {Set<number>} */
  #replayableIndexes = new Set();
  #initialTableLength = 0;
  /** The memory that the current `dlopen` has allocated for libraries. @type {number[]} */
  #allocatedAddresses = [];
  /** What the next allocations must return. @type {number[]} */
  #requiredAddresses = [];

  /**
   * Instantiates Pyodide's main module so that this linker observes it.
   * @param {WebAssembly.Module} wasmModule
   * @param {any} imports
   */
  async instantiate(wasmModule, imports) {
    const { env } = imports;
    const { _dlopen_js: openLibrary, _dlsym_js: findSymbol } = env;
    env._dlopen_js = Object.assign(this.#recordOpen.bind(this, openLibrary), openLibrary);
    env._dlsym_js = Object.assign(this.#recordLookup.bind(this, findSymbol), findSymbol);
    const exports = { ...(await WebAssembly.instantiate(wasmModule, imports)).exports };
    const calloc = /** @type {(size: number, count: number) => number} */ (exports.calloc);
    /** @type {typeof calloc} */
    const allocate = (size, count) => {
      const address = this.#requiredAddresses.shift() ?? calloc(size, count);
      this.#allocatedAddresses.push(address);
      return address;
    };
    // Emscripten reads each export for the libraries, then for its own JavaScript, then for the table.
    // Only its JavaScript, which allocates the libraries' memory, gets the hook.
    let readCount = 0;
    Object.defineProperty(exports, "calloc", { get: () => (++readCount === 2 ? allocate : calloc) });
    return { exports };
  }

  /** @param {any} module The Emscripten module, before any library is loaded. */
  attach(module) {
    this.#module = module;
    this.#initialTableLength = module.wasmTable.length;
  }

  /** Returns the paths of the loaded libraries. */
  listLibraryPaths() {
    /** @type {{ name: string, exports: unknown }[]} */
    const libraries = Object.values(this.#module.LDSO.loadedLibsByName).slice(1);
    return libraries.filter(({ exports }) => exports !== "loading").map(({ name }) => name);
  }

  /**
   * Returns undefined if the table has a function that no event added, such as a `ctypes` callback.
   * @returns {LinkRecord | undefined}
   */
  getRecord() {
    const table = this.#getTableState();
    for (let index = this.#initialTableLength; index < table.tableLength; index++) {
      const isUsed = this.#module.wasmTable.get(index) && !table.freeIndexes.includes(index);
      if (isUsed && !this.#replayableIndexes.has(index)) return undefined;
    }
    return { events: [...this.#events], table };
  }

  /**
   * Loads the recorded libraries. Their constructors change the heap, so restore it again afterwards.
   * @param {LinkRecord} record
   * @param {(path: string) => WebAssembly.Module | Uint8Array} getLibrary
   */
  async replay({ events, table }, getLibrary) {
    const { FS, LDSO, loadDynamicLibrary, addFunction } = this.#module;
    const { readFile } = FS;
    FS.readFile = getLibrary; // The linker accepts a compiled module in place of a file's bytes.
    for (const event of events) {
      const { handle, library, symbol = "" } = event;
      this.#setTableState(event.table);
      if (library) {
        const { path, global, nodelete, addresses } = library;
        this.#requiredAddresses = [...addresses];
        await loadDynamicLibrary(path, { global, nodelete, loadAsync: true }, global ? null : {});
        LDSO.loadedLibsByHandle[handle] = LDSO.loadedLibsByName[path];
        await yieldToEventLoop();
      } else {
        const exported = LDSO.loadedLibsByHandle[handle].exports[symbol];
        addFunction(exported, exported.sig);
      }
      this.#addEvent(event);
    }
    FS.readFile = readFile;
    this.#setTableState(table);
  }

  /** @returns {TableState} */
  #getTableState() {
    return { tableLength: this.#module.wasmTable.length, freeIndexes: [...this.#module.freeTableIndexes] };
  }

  /** @param {TableState} state */
  #setTableState({ tableLength, freeIndexes }) {
    const { wasmTable, freeTableIndexes } = this.#module;
    wasmTable.grow(tableLength - wasmTable.length); // This throws if the table is already longer.
    freeTableIndexes.splice(0, Infinity, ...freeIndexes);
  }

  /** @param {LinkEvent} event One that has just happened. */
  #addEvent(event) {
    const { tableLength, freeIndexes } = this.#getTableState();
    for (let index = event.table.tableLength; index < tableLength; index++)
      this.#replayableIndexes.add(index);
    for (const index of event.table.freeIndexes.slice(freeIndexes.length)) this.#replayableIndexes.add(index);
    this.#events.push(event);
  }

  /**
   * @param {(handle: number) => unknown} openLibrary
   * @param {number} handle The address of Emscripten's `struct dso`, whose second word is the flags.
   */
  #recordOpen(openLibrary, handle) {
    const table = this.#getTableState();
    this.#allocatedAddresses = [];
    const result = openLibrary(handle);
    if (result) {
      const flags = this.#module.HEAPU32[(handle >>> 2) + 1];
      const library = {
        path: this.#module.LDSO.loadedLibsByHandle[handle >>> 0].name,
        global: Boolean(flags & RTLD_GLOBAL),
        nodelete: Boolean(flags & RTLD_NODELETE),
        addresses: [...this.#allocatedAddresses],
      };
      this.#addEvent({ table, handle, library });
    }
    return result;
  }

  /**
   * @param {(handle: number, name: number, index: number) => unknown} findSymbol
   * @param {number} handle
   * @param {number} nameAddress
   * @param {number} indexAddress
   */
  #recordLookup(findSymbol, handle, nameAddress, indexAddress) {
    const table = this.#getTableState();
    const result = findSymbol(handle, nameAddress, indexAddress);
    if (JSON.stringify(this.#getTableState()) !== JSON.stringify(table)) {
      this.#addEvent({ table, handle, symbol: this.#module.UTF8ToString(nameAddress) });
    }
    return result;
  }
}
