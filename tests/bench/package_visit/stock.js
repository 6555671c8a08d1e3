// Only the worker has an interpreter.

async function measureWorker(name, startTime) {
  const worker = new Worker("stock-worker.js", { type: "module" });
  const { data } = await new Promise((resolve) => worker.addEventListener("message", resolve));
  recordResult(name, data, startTime);
  worker.terminate();
}

await measureWorker("visit", 0);
await waitUntilIdle();
await measureWorker("worker", performance.now());
finishVisit();
