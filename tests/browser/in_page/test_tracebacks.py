"""A task's exception is as complete as a pickled one, and the usual tools can format its traceback."""

import io
import pickle
import re
import traceback
from pathlib import Path

import offmain
from equivalence import run_as_main
from support import install_packages, raises, with_timeout
from table_driven import for_each_case

pool = offmain.Pool(workers=1)

SOURCE = """
def divide(values):
    return 1 + (values["total"] /
                values["count"])

def task():
    return [divide({"total": 1, "count": 0})]
"""

ERRORS = {
    "NumPy": "import numpy\ndef task(): numpy.zeros(1).max(axis=2)",
    "pydantic": "import pydantic\ndef task(): pydantic.TypeAdapter(int).validate_python('x')",
    "slots": """
        class Failure(Exception):
            __slots__ = ("detail", "unset")
            def __init__(self): self.detail = None
            def __str__(self): return f"{self.detail} {hasattr(self, 'unset')}"
        def task(): raise Failure
    """,
    "custom state": """
        class Failure(Exception):
            def __reduce_ex__(self, protocol): return Failure, (), self.code
            def __setstate__(self, code): self.code = code
            def __str__(self): return f"code {self.code}"
        def task():
            error = Failure(); error.code = 7; raise error
    """,
    "two built-in bases": """
        class Failure(KeyError, OSError): pass
        def task(): raise Failure(2, "absent")
    """,
}


@with_timeout(120)
@for_each_case(ERRORS)
async def test_exception_is_as_faithful_as_a_pickled_one(name):
    await install_packages("numpy", "pydantic")
    with run_as_main(ERRORS[name]) as program:
        with raises(Exception) as direct:
            program["task"]()
        with raises(Exception) as remote:
            await pool.run(program["task"])
        expected = pickle.loads(pickle.dumps(direct.value))
    assert (type(remote.value), str(remote.value)) == (type(expected), str(expected))


async def get_errors():
    """Return the error of a direct call and of a task, each with only the program's frames."""
    path = Path("/tmp/dividing.py")
    path.write_text(SOURCE)
    with run_as_main(SOURCE, str(path)) as program:
        with raises(ZeroDivisionError) as direct:
            program["task"]()
        with raises(ZeroDivisionError) as remote:
            await pool.run(program["task"])
    for error in (direct.value, remote.value):
        while error.__traceback__.tb_frame.f_code.co_filename != str(path):
            error.__traceback__ = error.__traceback__.tb_next
    return direct.value, remote.value


async def test_standard_library_formats_it_as_for_a_direct_call():
    direct, remote = await get_errors()
    assert traceback.format_exception(remote) == traceback.format_exception(direct)


def format_with_ipython(error):
    from IPython.core.ultratb import VerboseTB

    return VerboseTB(include_vars=False).text(type(error), error, error.__traceback__)


def format_with_pytest(error):
    import pytest

    return str(pytest.ExceptionInfo.from_exception(error).getrepr())


def format_with_rich(error):
    from rich.console import Console
    from rich.traceback import Traceback

    console = Console(file=io.StringIO(), width=120)
    console.print(Traceback.from_exception(type(error), error, error.__traceback__))
    return console.file.getvalue()


# The function, and a pattern for how the tool marks the line that raised.
FORMATTERS = {
    "ipython": (format_with_ipython, r"-> 3 +return 1 \+"),
    "pytest": (format_with_pytest, r"> +return 1 \+"),
    "rich": (format_with_rich, r"❱ 3 .*return 1 \+"),
}


@with_timeout(180)
@for_each_case(FORMATTERS)
async def test_tool_formats_the_traceback(name):
    await install_packages(name)
    format_error, pattern = FORMATTERS[name]
    text = re.sub(r"\x1b\[[\d;]*m", "", format_error((await get_errors())[1]))
    assert re.search(pattern, text)
    assert 'return [divide({"total": 1, "count": 0})]' in text
    assert "ZeroDivisionError" in text
