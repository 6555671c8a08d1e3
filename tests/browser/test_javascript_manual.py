"""The examples of docs/javascript.md run as they are written, and print what their comments say."""

import json
import re

from harness.manual import read_code_blocks
from harness.sites import make_html

CONTEXT = "<script>const names = ['ada', 'alan', 'grace'], show = (hits) => console.log(hits)</script>"


def test_the_examples_print_the_documented_values(page, server):
    [tasks], (main, *snippets) = (
        read_code_blocks("javascript.md", "python"),
        read_code_blocks("javascript.md", "js"),
    )
    main += "Object.assign(globalThis, { pool, kwargs });"
    index = f'{make_html()}<input id="input">{CONTEXT}'
    page.goto(server.publish({"index.html": index, "main.js": main, "tasks.py": tasks}))
    page.wait_for("Boolean(input.oninput) || probe.errors.length", timeout=60)
    page.run("await Promise.all(['a', 'la'].map((text) => ((input.value = text), input.oninput())))")
    assert page.output == ["alan"]

    assert snippets
    for snippet in snippets:
        expected = [*map(json.loads, re.findall(r"(?m)^console\.log.*; // (.*)", snippet))]
        logger = "const logged = [], console = { log: (value) => logged.push(value) };"
        assert page.run(f"{logger}\n{snippet}\nreturn logged;") == expected != []
    assert page.errors == []
