// tasks.py behind Comlink, as an app would expose it by hand.

import { expose, proxy } from "/node_modules/comlink/dist/esm/comlink.mjs";
import { pyodide } from "./stock-increment.js";

pyodide.runPython(await (await fetch("tasks.py")).text());
const getFunction = (name) => pyodide.globals.get(name);
const [increment, add, echo, getLength, getRowId, countUp, sumAwaitedResults] = [
  "increment",
  "add",
  "echo",
  "get_length",
  "get_row_id",
  "count_up",
  "sum_awaited_results",
].map(getFunction);
const incrementCounter = getFunction("Counter")().increment;

/** JSON is several times as fast as `toPy` and `toJs` on rows. */
const wrapWithJson = pyodide.runPython(
  "import json\nlambda fn: lambda text: json.dumps(fn(json.loads(text)))",
);
const parseJson = pyodide.runPython("json.loads");
function exposeWithJson(name) {
  const wrapped = wrapWithJson(getFunction(name));
  return (value) => JSON.parse(wrapped(JSON.stringify(value)));
}

let storedRows;
expose({
  increment: (value) => increment(value),
  add: (left, right) => add.callKwargs(left, { right }),
  incrementCounter: (value) => incrementCounter(value),
  echo: exposeWithJson("echo"),
  echoNumber: (value) => echo(value),
  incrementAll: exposeWithJson("increment_all"),
  getTextLength: (text) => getLength(text),
  getRowCount: exposeWithJson("get_length"),
  storeRows(rows) {
    storedRows?.destroy();
    storedRows = parseJson(JSON.stringify(rows));
  },
  getRowId: (index) => getRowId(storedRows, index),
  iterate(count) {
    const iterator = countUp(count)[Symbol.iterator]();
    return proxy({ next: () => iterator.next() });
  },
  pushEach(count, onItem) {
    let lastDelivery;
    for (const item of countUp(count)) lastDelivery = onItem(item);
    return lastDelivery;
  },
  sumCallbackResults: (callback, count) => sumAwaitedResults(async (value) => callback(value), count),
  evaluate: async (source) => String(await pyodide.runPythonAsync(source)),
});
postMessage("ready");
