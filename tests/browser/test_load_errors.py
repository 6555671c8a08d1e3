"""The loader's `data-error` attribute, and its use in the demo and the examples."""

import pytest

from harness.page import Page
from harness.server import Server
from harness.sites import make_html

VISIBLE_ALERT = (
    "[...document.querySelectorAll('[role=alert]')].find((element) => element.offsetHeight)?.textContent"
)


@pytest.mark.parametrize(
    ("path", "missing_file"),
    [("", "ui.py"), ("examples/csv-explorer/", "reader.py"), ("examples/grader/", "pyodide-lock.json")],
)
def test_failed_download_replaces_the_loading_message(browser_tab: Page, demo_url: str, path, missing_file):
    browser_tab.goto(f"/missing={missing_file}{demo_url}{path}")
    assert f"{missing_file} (HTTP 404)" in browser_tab.wait_for(VISIBLE_ALERT)
    assert "Python…" not in browser_tab.run("return document.body.innerText")


def test_exception_is_shown_as_text_in_a_hidden_element(page: Page, server: Server):
    index = make_html("offmain/offmain.js", 'data-main="app.py" data-error="p"') + "<p hidden></p>"
    page.goto(server.publish({"index.html": index, "app.py": "raise ValueError('<b>bold</b>')"}))
    message = page.wait_for(VISIBLE_ALERT, timeout=60)
    assert message.endswith("ValueError: <b>bold</b>")
    assert page.errors == [message]


def test_selector_that_matches_no_element_is_reported_after_the_failure(page: Page, server: Server):
    index = make_html("offmain/offmain.js", 'data-main="app.py" data-error="#absent"')
    page.goto(server.publish({"index.html": index}))
    page.wait_for("probe.errors.length >= 2")
    assert "app.py (HTTP 404)" in page.errors[0]
    assert 'data-error="#absent" matches no element' in page.errors[1]
