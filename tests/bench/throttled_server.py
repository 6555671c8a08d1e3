"""A static server with compression and caching, behind one connection of limited bandwidth."""

import gzip
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from harness.server import CONTENT_TYPES, Server

CHUNK_BYTES = 8192
ALREADY_COMPRESSED = {".zip", ".whl"}


@cache
def get_response_body(file: Path) -> bytes:
    return file.read_bytes() if file.suffix in ALREADY_COMPRESSED else gzip.compress(file.read_bytes(), 6)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ThrottledServer

    def do_GET(self) -> None:
        time.sleep(self.server.round_trip)
        if (file := self.server.site.locate(urlsplit(self.path).path.split("/")[1:])) is None:
            self.send_error(404)
            return
        body = get_response_body(file)
        self.send_response(200)
        self.send_header("Content-Type", CONTENT_TYPES.get(file.suffix, "application/octet-stream"))
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "max-age=600")
        if file.suffix not in ALREADY_COMPRESSED:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        with suppress(ConnectionError):
            for start in range(0, len(body), CHUNK_BYTES):
                self.server.wait_for_bandwidth(len(chunk := body[start : start + CHUNK_BYTES]))
                self.wfile.write(chunk)

    def do_POST(self) -> None:
        self.server.site.posts.put(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *args: object) -> None:
        pass


class ThrottledServer(ThreadingHTTPServer):
    """Serves the files of `site`, and counts the bytes of their bodies in `sent_bytes`."""

    def __init__(self, site: Server, bits_per_second: float, round_trip: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.site, self.round_trip = site, round_trip
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.sent_bytes = 0
        self._seconds_per_byte = 8 / bits_per_second
        self._free_at = 0.0
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def wait_for_bandwidth(self, size: int) -> None:
        """Sleep for the transmission time of `size` bytes. All connections share the bandwidth."""
        with self._lock:
            self.sent_bytes += size
            # Allow for 10 ms of oversleep, which would otherwise reduce the bandwidth.
            self._free_at = max(self._free_at, time.monotonic() - 0.01) + size * self._seconds_per_byte
            arrival = self._free_at
        time.sleep(max(0, arrival - time.monotonic()))

    def handle_error(self, *args: object) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A browser that quits drops its connections.
            super().handle_error(*args)

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()
