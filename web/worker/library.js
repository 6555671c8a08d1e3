// Installs the page's packages in a worker's file system.

import { openContainer } from "../snapshot/container.js";
import { mountPackages } from "../snapshot/package-files.js";
import { createFileStore, readBlob } from "./files.js";

/** Each synchronous read of a blob has a fixed cost, so small files are read in blocks of this size. */
const BLOCK_BYTES = 2 ** 20;

/**
 * @param {any} pyodide
 * @param {Blob} data
 * @returns {import("../snapshot/package-files.js").RangeReader}
 */
function createRangeReader(pyodide, data) {
  /** By offset. @type {Map<number, Uint8Array>} */
  const blocks = new Map();
  /** @type {(start: number, end: number) => Uint8Array} */
  const readRange = (start, end) => new Uint8Array(readBlob(pyodide, data.slice(start, end)));
  return (start, end) => {
    const offset = start - (start % BLOCK_BYTES);
    if (end > offset + BLOCK_BYTES) return readRange(start, end);
    const block = blocks.get(offset) ?? readRange(offset, offset + BLOCK_BYTES);
    blocks.set(offset, block);
    return block.subarray(start - offset, end - offset);
  };
}

/**
 * @param {any} pyodide
 * @param {Omit<import("../snapshot/keys.js").Library, "wheelDigests">} library
 */
export async function installLibrary(pyodide, { wheels, unmountedPaths, files }) {
  if (wheels) {
    const { header: tree, data } = await openContainer(wheels);
    mountPackages(pyodide.FS, tree, createRangeReader(pyodide, data), unmountedPaths);
  }
  const fileStore = createFileStore(pyodide);
  for (const fileSet of files) fileStore.apply(fileSet);
  return fileStore;
}
