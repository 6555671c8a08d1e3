"""Minimal apps that print the global scope of a task, for the loading and hosting tests."""

from .page import Page
from .server import Server

WORKER_SCOPE = "DedicatedWorkerGlobalScope"
APP = """
import js, offmain

def scope():
    return js.self.constructor.name

try:
    async with offmain.Pool(workers=1, {options}) as pool:
        print(await pool.run(scope))
except offmain.BootError as error:
    print("BootError:", error)
"""
TASKS = "import js\n\ndef scope(_):\n    return js.self.constructor.name\n"
CREATE_POOL = """
try {{
  const pool = await createPool({{ modules: ["tasks.py"], workers: 1, {options} }});
  console.log(await pool.run({{ kind: "tasks.scope" }}));
}} catch (error) {{
  console.log(`${{error.code}}: ${{error.message}}`);
}}
"""


def make_html(script: str = "main.js", attributes: str = "") -> str:
    return f'<!doctype html><meta charset="utf-8"><script type="module" src="{script}" {attributes}></script>'


def make_micropip_script(server: Server, base_url: str, options: str = "") -> str:
    return f"""
const {{ loadPyodide }} = await import(new URL("{base_url}pyodide.mjs", location.href));
const pyodide = await loadPyodide({{ {options} }});
await pyodide.loadPackage("{server.get_wheel_url("micropip")}", {{ messageCallback() {{}} }});
"""


def make_stock_pyodide_script(server: Server, base_url: str = "/pyodide/", options: str = "") -> str:
    """Return JavaScript that starts npm's Pyodide and installs offmain with micropip."""
    return f"""{make_micropip_script(server, base_url, options)}
await pyodide.runPythonAsync(`
import micropip
await micropip.install("{server.get_wheel_url("offmain")}", index_urls="{server.origin}/simple")
`);
"""


def read_first_output(page: Page, url: str) -> str:
    """Open `url`, and return its first line of console output."""
    page.goto(url)
    page.wait_for("probe.output.length || probe.errors.some((line) => !/^CSP violation/.test(line))", 90)
    assert page.output, page.errors
    return page.output[0]
