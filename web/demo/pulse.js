// Draws the main thread's pulse, which stops whenever the thread does, and shows the downloads meanwhile.
// It is JavaScript only so that it runs before Python has loaded.

const canvas = document.getElementById("pulse");
const context = canvas.getContext("2d");
const PIXELS_PER_MS = 0.3;
const calm = matchMedia("(prefers-reduced-motion: reduce)");
const frames = [];

function draw() {
  const { width, height } = canvas;
  const now = performance.now();
  const x = (time) => width - 8 - (now - time) * PIXELS_PER_MS;
  frames.push(now);
  while (x(frames[1]) < 0) frames.shift();
  const y = (time) =>
    height / 2 + (calm.matches ? 0 : Math.sin(time / 90) * Math.sin(time / 700) * height * 0.4);
  const [wave, stalls] = [new Path2D(), new Path2D()];
  frames.forEach((time, index) => {
    const gap = time - frames[index - 1];
    if (gap > 100) stalls.rect(x(time - gap), 0, gap * PIXELS_PER_MS, height);
    wave[gap > 100 ? "moveTo" : "lineTo"](x(time), y(time));
  });
  context.clearRect(0, 0, width, height);
  Object.assign(context, {
    lineWidth: 3.5,
    strokeStyle: "#14b8a6",
    fillStyle: "#ef444499",
  });
  context.stroke(wave);
  context.fill(stalls);
  requestAnimationFrame(draw);
}

requestAnimationFrame(draw);
document.addEventListener("visibilitychange", () => frames.splice(0));
new ResizeObserver(() => {
  canvas.width = 2 * canvas.clientWidth;
}).observe(canvas);

let bytes = 0;
new PerformanceObserver((list) => {
  for (const entry of list.getEntries()) bytes += entry.decodedBodySize;
  document.querySelector("#loading span").textContent = `Loading Python… ${(bytes / 1e6).toFixed(1)} MB`;
}).observe({ type: "resource", buffered: true });
