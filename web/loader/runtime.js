// Downloads and compiles Pyodide once, and instantiates it in any thread without a further download.

import { computeDigest } from "../snapshot/storage.js";
import { yieldToEventLoop } from "../yield.js";
import { createLoadError, fetchFile, getErrorMessage } from "./download.js";

/** @import { PyodideAPI } from "pyodide" */
/** @typedef {{ indexURL: string, stdLibURL?: string, lockFileContents?: unknown }} RuntimeOptions Options of `loadPyodide`. */
/** @typedef {{ indexURL: string, module: WebAssembly.Module, stdlib: Blob, stdlibDigest: string }} Runtime Any thread can receive it. */
/** @typedef {(url: URL, byteCount: number) => void} ChunkListener */

/** @param {RuntimeOptions} options */
export function getRuntimeUrls({ indexURL, stdLibURL }) {
  return {
    loader: new URL("pyodide.mjs", indexURL),
    script: new URL("pyodide.asm.mjs", indexURL),
    wasm: new URL("pyodide.asm.wasm", indexURL),
    stdlib: new URL(stdLibURL ?? "python_stdlib.zip", indexURL),
  };
}

/**
 * @param {URL} url
 * @returns {Promise<any>}
 */
async function importModule(url) {
  try {
    return await import(/* @vite-ignore */ /* webpackIgnore: true */ url.href);
  } catch (cause) {
    const hint = url.origin === globalThis.origin ? "" : " Check its URL and CORS headers.";
    throw new Error(`could not import ${url} (${getErrorMessage(cause)}).${hint}`, { cause });
  }
}

/** What replaces a pyodide.mjs that fails to import. @type {object | undefined} */
let fallbackLoader;

/** @param {object} loader */
export function setFallbackLoader(loader) {
  fallbackLoader = loader;
}

/**
 * @param {RuntimeOptions} options
 * @returns {Promise<any>}
 */
export function importLoader(options) {
  return importModule(getRuntimeUrls(options).loader).catch(
    (error) => fallbackLoader ?? Promise.reject(error),
  );
}

/**
 * @param {RuntimeOptions} options
 * @returns {Promise<{ loadPyodide: (options: object) => Promise<PyodideAPI>, createModule: Function }>}
 */
export async function importPyodide(options) {
  const imports = [importLoader(options), importModule(getRuntimeUrls(options).script)];
  const [{ loadPyodide }, { default: createModule }] = await Promise.all(imports);
  return { loadPyodide, createModule };
}

/**
 * @param {URL} url
 * @param {Response} response
 * @param {ChunkListener} onChunk
 */
async function readChunks(url, response, onChunk) {
  const chunks = [];
  for (const reader = response.body?.getReader(); reader; ) {
    const { value } = await reader.read();
    if (!value) break;
    chunks.push(value);
    onChunk(url, value.length);
  }
  return chunks;
}

/**
 * Rejects, naming the file, on any failure. `loadPyodide` itself never settles if its WebAssembly fails to
 * load, and only logs a missing standard library.
 * @param {RuntimeOptions} options
 * @param {ChunkListener} onChunk
 * @returns {Promise<Runtime>}
 */
export async function downloadRuntime(options, onChunk) {
  const urls = getRuntimeUrls(options);
  const compiling = fetchFile(urls.wasm, {}, (response) =>
    Promise.all([readChunks(urls.wasm, response.clone(), onChunk), WebAssembly.compileStreaming(response)]),
  );
  const reading = fetchFile(urls.stdlib, {}, (response) => readChunks(urls.stdlib, response, onChunk));
  const [[, module], stdlibChunks] = await Promise.all([compiling, reading]);
  const stdlib = new Blob(stdlibChunks);
  return {
    indexURL: options.indexURL,
    module,
    stdlib,
    stdlibDigest: await computeDigest(await stdlib.arrayBuffer()),
  };
}

/**
 * Makes the engine create a JavaScript function for each entry, which Emscripten would do in one long task.
 * @param {WebAssembly.Table} table
 */
async function materializeTable(table) {
  await yieldToEventLoop();
  for (let index = 0; index < table.length; index++) table.get(index);
  await yieldToEventLoop();
}

/**
 * Calls `loadPyodide` with `runtime` in place of its downloads, for which it has no option.
 * @param {RuntimeOptions} options
 * @param {Runtime} runtime
 * @param {(imports: any) => Promise<any>} instantiate Instantiates `runtime.module`.
 * @param {(module: any) => unknown} prepareModule Receives the Emscripten module before any snapshot is restored.
 * @returns {Promise<PyodideAPI>}
 */
export async function instantiatePyodide(options, runtime, instantiate, prepareModule) {
  const lockFileURL = options.lockFileContents ? undefined : `${options.indexURL}pyodide-lock.json`;
  const runtimeOptions = { ...options, indexURL: runtime.indexURL, lockFileURL };
  const { loadPyodide, createModule } = await importPyodide(runtimeOptions);
  const urls = getRuntimeUrls(runtimeOptions);
  const { fetch } = globalThis;
  const { instantiateStreaming } = WebAssembly;
  const wasmPlaceholder = new Response();
  /** @type {PromiseWithResolvers<never>} */
  const failure = Promise.withResolvers();
  /** The page may make requests of its own meanwhile, so each of these answers only one. */
  const responses = new Map([
    [urls.wasm.href, wasmPlaceholder],
    [urls.stdlib.href, new Response(runtime.stdlib)],
  ]);

  /** @type {typeof fetch} */
  async function fetchFromRuntime(resource, init) {
    const response = responses.get(String(resource));
    responses.delete(String(resource));
    return response ?? fetch(resource, init);
  }

  /** @type {typeof instantiateStreaming} */
  async function instantiateFromRuntime(source, imports) {
    if ((await source) !== wasmPlaceholder) return instantiateStreaming(source, imports);
    await yieldToEventLoop(); // The steps before and after each take tens of milliseconds.
    const instance = await instantiate(imports).catch((cause) => {
      failure.reject(createLoadError(urls.wasm, cause));
      throw cause;
    });
    await materializeTable(instance.exports.__indirect_function_table);
    return { module: runtime.module, instance };
  }

  function removePatches() {
    if (globalThis.fetch === fetchFromRuntime) globalThis.fetch = fetch;
    if (WebAssembly.instantiateStreaming === instantiateFromRuntime) {
      WebAssembly.instantiateStreaming = instantiateStreaming;
    }
  }

  /** @param {object} settings */
  async function createPyodideModule(settings) {
    const module = await createModule(settings);
    removePatches();
    await prepareModule(module);
    return module;
  }

  globalThis.fetch = fetchFromRuntime;
  WebAssembly.instantiateStreaming = instantiateFromRuntime;
  return Promise.race([
    loadPyodide({ ...runtimeOptions, createPyodideModule, fsInit: yieldToEventLoop }),
    failure.promise,
  ]).finally(removePatches);
}
