"""The React example, built from the packed npm package, and served by Vite's development server."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import pytest

from harness.artifacts import ROOT
from harness.browsers import run_process_group
from harness.npm_package import TOOL_DIRECTORY, run_command
from harness.page import Page
from harness.polling import wait_for

DOCUMENTS = {
    f"note-{number:03}.txt": f"Note {number}\n{'=Zebra <b>crossing</b>' if number % 100 == 0 else 'horses'}\n"
    for number in range(300)
}
HITS = "[...document.querySelectorAll('ol[aria-busy=false] li')].map((item) => item.textContent)"
WORKER_COUNTER = """<script>
globalThis.liveWorkers = new Set();
globalThis.Worker = class extends Worker {
  constructor(...args) { super(...args); liveWorkers.add(this); }
  terminate() { liveWorkers.delete(this); super.terminate(); }
};
</script>"""


def copy_example(destination: Path) -> Path:
    ignored = shutil.ignore_patterns("node_modules", "dist")
    return shutil.copytree(ROOT / "web/examples/search", destination, ignore=ignored)


@pytest.fixture(scope="session")
def built_example(npm_project: Path) -> Path:
    project = copy_example(npm_project / "search")
    run_command(TOOL_DIRECTORY / "tsc", cwd=project)
    run_command(TOOL_DIRECTORY / "vite", "build", cwd=project)
    return project / "dist"


def wait_for_index(page: Page) -> None:
    page.wait_for("document.querySelector('input[type=search], [role=alert]')?.tagName", timeout=90)
    assert page.run("return document.querySelector('[role=alert]')?.textContent") is None


def add_files(page: Page, documents: dict[str, str]) -> list[float]:
    """Choose `documents` and one binary file. Return the values that the progress bar had."""
    return page.run(f"""
        const [input, selection] = [document.querySelector("input[type=file]"), new DataTransfer()];
        const contents = {{ ...{json.dumps(documents)}, "photo.jpg": Uint8Array.of(255, 216) }};
        for (const [name, content] of Object.entries(contents)) {{
          selection.items.add(new File([content], name));
        }}
        const {{ promise, resolve }} = Promise.withResolvers();
        const values = [];
        new MutationObserver(() => {{
          const bar = document.querySelector("progress");
          if (bar) values.push(bar.value);
          else if (values.length > 0) resolve(values);
        }}).observe(document.body, {{ subtree: true, childList: true, attributes: true }});
        input.files = selection.files;
        input.dispatchEvent(new Event("change", {{ bubbles: true }}));
        return promise;
    """)


def wait_for_hits(page: Page, expected: list[str]) -> None:
    wait_for(lambda: page.run(f"return {HITS}") == expected, f"the hits {expected[:3]}", 30)


def test_the_built_app_indexes_searches_and_exports(page, server, built_example):
    page.goto("/strict-csp" + server.mount(built_example))
    wait_for_index(page)
    progress_values = add_files(page, DOCUMENTS)
    assert progress_values == sorted(progress_values)
    assert progress_values[-1] > 0
    status = page.run("return document.querySelector('output').value")
    assert status == "Indexed files: 300. Not readable as UTF-8: photo.jpg"

    page.type("input[type=search]", "note")
    wait_for_hits(page, [f"note-{number:03}.txt:1Note {number}" for number in range(200)])
    for _ in "note":
        page.press("input[type=search]", "Backspace")
    page.type("input[type=search]", "cross zeb")
    names = ["note-000.txt", "note-100.txt", "note-200.txt"]
    wait_for_hits(page, [f"{name}:2=Zebra <b>crossing</b>" for name in names])

    file_name, text = page.run("""
        let blob;
        const createObjectURL = URL.createObjectURL;
        URL.createObjectURL = (object) => createObjectURL((blob = object));
        const link = await new Promise((resolve) => {
          HTMLAnchorElement.prototype.click = function () { resolve(this); };
          document.querySelector("button").click();
        });
        return [link.download, await blob.text()];
    """)
    rows = [["path", "line", "text"], *([name, "2", "'=Zebra <b>crossing</b>"] for name in names)]
    assert (file_name, [*csv.reader(io.StringIO(text))]) == ("hits.csv", rows)

    add_files(page, {"note-100.txt": "replaced"})
    wait_for_hits(page, [f"{name}:2=Zebra <b>crossing</b>" for name in names[::2]])
    assert page.errors == []


def test_the_development_server_reloads_python_and_strict_mode_leaks_no_worker(page, npm_project):
    if page.engine != "chromium":
        pytest.skip("neither the plugin nor StrictMode depends on the engine")
    project = copy_example(npm_project / "search-development")
    html_path, log_path = project / "index.html", project / "vite.log"
    html_path.write_text(html_path.read_text().replace("<head>", f"<head>{WORKER_COUNTER}"))
    command = [str(TOOL_DIRECTORY / "vite"), "--host", "127.0.0.1", "--port", "0", "--base", "/app/"]
    with log_path.open("w") as log, run_process_group(command, cwd=project, stdout=log, stderr=log):
        pattern = re.compile(r"http://127\.0\.0\.1:\S+/")
        url = wait_for(lambda: pattern.search(re.sub(r"\x1b\[\d+m", "", log_path.read_text())), "Vite", 60)[0]
        page.goto(url)
        wait_for_index(page)
        page.wait_for("liveWorkers.size === 2")  # The pool's and the actor's

        page.run("globalThis.isOldDocument = true")
        (project / "python/docsearch/synonyms.py").write_text("SYNONYM = 'equine'")
        with (project / "python/docsearch/words.py").open("a") as words:
            words.write("\nfrom .synonyms import SYNONYM\ndef extract_words(text): return {SYNONYM}\n")
        wait_for_reload(page)
        wait_for_index(page)
        add_files(page, {"a.txt": "horse"})
        page.type("input[type=search]", "equine")
        wait_for_hits(page, ["a.txt:1horse"])
        page.goto("/blank.html")


def wait_for_reload(page: Page) -> None:
    def has_reloaded():
        try:
            return page.run(
                "return !globalThis.isOldDocument && Boolean(document.querySelector('input[type=search]'))"
            )
        except Exception:  # Each driver has its own error for a navigation during a script.
            return False

    wait_for(has_reloaded, "the page to reload", 90)
