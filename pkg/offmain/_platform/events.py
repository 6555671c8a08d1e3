"""Callbacks, event listeners and timers that destroy their proxies when they are closed."""

from collections.abc import Callable

from .ffi import Js, bridge, can_suspend, js

MAX_DELAY_MS = 2**31 - 1


class Callback:
    """Wraps `function` as the JavaScript function `js`. With `runs_user_code`, the call can suspend."""

    def __init__(self, function: Callable[..., object], *, runs_user_code: bool) -> None:
        self._proxy: Js = bridge.create_proxy(function)
        self.js: Js = self._proxy
        if runs_user_code and can_suspend():
            # User code may call `run_sync` after any await, as it can when Pyodide's event loop resumes it.
            self.js = self._proxy.callPromising.bind(self._proxy)

    def close(self) -> None:
        self._proxy.destroy()


class Listener:
    def __init__(
        self, target: Js, event: str, handler: Callable[[Js], object], *, runs_user_code: bool = False
    ) -> None:
        self._target, self._event = target, event
        self._callback = Callback(handler, runs_user_code=runs_user_code)
        target.addEventListener(event, self._callback.js)

    def close(self) -> None:
        self._target.removeEventListener(self._event, self._callback.js)
        self._callback.close()


class Timer:
    """A resettable browser timer. Cancelling Pyodide's `call_later` does not clear its browser timer."""

    def __init__(self, handler: Callable[[], object]) -> None:
        self._callback = Callback(handler, runs_user_code=True)
        self._id: int | None = None

    def set(self, seconds: float) -> None:
        self.clear()
        self._id = js.setTimeout(self._callback.js, min(seconds * 1000 + 1, MAX_DELAY_MS))

    def clear(self) -> None:
        if self._id is not None:
            js.clearTimeout(self._id)
            self._id = None

    def close(self) -> None:
        self.clear()
        self._callback.close()
