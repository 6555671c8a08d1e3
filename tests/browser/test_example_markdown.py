"""End-to-end test of the Markdown example."""

import json

from harness.page import Page

HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "<script>alert(1)</script>",
    "[link](javascript:alert(1))",
    "[link](JaVaScRiPt:alert(1))",
    "<javascript:alert(1)>",
    "![image](data:text/html,x)",
]
HOSTILE_CODE = '```"><img>\n<i>plain</i>\n```\n\n```text\n<i>known</i>\n```'


def get_texts(page: Page, selector: str) -> list[str]:
    return page.run(f"return [...document.querySelectorAll('article {selector}')].map((e) => e.textContent)")


def test_the_preview_follows_the_text_and_keeps_html_as_text(browser_tab: Page, examples_url: str) -> None:
    page = browser_tab
    page.goto(examples_url + "markdown/")
    page.wait_for("!document.querySelector('output').value.startsWith('Loading')", timeout=120)
    assert page.run("return document.querySelector('output').value") == ""
    assert get_texts(page, "h1") == ["Notes"]
    assert get_texts(page, "pre .k") == ["def", "return"]
    assert page.run("return getComputedStyle(document.querySelector('th + th')).textAlign") == "right"

    source = "\n\n".join([*HOSTILE, HOSTILE_CODE, ""])
    page.run(f"document.querySelector('textarea').value = {json.dumps(source)}")
    page.type("textarea", "# The end")
    page.wait_for("document.querySelector('article h1')?.textContent === 'The end'")
    assert get_texts(page, "p") == HOSTILE
    assert get_texts(page, "code") == ["<i>plain</i>\n", "<i>known</i>\n"]
    assert get_texts(page, ":not(p, pre, code, h1)") == []
    assert page.run("return document.querySelector('output').value") == ""
    assert page.errors == []
