"""Opens a page with no driver attached: a debugger pauses each new worker and slows its messages."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import Popen
from tempfile import TemporaryDirectory

from .browsers import (
    FIREFOX_PREFS,
    find_program,
    get_chromium_command,
    get_webkit_environment,
    run_process_group,
    start_virtual_display,
)


def get_firefox_command(profile: str, url: str) -> list[str]:
    lines = [
        f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in FIREFOX_PREFS.items()
    ]
    Path(profile, "user.js").write_text("".join(lines))
    return [find_program("firefox-esr"), "--headless", "--new-instance", "--profile", profile, url]


def get_webkit_command(url: str) -> list[str]:
    # Debian installs WebKitGTK's browser outside PATH.
    paths = sorted(Path("/usr/lib").glob("*/webkit*gtk-*/MiniBrowser"))
    return [str(paths[-1]) if paths else find_program("MiniBrowser"), url]


@contextmanager
def open_without_driver(engine: str, url: str) -> Iterator[Popen[bytes]]:
    with ExitStack() as cleanup:
        profile = cleanup.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        if engine == "webkit":
            display = cleanup.enter_context(start_virtual_display())
            browser = run_process_group(get_webkit_command(url), env=get_webkit_environment(display))
        else:
            browser = run_process_group(
                {"chromium": get_chromium_command, "firefox": get_firefox_command}[engine](profile, url)
            )
        with browser as process:
            yield process
