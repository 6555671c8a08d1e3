// The same work through offmain's JavaScript API and through Comlink. Each function runs entirely in
// JavaScript, takes a count, and resolves to the sum of the numbers from 1 to that count.

import { proxy, wrap } from "/node_modules/comlink/dist/esm/comlink.mjs";
import { createPool, kwargs } from "./offmain/offmain.js";

const createRange = (count) => Array.from({ length: count }, (_, index) => index);
const createRows = (count) =>
  createRange(count).map((index) => ({ id: index + 1, name: `row ${index}`, score: index / 7 }));
const sum = (values) => values.reduce((total, value) => total + value, 0);
const sumRowIds = (rows) => sum(rows.map(({ id }) => id));
const increment = (value) => value + 1;

const ROWS = createRows(10_000);
/** About 20 MB each. */
const LARGE_VALUES = { text: "a line of text, 20 B\n".repeat(1_000_000), rows: createRows(350_000) };

const callSequentially = (call) => async (count) => {
  let total = 0;
  for (let value = 0; value < count; value++) total += await call(value);
  return total;
};
const callConcurrently = (call) => async (count) =>
  sum(await Promise.all(createRange(count).map((value) => call(value))));
const echoObjects = (echo) => callConcurrently(async (index) => (await echo(ROWS[index])).id);

async function sumIterated(iterator) {
  let total = 0;
  for (let step = await iterator.next(); !step.done; step = await iterator.next()) total += step.value;
  return total;
}

/** Returns a function that resolves to the milliseconds for which `call(value)` holds the page's thread. */
const measureBlockingTime = (call, value) => async () => {
  const startTime = performance.now();
  const result = call(value);
  const duration = performance.now() - startTime;
  if ((await result) !== value.length) throw new Error(`expected ${value.length}, got ${await result}`);
  return duration;
};

async function startOffmain() {
  const pool = await createPool({ modules: ["tasks.py"], workers: 1 });
  const { tasks } = pool.modules;
  const [counter, python] = await Promise.all([pool.actor({ kind: "tasks.Counter" }), pool.console()]);
  const runIncrement = (payload) => pool.run({ kind: "tasks.increment", payload });
  const coalescer = pool.coalesce({ kind: "tasks.increment_all", windowMs: 60_000, maxItems: 2000 });
  const interactive = pool.options({ onInput: (prompt) => `${Number(prompt) + 1}` }).modules.tasks;
  return {
    sequential: callSequentially(runIncrement),
    concurrent: callConcurrently(runIncrement),
    keywords: callConcurrently((value) => tasks.add(value, kwargs({ right: 1 }))),
    alternating: callConcurrently((value) => (value % 2 ? tasks.increment(value) : tasks.echo(value + 1))),
    signal: callConcurrently(pool.options({ signal: new AbortController().signal }).modules.tasks.increment),
    objects: echoObjects(tasks.echo),
    lane: callConcurrently(pool.lane("bench").modules.tasks.increment),
    actor: callConcurrently(counter.increment),
    coalesce: callConcurrently(async (value) => (await coalescer.add(value))[value]),
    map: async (count) => sum(await pool.map({ kind: "tasks.increment", items: createRange(count) })),
    stream: (count) => sumIterated(tasks.count_up(count)),
    async shared(count) {
      const rows = pool.share(ROWS);
      return callConcurrently((index) => tasks.get_row_id(rows, index))(count).finally(() => rows.release());
    },
    callback: (count) => tasks.sum_callback_results(increment, count),
    input: (count) => interactive.sum_input_lines(count),
    console: callSequentially(async (value) => Number(await python.run(`${value} + 1`))),
    rows: async () => sumRowIds(await tasks.echo(ROWS)),
    largeText: measureBlockingTime(tasks.get_length, LARGE_VALUES.text),
    largeRows: measureBlockingTime(tasks.get_length, LARGE_VALUES.rows),
    close: () => pool.close(),
  };
}

function startComlink(worker) {
  const {
    increment: remoteIncrement,
    add,
    echo,
    echoNumber,
    incrementCounter,
    getRowId,
    evaluate,
  } = wrap(worker);
  const remote = wrap(worker);
  const concurrent = callConcurrently(remoteIncrement);
  const callback = (count) => remote.sumCallbackResults(proxy(increment), count);
  return {
    sequential: callSequentially(remoteIncrement),
    concurrent,
    keywords: callConcurrently((value) => add(value, 1)),
    alternating: callConcurrently((value) => (value % 2 ? remoteIncrement(value) : echoNumber(value + 1))),
    signal: concurrent,
    objects: echoObjects(echo),
    lane: concurrent,
    actor: callConcurrently(incrementCounter),
    coalesce: concurrent,
    map: concurrent,
    handBatchedMap: async (count) => sum(await remote.incrementAll(createRange(count))),
    stream: async (count) => sumIterated(await remote.iterate(count)),
    async callbackStream(count) {
      let total = 0;
      await remote.pushEach(
        count,
        proxy((value) => {
          total += value;
        }),
      );
      return total;
    },
    async shared(count) {
      await remote.storeRows(ROWS);
      return callConcurrently(getRowId)(count);
    },
    callback,
    input: callback,
    console: callSequentially(async (value) => Number(await evaluate(`${value} + 1`))),
    rows: async () => sumRowIds(await remote.echo(ROWS)),
    largeText: measureBlockingTime(remote.getTextLength, LARGE_VALUES.text),
    largeRows: measureBlockingTime(remote.getRowCount, LARGE_VALUES.rows),
    close: async () => worker.terminate(),
  };
}

export async function startApiContenders(comlinkWorker) {
  return { comlink: startComlink(comlinkWorker), offmain: await startOffmain() };
}
