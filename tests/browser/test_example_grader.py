"""End-to-end test of the grader example."""

from harness.page import Page

IS_IDLE = "probe.errors.length || !document.querySelector('#grade').disabled"
CARDS = """return [...document.querySelectorAll('.card')].map(
    (card) => ['h2', 'output', 'pre'].map((part) => card.querySelector(part).textContent))"""

VISIBLE_CASES = """return [...document.querySelectorAll('.case')].filter((row) => row.offsetHeight).map(
    (row) => [...row.querySelectorAll('pre')].map((part) => part.textContent))"""


def test_each_submission_gets_its_own_grade(browser_tab: Page, examples_url: str) -> None:
    page = browser_tab
    # Without JSPI, reading input needs blob URLs.
    page.goto(examples_url.replace("strict-csp", "blob-csp") + "grader/")
    page.wait_for(IS_IDLE, timeout=120)
    page.click("#grade")
    page.wait_for("probe.errors.length || document.querySelector('.card:last-child output').className", 180)

    cards = page.run(CARDS)
    assert [(name, verdict) for name, verdict, _ in cards] == [
        ("Saboteur", "0 of 4 right"),
        ("Correct", "4 of 4 right"),
        ("Asks with a prompt", "4 of 4 right"),
        ("Reads descriptor 0", "4 of 4 right"),
        ("Endless loop", "Out of time"),
        ("Memory hog", "Out of memory"),
        ("Crash", "Crashed"),
        ("Flood", "Too much output"),
        ("Exception", "Raised TypeError"),
        ("Nearly right", "3 of 4 right"),
    ]
    outputs = {name: output for name, _, output in cards}
    assert outputs["Saboteur"] == "Good luck, <b>everyone</b>.\n"
    assert outputs["Flood"] == ("Is it prime?\n" * 1000)[:10_000]
    assert 'File "submission.py", line 2, in <module>\n    print(n % 2 == 1)' in outputs["Exception"]
    assert "runner.py" not in outputs["Exception"]

    cases = page.run(VISIBLE_CASES)
    assert cases == [["2\n9\n1\n97\n", "True\nFalse\nFalse\nTrue\n"]] * 7
    page.type(".card:first-child textarea", "#")
    assert (page.run(CARDS)[0], len(page.run(VISIBLE_CASES))) == (["Saboteur", "", ""], 6)
    assert (page.errors, page.output) == ([], [])
