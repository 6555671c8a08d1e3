// Writes the page's files into a worker's file system. Content is read from its blob on first use.

import { watchFiles } from "../file-watcher.js";
import { callWithGil } from "../pyodide-internals.js";

/** @typedef {{ blobs: Blob[], entries: string, layout: string }} Files `_file_sync/index.py` defines `entries`. */
/**
 * How a file node relates to the page's version of that file.
 * @typedef {object} Replica
 * @property {number} validSize How many leading bytes of the node's content equal the page's.
 * @property {boolean} isLoaded Whether `contents` has been read since the last update.
 * @property {Uint8Array} [previous] Until then, the content from before that update.
 * @property {number} reusableSize How many leading bytes of `previous` need not be read again.
 * @property {ArrayBuffer} [memoryPressure] See `createMemoryPressure`.
 */

const EIO = 29;
const SEGMENT_BYTES = 2 ** 20;
const MAX_PRESSURE_BYTES = 128 * 2 ** 20;

/**
 * The garbage collector does not count a blob's size. Without this buffer, a worker that never reads the
 * files that it receives would keep their obsolete blobs until the browser's blob storage is full.
 * The buffer is never written, so the operating system gives it no physical memory.
 * @param {number} size
 */
const createMemoryPressure = (size) => new ArrayBuffer(Math.min(size, MAX_PRESSURE_BYTES));

/**
 * @param {Uint8Array} first
 * @param {Uint8Array} second
 */
const areBytesEqual = (first, second) =>
  first.length === second.length && first.every((byte, index) => byte === second[index]);

/**
 * Emscripten stores some files as an Int8Array, and with spare capacity.
 * @param {any} node
 */
const getBytes = ({ contents, usedBytes }) => new Uint8Array(contents.buffer, contents.byteOffset, usedBytes);

/**
 * Python releases the GIL while it reads a file, and WebKit runs finalizers, which need it, meanwhile.
 * @param {any} pyodide
 * @param {Blob} blob
 */
export function readBlob(pyodide, blob) {
  try {
    return callWithGil(pyodide, () => new FileReaderSync().readAsArrayBuffer(blob));
  } catch {
    throw new pyodide.FS.ErrnoError(EIO); // Any other exception is fatal to the interpreter.
  }
}

/** @param {any} pyodide */
export function createFileStore(pyodide) {
  const { FS } = pyodide;
  /** @type {WeakMap<object, Replica>} */
  const replicas = new WeakMap();
  /** The blobs that hold several files, once read. @type {WeakMap<Blob, ArrayBuffer>} */
  const segments = new WeakMap();
  /** @type {ReturnType<typeof watchFiles> | undefined} */
  let watcher;

  /**
   * Reads `size` bytes at `start` of `blob`, except those that `replica.previous` already has.
   * @param {Replica} replica
   * @param {Blob} blob
   * @param {number} start
   * @param {number} size
   */
  function loadContent({ previous, reusableSize }, blob, start, size) {
    if (size === 0) return new Uint8Array(0);
    if (size < blob.size) {
      const segment = segments.get(blob) ?? readBlob(pyodide, blob);
      segments.set(blob, segment);
      return new Uint8Array(segment.slice(start, start + size));
    }
    if (!previous) return new Uint8Array(readBlob(pyodide, blob));
    // Spare capacity makes repeated appends cheap. Emscripten expects it to be zeros.
    const canGrowInPlace = previous.length <= size && size <= previous.buffer.byteLength;
    const content = new Uint8Array(canGrowInPlace ? previous.buffer : new ArrayBuffer(size + (size >>> 3)));
    if (!canGrowInPlace) content.set(previous.subarray(0, reusableSize));
    if (reusableSize < size)
      content.set(new Uint8Array(readBlob(pyodide, blob.slice(reusableSize))), reusableSize);
    return content;
  }

  /**
   * @param {any} node
   * @param {number} offset
   */
  function invalidateFrom(node, offset) {
    const replica = replicas.get(node);
    if (replica) replica.validSize = Math.min(replica.validSize, offset);
  }

  /** @param {string} path */
  function findNode(path) {
    try {
      return FS.lookupPath(path, { noent_okay: true }).node;
    } catch {
      return undefined;
    }
  }

  /**
   * Replaces the content of `node` in place, so that open file objects see it.
   * @param {any} node
   * @param {Blob} blob
   * @param {number} start
   * @param {number} size
   * @param {number} unchangedSize How many leading bytes the page has not changed since the last update.
   */
  function replaceContent(node, blob, start, size, unchangedSize) {
    const old = replicas.get(node);
    const loadedSize = old?.isLoaded ? Infinity : (old?.reusableSize ?? 0);
    const reusableSize = Math.min(old?.validSize ?? 0, loadedSize, unchangedSize);
    /** @type {Replica} */
    const replica = { validSize: size, isLoaded: false, reusableSize };
    if (old && reusableSize > 0) replica.previous = old.isLoaded ? getBytes(node) : old.previous;
    if (watcher) replica.memoryPressure = createMemoryPressure(size - reusableSize);
    replicas.set(node, replica);
    /** @param {Uint8Array} value */
    function setContent(value) {
      Object.assign(replica, { isLoaded: true, previous: undefined, memoryPressure: undefined });
      return Object.defineProperty(node, "contents", { value, writable: true }).contents;
    }
    const getContent = () => setContent(loadContent(replica, blob, start, size));
    Object.defineProperty(node, "contents", { get: getContent, set: setContent, configurable: true });
    node.usedBytes = size;
  }

  /**
   * @param {Pick<Files, "blobs" | "entries">} files
   * @param {(path: string) => boolean} isSkipped
   * @returns {string[]}
   */
  function applyEntries({ blobs, entries }, isSkipped) {
    /** @type {string[]} */
    const changedPaths = [];

    /** @param {string} path */
    function remove(path) {
      const node = findNode(path);
      if (!node || isSkipped(path) || FS.isRoot(node)) return;
      if (FS.isDir(node.mode)) {
        for (const name of Object.keys(node.contents)) remove(`${path}/${name}`);
        if (Object.keys(node.contents).length === 0) FS.rmdir(path);
      } else {
        FS.unlink(path);
        changedPaths.push(path);
      }
    }

    /**
     * Returns false if a skipped path is in the way.
     * @param {string} path
     * @returns {boolean}
     */
    function createDirectory(path) {
      if (path === "" || FS.isDir(findNode(path)?.mode)) return true;
      if (isSkipped(path) || !clearPath(path)) return false;
      FS.mkdir(path);
      return true;
    }

    /**
     * Makes `path` available for a new node. Returns false if a skipped path is in the way.
     * @param {string} path
     */
    function clearPath(path) {
      if (!createDirectory(path.slice(0, path.lastIndexOf("/")))) return false;
      remove(path);
      return !findNode(path);
    }

    /**
     * @param {string} path
     * @param {number[]} details
     */
    function writeFile(path, [mode, mtime, blobIndex, start, size, unchangedSize]) {
      let node = findNode(path);
      if (isSkipped(path)) return node && invalidateFrom(node, unchangedSize);
      const isNew = !FS.isFile(node?.mode);
      if (isNew && !clearPath(path)) return;
      if (isNew) node = FS.create(path);
      const wasLoaded = !isNew && (replicas.get(node)?.isLoaded ?? true);
      const oldSource = wasLoaded && path.endsWith(".py") ? getBytes(node).slice() : undefined;
      replaceContent(node, blobs[blobIndex], start, size, unchangedSize);
      Object.assign(node, { mode, mtime });
      if (wasLoaded && !(oldSource && areBytesEqual(oldSource, getBytes(node)))) changedPaths.push(path);
    }

    for (const [path, type, ...details] of JSON.parse(entries)) {
      if (type === "file") writeFile(path, details);
      else if (type === "directory") createDirectory(path);
      else if (type === "removed") remove(path);
      else if (!isSkipped(path) && findNode(path)?.link !== details[0] && clearPath(path)) {
        FS.symlink(details[0], path);
      }
    }
    return changedPaths;
  }

  return {
    /** @param {any} flag See `watchFiles`. */
    watch(flag) {
      watcher = watchFiles(pyodide, flag, invalidateFrom);
      return watcher;
    },
    /**
     * Applies `files`, except to paths with local changes that the page has not yet seen.
     * @param {Pick<Files, "blobs" | "entries">} files
     * @param {string} [unacknowledged] JSON: the paths whose changes are on their way to the page.
     * @returns {string} JSON: the paths that were removed, or changed after this worker had read them.
     */
    apply(files, unacknowledged = "[]") {
      const skippedPaths = new Set([...JSON.parse(unacknowledged), ...(watcher?.changes.keys() ?? [])]);
      const { currentPath, ignorePermissions } = FS;
      watcher?.markObserved();
      Object.assign(FS, { currentPath: "/", ignorePermissions: true });
      if (watcher) watcher.isPaused = true;
      try {
        return JSON.stringify(applyEntries(files, (path) => skippedPaths.has(path)));
      } finally {
        if (watcher) watcher.isPaused = false;
        Object.assign(FS, { currentPath, ignorePermissions });
      }
    },
    /** Returns the files that have been written since the last report, in the form that `apply` takes. */
    exportChanges() {
      /** @type {Uint8Array<ArrayBuffer>[][]} */
      const groups = [[]];
      let segmentSize = 0;
      const rows = [...(watcher?.changes.keys() ?? [])].sort().flatMap((path) => {
        const node = findNode(path);
        if (!FS.isFile(node?.mode)) return [];
        if (segmentSize >= SEGMENT_BYTES) {
          groups.push([]);
          segmentSize = 0;
        }
        groups[groups.length - 1].push(getBytes(node));
        segmentSize += node.usedBytes;
        const location = [groups.length - 1, segmentSize - node.usedBytes, node.usedBytes, 0];
        return [[path, "file", node.mode, node.mtime, ...location]];
      });
      return { blobs: groups.map((parts) => new Blob(parts)), entries: JSON.stringify(rows) };
    },
    /** Returns JSON: the paths of the files that are open for writing. */
    listOpenPaths() {
      /** @type {any[]} */
      const streams = FS.streams;
      return JSON.stringify(streams.filter((stream) => stream?.isWrite).map(({ node }) => FS.getPath(node)));
    },
    /**
     * Returns a copy of the file at `path` from `offset` to its end, whatever its permissions.
     * @param {string} path
     * @param {number} offset
     */
    read: (path, offset) => getBytes(findNode(path)).slice(offset),
  };
}
