// Raises a signal in the interpreter at a fixed period (a tick), so that Python can check for cancellation.
//
// The interpreter decrements a countdown on each call and loop iteration, and polls for a signal at zero.
// Each poll reads `Date.now`, which costs a fraction of what `performance.now` does.

import {
  getHeap,
  getSignalCountdownAddress,
  markSignalPending,
  setSignalSource,
} from "../pyodide-internals.js";

/** With the interpreter's default of 50, the polls would cost a tight loop over twice as much. */
const COUNTDOWN = 100;
/** A longer interval between two polls indicates slow C calls, so the next polls skip the countdown. */
const SLOW_POLL_INTERVAL_MS = 8;
/** More polls than the signal's handler causes between two slow calls. */
const EAGER_POLL_COUNT = 500;
/** More polls than the dispatcher causes before a task starts. */
const INITIAL_EAGER_POLL_COUNT = 100;

export class InterruptTimer {
  #pyodide;
  #signal = 0;
  #periodMs = 0;
  #needsForwarding = false;
  #countdownAddress = 0;
  #countdown = 0;
  #dueTime = 0;
  #lastPollTime = 0;
  #eagerPollCount = 0;

  /** @param {any} pyodide */
  constructor(pyodide) {
    this.#pyodide = pyodide;
  }

  /**
   * @param {number} signal
   * @param {number} periodMs
   * @param {boolean} needsForwarding Whether running Python would otherwise miss the signal.
   */
  start(signal, periodMs, needsForwarding) {
    this.#signal = signal;
    this.#periodMs = periodMs;
    this.#needsForwarding = needsForwarding;
    this.#countdownAddress = getSignalCountdownAddress(this.#pyodide);
    setSignalSource(this.#pyodide, () => this.#pollSignal());
  }

  /** @param {number} delayMs */
  scheduleTick(delayMs) {
    this.#dueTime = Date.now() + delayMs;
  }

  /** Starts a new period. Call this when a request arrives. */
  restart() {
    const now = Date.now();
    // Idle time is not a slow call. But the task may consist of slow calls, so its first polls are eager.
    if (now - this.#lastPollTime > SLOW_POLL_INTERVAL_MS) {
      this.#eagerPollCount = Math.max(this.#eagerPollCount, INITIAL_EAGER_POLL_COUNT);
      this.#setCountdown(0);
    }
    this.#lastPollTime = now;
    this.#dueTime = now + this.#periodMs;
  }

  /** @param {number} count */
  #setCountdown(count) {
    if (this.#countdownAddress) getHeap(this.#pyodide)[this.#countdownAddress] = count;
  }

  #pollSignal() {
    const now = Date.now();
    const signal = now === this.#lastPollTime && this.#eagerPollCount === 0 ? 0 : this.#advanceTo(now);
    this.#setCountdown(this.#countdown);
    return signal;
  }

  /**
   * Returns the signal if a tick is due, or else 0.
   * @param {number} now
   */
  #advanceTo(now) {
    if (now - this.#lastPollTime > SLOW_POLL_INTERVAL_MS) this.#eagerPollCount = EAGER_POLL_COUNT;
    else if (this.#eagerPollCount > 0) this.#eagerPollCount -= 1;
    this.#lastPollTime = now;
    // With a constant countdown, a loop could receive every tick on one line that is not a safe point.
    this.#countdown = this.#eagerPollCount > 0 ? 0 : Math.floor(COUNTDOWN * (1 + Math.random() / 2));
    const remainingMs = this.#dueTime - now;
    if (remainingMs > 0 && remainingMs <= this.#periodMs) return 0;
    this.#dueTime = now + this.#periodMs;
    if (this.#needsForwarding) markSignalPending(this.#pyodide);
    return this.#signal;
  }
}
