"""The slower tests of snapshots and their storage: `make test-startup`."""

import json
from pathlib import Path

import pytest

from harness.installation import Installation
from harness.page import Page
from harness.server import Server
from harness.sites import make_html, make_stock_pyodide_script
from harness.startup_sites import (
    LIST_ENTRIES,
    PRELUDE,
    clear_storage,
    is_stored,
    publish_app,
    read_frame_console,
    run_python,
    visit,
    wait_until_stored,
    write_sample_wheels,
    write_site,
)

SAMPLE_ID = "load('sample').IMPORT_ID"
NUMPY_TEST_MODULES = [
    "numpy.fft.tests.test_helper",
    "numpy.lib.tests.test_twodim_base",
    "numpy.linalg.tests.test_regression",
    "numpy.polynomial.tests.test_polynomial",
    "numpy.random.tests.test_regression",
    "numpy.random.tests.test_smoke",
]
RUN_NUMPY_TESTS = f"""
def run_numpy_tests():
    import contextlib, io, sys
    was_restored = "sample" in sys.modules
    import pytest

    class Recorder:
        def pytest_runtest_logreport(self, report):
            if report.when == "call":
                outcomes.append([report.nodeid, report.outcome])

    outcomes = []
    with contextlib.redirect_stdout(io.StringIO()):
        options = ["--noconftest", "--assert=plain", "--capture=no", "-pno:cacheprovider"]
        options += ["-pno:faulthandler"]
        pytest.main([*options, "--pyargs", *{NUMPY_TEST_MODULES}], plugins=[Recorder()])
    return was_restored, outcomes

async with offmain.Pool(workers=1, OPTIONS) as pool:
    result = await pool.run(run_numpy_tests)
result
"""
BREAK_STORAGE = {
    "denied": "caches.open = caches.match = () => Promise.reject(new DOMException('', 'SecurityError'));",
    "full": "Cache.prototype.put = () => Promise.reject(new DOMException('', 'QuotaExceededError'));",
    "absent": "Object.defineProperty(self, 'caches', { value: undefined }); delete Crypto.prototype.subtle;",
}


@pytest.fixture(scope="session")
def site(server: Server, installation: Installation, tmp_path_factory: pytest.TempPathFactory) -> str:
    packages = ("numpy", "pytest", "pluggy", "iniconfig", "packaging", "pygments")
    write_site(directory := tmp_path_factory.mktemp("startup"), installation, server, *packages)
    return server.mount(directory)


@pytest.fixture(autouse=True)
def empty_storage(page: Page) -> None:
    clear_storage(page)


def get_sample_id(page: Page) -> str:
    """Return the import that the page and a new worker must share."""
    page_id, worker_id = run_python(page, f"[sample.IMPORT_ID, await in_new_worker({SAMPLE_ID!r})]")
    assert (page_id, read_frame_console(page)[1]) == (worker_id, [])
    return page_id


def wait_until_preloaded(page: Page, name: str, call: str = "in_new_worker({})") -> None:
    """Start workers until one has `name` from its snapshot."""
    source = json.dumps("await " + call.format(repr(f"{name!r} in sys.modules")))
    page.wait_for(f"(await frames[0].runSource({source})) === 'true'", 120)


def test_a_restored_worker_passes_the_same_numpy_tests(page: Page, server: Server, site: str) -> None:
    visit(page, publish_app(server, site, "import numpy.fft, numpy.random, sample\n"))
    was_restored, outcomes = run_python(page, RUN_NUMPY_TESTS.replace("OPTIONS", ""), 300)
    # No snapshot exists for another Pyodide.
    source = RUN_NUMPY_TESTS.replace("OPTIONS", "index_url='/quick-pyodide/'")
    assert (was_restored, run_python(page, source, 300)) == (True, [False, outcomes])
    assert sum(outcome == "passed" for _, outcome in outcomes) > 400


def test_an_import_that_a_snapshot_cannot_hold_runs_in_each_interpreter(
    page: Page, server: Server, site: str
) -> None:
    url = publish_app(server, site, "import sample, uses_js, noisy, callback, lazy\n")
    for _ in range(2):
        visit(page, url)
        assert read_frame_console(page) == [["noisy was imported"], []]
        expression = "[load('uses_js').SCOPE, load('callback').increment(1)]"
        results = run_python(page, f"[evaluate_in_task({expression!r}), await in_new_worker({expression!r})]")
        assert results == [["Window", 2], ["DedicatedWorkerGlobalScope", 2]]
        get_sample_id(page)
        wait_until_stored(page, "lazy")


def test_an_app_that_configures_a_package_imports_it_itself(page: Page, server: Server, site: str) -> None:
    url = publish_app(
        server, site, "import os\nos.environ['SAMPLE_SETTING'] = 'private-marker'\nimport sample\n"
    )
    for _ in range(2):
        visit(page, url)
        setting = "load('sample').SETTING"
        assert (
            run_python(page, f"[sample.SETTING, await in_new_worker({setting!r})]") == ["private-marker"] * 2
        )
        wait_until_preloaded(page, "sample")
        assert run_python(page, f"await in_new_worker({setting!r})") == "private-marker"
    assert not is_stored(page, "private-marker")


def test_an_apps_file_affects_the_pages_import(page: Page, server: Server, site: str) -> None:
    visit(page, publish_app(server, site, "import sample\n", **{"sample.cfg": "configured"}))
    assert run_python(page, "sample.CONFIGURATION") == "configured"


def test_preload(page: Page, server: Server, site: str) -> None:
    visit(page, publish_app(server, site, ""))
    assert run_python(page, "await in_new_worker(\"'sample' in sys.modules\", preload=['sample'])")
    wait_until_preloaded(page, "sample")
    source = """
import warnings
async with offmain.Pool(workers=1) as pool:
    actor = await pool.actor(type("Actor", (), {"evaluate": lambda self, text: evaluate_in_task(text)}))
    ids = {await actor.evaluate(SAMPLE_ID), await pool.run(evaluate_in_task, SAMPLE_ID)}
    errors = []
    try:
        await pool.run(warnings.warn, "sample warning")
    except UserWarning as error:
        errors.append(str(error))
try:
    await in_new_worker("1", preload=["missing"])
except offmain.BootError as error:
    errors.append(str(error).splitlines()[0])
[len(ids), *errors]
"""
    assert run_python(page, source.replace("SAMPLE_ID", repr(SAMPLE_ID))) == [
        1,
        "sample warning",
        (
            "No worker could start: ModuleNotFoundError: No module named 'missing' "
            "(while importing preload=['missing'])"
        ),
    ]


def test_workers_share_the_packages_that_the_first_one_installed(
    page: Page, server: Server, tmp_path: Path
) -> None:
    sample, lazy, *_ = write_sample_wheels(tmp_path)
    wheels = server.mount(tmp_path)
    options = f"packages={[f'{wheels}{path.name}' for path in (sample, lazy)]}"
    visit(page, publish_app(server, "/", ""))
    run_python(page, f"pool = offmain.Pool(workers=1, max_worker_tasks=1, {options})")
    run_python(page, f"await pool.run(evaluate_in_task, {SAMPLE_ID!r})")
    earlier_request_count = len(server.requests)
    wait_until_preloaded(page, "sample", "pool.run(evaluate_in_task, {})")
    assert not [path for path in server.requests[earlier_request_count:] if path.endswith(".whl")]
    assert run_python(page, "await in_new_worker(\"load('importlib.util').find_spec('sample')\")") is None


def test_workers_of_a_stock_page_restore_what_micropip_installed(page: Page, server: Server) -> None:
    app = f"await micropip.install({server.get_wheel_url('numpy')!r})\n{PRELUDE}"
    script = make_stock_pyodide_script(server, "/quick-pyodide/")
    script += f"await pyodide.runPythonAsync({json.dumps(app)});"
    url = server.publish({"index.html": make_html(), "main.js": script})
    expression = "['numpy' in sys.modules, load('numpy').linalg.det([[2, 0], [0, 2]]).round()]"
    visit(page, url)
    assert run_python(page, f"await in_new_worker({expression!r})") == [False, 4]
    wait_until_stored(page, "numpy")
    assert run_python(page, f"await in_new_worker({expression!r})") == [True, 4]
    visit(page, url)
    assert run_python(page, f"await in_new_worker({expression!r})") == [True, 4]


@pytest.mark.parametrize("script", BREAK_STORAGE.values(), ids=BREAK_STORAGE)
def test_unusable_storage_costs_only_time(page: Page, server: Server, site: str, script: str) -> None:
    url = publish_app(server, site, "import sample\n", head=f"<script>{script}</script>")
    sample_ids = set()
    for _ in range(2):
        visit(page, url)
        sample_ids.add(get_sample_id(page))
    assert len(sample_ids) == 2


def test_corrupt_entries_are_replaced(page: Page, server: Server, site: str) -> None:
    url = publish_app(server, site, "import sample\n")
    visit(page, url)
    first_id = get_sample_id(page)
    page.wait_for(f"(await (async () => {{ {LIST_ENTRIES} return requests.length }})()) === 3")
    page.run(f"""{LIST_ENTRIES}
for (const request of requests) {{
  const response = await cache.match(request);
  const bytes = new Uint8Array(await response.arrayBuffer());
  bytes[bytes.length >> 1] ^= 1;
  await cache.put(request, new Response(bytes, {{ headers: response.headers }}));
}}""")
    visit(page, url)
    assert get_sample_id(page) != first_id


def test_two_documents_fill_the_storage_at_once(page: Page, server: Server, site: str) -> None:
    url = publish_app(server, site, "import sample\n")
    visit(page, url, url)
    sample_ids = [
        run_python(page, f"await in_new_worker({SAMPLE_ID!r})", frame_index=index) for index in (0, 1)
    ]
    wait_until_stored(page, "sample")
    visit(page, url)
    assert get_sample_id(page) in sample_ids


def test_the_least_recently_used_entries_are_evicted(page: Page) -> None:
    script = f"""
const {{ readEntry, writeEntry }} = await import("/web/snapshot/storage.js");
for (let index = 0; index < 10; index++) {{
  await writeEntry(`entry-${{index}}`, new Blob(["content"]));
  await readEntry("entry-0");
}}
{LIST_ENTRIES}
return requests.map(({{ url }}) => Number(url.at(-1)));"""
    assert sorted(page.run(script)) == [0, 3, 4, 5, 6, 7, 8, 9]
