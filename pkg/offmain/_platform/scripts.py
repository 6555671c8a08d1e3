"""Locates and loads offmain's own JavaScript."""

import json
from collections.abc import Callable
from functools import cache
from importlib import import_module, resources

from .events import Listener
from .ffi import Js, bridge, has_document, js, js_object


def resolve_url(url: str) -> str:
    base = js.document.baseURI if has_document() else js.location.href
    href: str = js.URL.new(url, base).href
    return href


@cache
def get_loader() -> Js | None:
    """Return the module that `offmain.js` registered, or `None` if it did not start this Pyodide."""
    try:
        return import_module("offmain_host")
    except ModuleNotFoundError:
        return None


@cache
def _create_wheel_script_url(name: str) -> str:
    source = resources.read_text("offmain", f"_web/{name}")
    url: str = js.URL.createObjectURL(js.Blob.new(bridge.to_js([source]), js_object(type="text/javascript")))
    return url


@cache
def _create_trusted_url(url: str) -> Js:
    """Return `url` in the form that a script element accepts under Trusted Types."""
    try:
        # The policy's name differs from that of `start-worker.js`, because a CSP may refuse duplicates.
        policy = js.trustedTypes.createPolicy("offmain-page", js_object(createScriptURL=js.String))
    except AttributeError, bridge.JsException:  # There are no Trusted Types, or the CSP refuses that name.
        return url
    return policy.createScriptURL(url)


def get_worker_script_url(worker_url: str | None) -> str:
    """Return the URL of the hosted worker script if there is one, or else of the copy in the wheel."""
    if worker_url is None and (host := get_loader()) is not None:
        worker_url = host.workerUrl
    return _create_wheel_script_url("worker.js") if worker_url is None else resolve_url(worker_url)


def start_worker(url: str) -> Js:
    return js.offmainPage.acquireWorker(url)


def get_page_script() -> Js | None:
    """Return the functions of `page.js`, or `None` if it has not loaded."""
    return getattr(js, "offmainPage", None)


def load_page_script(worker_script: str, on_done: Callable[[str | None], None]) -> None:
    """Load the `page.js` beside `worker_script`, then call `on_done` with an error message or `None`."""
    is_hosted = not worker_script.startswith("blob:")
    url = js.URL.new("page.js", worker_script).href if is_hosted else _create_wheel_script_url("page.js")
    failure = (
        f"could not load {url}. Check its URL and CORS headers."
        if is_hosted
        else "the page's Content Security Policy refuses blob: scripts. Host the directory that "
        '"offmain bundle" writes, and pass the URL of its worker.js as Pool(worker_url=...).'
    )
    if not has_document():
        _import_in_worker(url, failure, on_done)
        return

    def handle_event(event: Js) -> None:
        element.remove()
        for listener in listeners:
            listener.close()
        on_done(None if event.type == "load" else failure)

    element = js.document.createElement("script")
    listeners = [Listener(element, event, handle_event) for event in ("load", "error")]
    element.type, element.src = "module", _create_trusted_url(url)
    js.document.head.append(element)


def _import_in_worker(url: str, failure: str, on_done: Callable[[str | None], None]) -> None:
    """A worker has no script elements, so Python can import a module only through `eval`."""
    try:
        importing = js.eval(f"import({json.dumps(url)})")
    except bridge.JsException:
        hint = f"the Content Security Policy refuses eval. Add `import {json.dumps(url)};` to your worker."
        on_done(failure if url.startswith("blob:") else hint)
    else:
        importing.then(lambda _: on_done(None), lambda _: on_done(failure))
