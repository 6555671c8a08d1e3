// A blob that holds a JSON header followed by binary data. The first word is the offset of the data.

const WORD_SIZE = 4;

/**
 * @param {unknown} header
 * @param {BlobPart[]} parts
 */
export function createContainer(header, parts) {
  const json = new TextEncoder().encode(JSON.stringify(header));
  // Pyodide reads a heap through a Uint32Array, so the data must be aligned.
  const padding = " ".repeat(-json.length & (WORD_SIZE - 1));
  return new Blob([Uint32Array.of(WORD_SIZE + json.length + padding.length), json, padding, ...parts]);
}

/**
 * @param {Blob} blob
 * @returns {Promise<{ header: any, data: Blob }>}
 */
export async function openContainer(blob) {
  const [offset] = new Uint32Array(await blob.slice(0, WORD_SIZE).arrayBuffer());
  return { header: JSON.parse(await blob.slice(WORD_SIZE, offset).text()), data: blob.slice(offset) };
}

/**
 * Parses a container that is already in memory, without copying its data.
 * @param {ArrayBuffer} buffer
 * @returns {{ header: any, data: Uint8Array<ArrayBuffer> }}
 */
export function parseContainer(buffer) {
  const [offset] = new Uint32Array(buffer, 0, 1);
  const json = new TextDecoder().decode(new Uint8Array(buffer, WORD_SIZE, offset - WORD_SIZE));
  return { header: JSON.parse(json), data: new Uint8Array(buffer, offset) };
}
