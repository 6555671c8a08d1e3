"""Measures the responsiveness of the page."""

from typing import Self

from offmain._platform import timeline
from offmain._platform.ffi import Js, has_document

LONG_FRAME_SECONDS = 0.05
MIN_EVENT_DURATION_MS = 16


class Vitals:
    """Responsiveness metrics in seconds, updated until `close()`. An unavailable metric is `None`."""

    __module__ = "offmain.debug"

    def __init__(self) -> None:
        self._frames = timeline.FrameWatch(self._on_frame) if has_document() else None
        self._scripts = timeline.EntryWatch("long-animation-frame", self._on_long_frame)
        self._events = timeline.EntryWatch("event", self._on_event, durationThreshold=MIN_EVENT_DURATION_MS)
        self._start_time_ms = timeline.now() * 1000 if has_document() else 0
        self._longest_frame: float | None = None
        self._longest_script: float | None = None
        self._slowest_interaction: float | None = None
        self._long_frames = 0

    @property
    def longest_frame(self) -> float | None:
        """The longest interval between animation frames, including the current interval."""
        current_interval = None if self._frames is None else self._frames.since_last_frame()
        return (
            self._longest_frame
            if current_interval is None
            else max(current_interval, self._longest_frame or 0)
        )

    @property
    def long_frames(self) -> int | None:
        """The number of frames that took more than 50 ms."""
        return None if self.longest_frame is None else self._long_frames

    @property
    def longest_script(self) -> float | None:
        """The longest script in a long frame, if the engine has reported any."""
        self._scripts.flush()
        return self._longest_script

    @property
    def slowest_interaction(self) -> float | None:
        """The longest time from a click or a key to the next paint, among those of 16 ms or more."""
        self._events.flush()
        return self._slowest_interaction

    def close(self) -> None:
        """Stop measuring, and keep the current values."""
        if self._frames is not None:
            if (current_interval := self._frames.since_last_frame()) is not None:
                self._on_frame(current_interval)
            self._frames.close()
            self._frames = None
        self._scripts.close()
        self._events.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        times = {
            "longest frame": self.longest_frame,
            "longest script": self.longest_script,
            "slowest interaction": self.slowest_interaction,
        }
        parts = [f"{name} {format_duration(seconds)}" for name, seconds in times.items()]
        count = "unavailable" if self.long_frames is None else self.long_frames
        return f"<Vitals: long frames {count}, {', '.join(parts)}>"

    def _on_frame(self, seconds: float) -> None:
        self._longest_frame = max(seconds, self._longest_frame or 0)
        self._long_frames += seconds > LONG_FRAME_SECONDS

    def _on_long_frame(self, entry: Js) -> None:
        for script in entry.scripts:
            if script.startTime + script.duration > self._start_time_ms:
                self._longest_script = max(script.duration / 1000, self._longest_script or 0)

    def _on_event(self, entry: Js) -> None:
        if getattr(entry, "interactionId", 0):
            self._slowest_interaction = max(entry.duration / 1000, self._slowest_interaction or 0)


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return "unavailable"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"
