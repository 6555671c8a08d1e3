// The Vite plugin. It resolves "offmain" to a module whose `createPool` has the URLs of the hosted files.

import { statSync } from "node:fs";
import { glob, readFile } from "node:fs/promises";
import { basename, extname, join, relative, resolve, sep } from "node:path";
import { API_PATH, prepareBundle } from "./bundle.js";

/** @import { Connect, Plugin, ResolvedConfig } from "vite" */
/** @import { PluginOptions } from "./plugin.d.ts" */

const MODULE_ID = "\0offmain";
const BUNDLE_PREFIX = "offmain/";
const SOURCE_PREFIX = "offmain-sources/";
const OPTION_NAMES = ["sourceDirectory", "requirements", "requirementsFile", "pyodideDirectory", "command"];
/** @type {Record<string, string>} */
const MEDIA_TYPES = { ".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm" };

/**
 * @param {PluginOptions} options
 * @returns {Plugin}
 */
export default function offmain(options = {}) {
  validateOptions(options);
  /** @type {ResolvedConfig} */
  let config;
  /** @type {string | undefined} */
  let sourceDirectory;
  /** @type {Promise<Map<string, string>> | undefined} */
  let bundleFiles;
  /** @type {Map<string, string>} */
  let sourceFiles = new Map();
  const listBundleFiles = () => (bundleFiles ??= prepareBundle(options, config).then(listFiles));

  return {
    name: "offmain",
    enforce: "pre",
    config: () => ({ optimizeDeps: { exclude: ["offmain"] } }),

    configResolved(resolvedConfig) {
      config = resolvedConfig;
      if (options.sourceDirectory === undefined) return;
      sourceDirectory = resolve(config.root, options.sourceDirectory);
      if (!statSync(sourceDirectory, { throwIfNoEntry: false })?.isDirectory()) {
        throw new TypeError(`offmain: sourceDirectory must be a directory, and ${sourceDirectory} is not.`);
      }
    },

    async configureServer(server) {
      if (sourceDirectory !== undefined) server.watcher.add(sourceDirectory);
      const files = await listBundleFiles();
      const headers = { "Cache-Control": "no-cache", ...config.server.headers };
      server.middlewares.use(createFileMiddleware(config.base + BUNDLE_PREFIX, () => files, headers));
      server.middlewares.use(createFileMiddleware(config.base + SOURCE_PREFIX, () => sourceFiles, headers));
    },

    resolveId(source) {
      return source === "offmain" && this.environment.config.consumer === "client" ? MODULE_ID : null;
    },

    async load(id) {
      if (id !== MODULE_ID) return null;
      if (sourceDirectory !== undefined) sourceFiles = await listFiles(sourceDirectory);
      if (config.command === "serve") {
        const formatUrl = (/** @type {string} */ path) =>
          `new URL(${JSON.stringify(config.base + path)}, import.meta["url"])`;
        const encodePath = (/** @type {string} */ name) => name.split("/").map(encodeURIComponent).join("/");
        const fileUrls = [...sourceFiles.keys()].map((name) => [
          name,
          formatUrl(SOURCE_PREFIX + encodePath(name)),
        ]);
        return generateModule(formatUrl(BUNDLE_PREFIX), fileUrls);
      }

      /** @type {(path: string, naming: { name: string } | { fileName: string }) => Promise<string>} */
      const emitAsset = async (path, naming) =>
        `import.meta.ROLLUP_FILE_URL_${this.emitFile({ type: "asset", source: await readFile(path), ...naming })}`;
      const bundleUrls = new Map();
      for (const [name, path] of await listBundleFiles()) {
        bundleUrls.set(name, await emitAsset(path, { fileName: BUNDLE_PREFIX + name }));
      }
      const fileUrls = [];
      for (const [name, path] of sourceFiles) {
        this.addWatchFile(path);
        fileUrls.push([name, await emitAsset(path, { name: basename(name) })]);
      }
      return generateModule(`new URL(".", ${bundleUrls.get("offmain.js")})`, fileUrls);
    },

    // A worker cannot replace a module in place, so a change reloads the page.
    hotUpdate({ file }) {
      const { config: environmentConfig, moduleGraph, hot } = this.environment;
      const isPythonInput =
        (sourceDirectory !== undefined && isListedPath(relative(sourceDirectory, file))) ||
        (extname(file) === ".py" && isListedPath(relative(config.root, file)));
      if (!isPythonInput || environmentConfig.consumer !== "client") return undefined;
      const module = moduleGraph.getModuleById(MODULE_ID);
      if (module) moduleGraph.invalidateModule(module);
      hot.send({ type: "full-reload" });
      return [];
    },
  };
}

/** @param {PluginOptions} options */
function validateOptions(options) {
  for (const [name, value] of Object.entries(options)) {
    if (!OPTION_NAMES.includes(name)) {
      throw new TypeError(`offmain: unknown option "${name}". The options are ${OPTION_NAMES.join(", ")}.`);
    }
    const takesArray = name === "requirements" || name === "command";
    const isValid = takesArray
      ? Array.isArray(value) && value.every((element) => typeof element === "string")
      : typeof value === "string";
    if (value !== undefined && !isValid) {
      const expected = takesArray ? "an array of strings" : "a string";
      throw new TypeError(`offmain: ${name} must be ${expected}, not ${JSON.stringify(value)}.`);
    }
  }
}

/**
 * Returns false for hidden files, bytecode caches, and paths that leave their directory.
 * @param {string} relativePath
 */
function isListedPath(relativePath) {
  return relativePath.split(sep).every((part) => !part.startsWith(".") && part !== "__pycache__");
}

/**
 * Returns the absolute path of each file under `directory`, by its relative POSIX path.
 * @param {string} directory
 */
async function listFiles(directory) {
  const names = await Array.fromAsync(glob("**/*", { cwd: directory, followSymlinks: true }));
  const fileNames = names.filter((name) => isListedPath(name) && statSync(join(directory, name)).isFile());
  return new Map(fileNames.sort().map((name) => [name.replaceAll(sep, "/"), join(directory, name)]));
}

/**
 * Serves the listed files unchanged. Vite's own middleware would transform some, and its fallback is HTML.
 * @param {string} prefix
 * @param {() => Map<string, string>} getFiles
 * @param {import("node:http").OutgoingHttpHeaders} headers
 * @returns {Connect.NextHandleFunction}
 */
function createFileMiddleware(prefix, getFiles, headers) {
  return async (request, response, next) => {
    const [pathname] = (request.url ?? "").split("?");
    if (!pathname.startsWith(prefix)) return next();
    try {
      const path = getFiles().get(decodeURIComponent(pathname.slice(prefix.length)));
      if (path === undefined) return response.writeHead(404).end();
      const content = await readFile(path);
      const mediaType = MEDIA_TYPES[extname(path)] ?? "application/octet-stream";
      response.writeHead(200, { ...headers, "Content-Type": mediaType }).end(content);
    } catch (error) {
      next(error);
    }
  };
}

/**
 * @param {string} bundleUrl An expression.
 * @param {string[][]} fileUrls Pairs of a path and an expression.
 */
function generateModule(bundleUrl, fileUrls) {
  const apiPath = JSON.stringify(API_PATH);
  return `
    import { createPool as createPoolWithoutDefaults } from ${apiPath};
    export * from ${apiPath};
    export function createPool(options) {
      const files = { ${fileUrls.map(([name, url]) => `${JSON.stringify(name)}: ${url}`)} };
      return createPoolWithoutDefaults({
        ...options,
        bundleUrl: options?.bundleUrl ?? ${bundleUrl},
        files: { ...files, ...options?.files },
      });
    }`;
}
