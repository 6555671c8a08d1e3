// Links each entry point into one self-contained module, so that it also loads from a blob: URL.

/** @type {import("rolldown").RolldownOptions[]} */
export default ["api", "offmain", "page", "worker"].map((name) => ({
  input: `web/${name}.js`,
  // pyodide.mjs imports these only in Node.js.
  external: [/^node:/, "ws"],
  // Annotations such as `@vite-ignore` are for the bundlers of the apps that import these files.
  output: { comments: { annotation: true, jsdoc: false } },
}));
