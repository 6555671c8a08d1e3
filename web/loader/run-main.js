// Runs the Python files that a <script data-main> names.

import { download, warnIfStalled } from "./download.js";
import { startPyodide } from "./start.js";

/** @typedef {{ path: string, bytes: Uint8Array }} AppFile */

const RUNNER = `
import ast, importlib, inspect, io, linecache, pathlib, sys, traceback
from importlib.util import decode_source

import pyodide_js
from pyodide.code import find_imports


def uses_micropip(source):
    try:
        return b"micropip" in source and "micropip" in find_imports(decode_source(source))
    except (SyntaxError, ValueError):
        return False  # Importing the file reports this, with its name.


async def run_main(main, files):
    name, source = main.path, main.bytes.to_bytes()
    contents = {pathlib.Path(file.path): file.bytes.to_bytes() for file in files}
    for path, data in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    importlib.invalidate_caches()
    if any(map(uses_micropip, [source, *(data for path, data in contents.items() if path.suffix == ".py")])):
        await pyodide_js.loadPackage("micropip", messageCallback=lambda message: None)

    try:
        text = decode_source(source)
    except (SyntaxError, ValueError) as error:
        return f"{name} cannot be decoded: {error}"
    # With no modification time, linecache never looks for the file on disk.
    linecache.cache[name] = (len(text), None, io.StringIO(text).readlines(), name)
    namespace = vars(sys.modules["__main__"])
    namespace["__file__"] = name
    try:
        code = compile(text, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        result = eval(code, namespace)
        if code.co_flags & inspect.CO_COROUTINE:
            await result
    except BaseException as error:
        if isinstance(error, SystemExit) and error.code in (None, 0):
            return None
        report = traceback.format_exception(type(error), error, error.__traceback__.tb_next)
        return f"{name} failed:\\n{''.join(report).rstrip()}"


run_main
`;

/**
 * A file in or below the page's directory keeps its relative path, so that packages can be imported. Any
 * other file is stored under its base name.
 * @param {URL} url
 * @returns {string}
 */
function getLocalPath(url) {
  const directory = new URL(".", document.baseURI);
  const isInside = url.origin === directory.origin && url.pathname.startsWith(directory.pathname);
  const start = isInside ? directory.pathname.length : url.pathname.lastIndexOf("/") + 1;
  return decodeURIComponent(url.pathname.slice(start));
}

/**
 * Downloads the script's files while Pyodide starts, and runs `data-main` as `__main__`.
 * @param {HTMLScriptElement} script
 * @param {URL} [bundleUrl]
 * @returns {Promise<void>}
 */
export async function runMain(script, bundleUrl) {
  const { main = "", files = "" } = script.dataset;
  const downloading = downloadApp(main, files);
  const app = downloading.then((appFiles) => ({ files: appFiles, entryPaths: [appFiles[0].path] }));
  const [
    {
      files: [mainFile, ...otherFiles],
    },
    { pyodide },
  ] = await Promise.all([app, startPyodide(bundleUrl, undefined, app)]);
  const globals = pyodide.toPy({});
  const runApp = pyodide.runPython(RUNNER, { globals, filename: "<offmain loader>" });
  try {
    const failure = await runApp(mainFile, otherFiles);
    if (failure) throw new Error(failure);
  } finally {
    runApp.destroy();
    globals.destroy();
  }
}

/**
 * @param {string} main
 * @param {string} files URLs separated by white space.
 * @returns {Promise<AppFile[]>}
 */
async function downloadApp(main, files) {
  if (!main.trim()) throw new Error('data-main is empty. Name a Python file, as in data-main="app.py".');
  const urls = [main, ...(files.match(/\S+/g) ?? [])].map((name) => new URL(name, document.baseURI));
  const downloads = urls.map(async (url) => ({ path: getLocalPath(url), bytes: await download(url) }));
  return warnIfStalled(urls, Promise.all(downloads));
}
