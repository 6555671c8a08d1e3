import js
from pyodide.code import run_js
from pyodide.ffi import JsException

from support import hide_page, raises

HOSTING = "strict-csp"


async def test_eval_is_blocked() -> None:
    with raises(JsException, match="EvalError"):
        run_js("1")


async def test_the_host_still_controls_the_page() -> None:
    await hide_page()
    assert js.document.hidden
