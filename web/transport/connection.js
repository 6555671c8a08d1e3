// The page's end of the connection to one worker.

import { createSuspendableCaller, isPythonRunning, patchHeapAddresses } from "../pyodide-internals.js";
import { BootCacheServer } from "../snapshot/boot-cache.js";
import { yieldToEventLoop } from "../yield.js";
import { createSender, findEnvelopeError } from "./envelope.js";
import { startSpinWait } from "./spin-wait.js";
import { scheduleTermination } from "./termination.js";

/** @import { Envelope, Sender } from "./envelope.js" */

/** How long the page handles one worker's output and large reports before other events and rendering run. */
const TIME_SLICE_MS = 8;

const waitForTimer = () => new Promise((resolve) => setTimeout(resolve));

/**
 * Returns true if the sender of `envelope` has started its interpreter, or has failed to.
 * @param {any} envelope
 */
const isBootResult = (envelope) => Boolean(envelope.memory) || envelope.extra?.notice === "dead";

/**
 * Passes the messages of `worker` to Python, in the order in which they were sent.
 * @param {any} pyodide
 * @param {Worker} worker
 * @param {number} generation
 * @param {any[]} handlers Python functions for reports, control messages and transport errors.
 */
export function connect(pyodide, worker, generation, ...[onReports, onControlMessage, onTransportError]) {
  patchHeapAddresses(pyodide);
  const { port1: controlPort, port2: workerControlPort } = new MessageChannel();
  /** @type {Map<number | undefined, Envelope>} */
  const reorderBuffer = new Map();
  let nextSequence = 0;
  let isOpen = true;
  let isStarting = true;
  let sliceDuration = 0;
  let isPaused = false;
  /** @type {BootCacheServer | undefined} */
  let bootCacheServer;
  const callPython = createSuspendableCaller(pyodide, reportError);

  /**
   * Firefox delivers a port's messages even while Python waits in a synchronous request or a dialog.
   * @param {() => void} action
   */
  function runOutsidePython(action) {
    if (!isOpen) return;
    if (isPythonRunning(pyodide)) setTimeout(runOutsidePython, 0, action);
    else action();
  }

  /** @param {unknown[]} args An error code, and optionally the browser's message. */
  const reportTransportError = (...args) => runOutsidePython(() => callPython(onTransportError, args));

  function deliverEnvelopes() {
    while (isOpen && !isPaused) {
      const envelope = reorderBuffer.get(nextSequence);
      if (!envelope) return;
      const { direction, body, extra, memory } = envelope;
      reorderBuffer.delete(nextSequence++);
      const args = (extra ?? memory) ? [body, extra, memory] : [body];
      if (direction === "control") callPython(onControlMessage, args);
      else if (direction === "progress") deliverInTimeSlice(args, waitForTimer);
      else if (typeof body === "string") callPython(onReports, args);
      else deliverInTimeSlice(args, yieldToEventLoop);
    }
  }

  /**
   * A worker can print and encode faster than the page can display and decode. The browser would deliver
   * the whole backlog before any later timer or message, so delivery pauses after each TIME_SLICE_MS.
   * @param {unknown[]} args
   * @param {() => Promise<unknown>} pause
   */
  function deliverInTimeSlice(args, pause) {
    const startTime = performance.now();
    callPython(onReports, args);
    sliceDuration += performance.now() - startTime;
    // A hidden page has nothing to render, and its timers are throttled.
    if (sliceDuration < TIME_SLICE_MS || globalThis.document?.hidden) return;
    sliceDuration = 0;
    isPaused = true;
    pause().then(() => {
      isPaused = false;
      runOutsidePython(deliverEnvelopes);
    });
  }

  /**
   * @param {MessageEvent} event
   * @param {string[]} directions
   */
  function receiveEnvelope({ data }, directions) {
    const errorCode =
      findEnvelopeError(data, generation, directions) ??
      (data.sequence >= nextSequence ? undefined : "malformed");
    if (errorCode) return reportTransportError(errorCode);
    if (isStarting && isBootResult(data)) isStarting = false;
    if (data.imports) bootCacheServer?.addImports(JSON.parse(data.imports));
    reorderBuffer.set(data.sequence, data);
    runOutsidePython(deliverEnvelopes);
  }

  worker.onmessage = (event) => receiveEnvelope(event, ["response"]);
  controlPort.onmessage = (event) => receiveEnvelope(event, ["control", "progress"]);
  const onMessageError = () => reportTransportError("unreadable");
  worker.addEventListener("messageerror", onMessageError); // Chromium has no `onmessageerror` on a worker.
  controlPort.onmessageerror = onMessageError;
  worker.onerror = (event) => {
    if (nextSequence > 0) return; // The script is running, so this is a task's error, which the browser logs.
    event.preventDefault();
    isStarting = false;
    reportTransportError("unloadable", event.message);
  };
  const sendRequest = createSender(worker, "request", generation);
  return {
    workerControlPort,
    /** @type {Sender} */
    request(body, extra, transfer) {
      if (transfer?.includes(workerControlPort))
        bootCacheServer = new BootCacheServer(pyodide, extra, transfer);
      sendRequest(body, extra, transfer);
      startSpinWait();
    },
    control: createSender(controlPort, "control", generation),
    close() {
      isOpen = false;
      worker.onmessage = worker.onerror = null;
      worker.removeEventListener("messageerror", onMessageError);
      controlPort.onmessage = controlPort.onmessageerror = null;
      function terminate() {
        controlPort.close();
        bootCacheServer?.close();
        worker.terminate();
      }
      const terminateNow = scheduleTermination(terminate, isStarting && bootCacheServer !== undefined);
      if (terminateNow) controlPort.onmessage = ({ data }) => isBootResult(data) && terminateNow();
    },
  };
}
