"""A static file server for development."""

import errno
import sys
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, override

from .errors import CommandError

# Browsers reject modules and WebAssembly with the wrong MIME type, and the system's type table varies.
CONTENT_TYPES = {
    ".css": "text/css",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript",
    ".json": "application/json",
    ".mjs": "text/javascript",
    ".py": "text/plain; charset=utf-8",
    ".wasm": "application/wasm",
    ".whl": "application/zip",
    ".zip": "application/zip",
}


class RequestHandler(SimpleHTTPRequestHandler):
    extensions_map = CONTENT_TYPES

    @override
    def end_headers(self) -> None:
        # Browsers must revalidate each file, so that a reload picks up an edited app.py.
        self.send_header("Cache-Control", "no-cache")
        super().end_headers()

    @override
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        if isinstance(code, int) and code >= 400:
            super().log_request(code, size)

    @override
    def log_error(self, format: str, *args: Any) -> None:
        """Log nothing: `log_request` reports the same failure, with the request path."""


class Server(ThreadingHTTPServer):
    # Several workers fetch Pyodide concurrently.
    request_queue_size = 128

    @override
    def handle_error(self, request: Any, client_address: Any) -> None:
        # A page reload aborts the downloads in progress.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


def serve_directory(directory: Path, port: int) -> None:
    if not directory.is_dir():
        raise CommandError(f"{directory} is not a directory. Pass the directory that contains index.html.")
    try:
        server = Server(("127.0.0.1", port), partial(RequestHandler, directory=directory))
    except OSError as error:
        reason = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise CommandError(f"cannot listen on port {port}: {reason}. Choose another with --port.") from error
    with server, suppress(KeyboardInterrupt):
        print(f"Serving {directory} at http://127.0.0.1:{server.server_port}/ (Ctrl-C stops)", flush=True)
        server.serve_forever()
