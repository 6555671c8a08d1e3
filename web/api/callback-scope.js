// Tracks whether a function that a task has called is on the stack. A call that it makes must reach Python
// before it returns, so that the scheduler knows that the task waits for that call.

let callbackDepth = 0;

export const isInsideCallback = () => callbackDepth > 0;

/**
 * @param {Function} callback
 * @param {unknown[]} args
 */
export function invokeCallback(callback, args) {
  callbackDepth++;
  try {
    return callback(...args);
  } finally {
    callbackDepth--;
  }
}
