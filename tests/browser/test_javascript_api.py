"""`createPool`, `run`, `stats` and `close`."""

from collections.abc import Callable
from typing import Any

import pytest

from harness.page import Page
from harness.server import Server
from harness.sites import make_html

type Run = Callable[[str], Any]

TASKS = """
import array, asyncio, dataclasses, datetime, functools, os, time
from os.path import join

import js, offmain
import helpers

@dataclasses.dataclass
class Point:
    x: int
    tags: tuple

class CustomError(Exception):
    pass

index = []

def echo(value): return value
def get_repr(value): return repr(value)
def _private(_): return 1
def read(file): return offmain.open(file).read()
def exit(_): os._exit(1)
def get_sibling_name(_): return helpers.get_name(None)
def evaluate(code): return eval(code)

@functools.cache
def double_cached(value): return value * 2

async def invert_async(value):
    await asyncio.sleep(0.01)
    return 1 / value

def raise_custom_error(_):
    raise CustomError("no")

def raise_busy(_):
    raise offmain.TaskFailed("try later", code="BUSY", retryable=True)

def count_rows(total):
    print("counting")
    for done in range(1, total + 1):
        offmain.progress(done, total, "rows")
    return total

def get_random_bytes(_):
    return os.urandom(8)

def build_index(_):
    if not index:
        index.append("first")
        offmain.progress(0)
        end = time.monotonic() + 0.5
        while time.monotonic() < end:
            pass
        index.append("second")
    return index

def spin(cleanup_seconds):
    try:
        offmain.progress(0)
        while True:
            pass
    finally:
        end = time.monotonic() + (cleanup_seconds or 0)
        while time.monotonic() < end:
            pass
"""
VERSIONED = """
from pathlib import Path

def get_version(): return 1
def edit_source():
    path = Path(__file__)
    path.write_text(path.read_text().replace("return 1", "return 20"))
"""
MAIN = """
import { createPool, OffmainError } from "./offmain/offmain.js";

Object.assign(globalThis, { createPool, OffmainError });
globalThis.pool = await createPool({ modules: ["tasks.py", "lib/helpers.py"], workers: 1, maxQueued: 3000 });
globalThis.call = (name, payload, options) => pool.run({ kind: `tasks.${name}`, payload, ...options });
globalThis.getOutcome = (promise) => promise.then(
  (value) => ({ resolved: value }),
  (error) => ({ ...error, name: error.name, message: error.message }),
);
/** Resolves once the task is in its infinite loop. */
globalThis.startSpinning = (options, payload) => new Promise((resolve) => {
  const ended = getOutcome(call("spin", payload, { ...options, onProgress: () => resolve({ ended }) }));
});
"""
FILES = {
    "index.html": make_html(),
    "main.js": MAIN,
    "tasks.py": TASKS,
    "lib/helpers.py": "def get_name(_): return __name__",
    "other/tasks.py": "def echo(_): return 'other'",
    "versioned.py": VERSIONED,
    "broken.py": "\nimport absent",
    "json.py": "",
}


@pytest.fixture(scope="module")
def site(server: Server) -> str:
    return server.publish(FILES)


@pytest.fixture
def run(browser_tab: Page, site: str) -> Run:
    """Runs JavaScript on a page that has a pool, which the tests share."""
    if browser_tab.run("return globalThis.call && location.pathname") != site:
        browser_tab.goto(site)
        browser_tab.wait_for("Boolean(globalThis.startSpinning) || probe.errors.length", 90)

    def run(body: str) -> Any:
        assert browser_tab.errors == []
        return browser_tab.run(body)

    return run


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ("undefined", "None"),
        (
            "{ a: [1, 2.5, null, undefined, true], b: 'é\\n😀' }",
            "{'a': [1, 2.5, None, None, True], 'b': 'é\\n😀'}",
        ),
        ("[NaN, -Infinity, -0, 2 ** 60, -(2n ** 70n)]", f"[nan, -inf, -0.0, {2.0**60}, {-(2**70)}]"),
        ("[new Map([[1, new Set(['x'])]])]", "[{1: {'x'}}]"),
        ("new Date(1000)", "datetime.datetime(1970, 1, 1, 0, 0, 1, tzinfo=datetime.timezone.utc)"),
        ("[new Uint8Array([1, 2, 3]).subarray(1), new ArrayBuffer(1)]", r"[b'\x02\x03', b'\x00']"),
        ("new Float64Array([0.5])", "array('d', [0.5])"),
        ("({ '\\0offmain': ['int', 'f'] })", r"{'\x00offmain': ['int', 'f']}"),
    ],
    ids=["omitted", "json", "numbers", "collections", "date", "bytes", "typed-array", "marker"],
)
def test_a_payload_arrives_as_plain_python(run: Run, payload: str, expected: str) -> None:
    assert run(f"return call('get_repr', {payload})") == expected


@pytest.mark.parametrize(
    ("python", "check"),
    [
        ("None", "value === null"),
        (
            "{'a': (1, None), 2: 0.1 + 0.2}",
            "JSON.stringify(value) === JSON.stringify({ 2: 0.1 + 0.2, a: [1, null] })",
        ),
        (
            "[2**53 + 1, -2**70, 2**53 - 1]",
            "value[0] === 2n ** 53n + 1n && value[1] === -(2n ** 70n) && value[2] === 2 ** 53 - 1",
        ),
        ("2**53 + 1", "value === 2n ** 53n + 1n"),
        (
            "[float('nan'), float('-inf'), None]",
            "Number.isNaN(value[0]) && value[1] === -Infinity && value[2] === null",
        ),
        ("{'data': b'ab'}", "value.data instanceof Uint8Array && value.data.join() === '97,98'"),
        (
            "memoryview(array.array('f', [1, 2, 3]))[::2]",
            "value instanceof Float32Array && value.join() === '1,3'",
        ),
        ("Point(1, ({2},))", "value.constructor === Object && value.x === 1 && value.tags[0].has(2)"),
        ("datetime.datetime.fromtimestamp(1, datetime.UTC)", "value.getTime() === 1000"),
        ("js.Blob.new()", "value instanceof Blob"),
        ("{'\\0offmain': ['int', b'']}", "value['\\0offmain'][0] === 'int'"),
    ],
    ids=[
        "none",
        "json",
        "big",
        "big-alone",
        "nan",
        "bytes",
        "typed-array",
        "dataclass",
        "date",
        "blob",
        "marker",
    ],
)
def test_a_result_arrives_as_plain_javascript(run: Run, python: str, check: str) -> None:
    assert run(f"const value = await call('evaluate', {python!r}); return {check}") is True


def test_kinds_are_the_public_functions_of_the_listed_modules(run: Run) -> None:
    calls = "call('double_cached', 2), call('invert_async', 2), call('get_sibling_name')"
    calls += ", pool.run({ kind: 'helpers.get_name' })"
    assert run(f"return Promise.all([{calls}])") == [4, 0.5, "helpers", "helpers"]
    kinds = [
        "tasks._private",
        "tasks.join",
        "tasks.os",
        "tasks.os.getcwd",
        "os.getcwd",
        "a\nb",
    ]
    errors = run(f"return Promise.all({kinds}.map((kind) => getOutcome(pool.run({{ kind }}))))")
    assert [error["code"] for error in errors] == ["UNKNOWN_TASK_KIND"] * len(kinds)
    assert "tasks.echo" in errors[0]["message"]


def test_a_burst_keeps_each_result_with_its_call(run: Run) -> None:
    assert run("""
        const shapes = (n) => [n, `${n}\\n`, { n }, "x".repeat(n * 3)];
        const payloads = Array.from({ length: 2000 }, (_, n) => shapes(n)[n % 4]);
        const results = await Promise.all(payloads.map((payload, n) =>
          n % 97 ? call("echo", payload, n % 89 ? {} : { signal: new AbortController().signal })
                 : call("missing").catch(() => payload)));
        return JSON.stringify(results) === JSON.stringify(payloads);
    """)


def test_a_payload_is_copied_at_the_call_unless_it_is_transferred(run: Run) -> None:
    assert run("""
        const [list, kept, moved] = [[1], new Uint8Array([1]), new Uint8Array([7, 8])];
        const calls = [call("get_repr", 0), call("get_repr", list), call("get_repr", kept)];
        calls.push(call("get_repr", { moved }, { transfer: [moved.buffer] }));
        list.push(2), (kept[0] = 9);
        calls.push(call("read", new Blob(["hi"])));
        return [kept.length, moved.length, ...(await Promise.all(calls))];
    """) == [1, 0, "0", "[1]", r"b'\x01'", r"{'moved': b'\x07\x08'}", "hi"]


@pytest.mark.parametrize(
    ("call", "code", "message_part"),
    [
        ("call('invert_async', 0)", "TASK_FAILED", "ZeroDivisionError: division by zero"),
        ("call('evaluate', 'exec(\"raise SystemExit(3)\")')", "TASK_FAILED", "SystemExit: 3"),
        ("call('echo', { id: Symbol() })", "SERIALIZATION_FAILED", '"id" is a symbol'),
        ("call('echo', [document.body])", "SERIALIZATION_FAILED", "HTMLBodyElement"),
        ("call('echo', ((list) => (list.push(list), list))([]))", "SERIALIZATION_FAILED", "arguments"),
        ("call('echo', new Set([[]]))", "SERIALIZATION_FAILED", "unhashable"),
        ("call('evaluate', '{\"rows\": [1, object()]}')", "SERIALIZATION_FAILED", "result['rows'][1]"),
        ("call('evaluate', '(x := [], x.append(x))')", "SERIALIZATION_FAILED", "contains itself"),
        ("call('spin', 0, { timeoutMs: 50 })", "DEADLINE_EXCEEDED", "timeout"),
    ],
    ids=["raised", "exit", "symbol", "node", "cycle", "unhashable", "result", "result-cycle", "timeout"],
)
def test_an_error_has_a_code_and_a_cause(run: Run, call: str, code: str, message_part: str) -> None:
    error = run(f"return getOutcome({call})")
    assert (error["name"], error["code"], error["retryable"]) == ("OffmainError", code, False)
    assert message_part in error["message"]


def test_task_exceptions_keep_their_type_traceback_and_code(run: Run) -> None:
    custom_error, busy = run(
        "return Promise.all([getOutcome(call('raise_custom_error')), getOutcome(call('raise_busy'))])"
    )
    assert custom_error["pythonType"] == "CustomError"
    assert 'in raise_custom_error\n    raise CustomError("no")' in custom_error["traceback"]
    assert "offmain" not in custom_error["traceback"]
    assert (busy["code"], busy["retryable"], busy["message"]) == ("BUSY", True, "try later")
    assert run("return call('raise_custom_error').catch((error) => error instanceof OffmainError)")


@pytest.mark.parametrize(
    ("options", "name", "message_part"),
    [
        ("{ timeout: 1 }", "TypeError", "Did you mean 'timeoutMs'?"),
        ("{ timeoutMs: NaN }", "RangeError", "timeoutMs"),
        ("{ priority: 'high' }", "RangeError", "user-blocking"),
        ("{ whenHidden: 'sleep' }", "RangeError", "whenHidden"),
        ("{ signal: new AbortController() }", "TypeError", "AbortSignal"),
        ("{ onProgress: 1 }", "TypeError", "onProgress"),
        ("{ dedupeKey: {} }", "TypeError", "dedupeKey"),
        ("{ transfer: [{}] }", "TypeError", "cannot be transferred"),
        ("{ transfer: [new ArrayBuffer(1)], retries: 1 }", "RangeError", "retries"),
        ("{ kind: 1 }", "TypeError", "kind"),
    ],
    ids=range(10),
)
def test_an_invalid_option_is_named(run: Run, options: str, name: str, message_part: str) -> None:
    error = run(f"return getOutcome(call('echo', 1, {options}))")
    assert error["name"] == name
    assert message_part in error["message"]


def test_progress_and_output_come_before_the_result(run: Run) -> None:
    progress, output = run("""
        const [progress, output] = [[], []];
        const onProgress = (report) => progress.push(report);
        await call("count_rows", 1000, { onProgress, onOutput: (...report) => output.push(report) });
        return [progress.at(-1), output];
    """)
    assert progress == {"done": 1000, "total": 1000, "message": "rows"}
    assert ({stream for stream, _ in output}, "".join(text for _, text in output)) == (
        {"stdout"},
        "counting\n",
    )


@pytest.mark.parametrize(("confirm", "still_running"), [("false", 1), ("true", 0)])
def test_a_signal_cancels_an_infinite_loop(run: Run, confirm: str, still_running: int) -> None:
    error, running, restarts = run(f"""
        const [controller, before] = [new AbortController(), pool.stats().restarts];
        const options = {{ signal: controller.signal, confirmCancel: {confirm} }};
        const {{ ended }} = await startSpinning(options, 0.5);
        controller.abort("enough");
        const outcome = [await ended, pool.stats().running];
        await call("echo");
        return [...outcome, pool.stats().restarts - before];
    """)
    assert (error["name"], error["code"], running, restarts) == ("AbortError", "ABORTED", still_running, 0)


def test_an_aborted_signal_rejects_the_task_and_moves_nothing(run: Run) -> None:
    assert run("""
        const buffer = new ArrayBuffer(4);
        const options = { signal: AbortSignal.abort("why"), transfer: [buffer], confirmCancel: true };
        return call("echo", buffer, options).catch((error) => [error.code, error.cause, buffer.byteLength]);
    """) == ["ABORTED", "why", 4]


@pytest.mark.parametrize("before_abort", ["", "await null;"])
def test_a_signal_cancels_only_its_own_calls_of_a_burst(run: Run, before_abort: str) -> None:
    outcomes = run(f"""
        const [first, second] = [new AbortController(), new AbortController()];
        const signals = [undefined, first.signal, second.signal, first.signal];
        const calls = signals.flatMap((signal) =>
          Array.from({{ length: 50 }}, (_, n) => call("echo", n, {{ signal }}).catch((e) => e.cause)));
        {before_abort}
        first.abort("why");
        return Promise.all(calls);
    """)
    assert outcomes == [*range(50), *["why"] * 50] * 2


def test_a_call_supersedes_an_older_one_even_if_it_is_aborted_at_once(run: Run) -> None:
    assert run("""
        const { ended } = await startSpinning({ supersedesKey: "k" });
        const controller = new AbortController();
        const first = call("echo", 1);
        const newer = getOutcome(call("echo", 2, { supersedesKey: "k", signal: controller.signal }));
        controller.abort();
        return [(await ended).code, (await newer).code, await first];
    """) == ["SUPERSEDED", "ABORTED", 1]


def test_a_call_from_a_callback_supersedes_a_result_of_the_same_message(run: Run) -> None:
    """A partial line travels with the result. No microtask runs between the two."""
    assert run("""
        let newerCalls;
        const onOutput = () => (newerCalls = [call("echo", 1), call("echo", 2, { supersedesKey: "k" })]);
        const options = { supersedesKey: "k", onOutput };
        const older = await getOutcome(call("evaluate", "print(0, end='')", options));
        return [older.code ?? older, ...(await Promise.all(newerCalls))];
    """) == ["SUPERSEDED", 1, 2]


def test_a_newer_task_supersedes_running_and_waiting_ones(run: Run) -> None:
    *older, newest = run("""
        const { ended } = await startSpinning({ supersedesKey: "k" });
        const waiting = getOutcome(call("echo", 1, { supersedesKey: "k" }));
        return Promise.all([ended, waiting, call("echo", 2, { supersedesKey: "k" })]);
    """)
    assert ([(error["name"], error["code"]) for error in older], newest) == (
        [("AbortError", "SUPERSEDED")] * 2,
        2,
    )


def test_a_cancellation_leaves_no_partial_global(run: Run) -> None:
    assert run("""
        const options = { supersedesKey: "index" };
        await new Promise((onProgress) => getOutcome(call("build_index", 0, { ...options, onProgress })));
        return call("build_index", 0, options);
    """) == ["first", "second"]


def test_dedupe_joins_one_kind_and_copies_the_result(run: Run) -> None:
    assert run("""
        const options = { dedupeKey: 1 };
        const names = ["get_random_bytes", "get_random_bytes", "echo"];
        const [a, b, c] = await Promise.all(names.map((name) => call(name, 5, options)));
        return [a.length, a.join() === b.join(), a.buffer === b.buffer, c];
    """) == [8, True, False, 5]


def test_dedupe_by_arguments_distinguishes_kinds(run: Run) -> None:
    assert run("""
        return Promise.all(["echo", "get_repr", "echo"].map((name) => call(name, 5, { dedupeKey: true })));
    """) == [5, "5", 5]


def test_a_call_runs_the_edited_source_of_its_module(run: Run) -> None:
    assert run("""
        const files = { "versioned.py": "versioned.py" };
        const other = await createPool({ files, imports: ["versioned"], workers: 1 });
        const { get_version, edit_source } = other.modules.versioned;
        const versions = [await get_version(), await edit_source(), await get_version()];
        await other.close();
        return versions;
    """) == [1, None, 20]


def test_a_lost_worker_is_retryable_and_the_pool_recovers(run: Run) -> None:
    error, after = run("return [await getOutcome(call('exit')), await call('echo', 1)]")
    assert (error["code"], error["retryable"], after) == ("WORKER_LOST", True, 1)


def test_a_second_pool_has_its_own_modules_limits_and_stats(run: Run) -> None:
    results, queued, stats, late, first_pool = run("""
        const other = await createPool({ modules: ["other/tasks.py"], workers: 1, maxQueued: 1 });
        const calls = [1, 2, 3].map(() => getOutcome(other.run({ kind: "tasks.echo" })));
        const { queued } = other.stats();
        await Promise.all([other.close(), other.close()]);
        const late = await getOutcome(other.run({ kind: "tasks.echo" }));
        return [await Promise.all(calls), queued, other.stats(), late, await call("echo", "first")];
    """)
    assert results[:2] == [{"resolved": "other"}] * 2
    assert (results[2]["code"], results[2]["retryable"]) == ("QUEUE_FULL", True)
    assert "(maxQueued=1). Increase maxQueued, or use pool.map() to" in results[2]["message"]
    assert (queued, stats["outcomes"], stats["queuedBytes"]) == (
        1,
        {"completed": 2, "rejected": 1, "cancelled": 1},
        0,
    )
    assert stats["priorities"]["normal"]["run"].keys() == {"count", "p50Ms", "p95Ms", "p99Ms"}
    assert sum(stats["workers"].values()) == 0
    assert (late["code"], first_pool) == ("POOL_CLOSED", "first")


def test_numpy_results(run: Run, server: Server) -> None:
    values = "np.arange(4.0)[::2], np.eye(2, dtype='i2'), np.int64(3), np.array([True]), np.float32(0.5)"
    assert run(f"""
        const modules = ["tasks.py", "lib/helpers.py"];
        const packages = ["{server.get_wheel_url("numpy")}"];
        const other = await createPool({{ modules, workers: 1, packages }});
        const payload = "(lambda np: [{values}])(__import__('numpy'))";
        const [vector, ...rest] = await other.run({{ kind: "tasks.evaluate", payload }});
        await other.close();
        return [vector.constructor.name, [...vector], ...rest];
    """) == ["Float64Array", [0, 2], [[1, 0], [0, 1]], 3, [True], 0.5]


def test_closing_with_cancel_ends_a_running_task(run: Run) -> None:
    assert run("""
        const other = await createPool({ modules: { renamed: "tasks.py", helpers: "lib/helpers.py" } });
        const onProgress = () => other.close({ cancel: true });
        const { code } = await getOutcome(other.run({ kind: "renamed.spin", onProgress }));
        await other.close();
        return code;
    """) == "POOL_CLOSED"  # fmt: skip


@pytest.mark.parametrize(
    ("options", "expected", "message_part"),
    [
        ("", "TypeError", "modules"),
        ("modules: ['my-tasks.py']", "TypeError", "not a Python identifier"),
        ("modules: ['tasks.py', 'other/tasks.py']", "TypeError", "taken"),
        ("modules: ['json.py']", "RangeError", "Rename"),
        ("modules: ['tasks.py'], maxQueued: 0", "RangeError", "maxQueued"),
        ("modules: ['absent.py']", "BOOT_FAILED", "absent.py (HTTP 404)"),
        ("modules: { tasks: 'index.html' }", "BOOT_FAILED", "is an HTML page"),
        ("modules: ['broken.py']", "BOOT_FAILED", 'broken.py", line 2'),
    ],
    ids=["none", "name", "twice", "stdlib", "limit", "missing", "html", "import"],
)
def test_a_pool_that_cannot_start_reports_the_cause(
    run: Run, options: str, expected: str, message_part: str
) -> None:
    error = run(f"return getOutcome(createPool({{ {options} }}))")
    assert error.get("code", error["name"]) == expected
    assert message_part in error["message"]
