/** Resolves in a later task. Unlike a timer, it is not delayed on a hidden page. */
export function yieldToEventLoop() {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(undefined);
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close());
  });
}
