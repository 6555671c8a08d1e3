"""Installed packages are imported once for a site, and a snapshot of them is never stale.

`startup/run.py` has the slower tests.
"""

import pytest

from harness.installation import Installation
from harness.page import Page
from harness.server import Server
from harness.startup_sites import (
    clear_storage,
    is_stored,
    publish_app,
    read_frame_console,
    run_python,
    visit,
    wait_until_stored,
    write_site,
)

IDS = "[load('sample').IMPORT_ID, load('lazy').IMPORT_ID]"
RANDOM_NUMBERS = """[
    load('random').random(),
    load('sample').unseeded.random(),
    load('numpy').random.random(),
    load('sample').seeded.random(),
]"""
FIRST_RANDOM_NUMBER_OF_SEED_7 = 0.32383276483316237


@pytest.fixture(scope="session")
def site(server: Server, installation: Installation, tmp_path_factory: pytest.TempPathFactory) -> str:
    write_site(directory := tmp_path_factory.mktemp("startup"), installation, server, "numpy")
    return server.mount(directory)


def test_workers_and_later_visits_restore_the_imported_packages(
    page: Page, server: Server, site: str
) -> None:
    clear_storage(page)
    url = "/strict-csp" + publish_app(server, site, "import numpy.random, sample\n# private-marker\n")
    visit(page, url)
    sample_id = run_python(page, "sample.IMPORT_ID")
    both = "[evaluate_in_task({0!r}), await in_new_worker({0!r})]".format
    draws = run_python(page, both(RANDOM_NUMBERS))
    first_worker_ids = run_python(page, f"await in_new_worker({IDS!r})")
    assert first_worker_ids[0] == sample_id
    wait_until_stored(page, "lazy")

    earlier_request_count = len(server.requests)
    visit(page, url)
    page_ids, worker_ids = run_python(page, both(IDS))
    assert page_ids == worker_ids
    assert page_ids[0] == sample_id
    assert not [path for path in server.requests[earlier_request_count:] if path.endswith(".whl")]

    draws += run_python(page, both(RANDOM_NUMBERS))
    assert len({number for draw in draws for number in draw[:3]}) == 12
    assert [draw[3] for draw in draws] == [FIRST_RANDOM_NUMBER_OF_SEED_7] * 4

    expression = """[
        'numpy.fft' in sys.modules,
        load('numpy.fft').fft([1, 1, 1, 1]).real.tolist(),
        load('numpy').linalg.det([[2, 0], [0, 2]]).round(),
        load('ctypes').CFUNCTYPE(load('ctypes').c_int)(lambda: 5)(),
        load('sample').sleep is load('time').sleep,
        load('os').path.isdir('.cache/sample'),
        open(sys.prefix + '/share/lazy/data.txt').read(),
    ]"""
    assert run_python(page, both(expression)) == [[False, [4, 0, 0, 0], 4, 5, True, True, "shared data"]] * 2

    assert [is_stored(page, text) for text in ("sample warning", "private-marker")] == [True, False]
    assert read_frame_console(page) == [[], []]


def test_a_worker_never_gets_a_stale_package(page: Page, server: Server, site: str) -> None:
    visit(page, publish_app(server, site, "import sample\n"))
    source = """
import os, pathlib
describe = "[getattr(load('sample'), name, None) for name in ('SETTING', 'CONFIGURATION', 'ORIGIN')]"
results = {}

os.environ["SAMPLE_SETTING"] = "set"
results["environment"] = await in_new_worker(describe)
del os.environ["SAMPLE_SETTING"]

for path, text in ("sample.cfg", "configured"), ("sample.py", "ORIGIN = 'shadow'"):
    pathlib.Path(path).write_text(text)
    results[path] = await in_new_worker(describe)
    os.remove(path)

async with offmain.Pool(workers=1) as pool:
    results["restored"] = await pool.run(evaluate_in_task, "'sample' in sys.modules")
    pathlib.Path(sample.__file__).write_text("ORIGIN = 'edited'")
    os.remove(sample.__file__.replace("sample.py", "lazy.py"))
    results["running worker"] = await pool.run(evaluate_in_task, describe)
    find_lazy = "load('importlib.util').find_spec('lazy')"
    results["removed"] = [await pool.run(evaluate_in_task, find_lazy), await in_new_worker(find_lazy)]
results["new worker"] = await in_new_worker(describe)
results
"""
    assert run_python(page, source) == {
        "environment": ["set", None, None],
        "sample.cfg": [None, "configured", None],
        "sample.py": [None, None, "shadow"],
        "restored": True,
        "running worker": [None, None, "edited"],
        "removed": [None, None],
        "new worker": [None, None, "edited"],
    }
