"""A live view of a pool: its metrics, and a timeline for the queue and for each worker."""

from collections.abc import Hashable, Mapping
from importlib import resources
from time import monotonic
from typing import NamedTuple, Protocol

from offmain._platform.dom import adopt_styles, element
from offmain._platform.events import Timer
from offmain._platform.ffi import Js
from offmain._platform.lifecycle import is_hidden

from .track import HISTORY_SECONDS, Track

SAMPLE_INTERVAL = 0.05
PAINT_INTERVAL = 0.19
LEGEND = ("user-blocking", "normal", "background", "brief", "booting", "stopping", "waiting", "paused")


class Activity(NamedTuple):
    """One sample of a track. `state` selects the CSS color `--offmain-{state}`."""

    name: str
    state: str
    label: str


class Source(Protocol):
    def get_activities(self) -> Mapping[Hashable, Activity]: ...
    def get_metrics(self) -> Mapping[str, str]: ...
    def is_closed(self) -> bool: ...


class Panel:
    """Runs until its pool has closed or its element is removed from the document."""

    def __init__(self, source: Source) -> None:
        adopt_styles(resources.read_text("offmain._debug", "panel.css"))
        self._source = source
        self._tracks: dict[Hashable, Track] = {}
        self._displayed_texts: dict[str, str] = {}
        self._values = {caption: element("b", "") for caption in source.get_metrics()}
        self._rows = element("div", "offmain-tracks")
        metric_elements = [
            element("div", "", value, element("span", "offmain-caption", caption))
            for caption, value in self._values.items()
        ]
        legend = element("div", "offmain-legend", *map(_create_swatch, LEGEND), f"last {HISTORY_SECONDS} s")
        self.element = element(
            "div", "offmain-panel", element("div", "offmain-figures", *metric_elements), self._rows, legend
        )
        self._was_connected = False
        self._next_paint_time = 0.0
        self._timer = Timer(self._tick)
        self._tick()

    def _tick(self) -> None:
        now, activities = monotonic(), self._source.get_activities()
        self._record(activities, now)
        is_connected = self.element.isConnected
        is_finished = self._source.is_closed() or (self._was_connected and not is_connected)
        self._was_connected = is_connected
        if is_finished or (now >= self._next_paint_time and not is_hidden()):
            self._paint(activities, now)
        if is_finished:
            self._timer.close()
        else:
            self._timer.set(SAMPLE_INTERVAL)

    def _record(self, activities: Mapping[Hashable, Activity], now: float) -> None:
        for key, activity in activities.items():
            if key not in self._tracks:
                self._tracks[key] = Track(activity.name)
                self._rows.append(self._tracks[key].element)
        for key, track in [*self._tracks.items()]:
            track.record(activities[key].state if key in activities else "removed", now)
            if track.has_only("removed"):
                self._tracks.pop(key).element.remove()

    def _paint(self, activities: Mapping[Hashable, Activity], now: float) -> None:
        self._next_paint_time = now + PAINT_INTERVAL
        for key, track in self._tracks.items():
            track.paint(activities[key].label if key in activities else "ended", now)
        for caption, text in self._source.get_metrics().items():
            if self._displayed_texts.get(caption) != text:
                self._values[caption].textContent = self._displayed_texts[caption] = text


def _create_swatch(state: str) -> Js:
    color = element("i", "")
    color.style.background = f"var(--offmain-{state})"
    return element("span", "", color, state)
