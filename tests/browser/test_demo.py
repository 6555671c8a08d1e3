"""End-to-end tests of the demo, as `make demo` serves it, under a strict CSP."""

from collections.abc import Iterator

import pytest

from harness.page import Page

IS_IDLE = "document.querySelector('#loading').hidden && !document.querySelector('[aria-busy=true]')"
PICTURE = "document.querySelector('#canvas').toDataURL()"


@pytest.fixture
def demo(browser_tab: Page, demo_url: str) -> Iterator[Page]:
    """Tests share one load of the page, and each starts with every switch on offmain."""
    if browser_tab.run("return location.pathname") != demo_url:
        browser_tab.goto(demo_url)
    wait_until_idle(browser_tab)
    browser_tab.run("for (const box of document.querySelectorAll('[value=offmain]')) box.checked = true")
    yield browser_tab
    # The loader warns of a slow start, which a busy machine can cause.
    warnings = [warning for warning in browser_tab.warnings if "still waiting after" not in warning]
    assert (browser_tab.errors, warnings, browser_tab.output) == ([], [], [])


def wait_until_idle(page: Page) -> None:
    page.wait_for(f"probe.errors.length || {IS_IDLE}", timeout=180)


def get_text(page: Page, selector: str) -> str:
    return page.run(f"return document.querySelector({selector!r}).textContent")


def set_input_value(page: Page, selector: str, value: str) -> None:
    page.run(f"document.querySelector({selector!r}).value = {value!r}")


def run_code(page: Page, source: str) -> str:
    set_input_value(page, "#source", source)
    page.click("#run")
    wait_until_idle(page)
    return get_text(page, "#output")


@pytest.mark.parametrize("mode", ["offmain", "main"])
def test_search_shows_the_latest_query(demo: Page, mode: str) -> None:
    demo.click(f"#search [value={mode}]")
    set_input_value(demo, "#query", "")
    demo.type("#query", "snwman")
    wait_until_idle(demo)
    assert get_text(demo, "#rows p") == "snowman"
    shown = demo.run("return document.querySelectorAll('#rows p').length")
    assert get_text(demo, "#search-status") == f"{shown} found"
    assert get_text(demo, f"#search-{mode}").endswith(" ms")


def test_search_renders_thousands_of_rows_and_takes_any_text(demo: Page) -> None:
    set_input_value(demo, "#query", "")
    demo.type("#query", "a[\\")
    wait_until_idle(demo)
    assert get_text(demo, "#search-status") == "0 found"
    demo.press("#query", "Backspace")
    demo.press("#query", "Backspace")
    wait_until_idle(demo)
    assert demo.run("return document.querySelectorAll('#rows p').length") == 2000


def test_newest_zoom_supersedes_earlier_zooms(demo: Page) -> None:
    home = demo.run(f"return {PICTURE}")
    demo.click("#canvas")
    assert get_text(demo, "#picture-status") == "Magnified 1,846 times"
    demo.wait_for("document.querySelector('#progress').value > 0", timeout=90)
    assert demo.run(f"return {PICTURE}") != home
    demo.press("#canvas", "Enter")
    assert get_text(demo, "#picture-status") == "Magnified 5,538 times"
    demo.click("#reset")
    wait_until_idle(demo)
    assert demo.run("return document.querySelector('#progress').value") == 1
    assert demo.run(f"return {PICTURE}") == home


def test_the_main_thread_draws_too(demo: Page) -> None:
    middle = "[...document.querySelector('#canvas').getContext('2d').getImageData(300, 200, 100, 9).data]"
    from_workers = demo.run(f"return {middle}")
    demo.run("document.querySelector('#canvas').getContext('2d').clearRect(300, 200, 100, 9)")
    demo.click("#picture [value=main]")
    wait_until_idle(demo)
    assert get_text(demo, "#picture-main").endswith(" ms")
    # On a slow machine, importing NumPy can use up the time allowed, but one tile is always drawn.
    assert demo.run(f"return {middle}") == from_workers


def test_stop_ends_an_endless_loop(demo: Page) -> None:
    demo.click("#endless")
    demo.click("#run")
    demo.wait_for("document.querySelector('#output').textContent === 'Press Stop.\\n'", timeout=60)
    demo.click("#stop")
    demo.wait_for("document.querySelector('#program-status').textContent === 'Stopped'")
    assert run_code(demo, "print(6 * 7)") == "42\n"


@pytest.mark.parametrize("mode", ["offmain", "main"])
def test_output_and_errors_stay_text(demo: Page, mode: str) -> None:
    demo.click(f"#program [value={mode}]")
    output = run_code(demo, "print('<b>bold</b>')\n1 / 0")
    assert output.startswith("<b>bold</b>\nTraceback")
    assert output.endswith("ZeroDivisionError: division by zero\n")
    assert demo.run("return document.querySelector('#output').childElementCount") == 0
    assert get_text(demo, "#program-status") == "Failed"


def test_one_run_does_not_change_the_next(demo: Page) -> None:
    run_code(demo, "import math, sys\nmath.pi, sys.stdout = 3, None")
    assert run_code(demo, "import math\nprint(math.pi)") == "3.141592653589793\n"
    assert get_text(demo, "#program-status") == "Finished"


def test_truncated_output_is_marked(demo: Page) -> None:
    is_marked = "return !document.querySelector('#truncated').hidden"
    numbers = [*map(int, run_code(demo, "for number in range(5000): print(number)").split())]
    assert (numbers, demo.run(is_marked)) == ([*range(numbers[0], 5000)], True)
    assert (run_code(demo, "print(1)"), demo.run(is_marked)) == ("1\n", False)


def test_input_explains_why_it_cannot_wait(demo: Page) -> None:
    if not demo.run("return 'Suspending' in WebAssembly"):  # This page's CSP refuses blob URLs too.
        output = run_code(demo, "input()")
        assert "connect-src blob:" in output
        assert "call_async" in output
    demo.click("#program [value=main]")
    assert "Try it with offmain" in run_code(demo, "input()")


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ("sum(range(10**15))", "It would freeze this tab"),
        ("import js\nwhile hasattr(js, 'document'): pass", "stopped after freezing the page"),
    ],
    ids=["always", "only-on-the-page"],
)
def test_endless_code_cannot_block_the_main_thread(demo: Page, source: str, outcome: str) -> None:
    demo.click("#program [value=main]")
    assert outcome in run_code(demo, source)


def test_a_bundled_package_needs_no_compiling_and_keeps_its_source(demo: Page) -> None:
    source = """
import inspect, traceback, numpy.polynomial.polyutils as module
loader = type(module.__loader__)(module.__name__, module.__file__)
loader.source_to_code = None
print(loader.get_code(module.__name__).co_filename == module.__file__)
print(inspect.getsource(module.as_series))
module.as_series([[]])
"""
    output = run_code(demo, source)
    assert output.startswith("True\ndef as_series(")
    assert "in as_series\n    raise ValueError(" in output


def test_narrow_screen_needs_no_horizontal_scrolling(demo: Page) -> None:
    demo.resize(360, 740)
    demo.wait_for("innerWidth < 600")
    assert demo.run("const root = document.documentElement; return root.scrollWidth <= root.clientWidth")


def wait_for_prompt(page: Page) -> None:
    page.wait_for("!document.querySelector('#answer').hidden || probe.errors.length", timeout=60)


def play_guessing_game(page: Page) -> None:
    """Find the number by bisection, after one answer that is not a number."""
    page.click("#game")
    page.click("#run")
    low, high, guess = 1, 20, "ten"
    for prompt_count in range(1, 7):
        wait_for_prompt(page)
        page.type("#answer", str(guess))
        page.press("#answer", "Enter")
        has_responded = f"output.textContent.split('Guess').length > {prompt_count + 1}"
        page.wait_for(f"{has_responded} || output.textContent.includes('You got it!')")
        response = get_text(page, "#output").rpartition(f": {guess}\n")[2]
        if response == "You got it!\n":
            wait_until_idle(page)
            return
        low = guess + 1 if response.startswith("Higher.") else low
        high = guess - 1 if response.startswith("Lower.") else high
        guess = (low + high) // 2
    pytest.fail(get_text(page, "#output"))


def stop_program(page: Page) -> None:
    page.click("#stop")
    page.wait_for("document.querySelector('#program-status').textContent === 'Stopped'")
    page.wait_for("document.querySelector('#answer').hidden")


def test_guessing_game_needs_no_special_headers(browser_tab: Page, demo_url: str) -> None:
    page = browser_tab
    page.goto(demo_url.removeprefix("/strict-csp"))
    page.wait_for("document.querySelector('#loading').hidden || probe.errors.length", timeout=180)
    play_guessing_game(page)

    cleanup = "finally:\n  print('cleaned up')"
    set_input_value(page, "#source", f"try:\n  input('? ')\n{cleanup}")
    page.click("#run")
    wait_for_prompt(page)
    stop_program(page)
    page.wait_for("output.textContent === '? cleaned up\\n'")

    set_input_value(page, "#source", f"try:\n  print('looping')\n  while True: pass\n{cleanup}")
    page.click("#run")
    page.wait_for("output.textContent === 'looping\\n'")
    stop_program(page)
    page.wait_for("output.textContent === 'looping\\ncleaned up\\n'")

    set_input_value(page, "#source", "while True:\n  try: int(input())\n  except: print('Not a number')")
    page.click("#run")
    wait_for_prompt(page)
    stop_program(page)

    play_guessing_game(page)
    assert (get_text(page, "#program-status"), page.errors) == ("Finished", [])
