"""Counts the browser resources that a pool allocates, to detect leaks."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import js

from offmain._platform.ffi import bridge
from offmain._runtime.payload import Payload

INSTALL_HOOKS = """
const live = { timers: new Set(), listeners: new Set(), workers: new Set(), urls: new Set() };
const restorers = [];
function wrap(owner, name, createWrapper) {
  const original = owner[name];
  owner[name] = createWrapper(original);
  restorers.push(() => (owner[name] = original));
}
const observeCalls = (owner, name, onCall) => wrap(owner, name, (original) => function (...args) {
  const result = original.apply(this, args);
  onCall(result, ...args);
  return result;
});
// Pyodide's own loop never clears a timer, so a test's short sleeps are not counted.
observeCalls(globalThis, "setTimeout", (id, _, delay) => {
  if (delay > 1000) live.timers.add(id);
});
observeCalls(globalThis, "clearTimeout", (_, id) => live.timers.delete(id));
const findListener = (type) => [...live.listeners].find((entry) => entry.type === type);
observeCalls(EventTarget.prototype, "addEventListener", (_, type) => live.listeners.add({ type }));
observeCalls(EventTarget.prototype, "removeEventListener", (_, type) => {
  live.listeners.delete(findListener(type));
});
observeCalls(URL, "createObjectURL", (url, blob) => blob.size || live.urls.add(url));
observeCalls(URL, "revokeObjectURL", (_, url) => live.urls.delete(url));
wrap(globalThis, "Worker", (Worker) => class extends Worker {
  constructor(...args) { super(...args); live.workers.add(this); }
  terminate() { super.terminate(); live.workers.delete(this); }
});
return { live, stop: () => restorers.forEach((restore) => restore()) };
"""


class LeakTracker:
    def __init__(self) -> None:
        self._hooks = js.Function.new(INSTALL_HOOKS)()
        self._proxies: list[object] = []
        self._create_proxy = bridge.create_proxy
        bridge.create_proxy = self._create_counted_proxy
        self._initial_payload_count = self._count_payloads()

    def get_counts(self) -> dict[str, int]:
        """Return the number of live resources of value type, omitting zeros."""
        counts = {name: resources.size for name, resources in js.Object.entries(self._hooks.live)}
        counts["proxies"] = sum(map(self._is_alive, self._proxies))
        counts["payloads"] = max(0, self._count_payloads() - self._initial_payload_count)
        return {name: count for name, count in counts.items() if count}

    def stop(self) -> None:
        self._hooks.stop()
        bridge.create_proxy = self._create_proxy

    def _create_counted_proxy(self, value: object) -> object:
        self._proxies.append(proxy := self._create_proxy(value))
        return proxy

    @staticmethod
    def _is_alive(proxy: object) -> bool:
        try:
            proxy.unwrap()
        except Exception:
            return False
        return True

    @staticmethod
    def _count_payloads() -> int:
        gc.collect()
        return sum(type(value) is Payload for value in gc.get_objects())


@asynccontextmanager
async def assert_no_leaks() -> AsyncIterator[LeakTracker]:
    tracker = LeakTracker()
    try:
        yield tracker
        await asyncio.sleep(0)
        assert tracker.get_counts() == {}, tracker.get_counts()
    finally:
        tracker.stop()
