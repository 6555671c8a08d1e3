// Downloads a bundle's wheels into one container, whose header is the tree of the files that they install.

import { createContainer } from "../snapshot/container.js";
import { SHARED_LIBRARIES, SITE_PACKAGES } from "../snapshot/package-files.js";
import { yieldToEventLoop } from "../yield.js";
import { download, getErrorMessage } from "./download.js";
import { HOSTING_HINT } from "./lock-file.js";

/** @import { DirectoryEntry, FileEntry } from "../snapshot/package-files.js" */
/** @import { BundledPackage } from "./lock-file.js" */

const END_RECORD_SIGNATURE = 0x06054b50;
const END_RECORD_SIZE = 22;
const CENTRAL_HEADER_SIZE = 46;
const LOCAL_HEADER_SIZE = 30;
const DEFLATE_METHOD = 8;

/**
 * Reads the central directory of a zip archive.
 * @param {Uint8Array} archive
 * @param {number} archiveStart Where the archive is in the container's data.
 * @returns {Generator<[string, FileEntry]>}
 */
function* listZipFiles(archive, archiveStart) {
  const view = new DataView(archive.buffer, archive.byteOffset, archive.length);
  const readUint16 = (/** @type {number} */ offset) => view.getUint16(offset, true);
  const readUint32 = (/** @type {number} */ offset) => view.getUint32(offset, true);
  const decoder = new TextDecoder();
  let endRecord = archive.length - END_RECORD_SIZE;
  while (readUint32(endRecord) !== END_RECORD_SIGNATURE) endRecord -= 1;
  for (let header = readUint32(endRecord + 16), count = readUint16(endRecord + 10); count > 0; count--) {
    const nameEnd = header + CENTRAL_HEADER_SIZE + readUint16(header + 28);
    const name = decoder.decode(archive.subarray(header + CENTRAL_HEADER_SIZE, nameEnd));
    const localHeader = readUint32(header + 42);
    const variableSize = readUint16(localHeader + 26) + readUint16(localHeader + 28);
    const start = archiveStart + localHeader + LOCAL_HEADER_SIZE + variableSize;
    const isDeflated = readUint16(header + 10) === DEFLATE_METHOD;
    if (!name.endsWith("/")) {
      yield [name, [start, start + readUint32(header + 20), readUint32(header + 24), isDeflated]];
    }
    header = nameEnd + readUint16(header + 30) + readUint16(header + 32);
  }
}

/**
 * Returns where pip would install the file `name` of a wheel. Data files go below `sys.prefix`, which is "/".
 * @param {BundledPackage} bundledPackage
 * @param {string} name
 */
function getInstallPath({ install_dir: target }, name) {
  if (target === "dynlib") return `${SHARED_LIBRARIES}/${name}`;
  const [, scheme, path] = name.match(/^[^/]+\.data\/(data|purelib|platlib)\/(.+)/) ?? [
    name,
    "purelib",
    name,
  ];
  return scheme === "data" ? `/${path}` : `${SITE_PACKAGES}/${path}`;
}

/**
 * @param {BundledPackage} bundledPackage
 * @param {(byteCount: number) => void} onLoad
 */
async function downloadWheel({ url, sha256 }, onLoad) {
  const digest = sha256.replace(/../g, (hex) => String.fromCharCode(Number.parseInt(hex, 16)));
  const bytes = await download(url, { integrity: `sha256-${btoa(digest)}` }).catch((cause) => {
    throw new Error(
      `${getErrorMessage(cause)} It must exist and have the SHA-256 ${sha256}. ${HOSTING_HINT}`,
      {
        cause,
      },
    );
  });
  onLoad(bytes.length);
  return /** @type {Uint8Array<ArrayBuffer>} */ (bytes);
}

/**
 * @param {BundledPackage[]} packages
 * @param {(byteCount: number) => void} onLoad Called for each wheel.
 */
export async function downloadWheels(packages, onLoad) {
  /** @type {DirectoryEntry} */
  const tree = Object.create(null);
  /** @type {Blob[]} */
  const archives = [];
  let size = 0;
  const downloads = packages.map((bundledPackage) => downloadWheel(bundledPackage, onLoad));
  const completion = Promise.all(downloads);
  // In a fixed order, because a later wheel overwrites a file of an earlier one.
  for (const [index, bundledPackage] of packages.entries()) {
    const archive = await Promise.race([downloads[index], completion.then((all) => all[index])]);
    await yieldToEventLoop();
    for (const [name, entry] of listZipFiles(archive, size)) {
      const segments = getInstallPath(bundledPackage, name).split("/");
      let directory = tree;
      for (const segment of segments.slice(1, -1)) {
        directory[segment] ??= Object.create(null);
        directory = /** @type {DirectoryEntry} */ (directory[segment]);
      }
      directory[segments[segments.length - 1]] = entry;
    }
    await yieldToEventLoop();
    archives.push(new Blob([archive]));
    size += archive.length;
  }
  return createContainer(tree, archives);
}
