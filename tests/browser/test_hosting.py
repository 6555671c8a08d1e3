"""A task runs in a worker with each way of hosting offmain, and each misconfiguration is reported."""

import json

import pytest

from harness.manual import read_code_blocks
from harness.page import Page
from harness.plain_browser import open_without_driver
from harness.server import Server
from harness.sites import (
    APP,
    CREATE_POOL,
    TASKS,
    WORKER_SCOPE,
    make_html,
    make_micropip_script,
    make_stock_pyodide_script,
    read_first_output,
)


def publish_script_tag_site(server: Server, loader: str = "offmain/offmain.js", options: str = "") -> str:
    return server.publish(
        {"index.html": make_html(loader, 'data-main="app.py"'), "app.py": APP.format(options=options)}
    )


def make_micropip_app_script(
    server: Server, pool_options: str = "", base_url: str = "/quick-pyodide/", options: str = ""
) -> str:
    app = json.dumps(APP.format(options=pool_options))
    return f"{make_stock_pyodide_script(server, base_url, options)}\nawait pyodide.runPythonAsync({app});"


def publish_script_site(server: Server, script: str, **files: str | bytes) -> str:
    return server.publish({"index.html": make_html(), "main.js": script, "tasks.py": TASKS, **files})


def publish_worker_site(server: Server, script: str) -> str:
    get_page_script = """
const worker = new Worker("app.js", { type: "module" });
const line = await new Promise((resolve) => {
  worker.onmessage = ({ data }) => resolve(data);
  worker.onerror = ({ message }) => resolve(`uncaught: ${message}`);
});
fetch("/report", { method: "POST", body: JSON.stringify([line, probe.errors]) });
"""
    return publish_script_site(
        server, get_page_script, **{"app.js": f"console.log = (line) => postMessage(line);\n{script}"}
    )


def read_report_without_driver(engine: str, server: Server, site: str) -> list:
    """Return a worker's first line of output, and the page's errors.

    Under WebDriver, Firefox deadlocks in about one `new Worker` in 130 that a worker calls.
    """
    with open_without_driver(engine, server.origin + site):
        return json.loads(server.posts.get(timeout=90))


def test_script_tag_loads_only_from_its_own_directory(page: Page, server: Server) -> None:
    """The policy allows this origin alone and no blob:, and the site is in a subdirectory."""
    site = "/strict-csp" + publish_script_tag_site(server)
    request_count = len(server.requests)
    assert read_first_output(page, site) == WORKER_SCOPE
    assert page.errors == []
    external_paths = {path for path in server.requests[request_count:] if not path.startswith(site)}
    assert external_paths <= {"/harness/probe.js", "/favicon.ico"}


def test_micropip_on_stock_pyodide_needs_no_file_and_no_option(page: Page, server: Server) -> None:
    [example] = read_code_blocks("hosting.md", "python")
    index = f"import micropip; micropip.set_index_urls('{server.origin}/simple')"
    app = "\n".join([index, example, APP.format(options="")])
    script = f"{make_micropip_script(server, '/pyodide/')}\nawait pyodide.runPythonAsync({json.dumps(app)});"
    [wheel] = server.build_directory.glob("wheels/offmain-*.whl")
    request_count = len(server.requests)
    assert (
        read_first_output(page, publish_script_site(server, script, **{wheel.name: wheel.read_bytes()}))
        == WORKER_SCOPE
    )
    assert page.errors == []
    requests = server.requests[request_count:]
    wheels = sorted(path.split("/")[-1].split("-")[0] for path in requests if path.endswith(".whl"))
    assert wheels == ["cloudpickle", "micropip", "offmain"]
    assert not any("/offmain/" in path for path in requests)


def test_pyodide_urls_may_be_relative(page: Page, server: Server) -> None:
    """The page's own Pyodide is page-relative, and a second pool on the page names a root-relative one."""
    second_pool = json.dumps(APP.format(options="index_url='/quick-pyodide'"))
    script = make_micropip_app_script(server, base_url="./lib/", options='indexURL: "./lib/"')
    files = {f"lib/{path.name}": path.read_bytes() for path in server.mounts["quick-pyodide"].iterdir()}
    site = publish_script_site(server, f"{script}\nawait pyodide.runPythonAsync({second_pool});", **files)
    assert read_first_output(page, site) == WORKER_SCOPE
    page.wait_for("probe.output.length > 1", 60)
    assert (page.output, page.errors) == ([WORKER_SCOPE] * 2, [])


def test_bundle_on_a_second_origin_with_cors(page: Page, server: Server) -> None:
    site = publish_script_tag_site(server, f"{server.second_origin}/cors/offmain/offmain.js")
    assert (read_first_output(page, site), page.errors) == (WORKER_SCOPE, [])


@pytest.mark.parametrize(
    ("option", "path"), [("index_url", "/offmain/pyodide/"), ("worker_url", "/offmain/worker.js")]
)
def test_second_origin_without_cors_is_reported(page: Page, server: Server, option: str, path: str) -> None:
    url = server.second_origin + path
    report = read_first_output(page, publish_script_tag_site(server, options=f"{option}={url!r}"))
    assert report.startswith("BootError:")
    assert url in report
    assert "CORS" in report


@pytest.mark.parametrize(
    ("origin", "path", "hint"),
    [("second_origin", "/offmain", "Access-Control-Allow-Origin"), ("origin", "/nowhere", "bundleUrl")],
    ids=["no-cors", "missing"],
)
def test_unreachable_bundle_is_reported(
    page: Page, server: Server, origin: str, path: str, hint: str
) -> None:
    url = getattr(server, origin) + path
    script = 'import { createPool } from "/offmain/offmain.js";' + CREATE_POOL.format(
        options=f"bundleUrl: {url!r}"
    )
    report = read_first_output(page, publish_script_site(server, script))
    assert report.startswith("BOOT_FAILED:")
    assert f"{url}/pyodide/pyodide-lock.json" in report
    assert hint in report


def test_micropip_under_a_strict_csp_requires_worker_url(page: Page, server: Server) -> None:
    hosted_app = json.dumps(APP.format(options="worker_url='offmain/worker.js'"))
    script = make_micropip_app_script(server)
    script += f"\nprobe.errors.length = 0; await pyodide.runPythonAsync({hosted_app});"
    report = read_first_output(page, "/strict-csp" + publish_script_site(server, script))
    assert "Content Security Policy" in report
    assert "worker_url" in report
    page.wait_for("probe.output.length > 1", 60)
    assert page.output[1] == WORKER_SCOPE


def test_javascript_api_inside_a_worker_under_a_strict_csp(engine: str, server: Server) -> None:
    script = 'import { createPool } from "./offmain/offmain.js";' + CREATE_POOL.format(options="")
    assert read_report_without_driver(
        engine, server, "/strict-csp" + publish_worker_site(server, script)
    ) == [
        WORKER_SCOPE,
        [],
    ]


@pytest.mark.parametrize(
    ("hosting", "options"),
    [("", ""), ("/strict-csp", "worker_url='offmain/worker.js'")],
    ids=["plain", "csp"],
)
def test_micropip_inside_a_worker(engine: str, server: Server, hosting: str, options: str) -> None:
    script = make_micropip_app_script(server, options)
    if hosting:
        script = f'import "./offmain/page.js";\n{script}'
    assert (
        read_report_without_driver(engine, server, hosting + publish_worker_site(server, script))[0]
        == WORKER_SCOPE
    )


def test_strict_csp_inside_a_worker_reports_the_script_to_import(engine: str, server: Server) -> None:
    script = make_micropip_app_script(server, "worker_url='offmain/worker.js'")
    site = "/strict-csp" + publish_worker_site(server, script)
    report, _ = read_report_without_driver(engine, server, site)
    assert report.startswith("BootError:")
    assert f'import "{server.origin}{site}offmain/page.js"' in report


def test_javascript_api_uses_the_pages_own_pyodide(page: Page, server: Server) -> None:
    script = """
import { createPool } from "./offmain/offmain.js";
import { loadPyodide } from "/pyodide/pyodide.mjs";
const pyodide = await loadPyodide();
"""
    site = "/strict-csp" + publish_script_site(server, script + CREATE_POOL.format(options="pyodide"))
    assert (read_first_output(page, site), page.errors) == (WORKER_SCOPE, [])
    assert not any(path.startswith(site) and path.endswith(".wasm") for path in server.requests)


def test_inside_pyscript(page: Page, server: Server) -> None:
    config = {
        # PyScript installs packages with micropip, which the bundle's Pyodide has and npm's lacks.
        "interpreter": f"{server.origin}/offmain/pyodide/pyodide.mjs",
        "packages": [server.get_wheel_url(name) for name in ("cloudpickle", "offmain")],
    }
    document = make_html("/node_modules/@pyscript/core/dist/core.js")
    document += '<script type="py" src="app.py" config="pyscript.json"></script>'
    files = {"index.html": document, "app.py": APP.format(options=""), "pyscript.json": json.dumps(config)}
    page.goto(server.publish(files))
    page.wait_for("probe.output.some((line) => /Scope|Error/.test(line)) || probe.errors.length", 90)
    assert (page.output[-1], page.errors) == (WORKER_SCOPE, [])


def test_workers_start_if_the_host_has_no_pyodide_mjs(page: Page, server: Server) -> None:
    """Pyodide's webpack plugin hosts the other files. The page's loader may be of another release."""
    index_url = "/missing=pyodide.mjs/node_modules/pyodide-314.0.0/"
    site = publish_script_tag_site(server, options=f"index_url={index_url!r}")
    assert read_first_output(page, site) == WORKER_SCOPE


def test_trusted_types(page: Page, server: Server) -> None:
    policy = "require-trusted-types-for 'script'; trusted-types offmain offmain-page"
    head = f'<!doctype html><meta http-equiv="Content-Security-Policy" content="{policy}">'
    files = {"app.py": APP.format(options=""), "main.js": make_micropip_app_script(server)}
    for html in make_html("offmain/offmain.js", 'data-main="app.py"'), make_html():
        site = server.publish(files | {"index.html": head + html})
        assert (read_first_output(page, site), page.errors) == (WORKER_SCOPE, [])
