"""Task exceptions on the page, and the errors for values that cannot be serialized."""

# ruff: noqa: PLW0108, PTH123

import asyncio
import dataclasses
import json
import sys
import threading
import traceback

import js
from pyodide.ffi import JsException, create_proxy

import offmain
from support import cases, raises
from table_driven import for_each_case

pool = offmain.Pool(workers=1)


class HttpError(Exception):
    def __init__(self, status, url):
        super().__init__(f"{status} at {url}")
        self.status = status


@dataclasses.dataclass
class RowError(Exception):
    row: int


def fetch_page():
    error = HttpError(404, "/page")
    error.add_note("a note")
    raise error from KeyError("the cause")


def crawl():
    return fetch_page()


def format_error(error):
    return "".join(traceback.format_exception(error))


async def test_exception_keeps_its_attributes_cause_notes_and_traceback():
    with raises(HttpError, "404 at /page\na note") as caught:
        await pool.run(crawl)
    assert (caught.value.status, caught.value.__cause__.args) == (404, ("the cause",))
    text = format_error(caught.value)
    assert "in crawl\n    return fetch_page()\n" in text
    assert "in fetch_page\n    raise error from KeyError" in text
    assert "_worker" not in text


async def test_exception_group():
    def raise_group():
        try:
            crawl()
        except HttpError as error:
            raise ExceptionGroup("several", [error, ExceptionGroup("inner", [KeyError(1)])]) from None

    with raises(ExceptionGroup, "several") as caught:
        await pool.run(raise_group)
    first, inner = caught.value.exceptions
    assert (type(first), first.status, first.__notes__) == (HttpError, 404, ["a note"])
    assert inner.exceptions[0].args == (1,)
    assert "return fetch_page()" in format_error(caught.value)


def throw(error):
    raise error


FAILURES = {
    "OSError": (lambda: open("/absent"), "filename"),  # noqa: SIM115
    "UnicodeDecodeError": (b"a\xff".decode, "start"),
    "JSONDecodeError": (lambda: json.loads("[1,"), "pos"),
    "SyntaxError": (lambda: compile("1 +", "source", "eval"), "lineno"),
    "ImportError": (lambda: __import__("absent"), "name"),
    "AttributeError": (lambda: threading.Lock().absent, "name"),
    "NameError": (lambda: absent, "name"),  # noqa: F821
    "dataclass": (lambda: throw(RowError(row=3)), "row"),
    "TaskFailed": (lambda: throw(offmain.TaskFailed("no", code="MINE")), "code"),
}


@for_each_case(FAILURES)
async def test_exception_is_as_on_the_page(name):
    function, attribute = FAILURES[name]
    with raises(Exception) as direct:
        function()
    with raises(type(direct.value)) as remote:
        await pool.run(function)
    assert str(remote.value) == str(direct.value)
    assert getattr(remote.value, attribute) == getattr(direct.value, attribute)


async def test_javascript_error():
    with raises(JsException, "SyntaxError"):
        await pool.run(lambda: js.JSON.parse("{"))


async def test_runaway_recursion():
    def recurse():
        return recurse()

    with raises(RecursionError) as caught:
        await pool.run(recurse)
    assert "return recurse()" in format_error(caught.value)


async def test_long_chain_keeps_its_type():
    def retry():
        error = None
        for attempt in range(400):
            previous, error = error, KeyError(attempt)
            error.__context__ = previous
        raise error

    with raises(KeyError, "399") as caught:
        await pool.run(retry)
    assert caught.value.__context__.args == (398,)


@cases("SystemExit", "KeyboardInterrupt", "StopIteration", "CancelledError")
async def test_control_flow_exception_becomes_task_failed(name):
    error_type = (
        asyncio.CancelledError if name == "CancelledError" else getattr(sys.modules["builtins"], name)
    )
    with raises(offmain.TaskFailed, name) as caught:
        await pool.run(lambda: throw(error_type()))
    assert caught.value.type_name == name
    assert "raise error" in format_error(caught.value)


async def test_unserializable_exception_falls_back_to_task_failed():
    with raises(offmain.TaskFailed, "KeyError"):
        await pool.run(lambda: throw(KeyError(threading.Lock())))

    def raise_chained():
        raise ValueError("outer") from KeyError(threading.Lock())

    with raises(ValueError, "outer") as caught:
        await pool.run(raise_chained)
    assert caught.value.__cause__.type_name == "KeyError"


async def test_group_survives_an_unserializable_member():
    with raises(ExceptionGroup) as caught:
        await pool.run(lambda: throw(ExceptionGroup("two", [KeyError(1), KeyError(threading.Lock())])))
    assert [*map(type, caught.value.exceptions)] == [KeyError, offmain.TaskFailed]


def return_arguments(rows, option=None):
    return rows, option


class Widget:
    def __init__(self):
        self.node = js.document.body


BODY = js.document.body
LOCK = threading.Lock()

UNSERIALIZABLE_CALLS = {
    "node": (lambda: pool.run(return_arguments, BODY), "Argument 'rows' .*HTMLBodyElement"),
    "part": (lambda: pool.run(return_arguments, [1, {"k": LOCK}]), r"'rows', at \[1\]\['k'\],.*lock"),
    "keyword": (lambda: pool.run(return_arguments, 1, option=Widget()), r"'option', at \.node,"),
    "callback": (lambda: pool.run(return_arguments, lambda: BODY.remove()), "'rows', at global 'BODY'"),
    "callback through js": (lambda: pool.run(return_arguments, BODY.remove), "'rows'.*Function"),
    "proxy": (lambda: pool.run(return_arguments, create_proxy(print)), "Argument 'rows'"),
    "global": (lambda: pool.run(lambda: LOCK), "The function, at global 'LOCK'"),
    "pool": (lambda: pool.run(lambda: pool), "at global 'pool'[^.]* cannot be serialized.*type Pool"),
    "generator": (lambda: pool.run(return_arguments, (n for n in ())), "generator.*list"),
    "result": (lambda: pool.run(lambda: {"k": [threading.Lock()]}), r"The result, at \['k'\]\[0\],.*lock"),
    "result from js": (lambda: pool.run(lambda: js.AbortController.new()), "The result.*AbortController"),
}


@for_each_case(UNSERIALIZABLE_CALLS)
async def test_error_names_the_unserializable_value(name):
    call, message = UNSERIALIZABLE_CALLS[name]
    with raises(offmain.SerializationError, message):
        await call()
    assert await pool.run(return_arguments, 1) == (1, None)


class FailsToDecode:
    def __reduce__(self):
        return int, ("not a number",)


class FailsWithoutMessage:
    def __reduce__(self):
        raise NotImplementedError


async def test_value_that_cannot_be_deserialized():
    with raises(offmain.SerializationError, "worker could not rebuild.*not a number"):
        await pool.run(return_arguments, FailsToDecode())
    with raises(offmain.SerializationError, "page could not deserialize the result.*not a number"):
        await pool.run(FailsToDecode)


async def test_pickling_error_with_no_message_is_named_by_its_type():
    with raises(offmain.SerializationError, "FailsWithoutMessage.*NotImplementedError"):
        await pool.run(return_arguments, FailsWithoutMessage())
