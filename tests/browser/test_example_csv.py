"""End-to-end tests of the CSV explorer. tests/unit/test_csv_reader.py covers the file formats."""

import json
from collections.abc import Iterator

import pytest

from harness.page import Page

MARKUP = "<img src=x onerror=alert(1)>"
SALES = f'Sales;;\r\n;;\r\nname;amount;note\r\nZoë;-1,50;"a;b"\r\nZoltan;007;=1+1\r\n{MARKUP};2;\r\n'
ROWS = "[...document.querySelectorAll('tr')].map((row) => [...row.cells].map((cell) => cell.textContent))"
HEADER = ["name", "amount", "note"]
ZOE, ZOLTAN = ["Zoë", "-1,50", "a;b"], ["Zoltan", "007", "=1+1"]


@pytest.fixture
def explorer(browser_tab: Page, examples_url: str) -> Iterator[Page]:
    """Tests share one load of the page."""
    url = f"{examples_url}csv-explorer/"
    if browser_tab.run("return location.pathname") != url:
        browser_tab.goto(url)
    browser_tab.wait_for("probe.errors.length || !document.querySelector('#controls').disabled", timeout=180)
    browser_tab.run("document.querySelector('#query').value = ''")
    yield browser_tab
    assert browser_tab.errors == []
    assert [warning for warning in browser_tab.warnings if "still waiting after" not in warning] == []


def open_file(page: Page, content: bytes, method: str = "drop") -> None:
    events = {
        "drop": "document.body.dispatchEvent(new DragEvent('drop', { dataTransfer, bubbles: true }))",
        "choose": "picker.files = dataTransfer.files; picker.dispatchEvent(new Event('change'))",
    }
    page.run(f"""
        delete document.querySelector("main").dataset.state;
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array({list(content)})], "sales.csv"));
        {events[method]}""")


def wait_for_rows(page: Page, *rows: list[str]) -> None:
    page.wait_for(f"JSON.stringify({ROWS}) === JSON.stringify({json.dumps([HEADER, *rows])})", timeout=120)


def get_text(page: Page, selector: str) -> str:
    return page.run(f"return document.querySelector({selector!r}).textContent")


def wait_for_state(page: Page, state: str) -> None:
    page.wait_for(f"document.querySelector('main').dataset.state === {state!r}", timeout=120)


def select_option(page: Page, selector: str, value: str) -> None:
    page.run(f"""
        const select = document.querySelector({selector!r});
        select.value = {value!r};
        select.dispatchEvent(new Event("change"))""")


def get_selected_labels(page: Page) -> list[str]:
    return page.run("return [...document.querySelectorAll('select')].map((e) => e.selectedOptions[0].text)")


def test_a_dropped_file_is_shown_as_text_filtered_and_exported_while_hidden(explorer: Page) -> None:
    open_file(explorer, SALES.encode("utf-8-sig"))
    wait_for_rows(explorer, ZOE, ZOLTAN, [MARKUP, "2", ""])
    assert get_text(explorer, "caption") == "Sales"
    assert get_selected_labels(explorer) == ["UTF-8", "Semicolon", "3: name, amount, note"]

    explorer.type("#query", "ZOË")
    wait_for_rows(explorer, ZOE)
    explorer.press("#query", "Backspace")
    wait_for_rows(explorer, ZOE, ZOLTAN)
    assert get_text(explorer, "#status") == "2 of 3 rows"

    explorer.hide()
    name, visibility, content = explorer.run("""
        const createObjectURL = URL.createObjectURL;
        const blobs = new Map();
        URL.createObjectURL = (blob) => {
            const url = createObjectURL(blob);
            blobs.set(url, blob);
            return url;
        };
        const link = document.querySelector("#download");
        await new Promise((resolve) => {
            link.addEventListener("click", (event) => resolve(event.preventDefault()));
            document.querySelector("#export").click();
        });
        const bytes = new Uint8Array(await blobs.get(link.href).arrayBuffer());
        return [link.download, document.visibilityState, [...bytes]]""")
    explorer.show()
    assert (name, visibility) == ("sales-filtered.csv", "hidden")
    assert bytes(content).decode() == (
        '\ufeff"name";"amount";"note"\r\n"Zoë";"-1,50";"a;b"\r\n"Zoltan";"007";"\'=1+1"\r\n'
    )
    assert "apostrophe before 1 cell that" in get_text(explorer, "#export-note")

    open_file(explorer, b"")
    wait_for_state(explorer, "failed")
    assert (get_text(explorer, "#status"), get_text(explorer, "#export-note")) == ("The file is empty.", "")
    assert explorer.run(f"return [{ROWS}, document.querySelector('#download').hidden]") == [[], True]


def test_chosen_encoding_applies_to_one_file(explorer: Page) -> None:
    open_file(explorer, SALES.encode("cp1252"), "choose")
    wait_for_state(explorer, "failed")
    assert "Choose another encoding" in get_text(explorer, "#status")
    assert explorer.run(f"return [{ROWS}, document.querySelector('#export').disabled]") == [[], True]

    select_option(explorer, "#encoding", "cp1252")
    wait_for_rows(explorer, ZOE, ZOLTAN, [MARKUP, "2", ""])

    open_file(explorer, "name,amount,note\nZoë,1,é\n".encode(), "choose")
    wait_for_rows(explorer, ["Zoë", "1", "é"])
    assert get_selected_labels(explorer) == ["UTF-8", "Comma", "1: name, amount, note"]


def test_ambiguous_delimiter_and_header_are_asked_for_and_can_be_changed(explorer: Page) -> None:
    open_file(explorer, b"a,b;1\nc,d;2\n")
    wait_for_state(explorer, "asking")
    assert "delimiter is ambiguous" in get_text(explorer, "#status")
    assert explorer.run(f"return {ROWS}") == [["1", "a,b;1"], ["2", "c,d;2"]]

    select_option(explorer, "#delimiter", ";")
    explorer.wait_for("document.querySelector('#status').textContent.includes('header row is ambiguous')")
    assert get_selected_labels(explorer) == ["UTF-8", "Semicolon", "Choose…"]
    assert explorer.run("return document.querySelector('#export').disabled")

    for selector, value, expected_rows, expected_status in [
        ("#header", "0", [["a,b", "1"], ["c,d", "2"]], "2 of 2 rows"),
        ("#header", "2", [["c,d", "2"]], "0 of 0 rows"),
        ("#delimiter", ",", [["a", "b;1"], ["c", "d;2"]], "1 of 1 rows"),
    ]:
        select_option(explorer, selector, value)
        explorer.wait_for(f"JSON.stringify({ROWS}) === JSON.stringify({json.dumps(expected_rows)})")
        assert get_text(explorer, "#status") == expected_status
