"""Properties of the JavaScript sources that need no browser."""

import re
import subprocess
from pathlib import Path

WEB = Path(__file__).parents[2] / "web"


def test_only_one_script_uses_the_private_attributes_of_pyodide():
    users = {
        path.name
        for path in WEB.rglob("*.js")
        if re.search(r"(?<!offmain)[.{,] ?_(module|api)\b", path.read_text())
    }
    assert users == {"pyodide-internals.js"}


def test_importing_the_loader_in_node_has_no_side_effect():
    script = f"""
const names = new Set(Reflect.ownKeys(globalThis));
await import("{(WEB / "offmain.js").as_uri()}");
console.log(Reflect.ownKeys(globalThis).filter((name) => !names.has(name)));
"""
    command = ["node", "--input-type=module", "--eval", script]
    assert subprocess.check_output(command, text=True, timeout=30) == "[]\n"
