// A worker's script. It does only what Python cannot: it starts Pyodide, moves envelopes, interrupts the
// interpreter periodically, and reports a fatal error.

import { loadPyodide } from "pyodide";
import { importPyodide, setFallbackLoader } from "./loader/runtime.js";
import { createSuspendableCaller, getHeap } from "./pyodide-internals.js";
import { createDirectCaller, createSender, findEnvelopeError } from "./transport/envelope.js";
import { startSpinWait } from "./transport/spin-wait.js";
import { startPoolInterpreter, startSpareInterpreter } from "./worker/boot.js";
import { buildSnapshots } from "./worker/builder.js";
import { effectHooks } from "./worker/effect-hooks.js";
import { InterruptTimer } from "./worker/interrupt-timer.js";

/** @import { PythonCaller, Sender, Target } from "./transport/envelope.js" */

const VERSION = "0.2.0";

/** @type {any} */
let pyodide;
/** @type {Sender} */
let sendControl;
/** The heap ranges in which Python keeps unsent reports, oldest reports first. @type {[number, number][]} */
const journalRanges = [];
let sequence = 0;
let reportedMemory = 0;
let isDead = false;
/** Returns JSON if Python has imported installed modules since the last call. @type {() => string | undefined} */
let takeImports = () => undefined;

/**
 * Returns a target that numbers each envelope, and adds the heap size when that has changed.
 * @param {Target} target
 * @returns {Target}
 */
function addSequenceNumbers(target) {
  const post = target.postMessage.bind(target); // A task may replace `self.postMessage`.
  return {
    postMessage(envelope, transfer) {
      const memory = pyodide ? getHeap(pyodide).length : 0;
      envelope.sequence = sequence;
      if (memory !== reportedMemory) envelope.memory = memory;
      post(envelope, transfer);
      sequence += 1;
      reportedMemory = memory;
    },
  };
}

/**
 * Returns a target that adds the newly imported modules, for the page to put in its snapshot.
 * @param {Target} target
 * @returns {Target}
 */
function addImports(target) {
  return {
    postMessage(envelope, transfer) {
      const imports = takeImports();
      if (imports) envelope.imports = imports;
      target.postMessage(envelope, transfer);
    },
  };
}

/** @param {string} stage */
const reportStage = (stage) => sendControl("", { notice: "progress", detail: stage });

/** @param {any} cause */
function reportFatalError(cause) {
  if (isDead) return;
  isDead = true;
  const detail = String(cause?.message ?? cause).trim();
  const journals = journalRanges.map((range) => getHeap(pyodide).slice(...range));
  sendControl("", { notice: "dead", detail, journals });
}

/**
 * Reports a fatal error and unwinds Python, which must not start tasks that the page will reassign.
 * @param {string} reason
 */
function abortInterpreter(reason) {
  reportFatalError(reason);
  throw Object.assign(new Error(reason), { pyodide_fatal_error: true }); // Python cannot catch it.
}

/**
 * Returns the functions that the worker's Python calls.
 * @param {MessagePort} controlPort
 * @param {number} generation
 * @param {object} bootState Values that Python needs again after the boot.
 */
function createHost(controlPort, generation, bootState) {
  const pingChannel = new MessageChannel();
  const interruptTimer = new InterruptTimer(pyodide);
  const postResponse = createSender(addImports(addSequenceNumbers(self)), "response", generation);

  /**
   * @param {string} direction
   * @param {PythonCaller} callPython
   * @param {any} handler A Python function.
   * @returns {(event: MessageEvent) => void}
   */
  function createListener(direction, callPython, handler) {
    const [ownedHandler, directions] = [handler.copy(), [direction]];
    return ({ data }) => {
      if (isDead) return;
      if (findEnvelopeError(data, generation, directions)) return sendControl("", { notice: "malformed" });
      if (direction === "request") interruptTimer.restart();
      callPython(ownedHandler, data.extra ? [data.body, data.extra] : [data.body]);
    };
  }

  return {
    ...bootState,
    sendControl,
    /** @type {Sender} */
    sendResponse(body, extra, transfer) {
      postResponse(body, extra, transfer);
      startSpinWait();
    },
    sendProgress: createSender(addSequenceNumbers(controlPort), "progress", generation),
    startTicks: interruptTimer.start.bind(interruptTimer),
    scheduleTick: interruptTimer.scheduleTick.bind(interruptTimer),
    abortInterpreter,
    /** @param {any} array A Python buffer that is never resized. */
    keepJournal(array) {
      const { byteOffset, length } = array.getBuffer().data;
      journalRanges.push([byteOffset, byteOffset + length]);
    },
    /**
     * @param {any} flag A Python buffer whose first byte is nonzero while `listener` must be called.
     * @param {any} listener A Python function.
     */
    watchEffects(flag, listener) {
      const [address, callback] = [flag.getBuffer().data.byteOffset, listener.copy()];
      const reportFailure = () => sendControl("", { notice: "unmonitored" });
      if (!effectHooks.isComplete) reportFailure();
      effectHooks.beforeEffect = () => {
        if (isDead || !getHeap(pyodide)[address]) return;
        try {
          callback();
        } catch {
          reportFailure(); // For example, the task is at the recursion limit.
        }
      };
    },
    /**
     * @param {any} flag A Python buffer whose first byte is nonzero while `takeNames` has something to return.
     * @param {any} takeNames A Python function.
     */
    watchImports(flag, takeNames) {
      const [address, callback] = [flag.getBuffer().data.byteOffset, takeNames.copy()];
      takeImports = () => (getHeap(pyodide)[address] ? callback() : undefined);
    },
    /**
     * Calls `callback` after the messages that are already queued have been handled.
     * @param {() => void} callback
     */
    afterMessages(callback) {
      // In Firefox one ping overtakes a queued message, and two do not.
      pingChannel.port1.onmessage = ({ data: remainingCount }) => {
        if (remainingCount) pingChannel.port2.postMessage(remainingCount - 1);
        else if (!isDead) callback();
      };
      pingChannel.port2.postMessage(1);
    },
    /**
     * @param {unknown} onRequest
     * @param {unknown} onControl
     */
    serve(onRequest, onControl) {
      // The dispatcher handles every expected exception, so after any other its state is unknown.
      const onMessage = createListener(
        "request",
        createSuspendableCaller(pyodide, reportFatalError),
        onRequest,
      );
      self.addEventListener("message", /** @type {any} */ (onMessage));
      controlPort.onmessage = createListener("control", createDirectCaller(reportFatalError), onControl);
    },
  };
}

/** @param {any} message */
async function handleBootRequest(message) {
  const { generation, body, extra } = message;
  const { control: controlPort, version } = extra;
  sendControl = createSender(addSequenceNumbers(controlPort), "control", generation);
  if (findEnvelopeError(message, generation, ["request"]) || version !== VERSION) {
    throw new Error(`the worker script is from offmain ${VERSION}, but the page has ${version}`);
  }
  controlPort.onmessageerror = () => reportFatalError("a control message could not be read");
  const interpreter = await startPoolInterpreter(extra, reportStage, reportFatalError);
  pyodide = interpreter.pyodide;
  const bootRequest = { body, attachments: extra.attachments };
  const host = createHost(controlPort, generation, { ...interpreter.hostMembers, bootRequest });
  await pyodide.pyimport("offmain._worker.boot").start(host, body, extra);
}

/** @returns {Promise<any>} */
const receiveMessage = () =>
  new Promise((resolve) =>
    self.addEventListener("message", (/** @type {any} */ { data }) => resolve(data), { once: true }),
  );

/** @param {import("./loader/runtime.js").RuntimeOptions} options */
async function serveAsBuilder(options) {
  importPyodide(options).catch(() => {});
  const setup = await receiveMessage();
  // After an empty result the page boots in the ordinary way, which reports any error that matters.
  self.postMessage(await buildSnapshots(options, setup, receiveMessage()).catch(() => ({})));
}

/** @param {any} message A boot request, or what makes this worker a builder or a spare. */
function handleFirstMessage(message) {
  if (message?.builderOptions) {
    serveAsBuilder(message.builderOptions);
  } else if (message?.spareSetup) {
    const source = receiveMessage();
    startSpareInterpreter(message.spareSetup, source);
    source.then(receiveMessage).then(handleFirstMessage);
  } else {
    handleBootRequest(message).catch(reportFatalError);
  }
}

// Pyodide's webpack plugin links pyodide.mjs into the app, and hosts only the other files.
setFallbackLoader({
  loadPyodide: (/** @type {object} */ options) => loadPyodide({ ...options, checkAPIVersion: false }),
});
receiveMessage().then(handleFirstMessage);
self.addEventListener("messageerror", () => reportFatalError("a message from the page could not be read"));
// Pyodide reports most fatal errors through `on_fatal`, but not one that occurs while it is reporting.
for (const type of ["error", "unhandledrejection"]) {
  self.addEventListener(type, (/** @type {any} */ event) => {
    const cause = event.error ?? event.reason;
    if (cause?.pyodide_fatal_error) reportFatalError(cause);
    if (isDead) event.preventDefault();
  });
}
// The page is not notified when a worker closes itself, so its task would never end.
self.close = () => abortInterpreter("the task closed its worker");
