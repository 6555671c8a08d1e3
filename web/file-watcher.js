// Records changes to Pyodide's file system, which has no change events of its own.

import { callWithGil, getHeap } from "./pyodide-internals.js";

/**
 * What has happened to one path since the last `takeChanges`.
 * @typedef {object} Change
 * @property {number} offset The first byte that may differ: 0 for a new or removed path, Infinity for metadata.
 * @property {boolean} isAppend Every change to its content was a write in append mode.
 * @property {boolean} isCreated The path did not exist before.
 */

const O_APPEND = 1024;

/**
 * @param {any} pyodide
 * @param {any} flag A one-byte Python buffer, set to 1 on each change so that Python can poll without a call.
 * @param {(node: any, offset: number) => void} [onContentChange]
 */
export function watchFiles(pyodide, flag, onContentChange) {
  const { FS } = pyodide;
  const flagAddress = flag.getBuffer().data.byteOffset;
  /** @type {Map<string, Change>} */
  const changes = new Map();

  function setFlag() {
    getHeap(pyodide)[flagAddress] = 1;
  }

  /**
   * @param {string} path
   * @param {Partial<Change>} change `isCreated` counts only for the first change to `path`.
   */
  function record(path, { offset = 0, isAppend = false, isCreated = false }) {
    const previous = changes.get(path);
    changes.set(path, {
      offset: Math.min(offset, previous?.offset ?? Infinity),
      isAppend: isAppend && (previous?.isAppend ?? true),
      isCreated: previous?.isCreated ?? isCreated,
    });
    setFlag();
  }

  /** @param {string} path */
  function recordRemoval(path) {
    if (changes.get(path)?.isCreated) changes.delete(path);
    else record(path, {});
  }

  /** @param {any} node */
  const isInMemory = (node) => node.mount.root.node_ops?.lookup === FS.root.node_ops.lookup;

  /**
   * @param {any} node
   * @param {number} offset
   * @param {boolean} isAppend
   */
  function recordContent(node, offset, isAppend) {
    // An open file can outlive its path.
    if (!FS.isFile(node.mode) || (isInMemory(node) && node.parent.contents[node.name] !== node)) return;
    onContentChange?.(node, offset);
    record(FS.getPath(node), { offset, isAppend });
  }

  /**
   * Returns the node that `path` names, without following a final symbolic link, if there is one.
   * @param {string} path
   */
  function findNode(path) {
    try {
      return FS.lookupPath(path).node;
    } catch {
      return undefined;
    }
  }

  /**
   * @param {any} node
   * @returns {any[]} `node` and, if they are in memory, its descendants.
   */
  function listTree(node) {
    const hasChildren = FS.isDir(node.mode) && isInMemory(node);
    return hasChildren ? [node, ...Object.values(node.contents).flatMap(listTree)] : [node];
  }

  /** @param {string} path */
  function watchRemoval(path) {
    const node = findNode(path);
    const realPath = node && FS.getPath(node);
    return () => realPath && recordRemoval(realPath);
  }

  /** @param {string} path */
  const watchCreation = (path) => () =>
    record(FS.getPath(findNode(path)), { isAppend: true, isCreated: true });
  /** @param {string} path */
  const watchMount = (path) => () => path && record(FS.lookupPath(path, { follow: true }).path, {});

  /**
   * Each hook runs before the FS method of its name, and returns what to run if that method succeeds.
   * @type {Record<string, (...args: any[]) => (result: any) => unknown>}
   */
  const hooks = {
    mknod: watchCreation,
    symlink: (_target, path) => watchCreation(path),
    unlink: watchRemoval,
    rmdir: watchRemoval,
    rename(source, destination) {
      const [root, replaced] = [source, destination].map(findNode);
      const nodes = root && root !== replaced ? listTree(root) : [];
      const oldPaths = nodes.map((node) => FS.getPath(node));
      return () => {
        oldPaths.forEach(recordRemoval);
        for (const node of nodes) {
          onContentChange?.(node, 0);
          record(FS.getPath(node), { isCreated: node !== root || !replaced });
        }
      };
    },
    mount: (_type, _options, path) => watchMount(path),
    unmount: watchMount,
    chdir: () => setFlag,
    write: (stream, _buffer, _start, _length, position) => (count) =>
      recordContent(stream.node, position ?? stream.position - count, Boolean(stream.flags & O_APPEND)),
    msync: (stream, _buffer, offset) => () => recordContent(stream.node, offset, false),
    doTruncate: (_stream, node, size) => () => recordContent(node, size, false),
    doChmod: (_stream, node) => () => recordContent(node, Infinity, true),
    utime: (path) => () => recordContent(FS.lookupPath(path, { follow: true }).node, Infinity, true),
  };
  // Only the page's working directory is synchronized.
  if (onContentChange) delete hooks.chdir;

  const watcher = {
    changes,
    isPaused: false,
    /** A Python function to call once, before the next change. @type {(() => void) | undefined} */
    beforeChange: undefined,
    /** Returns JSON: `[path, offset, isAppend, isCreated]` for each change, with null for Infinity. */
    takeChanges() {
      const rows = Array.from(changes, ([path, change]) => [
        path,
        change.offset,
        change.isAppend,
        change.isCreated,
      ]);
      changes.clear();
      return JSON.stringify(rows);
    },
    /** The caller may have seen paths that were created since `takeChanges`, so their removal matters. */
    markObserved() {
      for (const change of changes.values()) change.isCreated = false;
    },
    /** Returns JSON: for each mount point below the root, whether its files can change without a hook. */
    listMounts() {
      /** @type {any[]} */
      const mounts = FS.getMounts(FS.root.mount).slice(1);
      return JSON.stringify(
        Object.fromEntries(mounts.map(({ mountpoint, root }) => [mountpoint, !isInMemory(root)])),
      );
    },
  };

  for (const [name, hook] of Object.entries(hooks)) {
    const original = FS[name];
    FS[name] = (/** @type {unknown[]} */ ...args) => {
      const { beforeChange } = watcher;
      if (beforeChange && (name !== "write" || FS.isFile(/** @type {any} */ (args[0]).node.mode))) {
        watcher.beforeChange = undefined;
        callWithGil(pyodide, beforeChange);
      }
      const onSuccess = watcher.isPaused ? undefined : hook(...args);
      const result = original(...args);
      onSuccess?.(result);
      return result;
    };
  }
  return watcher;
}
