"""Cancellation works on other 314 releases of Pyodide, and another Python version is rejected."""

import json
import shutil
from pathlib import Path

import pytest

from harness.artifacts import ROOT
from harness.packages import find_asset
from harness.page import Page
from harness.server import Server
from harness.sites import APP, CREATE_POOL, TASKS, make_html, read_first_output

# npm packages: the oldest 314 release, one that does not deliver signals under JSPI, and the newest.
PYODIDE_PACKAGES = ["pyodide-314.0.0", "pyodide-314.0.5", "pyodide"]
CANCELLATION_APP = """
import asyncio, json, sys, time
import js, offmain, pyodide_js
from offmain._platform import interrupt_flags

def loop_forever():
    try:
        offmain.progress(0)
        while True:
            pass
    finally:
        sys.cleanup_count = getattr(sys, "cleanup_count", 0) + 1

def loop_after_sleep():
    time.sleep(0.01)
    loop_forever()

async def loop_after_await():
    await asyncio.sleep(0.01)
    loop_forever()

async def cancel_running_task(pool, function):
    started = asyncio.Event()
    future = pool.options(on_progress=lambda _: started.set()).submit(function)
    await started.wait()
    future.cancel()
    return await future.stopped()

outcomes = {}
for mechanism in ("shared-memory", "jspi", "blob-url"):
    if mechanism != "jspi" or hasattr(js.WebAssembly, "Suspending"):
        interrupt_flags.MECHANISMS = (mechanism,)
        async with offmain.Pool(workers=1, reserved=0, kill_after=10) as pool:
            functions = (loop_forever, loop_after_sleep, loop_after_await)
            outcomes[mechanism] = [
                [await cancel_running_task(pool, function) for function in functions],
                await pool.run(lambda: (pyodide_js.version, getattr(sys, "cleanup_count", 0))),
            ]
print(json.dumps(outcomes))
"""


@pytest.mark.parametrize("package", PYODIDE_PACKAGES)
def test_cancellation_interrupts_a_loop(page: Page, server: Server, tmp_path: Path, package: str) -> None:
    package_directory = ROOT / "node_modules" / package
    version = json.loads((package_directory / "package.json").read_text())["version"]
    bundle = shutil.copytree(server.build_directory / "offmain", tmp_path / "offmain")
    if package != "pyodide":
        for name in ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip"):
            shutil.copy(package_directory / name, find_asset(bundle, name))
    (tmp_path / "index.html").write_text(make_html("offmain/offmain.js", 'data-main="app.py"'))
    (tmp_path / "app.py").write_text(CANCELLATION_APP)

    outcomes = json.loads(read_first_output(page, "/isolated" + server.mount(tmp_path)))

    assert outcomes.keys() >= {"shared-memory", "blob-url"}
    assert outcomes == {mechanism: [["stopped"] * 3, [version, 3]] for mechanism in outcomes}


def test_worker_with_another_python_version_fails_to_boot(page: Page, server: Server) -> None:
    app = "import sys, offmain\noffmain.Pool\nsys.implementation.cache_tag = 'cpython-399'\n" + APP.format(
        options=""
    )
    site = server.publish(
        {"index.html": make_html("offmain/offmain.js", 'data-main="app.py"'), "app.py": app}
    )
    report = read_first_output(page, site)
    assert report.startswith("BootError:")
    assert "has cpython-314, but the page's has cpython-399" in report


def test_create_pool_rejects_a_pyodide_with_another_python_version(page: Page, server: Server) -> None:
    lock = json.loads((server.build_directory / "offmain/pyodide/pyodide-lock.json").read_text())
    lock["info"]["python"] = "3.99.0"
    script = """
import { createPool } from "./offmain/offmain.js";
import { loadPyodide } from "./offmain/pyodide/pyodide.mjs";
const pyodide = await loadPyodide();
""" + CREATE_POOL.format(options='pyodide, bundleUrl: "other"')
    files = {"index.html": make_html(), "main.js": script, "tasks.py": TASKS}
    report = read_first_output(
        page, server.publish(files | {"other/pyodide/pyodide-lock.json": json.dumps(lock)})
    )
    assert report.startswith("BOOT_FAILED:")
    assert "has Python 3.14, but the bundle is for 3.99" in report
