"""The page's visibility and lifecycle events."""

from collections.abc import Callable

from .events import Listener
from .ffi import Js, has_document, js


def is_hidden() -> bool:
    return has_document() and js.document.visibilityState == "hidden"


def watch_page(
    on_visibility: Callable[[], None], on_resume: Callable[[], None], on_unload: Callable[[], None]
) -> list[Listener]:
    if not has_document():
        return []

    def on_pagehide(event: Js) -> None:
        if not event.persisted:  # A page in the back/forward cache keeps its workers.
            on_unload()

    return [
        Listener(js.document, "visibilitychange", lambda _: on_visibility()),
        Listener(js.document, "resume", lambda _: on_resume()),
        Listener(js, "pageshow", lambda _: on_resume()),
        Listener(js, "pagehide", on_pagehide),
    ]
