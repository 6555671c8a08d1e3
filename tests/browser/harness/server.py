"""The loopback server behind browser tests and benchmarks.

    /offmain/       the bundle
    /pyodide/       npm's stock Pyodide, which has no wheels
    /quick-pyodide/ the same with the bundle's byte-compiled standard library, which boots sooner
    /wheels/        the wheels of offmain, cloudpickle, micropip and the `served` group of pyproject.toml
    /simple/        a package index of those, for micropip
    /web/           the checkout's web/; `offmain/` beside any page is the bundle
    /node_modules/

Any path may start with modifiers, which the page's relative URLs then inherit:

    /isolated/  /strict-csp/  /cors/      add headers
    /cacheable/                           let the browser reuse each response for an hour
    /missing=GLOB/                        a 404 for each file whose name matches
    /corrupt=GLOB/                        only the first half of it
    /mistyped=GLOB/                       the wrong Content-Type
    /stalled=GLOB/                        no response
    /slow=GLOB/                           a response spread over 2 s, or over /seconds=N/
    /times=N/                             the fault affects only the first N requests of each browser
"""

import io
import itertools
import re
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatch
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue
from typing import Self
from urllib.parse import unquote, urlsplit

from .artifacts import ROOT, STOCK_PYODIDE
from .packages import find_asset

PAGE_SIDE = Path(__file__).parent / "page_side"
STRICT_CSP = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'"
HEADERS = {
    "isolated": {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp"},
    "strict-csp": {"Content-Security-Policy": STRICT_CSP},
    "blob-csp": {"Content-Security-Policy": f"{STRICT_CSP}; connect-src 'self' blob:"},
    "cors": {"Access-Control-Allow-Origin": "*"},
}
FAULTS = ("missing", "corrupt", "mistyped", "stalled", "slow")
MODIFIERS = {*HEADERS, *FAULTS, "cacheable", "seconds", "times"}
CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".wasm": "application/wasm",
}
PROBE_TAG = b'<script src="/harness/probe.js"></script>'
# The probe is inserted after these tags, and so before any script.
PROLOGUE = re.compile(rb"\s*(<!doctype[^>]*>\s*)?(<html[^>]*>\s*)?(<head>)?", re.IGNORECASE)


def split_modifiers(url: str) -> tuple[dict[str, str], list[str]]:
    segments = unquote(urlsplit(url).path).split("/")[1:]
    modifiers = {}
    while len(segments) > 1 and segments[0].partition("=")[0] in MODIFIERS:
        name, _, value = segments.pop(0).partition("=")
        modifiers[name] = value
    return modifiers, segments


class Handler(SimpleHTTPRequestHandler):
    extensions_map = CONTENT_TYPES
    server: Listener

    def do_GET(self) -> None:
        site = self.server.site
        site.requests.append(self.path)
        self.modifiers, segments = split_modifiers(self.path)
        file = site.locate(segments)
        match self.get_fault(segments[-1]) if file else "missing":
            case "missing":
                self.send_error(404)
            case "stalled":
                self.connection.recv(1)  # Returns when the browser closes the connection.
            case "corrupt":
                self.reply(file.read_bytes()[: file.stat().st_size // 2], self.guess_type(file))
            case "mistyped":
                self.reply(file.read_bytes(), "text/plain")
            case "slow":
                self.reply(file.read_bytes(), self.guess_type(file), float(self.modifiers.get("seconds", 2)))
            case _ if file.suffix == ".html":
                html = PROLOGUE.sub(lambda start: start[0] + PROBE_TAG, file.read_bytes(), count=1)
                self.reply(html, self.guess_type(file))
            case _:
                self.file = file
                super().do_GET()

    def do_POST(self) -> None:
        """Receive a report from a page that has no driver attached."""
        self.modifiers = {}
        self.server.site.posts.put(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(b"", "text/plain")

    def get_fault(self, name: str) -> str | None:
        fault = next(
            (candidate for candidate in FAULTS if fnmatch(name, self.modifiers.get(candidate, "/"))), None
        )
        hits = self.server.site.fault_hits
        hits[key := f"{self.headers['User-Agent']} {self.path}"] += 1
        return fault if hits[key] <= float(self.modifiers.get("times", "inf")) else None

    def reply(self, body: bytes, content_type: str, seconds: float = 0) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        chunk_count = max(1, round(seconds * 10))
        stream = io.BytesIO(body)
        for _ in range(chunk_count):
            time.sleep(seconds / chunk_count)
            self.wfile.write(stream.read(len(body) // chunk_count + 1))

    def translate_path(self, path: str) -> str:
        return str(self.file)

    def end_headers(self) -> None:
        is_cacheable = "cacheable" in getattr(self, "modifiers", ())
        self.send_header("Cache-Control", "max-age=3600" if is_cacheable else "no-cache")
        for modifier in getattr(self, "modifiers", ()):
            for name, value in HEADERS.get(modifier, {}).items():
                self.send_header(name, value)
        super().end_headers()

    def log_message(self, *args: object) -> None:
        pass


class Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, site: Server) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.site = site
        self.origin = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, request: socket.socket, client_address: object) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Server:
    """Serves the same files at `origin` and `second_origin`, and logs each requested path in `requests`."""

    def __init__(self, build_directory: Path) -> None:
        self.build_directory = build_directory
        self.requests: list[str] = []
        self.posts: SimpleQueue[bytes] = SimpleQueue()
        self.fault_hits: Counter[str] = Counter()
        self.mounts = {
            "offmain": build_directory / "offmain",
            "wheels": build_directory / "wheels",
            "pyodide": STOCK_PYODIDE,
            "quick-pyodide": self._link_quick_pyodide(),
            "web": ROOT / "web",
            "node_modules": ROOT / "node_modules",
            "harness": PAGE_SIDE,
            "blank.html": PAGE_SIDE / "blank.html",
        }
        self._site_numbers = itertools.count(1)
        self._listeners = [Listener(self), Listener(self)]
        self.origin, self.second_origin = (listener.origin for listener in self._listeners)
        self.mounts["simple"] = self._write(build_directory / "simple", self._create_package_index())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for listener in self._listeners:
            listener.shutdown()
            listener.server_close()

    def publish(self, files: Mapping[str, str | bytes]) -> str:
        """Serve `files` from a new directory, and return its URL path, such as "/site-1/"."""
        return self.mount(self._write(self.build_directory / f"files-{next(self._site_numbers)}", files))

    def mount(self, directory: Path) -> str:
        """Serve `directory`, and return its URL path."""
        name = f"site-{next(self._site_numbers)}"
        self.mounts[name] = directory
        return f"/{name}/"

    def get_wheel_url(self, name: str) -> str:
        [wheel] = self.mounts["wheels"].glob(f"{name}-*.whl")
        return f"{self.origin}/wheels/{wheel.name}"

    def get_asset_path(self, name_pattern: str) -> str:
        """Return the path of a content-hashed file relative to the bundle, such as "worker.1f.js"."""
        return find_asset(self.mounts["offmain"], name_pattern).relative_to(self.mounts["offmain"]).as_posix()

    def locate(self, segments: list[str]) -> Path | None:
        if segments[0] not in self.mounts or ".." in segments:
            return None
        path = self.mounts[segments[0]].joinpath(*segments[1:])
        candidates = [path, path / "index.html"]
        with suppress(ValueError):
            start = segments.index("offmain", 1)
            if not self.mounts[segments[0]].joinpath(*segments[1 : start + 1]).exists():
                candidates.append(self.build_directory.joinpath(*segments[start:]))
        return next((candidate for candidate in candidates if candidate.is_file()), None)

    def _link_quick_pyodide(self) -> Path:
        (directory := self.build_directory / "quick-pyodide").mkdir()
        for file in STOCK_PYODIDE.glob("py*"):
            is_stdlib = file.name == "python_stdlib.zip"
            target = find_asset(self.build_directory / "offmain", file.name) if is_stdlib else file
            (directory / file.name).symlink_to(target)
        return directory

    def _create_package_index(self) -> dict[str, str]:
        return {
            f"{wheel.name.partition('-')[0].replace('_', '-')}/index.html": (
                f'<a href="{self.origin}/wheels/{wheel.name}">{wheel.name}</a>'
            )
            for wheel in self.mounts["wheels"].glob("*.whl")
        }

    @staticmethod
    def _write(directory: Path, files: Mapping[str, str | bytes]) -> Path:
        for name, content in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return directory
