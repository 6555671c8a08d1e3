"""`offmain serve`, run from an installed wheel outside the checkout."""

import re
import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

from harness.browsers import run_process_group
from harness.installation import Installation


@pytest.fixture
def connection(installation: Installation, tmp_path: Path) -> Iterator[HTTPConnection]:
    (tmp_path / "site").mkdir()
    command = [installation.program, "serve", "site", "--port", "0"]
    with run_process_group(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        [port] = re.findall(rb"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())
        with closing(HTTPConnection("127.0.0.1", int(port), timeout=10)) as http_connection:
            yield http_connection


def test_serves_the_mime_types_that_browsers_require(connection: HTTPConnection, tmp_path: Path) -> None:
    types = {"a.js": "text/javascript", "a.mjs": "text/javascript", "a.wasm": "application/wasm"}
    for name, content_type in types.items():
        (tmp_path / "site" / name).write_text(name)
        connection.request("GET", f"/{name}")
        response = connection.getresponse()
        assert (response.getheader("Content-Type"), response.read()) == (content_type, name.encode())
        assert response.getheader("Cache-Control") == "no-cache"


def test_serves_nothing_outside_the_directory(connection: HTTPConnection, tmp_path: Path) -> None:
    (tmp_path / "private.txt").write_text("private")
    connection.request("GET", "/../private.txt")
    assert connection.getresponse().status == 404


def test_port_in_use_is_reported(installation: Installation, tmp_path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = installation.run("serve", ".", "--port", str(port), cwd=tmp_path)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert f"port {port}: it is in use" in line


def test_missing_directory_is_reported(installation: Installation, tmp_path: Path) -> None:
    result = installation.run("serve", "absent", cwd=tmp_path)
    expected = "offmain: error: absent is not a directory. Pass the directory that contains index.html.\n"
    assert (result.returncode, result.stderr) == (1, expected)


def test_port_out_of_range_is_rejected(installation: Installation, tmp_path: Path) -> None:
    result = installation.run("serve", ".", "--port", "70000", cwd=tmp_path)
    assert result.returncode == 2
    assert "'70000' is not a port" in result.stderr
