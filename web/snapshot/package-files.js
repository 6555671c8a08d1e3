// Mounts a bundle's wheels in Pyodide's file system. A directory is listed, and a file is decompressed, on
// first use, so mounting takes the same time for any number of files.

import { inflateSync } from "fflate";

/** @typedef {[start: number, end: number, size: number, isDeflated: boolean]} FileEntry In the wheels' data. */
/** @typedef {{ [name: string]: DirectoryEntry | FileEntry }} DirectoryEntry */
/** @typedef {(start: number, end: number) => Uint8Array} RangeReader */

export const SITE_PACKAGES = "/lib/python3.14/site-packages";
export const SHARED_LIBRARIES = "/usr/lib";
/** The children of these directories are the roots: the units that a worker mounts or receives as files. */
const INSTALL_DIRECTORIES = [SITE_PACKAGES, SHARED_LIBRARIES];
const FILE_MODE = 0o100666;
const DIRECTORY_MODE = 0o40777;
/** 1980-01-01. Every change to a node replaces its `mtime` or its `ctime`. */
const MOUNT_TIME = 315532800000;

/** @param {string} path */
export const isLibraryPath = (path) => /^(\/usr)?\/lib\//.test(path);

/**
 * Returns the paths of the shared libraries in `tree` that are larger than `minSize`.
 * @param {DirectoryEntry} tree
 * @param {number} minSize
 * @returns {string[]}
 */
export function findLibraries(tree, minSize, directory = "") {
  return Object.entries(tree).flatMap(([name, entry]) => {
    if (!Array.isArray(entry)) return findLibraries(entry, minSize, `${directory}/${name}`);
    return entry[2] > minSize && /\.so(\.\d+)*$/.test(name) ? [`${directory}/${name}`] : [];
  });
}

/**
 * @param {any} FS
 * @param {DirectoryEntry} tree
 * @param {RangeReader} readRange
 * @param {string[]} unmountedPaths The roots to omit.
 */
export function mountPackages(FS, tree, readRange, unmountedPaths) {
  /** The path and size with which each node was created. @type {WeakMap<object, [string, number?]>} */
  const originals = new WeakMap();
  /** @type {string[]} */
  const mountedRootPaths = [];
  const { MEMFS } = FS.filesystems;

  /**
   * @param {any} node
   * @param {() => void} load Assigns `node.contents`.
   */
  function deferContents(node, load) {
    const get = () => {
      load();
      return node.contents;
    };
    /** @param {unknown} value */
    const set = (value) => Object.defineProperty(node, "contents", { value, writable: true });
    Object.defineProperty(node, "contents", { get, set, configurable: true });
  }

  /**
   * @param {any} parent
   * @param {string} name
   * @param {DirectoryEntry | FileEntry} entry
   * @param {string} path
   */
  function createNode(parent, name, entry, path) {
    const node = MEMFS.createNode(parent, name, Array.isArray(entry) ? FILE_MODE : DIRECTORY_MODE, 0);
    node.mtime = node.ctime = MOUNT_TIME;
    if (Array.isArray(entry)) {
      const [start, end, size, isDeflated] = entry;
      node.usedBytes = size;
      deferContents(node, () => {
        const bytes = readRange(start, end);
        node.contents = isDeflated ? inflateSync(bytes, { out: new Uint8Array(size) }) : bytes.slice();
      });
    } else {
      node.node_ops = { ...node.node_ops, lookup: findChild };
      deferContents(node, () => {
        const { mtime, ctime } = node;
        node.contents = {};
        for (const name in entry) createNode(node, name, entry[name], `${path}/${name}`);
        Object.assign(node, { mtime, ctime });
      });
    }
    originals.set(node, [path, node.usedBytes]);
  }

  /**
   * Emscripten calls this for a name that is not in its own table.
   * @param {any} parent
   * @param {string} name
   */
  function findChild(parent, name) {
    return Object.hasOwn(parent.contents, name) ? parent.contents[name] : MEMFS.node_ops.lookup(parent, name);
  }

  /**
   * @param {DirectoryEntry} directory
   * @param {string} directoryPath
   */
  function mountDirectory(directory, directoryPath) {
    FS.mkdirTree(directoryPath);
    const parent = FS.lookupPath(directoryPath || "/").node;
    const isInstallDirectory = INSTALL_DIRECTORIES.includes(directoryPath);
    for (const [name, entry] of Object.entries(directory)) {
      const path = `${directoryPath}/${name}`;
      if (!isInstallDirectory && !Array.isArray(entry)) {
        mountDirectory(entry, path);
      } else if (!unmountedPaths.includes(path)) {
        createNode(parent, name, entry, path);
        if (isInstallDirectory) mountedRootPaths.push(path);
      }
    }
  }

  /**
   * @param {any} node
   * @param {string} path
   * @returns {boolean}
   */
  function isUnchanged(node, path) {
    const [originalPath, size] = originals.get(node) ?? [];
    if (originalPath !== path || size !== node.usedBytes || node.mounted) return false;
    if (node.mtime !== MOUNT_TIME || node.ctime !== MOUNT_TIME) return false;
    const children = FS.isDir(node.mode) ? Object.getOwnPropertyDescriptor(node, "contents")?.value : {};
    return Object.entries(children ?? {}).every(([name, child]) => isUnchanged(child, `${path}/${name}`));
  }

  /** Maps each root to whether it is still as it was mounted. */
  function describeRoots() {
    const findNode = (/** @type {string} */ path) => FS.analyzePath(path, true).object;
    return Object.fromEntries(mountedRootPaths.map((path) => [path, isUnchanged(findNode(path), path)]));
  }

  mountDirectory(tree, "");
  return {
    describeRoots,
    /** Returns true if a package has been installed, removed or edited since the mount. */
    hasChanged() {
      const names = INSTALL_DIRECTORIES.flatMap((path) =>
        Object.keys(FS.analyzePath(path).object?.contents ?? {}),
      );
      return names.length !== mountedRootPaths.length || Object.values(describeRoots()).includes(false);
    },
  };
}
