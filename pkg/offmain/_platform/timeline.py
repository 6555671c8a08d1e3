"""Animation frames and the browser's performance timeline. Times are in seconds."""

from collections.abc import Callable

from .events import Callback, Listener
from .ffi import Js, has_document, js, js_object
from .lifecycle import is_hidden


def now() -> float:
    return float(js.performance.now()) / 1000


class FrameWatch:
    """Reports the time from each animation frame to the next, except while the page is hidden."""

    def __init__(self, on_frame: Callable[[float], object]) -> None:
        self._on_frame = on_frame
        self._callback = Callback(self._on_animation_frame, runs_user_code=False)
        self._visibility = Listener(js.document, "visibilitychange", lambda _: self.restart())
        self._id = js.requestAnimationFrame(self._callback.js)
        self.restart()

    def restart(self) -> None:
        self._last_frame_time = None if is_hidden() else now()

    def since_last_frame(self) -> float | None:
        return None if self._last_frame_time is None else now() - self._last_frame_time

    def close(self) -> None:
        js.cancelAnimationFrame(self._id)
        self._callback.close()
        self._visibility.close()

    def _on_animation_frame(self, _vsync: float) -> None:
        self._id = js.requestAnimationFrame(self._callback.js)
        if (gap := self.since_last_frame()) is not None:
            self._on_frame(gap)
        self.restart()


class EntryWatch:
    """Reports performance entries of one type, if the engine has them."""

    def __init__(self, entry_type: str, on_entry: Callable[[Js], object], **options: object) -> None:
        is_supported = has_document() and entry_type in js.PerformanceObserver.supportedEntryTypes
        self._on_entry = on_entry
        self._observer: Js = None
        if is_supported:
            self._callback = Callback(
                lambda entry_list, *_: self._report(entry_list.getEntries()), runs_user_code=False
            )
            self._observer = js.PerformanceObserver.new(self._callback.js)
            self._observer.observe(js_object(type=entry_type, **options))

    def flush(self) -> None:
        if self._observer is not None:
            self._report(self._observer.takeRecords())

    def close(self) -> None:
        if self._observer is not None:
            self.flush()
            self._observer.disconnect()
            self._callback.close()
            self._observer = None

    def _report(self, entries: Js) -> None:
        for entry in entries:
            self._on_entry(entry)


def add_span(name: str, seconds: float, **devtools: object) -> None:
    """Add a span that ends now to the DevTools recording, but not to the unbounded entry buffer."""
    end = now() * 1000
    detail = {"devtools": {"dataType": "track-entry", **devtools}}
    js.performance.measure(name, js_object(start=max(0, end - seconds * 1000), end=end, detail=detail))
    js.performance.clearMeasures(name)
