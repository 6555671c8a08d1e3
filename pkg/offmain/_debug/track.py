"""One row of the panel's timeline."""

from collections import deque

from offmain._platform.dom import element

HISTORY_SECONDS = 20


class Track:
    def __init__(self, name: str) -> None:
        self._changes = deque[tuple[float, str]]()
        self._painted = ("", "")
        self._bar, self._label = element("span", "offmain-bar"), element("span", "offmain-label")
        self.element = element("div", "offmain-track", element("span", "", name), self._bar, self._label)

    def record(self, state: str, now: float) -> None:
        changes = self._changes
        if not changes or changes[-1][1] != state:
            changes.append((now, state))
        while len(changes) > 1 and changes[1][0] < now - HISTORY_SECONDS:
            changes.popleft()

    def has_only(self, state: str) -> bool:
        return len(self._changes) == 1 and self._changes[0][1] == state

    def paint(self, label: str, now: float) -> None:
        """Draw the history as one CSS gradient with hard stops, which triggers no layout."""
        starts = [max(0, 100 - (now - time) / HISTORY_SECONDS * 100) for time, _ in self._changes]
        stops = "".join(
            f", var(--offmain-{state}) {start:.1f}% {end:.1f}%"
            for (_, state), start, end in zip(self._changes, starts, [*starts[1:], 100], strict=True)
        )
        gradient = f"linear-gradient(90deg, transparent {starts[0]:.1f}%{stops})"
        if gradient != self._painted[0]:
            self._bar.style.backgroundImage = gradient
        if label != self._painted[1]:
            self._label.textContent = label
        self._painted = gradient, label
