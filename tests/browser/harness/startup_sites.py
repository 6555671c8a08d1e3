"""Sites whose bundle has packages that reveal when, where and how they were imported."""

import json
from pathlib import Path
from typing import Any

from .artifacts import STOCK_PYODIDE
from .installation import Installation
from .packages import write_wheel
from .page import Page
from .server import Server
from .sites import make_html

SOURCES = {
    # Interpreters that have the same IMPORT_ID got the module from one snapshot.
    "sample": """
import ctypes, os, random, warnings
from time import sleep

IMPORT_ID = os.urandom(8).hex()
SETTING = os.environ.get("SAMPLE_SETTING")
CONFIGURATION = open("sample.cfg").read() if os.path.exists("sample.cfg") else None
unseeded, seeded = random.Random(), random.Random(7)
warnings.filterwarnings("error", "sample warning")
os.makedirs("/home/pyodide/.cache/sample", exist_ok=True)
""",
    "lazy": "import os\nIMPORT_ID = os.urandom(8).hex()",
    "uses_js": "import js\nSCOPE = js.self.constructor.name",
    "noisy": "print('noisy was imported')",
    "callback": "from ctypes import *\nincrement = CFUNCTYPE(c_int, c_int)(lambda value: value + 1)",
}
PRELUDE = """
import json, js, offmain
from pyodide.ffi import create_proxy

def evaluate_in_task(expression):
    import importlib, sys
    return eval(expression, {"load": importlib.import_module, "sys": sys})

async def in_new_worker(expression, **options):
    async with offmain.Pool(workers=1, **options) as pool:
        return await pool.run(evaluate_in_task, expression)

async def run_source(source):
    from pyodide.code import eval_code_async
    return json.dumps(await eval_code_async(source, globals()))

js.runSource = create_proxy(run_source)
"""
LIST_ENTRIES = 'const cache = await caches.open("offmain"); const requests = await cache.keys();'


def write_sample_wheels(directory: Path) -> list[Path]:
    """`lazy` and `sample` require each other, and `lazy` has a data file."""
    requirements = {"lazy": ["sample"], "sample": ["lazy"]}
    data_files = {"lazy": {"lazy-1.0.data/data/share/lazy/data.txt": "shared data"}}
    return [
        write_wheel(
            directory,
            name,
            *requirements.get(name, ()),
            files={f"{name}.py": source} | data_files.get(name, {}),
        )
        for name, source in SOURCES.items()
    ]


def write_site(directory: Path, installation: Installation, server: Server, *served_packages: str) -> None:
    wheels = write_sample_wheels(directory / "wheels")
    wheels += [next(server.mounts["wheels"].glob(f"{name}-*.whl")) for name in served_packages]
    result = installation.run(
        "bundle", "offmain", "--pyodide", STOCK_PYODIDE, "--with", *wheels, cwd=directory
    )
    assert result.returncode == 0, result.stderr


def publish_app(server: Server, site: str, first_lines: str, head: str = "", **files: str) -> str:
    """Publish an app that starts with `first_lines`, and uses the bundle of `site`."""
    html = make_html(f"{site}offmain/offmain.js", f'data-main="app.py" data-files="{" ".join(files)}"')
    return server.publish({"index.html": html + head, "app.py": first_lines + PRELUDE, **files})


def visit(page: Page, *urls: str) -> None:
    """Load each of `urls` in a new frame, in place of the earlier ones.

    Under WebDriver, WebKit keeps Cache Storage only while some document has it open, as the parent does.
    """
    page.run(f"""
globalThis.openCaches ??= await Promise.all(["offmain", "offmain-usage"].map((name) => caches.open(name)));
const createFrame = (src) => Object.assign(document.createElement("iframe"), {{ src }});
document.body.replaceChildren(...{json.dumps(urls)}.map(createFrame));""")
    for index in range(len(urls)):
        page.wait_for(f"frames[{index}].runSource !== undefined || frames[{index}].probe?.errors.length", 90)
    assert read_frame_console(page)[1] == []


def read_frame_console(page: Page) -> list[list[str]]:
    """Return the output and the errors of the first frame."""
    return page.run("return [frames[0].probe.output, frames[0].probe.errors]")


def run_python(page: Page, source: str, timeout: float = 90, frame_index: int = 0) -> Any:
    """Run `source` in the app, and return the value of its last expression."""
    return json.loads(
        page.run(f"return await frames[{frame_index}].runSource({json.dumps(source)})", timeout)
    )


def clear_storage(page: Page) -> None:
    page.run("for (const name of await caches.keys()) await caches.delete(name)")


def is_stored(page: Page, text: str) -> bool:
    return page.run(f"""
for (const response of await (await caches.open("offmain")).matchAll()) {{
  if (new TextDecoder("latin1").decode(await response.arrayBuffer()).includes("{text}")) return true;
}}
return false;""")


def wait_until_stored(page: Page, module_name: str) -> None:
    """Wait until a stored snapshot has imported `module_name`."""
    script = f"""(await (async () => {{ {LIST_ENTRIES}
for (const request of requests) {{
  const blob = await (await cache.match(request))?.blob();
  const header = await blob?.slice(0, 300_000).text();
  if (header?.match(/"topLevelNames":\\[[^\\]]*"{module_name}"/)) return true;
}}
}})())"""
    page.wait_for(script, 90)
