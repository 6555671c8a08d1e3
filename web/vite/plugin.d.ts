import type { Plugin } from "vite";

/** Paths are relative to Vite's `root`. */
export interface PluginOptions {
  /** A directory of Python sources and data, whose content becomes the `files` of every pool. */
  sourceDirectory?: string | undefined;
  /** Packages or wheel files to add to the bundle, as for `offmain bundle --with`. */
  requirements?: readonly string[] | undefined;
  /** As for `offmain bundle --requirements`. */
  requirementsFile?: string | undefined;
  /** As for `offmain bundle --pyodide`. */
  pyodideDirectory?: string | undefined;
  /** The program and leading arguments that run offmain's command line. Defaults to `["offmain"]`. */
  command?: readonly string[] | undefined;
}

/** Hosts offmain's bundle and the app's Python sources, in development and in a build. */
export default function offmain(options?: PluginOptions): Plugin;
