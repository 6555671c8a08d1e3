"""<script type="module" src="offmain/offmain.js" data-main="app.py">"""

import codecs

import pytest

from harness.page import Page
from harness.server import Server


def publish_app(
    server: Server, files: dict[str, str | bytes], data_files: str = "", src: str = "offmain/offmain.js"
) -> str:
    tag = f'<script type="module" src="{src}" data-main="app.py" data-files="{data_files}"></script>'
    return server.publish({"index.html": f'<!doctype html><meta charset="utf-8">{tag}', **files})


def read_console(page: Page, url: str) -> tuple[list[str], list[str]]:
    """Open `url`, and return its output and errors once it has printed or the loader has failed."""
    page.goto(url)
    page.wait_for("probe.output.length || probe.errors.some((line) => line.startsWith('offmain:'))")
    return page.output, page.errors


def read_failure(page: Page, url: str) -> str:
    output, errors = read_console(page, url)
    assert output == []
    [report] = [line for line in errors if line.startswith("offmain:")]
    return report


def test_archived_modules_import_late_and_again(page: Page, server: Server) -> None:
    app = """
import importlib, importlib.resources, os
import offmain.futures
assert not os.path.exists(offmain.futures.__file__)
original = offmain.futures.ProcessPoolExecutor
is_new = importlib.reload(offmain.futures).ProcessPoolExecutor is not original
has_data = "{" in importlib.resources.read_text("offmain._debug", "panel.css")
name = await offmain.to_worker(lambda: importlib.import_module("offmain.multiprocessing").__name__)
print(is_new, has_data, name, importlib.util.find_spec("offmain.missing"))
"""
    site = publish_app(server, {"app.py": app})
    assert read_console(page, site) == (["True True offmain.multiprocessing None"], [])


@pytest.mark.parametrize("hosting", ["", "/strict-csp"], ids=["plain", "strict-csp"])
def test_runs_the_app_as_main_with_top_level_await(page: Page, server: Server, hosting: str) -> None:
    app = """
import asyncio, json, sys
import cloudpickle, offmain, offmain_host
await asyncio.sleep(0)
compiled = all(module.__file__.endswith(".pyc") for module in (json, cloudpickle, offmain))
print(__name__, __file__, sys.modules["__main__"].compiled, offmain_host.workerUrl)
"""
    site = hosting + publish_app(server, {"app.py": app})
    worker_url = f"{server.origin}{site}offmain/{server.get_asset_path('worker.*.js')}"
    assert read_console(page, site) == ([f"__main__ app.py True {worker_url}"], [])
    assert page.warnings == []
    requests = [path for path in server.requests if path.startswith(site)]
    # The worker that builds the snapshot imports the scripts again, through the HTTP cache.
    downloads = [path for path in requests if not path.endswith(".mjs")]
    assert len(downloads) == len(set(downloads))
    assert not any("micropip" in path for path in requests)


def test_data_files_import_and_open(page: Page, server: Server) -> None:
    files = {
        "app.py": "import tasks, pkg.util; print(tasks.A, pkg.util.B, open('blob.bin', 'rb').read())",
        "tasks.py": "import micropip; A = micropip.__name__",
        "pkg/util.py": codecs.BOM_UTF8 + "B = 'é'\r\n".encode(),
        "blob.bin": b"\xff\x00",
    }
    site = publish_app(server, files, data_files=" tasks.py?v=2\n pkg/util.py blob.bin")
    assert read_console(page, site) == ([r"micropip é b'\xff\x00'"], [])


@pytest.mark.parametrize(
    "source",
    [
        codecs.BOM_UTF8 + 'text = """é\r\n"""\r\nprint(repr(text))\r\n'.encode(),
        '# coding: latin-1\nprint(repr("é\\n"))'.encode("latin-1"),
    ],
    ids=["bom-and-crlf", "coding-line"],
)
def test_decodes_source_as_python_does(page: Page, server: Server, source: bytes) -> None:
    assert read_console(page, publish_app(server, {"app.py": source})) == ([r"'é\n'"], [])


def test_an_exception_shows_the_apps_own_lines(page: Page, server: Server) -> None:
    app = "import asyncio\n\f\ndef divide():\n    return 1 / 0\nawait asyncio.sleep(0)\ndivide()\n"
    report = read_failure(page, publish_app(server, {"app.py": app}))
    assert 'File "app.py", line 4, in divide\n    return 1 / 0' in report
    assert report.endswith("ZeroDivisionError: division by zero")
    assert "loader" not in report


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1\nif x\n", 'File "app.py", line 2\n    if x'),
        (b"x = 1\ny = 2\nz = '\xff'", "app.py cannot be decoded"),
        ("raise SystemExit(3)", "SystemExit: 3"),
    ],
    ids=["syntax", "encoding", "exit"],
)
def test_a_bad_app_is_reported(page: Page, server: Server, source: str | bytes, expected: str) -> None:
    assert expected in read_failure(page, publish_app(server, {"app.py": source}))


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("missing=app.py", "app.py (HTTP 404)"),
        ("missing=tasks.py", "tasks.py (HTTP 404)"),
        ("missing=pyodide-lock.json", "pyodide-lock.json (HTTP 404)"),
        ("corrupt=pyodide-lock.json", "pyodide-lock.json is not JSON"),
        ("missing=pyodide.mjs", "pyodide.mjs"),
        ("missing=pyodide.asm.mjs", "pyodide.asm.mjs"),
        ("missing=*.wasm", "pyodide.asm.wasm (HTTP 404)"),
        ("corrupt=*.wasm", "pyodide.asm.wasm"),
        ("mistyped=*.wasm", "application/wasm"),
        ("missing=python_stdlib.zip", "python_stdlib.zip"),
        ("corrupt=python_stdlib.zip", "python_stdlib.zip"),
        ("missing=cloudpickle-*", "/cloudpickle-"),
        ("corrupt=offmain-*", "/offmain-"),
    ],
    ids=lambda value: value if "=" in value else "",
)
def test_a_file_that_fails_to_load_is_named(page: Page, server: Server, fault: str, expected: str) -> None:
    site = publish_app(server, {"app.py": "print('ran')", "tasks.py": ""}, data_files="tasks.py")
    assert expected in read_failure(page, f"/{fault}{site}")


def test_a_failed_load_terminates_the_snapshot_builder(page: Page, server: Server) -> None:
    """In WebKit it ends 3 s later, because terminating it during its start can crash the page."""
    html = """<!doctype html><script>
        const workers = [];
        globalThis.Worker = class extends Worker {
          constructor(...args) { super(...args); workers.push(this); this.startTime = performance.now(); }
          terminate() { super.terminate(); this.lifetime = performance.now() - this.startTime; }
        };
    </script><script type="module" src="offmain/offmain.js" data-main="app.py"></script>"""
    site = publish_app(server, {"index.html": html, "app.py": "print('ran')"})
    # No builder starts if a snapshot is stored.
    page.run("for (const name of await caches.keys()) await caches.delete(name)")
    assert "HTTP 404" in read_failure(page, f"/missing=*.wasm{site}")
    page.wait_for("workers.length && workers.every(({ lifetime }) => lifetime >= 0)", 10)
    if page.engine == "webkit":
        assert min(page.run("return workers.map(({ lifetime }) => lifetime)")) >= 3000


def test_a_slow_download_is_named_and_waited_for(page: Page, server: Server) -> None:
    site = "/slow=*.wasm/seconds=11" + publish_app(server, {"app.py": "print('ran')"})
    assert read_console(page, site) == (["ran"], [])
    wasm = f"{server.origin}{site}offmain/{server.get_asset_path('pyodide.asm.wasm')}"
    assert page.warnings == [f"offmain: still waiting after 10 s for {wasm}"]


def test_the_wheels_wait_until_the_interpreter_has_arrived(page: Page, server: Server) -> None:
    site = "/slow=*.wasm" + publish_app(server, {"app.py": "print('ran')"})
    assert read_console(page, site) == (["ran"], [])
    loads = page.run("return performance.getEntriesByType('resource').map((entry) => entry.toJSON())")
    [wasm] = [load for load in loads if load["name"].endswith(".wasm")]
    starts = [load["startTime"] for load in loads if load["name"].endswith(".whl")]
    assert len(starts) == 2
    assert min(starts) > wasm["startTime"] + 1500  # Its download takes 2 s.


def test_the_bundle_may_be_on_a_second_origin(page: Page, server: Server) -> None:
    bundle = f"{server.second_origin}/cors/offmain"
    app = "import offmain_host; print(offmain_host.workerUrl)"
    site = publish_app(server, {"app.py": app}, src=f"{bundle}/offmain.js")
    assert read_console(page, site) == ([f"{bundle}/{server.get_asset_path('worker.*.js')}"], [])


def test_importing_the_loader_without_a_tag_starts_nothing(page: Page, server: Server) -> None:
    site = server.publish({"unused.txt": ""})
    page.run(f"await import('{site}offmain/offmain.js'); await new Promise((wake) => setTimeout(wake, 200))")
    assert [path for path in server.requests if path.startswith(f"{site}offmain/pyodide/")] == []
