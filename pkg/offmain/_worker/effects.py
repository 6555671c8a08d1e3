"""Detects a task's first effect outside this worker, after which it must not run again."""

import mmap
import sys
from collections.abc import Callable

from offmain._platform.ffi import Js

from .cancellation.safe_points import FrameKind, classify_stack


class EffectMonitor:
    """While a listener is registered, the worker script reports each call into JavaScript beforehand."""

    def __init__(self, host: Js) -> None:
        self.listeners: list[Callable[[], None]] = []
        self._flag = mmap.mmap(-1, 1)
        host.watchEffects(self._flag, self._on_javascript_call)

    def add_listener(self, listener: Callable[[], None]) -> None:
        """Call `listener` once, before the next effect."""
        if listener not in self.listeners:
            self.listeners.append(listener)
        self._flag[0] = 1

    def remove_listener(self, listener: Callable[[], None]) -> None:
        if listener in self.listeners:
            self.listeners.remove(listener)
        self._flag[0] = bool(self.listeners)

    def notify_listeners(self) -> None:
        self._flag[0] = 0
        listeners, self.listeners = self.listeners, []
        for listener in listeners:
            listener()

    def _on_javascript_call(self) -> None:
        if classify_stack(sys._getframe().f_back) != FrameKind.OFFMAIN:
            self.notify_listeners()
