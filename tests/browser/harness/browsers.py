"""Command lines and processes for Debian's browsers, restricted to loopback."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

ENGINES = ("chromium", "firefox", "webkit")
WINDOW_SIZE = (1100, 800)
# The watchdog's stdin closes even if its parent gets SIGKILL, which runs no `finally` block.
KILL_GROUP_AT_EOF = 'read _; kill -s KILL -- "-$0" 2>/dev/null'
FIREFOX_PREFS = {
    "app.normandy.enabled": False,
    "browser.region.update.enabled": False,
    "browser.shell.checkDefaultBrowser": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
}


def find_program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise FileNotFoundError(f"{name} is not on PATH. `make browsers` installs it on Debian.")
    return path


def get_chromium_command(profile: str, *arguments: str) -> list[str]:
    return [
        find_program("chromium"),
        *("--headless", "--no-first-run", "--disable-gpu", "--disable-dev-shm-usage"),
        *(
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-quic",
        ),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--window-size={},{}".format(*WINDOW_SIZE),
        f"--user-data-dir={profile}",
        # Chromium's sandbox refuses to run as root.
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *arguments,
    ]


def get_webkit_environment(display: str) -> dict[str, str]:
    # WebKitGTK, unlike Safari, hides SharedArrayBuffer from isolated pages unless asked.
    return os.environ | {"DISPLAY": display, "GDK_BACKEND": "x11", "JSC_useSharedArrayBuffer": "1"}


@contextmanager
def run_process_group(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` in a new process group. Kill the group when the block exits or this process dies."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    with (
        subprocess.Popen(command, process_group=0, **options) as process,
        subprocess.Popen(
            ["sh", "-c", KILL_GROUP_AT_EOF, str(process.pid)], stdin=subprocess.PIPE, process_group=0
        ),
    ):
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(5)


@contextmanager
def start_virtual_display() -> Iterator[str]:
    """Start Xvfb and yield its display name. WebKitGTK has no headless mode."""
    command = [find_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1600x1200x24"]
    with run_process_group(command, stdout=subprocess.PIPE) as xvfb:
        yield f":{int(xvfb.stdout.readline())}"
