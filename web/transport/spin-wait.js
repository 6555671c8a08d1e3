// Spins the event loop between short calls, because waking a sleeping thread takes longer than such a call.

import { IS_WEBKIT } from "../engine.js";

/** WebKit routes each iteration through another process, and on one core spinning delays the reply. */
const IS_ENABLED = navigator.hardwareConcurrency > 1 && !IS_WEBKIT;
/** Enough for the reply to a short call. A worker spins longer, because the page does more for each call. */
const SPIN_ITERATIONS = "document" in globalThis ? 24 : 48;
/** Spinning starts only when two posts are at most this far apart. */
const MAX_POST_INTERVAL_MS = 1;
/** A miss is a spin that ends before the next post. */
const MAX_MISS_COUNT = 2;
/** Each post during a spin multiplies the miss count by this. */
const MISS_DECAY_FACTOR = 0.95;
const MIN_BACKOFF_MS = 5;
const MAX_BACKOFF_MS = 1000;

/** Opened on first use, because an open port keeps a Node.js process alive. @type {MessagePort | undefined} */
let spinPort;
let remainingIterations = 0;
let missCount = 0;
let lastPostTime = 0;
let backoffMs = 0;
let backoffEndTime = 0;

function openSpinPort() {
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = () => {
    if (--remainingIterations > 0) port2.postMessage(0);
    else if (++missCount >= MAX_MISS_COUNT) backOff();
  };
  return port2;
}

/** Suspends spinning: the calls are not short, or the other thread is waiting for this core. */
function backOff() {
  const now = Date.now();
  const isRepeatedMiss = now - backoffEndTime < backoffMs + MIN_BACKOFF_MS;
  backoffMs = isRepeatedMiss ? Math.min(2 * backoffMs, MAX_BACKOFF_MS) : MIN_BACKOFF_MS;
  backoffEndTime = now + backoffMs;
  missCount = 0;
}

/** Call this after each post that expects a reply. */
export function startSpinWait() {
  const now = Date.now();
  if (IS_ENABLED && now - lastPostTime <= MAX_POST_INTERVAL_MS && now >= backoffEndTime) {
    spinPort ??= openSpinPort();
    if (remainingIterations === 0) spinPort.postMessage(0);
    else missCount *= MISS_DECAY_FACTOR;
    remainingIterations = SPIN_ITERATIONS;
  }
  lastPostTime = now;
}
