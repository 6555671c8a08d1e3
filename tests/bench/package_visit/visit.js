// Records a visit's results and its longest main-thread task, reports them, and reloads the page once.

const IDLE_MS = 3000;
const report = { results: [], longestTask: 0 };

let lastTickTime = performance.now();
const ticker = setInterval(() => {
  const now = performance.now();
  report.longestTask = Math.max(report.longestTask, now - lastTickTime);
  lastTickTime = now;
}, 4);

globalThis.recordResult = (name, result, startTime) => {
  const now = performance.now();
  if (name === "visit") report.longestTask = Math.max(report.longestTask, now - lastTickTime);
  clearInterval(ticker);
  report[name] = now - startTime;
  report.results.push(result);
};

globalThis.waitUntilIdle = () => new Promise((resolve) => setTimeout(resolve, IDLE_MS));

globalThis.finishVisit = async () => {
  await fetch("/report", { method: "POST", body: JSON.stringify(report) });
  await waitUntilIdle();
  if (!location.search) location.search = "repeat";
};
