// Keeps blobs between visits in the origin's Cache Storage. Any failure counts as a cache miss.
//
// Each `put` is atomic, so several tabs may write at once. `keys` lists entries in the order of their last
// `put`, so an empty marker that is rewritten on each use records the order of use.

import { yieldToEventLoop } from "../yield.js";

const DATA_CACHE = "offmain";
const MARKER_CACHE = "offmain-usage";
const CHECKSUM_HEADER = "Offmain-Checksum";
const MAX_ENTRY_COUNT = 8;
const CHECKSUM_SLICE_WORDS = 2 ** 22;
/** Writing at once would slow down the start that produced the entry. */
const WRITE_DELAY_MS = 1000;

let lastWrite = Promise.resolve();

/**
 * Returns a SHA-256 digest. An insecure context has neither digests nor Cache Storage, so it gets the
 * text itself, or for bytes an identifier that matches no other.
 * @param {string | BufferSource} data
 */
export async function computeDigest(data) {
  const isText = typeof data === "string";
  if (!crypto.subtle) return isText ? data : crypto.getRandomValues(new Uint32Array(4)).join("-");
  const digest = await crypto.subtle.digest("SHA-256", isText ? new TextEncoder().encode(data) : data);
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {Int32Array} words */
function computeFletcherSums(words) {
  let sum = 0;
  let sumOfSums = 0;
  for (let index = 0; index < words.length; index++) {
    sum = (sum + words[index]) | 0;
    sumOfSums = (sumOfSums + sum) | 0;
  }
  return [sum, sumOfSums];
}

/**
 * Returns a checksum, which detects corruption in a fraction of the time of a digest.
 * @param {ArrayBuffer} buffer
 */
async function computeChecksum(buffer) {
  const words = new Int32Array(buffer, 0, Math.floor(buffer.byteLength / 4));
  const sums = [buffer.byteLength, ...new Uint8Array(buffer, words.byteLength)];
  for (let start = 0; start < words.length; start += CHECKSUM_SLICE_WORDS) {
    await yieldToEventLoop();
    sums.push(...computeFletcherSums(words.subarray(start, start + CHECKSUM_SLICE_WORDS)));
  }
  return sums.join();
}

/**
 * Cache Storage needs an HTTP URL as the key. It is never requested.
 * @param {string} key
 */
const getEntryUrl = (key) => `${globalThis.origin}/offmain-cache/${key}`;

/** @param {string} key */
async function markUsed(key) {
  await (await caches.open(MARKER_CACHE)).put(getEntryUrl(key), new Response());
}

/** @param {number} keptCount How many of the most recently used entries remain. */
async function evictEntries(keptCount) {
  for (const name of [DATA_CACHE, MARKER_CACHE]) {
    const [cache, markers] = await Promise.all([caches.open(name), caches.open(MARKER_CACHE)]);
    // An entry's marker is written first, so this order never evicts what another tab is adding.
    const requests = await cache.keys();
    const keptUrls = (await markers.keys()).slice(-keptCount).map(({ url }) => url);
    await Promise.all(
      requests.filter(({ url }) => !keptUrls.includes(url)).map(({ url }) => cache.delete(url)),
    );
  }
}

/** @param {string} key */
async function findResponse(key) {
  try {
    return await caches.match(getEntryUrl(key), { cacheName: DATA_CACHE });
  } catch {
    return undefined; // Storage is denied, or the context is insecure.
  }
}

/** @param {string} key */
export async function hasEntry(key) {
  const response = await findResponse(key);
  response?.body?.cancel().catch(() => {});
  return response !== undefined;
}

/**
 * Returns an entry and its content, or undefined if it is missing or does not match its checksum.
 * @param {string} key
 * @returns {Promise<{ blob: Blob, buffer: ArrayBuffer } | undefined>}
 */
export async function readEntry(key) {
  const response = await findResponse(key);
  if (!response) return undefined;
  try {
    const blob = await response.blob();
    const buffer = await blob.arrayBuffer();
    if ((await computeChecksum(buffer)) !== response.headers.get(CHECKSUM_HEADER)) return undefined;
    markUsed(key).catch(() => {});
    return { blob, buffer };
  } catch {
    return undefined;
  }
}

/**
 * @param {string} key
 * @param {Blob} blob
 */
async function putEntry(key, blob) {
  try {
    const cache = await caches.open(DATA_CACHE);
    const headers = { [CHECKSUM_HEADER]: await computeChecksum(await blob.arrayBuffer()) };
    const put = () => cache.put(getEntryUrl(key), new Response(blob, { headers }));
    await markUsed(key);
    await evictEntries(MAX_ENTRY_COUNT);
    // If the quota is exceeded, keep only what one visit needs: its packages and two snapshots.
    await put().catch(() => evictEntries(3).then(put));
  } catch {
    // Storage is denied or full, which costs only time on the next visit.
  }
}

/**
 * Stores `blob` after WRITE_DELAY_MS, and after all earlier writes. Never rejects.
 * @param {string} key
 * @param {Blob} blob
 */
export function writeEntry(key, blob) {
  const delay = new Promise((resolve) => setTimeout(resolve, WRITE_DELAY_MS));
  lastWrite = Promise.all([lastWrite, delay]).then(() => putEntry(key, blob));
  return lastWrite;
}
