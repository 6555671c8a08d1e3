// Locates the bundle to host: the npm package's own, or one that `offmain bundle` builds.

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

/** @import { ResolvedConfig } from "vite" */
/** @import { PluginOptions } from "./plugin.d.ts" */

export const API_PATH = fileURLToPath(import.meta.resolve("offmain"));
const PACKAGED_BUNDLE = dirname(API_PATH);

/**
 * Returns the bundle's directory. A built bundle is reused until an option or an input file changes.
 * @param {PluginOptions} options
 * @param {ResolvedConfig} config
 */
export async function prepareBundle(options, config) {
  const { requirements = [], requirementsFile, pyodideDirectory, command = ["offmain"] } = options;
  const inputArguments = [
    ...requirements.map((requirement) => `--with=${requirement}`),
    ...(requirementsFile === undefined ? [] : [`--requirements=${requirementsFile}`]),
    ...(pyodideDirectory === undefined ? [] : [`--pyodide=${pyodideDirectory}`]),
  ];
  if (inputArguments.length === 0) return PACKAGED_BUNDLE;

  const outputDirectory = join(config.cacheDir, "offmain");
  const stampPath = `${outputDirectory}.sha256`;
  const commandLine = [...command, "bundle", outputDirectory, ...inputArguments];
  const inputPaths = [
    join(PACKAGED_BUNDLE, "pyodide", "pyodide-lock.json"),
    ...requirements.filter((requirement) => requirement.endsWith(".whl")),
    ...(requirementsFile === undefined ? [] : [requirementsFile]),
    ...(pyodideDirectory === undefined ? [] : [join(pyodideDirectory, "pyodide-lock.json")]),
  ].map((path) => resolve(config.root, path));
  const digest = await hashInputs(commandLine, inputPaths.filter(existsSync));
  if (existsSync(stampPath) && (await readFile(stampPath, "utf8")) === digest) return outputDirectory;

  await Promise.all([stampPath, outputDirectory].map((path) => rm(path, { recursive: true, force: true })));
  config.logger.info(`offmain: building the bundle (${inputArguments.join(" ")})`);
  await runCommand(commandLine, config.root);
  await writeFile(stampPath, digest);
  return outputDirectory;
}

/**
 * @param {string[]} commandLine
 * @param {string[]} paths
 */
async function hashInputs(commandLine, paths) {
  const hash = createHash("sha256").update(JSON.stringify(commandLine));
  for (const path of paths) hash.update(await readFile(path));
  return hash.digest("hex");
}

/**
 * @param {string[]} commandLine
 * @param {string} cwd
 */
async function runCommand([program, ...args], cwd) {
  try {
    await promisify(execFile)(program, args, { cwd });
  } catch (cause) {
    if (Object(cause).code !== "ENOENT") throw cause;
    const remedy = "Install offmain's wheel with pip, or set the plugin's command option.";
    throw new Error(`The program ${JSON.stringify(program)} is not on PATH. ${remedy}`, { cause });
  }
}
