"""The JavaScript API's sources, handles and life cycle, beyond the scenarios that it shares with Python."""

import pytest

from harness.page import Page
from harness.polling import wait_for
from harness.sites import make_html

TASKS = """
import asyncio, itertools, time
from os.path import join

import offmain

events = []

def pop_events():
    return [events.pop(0) for _ in [*events]]

def echo(value): return value
def get_length(value): return len(value)
def format_call(*args, **kwargs): return f"{args} {kwargs}"
def get_limit(limit=10): return limit
def call_with_keywords(function): return function(b"a", 2**60, flag=True)

def count_up():
    try:
        yield from itertools.count()
    finally:
        events.append("closed")

def yield_each(values):
    yield from values

async def wait_forever():
    await asyncio.Event().wait()
    yield

def spin(ignores_cancellation):
    while True:
        try:
            print("started")
            while True:
                pass
        except BaseException:
            print("cleanup")
            if not ignores_cancellation:
                raise

class Index:
    size = 3

    def __init__(self, separator=" "):
        self._words, self._separator = [], separator[0]

    @property
    def unreadable(self): raise AssertionError
    def _private(self): pass

    def add(self, text):
        self._words += text.split(self._separator)
        return len(self._words)

    def find(self, prefix, *, limit=None):
        yield from itertools.islice((word for word in self._words if word.startswith(prefix)), limit)
"""
PACKAGE = {
    "doctool/__init__.py": "from .text import shout\n__all__ = ['shout']",
    "doctool/text.py": "def shout(text): return text.upper()",
    "doctool/api.py": (
        "from pathlib import Path\nfrom .text import shout\n"
        "def read(path): return shout(Path(path).read_text())"
    ),
}
MAIN = """
import { createPool, kwargs, OffmainError } from "./offmain/offmain.js";

globalThis.liveWorkers = new Set();
globalThis.Worker = class extends Worker {
  constructor(...args) {
    super(...args);
    liveWorkers.add(this);
  }
  terminate() {
    liveWorkers.delete(this);
    super.terminate();
  }
};
const [loadStages, metrics] = [[], []];
const sourceUrls = PACKAGE_PATHS.map((path) => [path, `python/${path}`]);
const pool = await createPool({
  modules: ["tasks.py"],
  imports: ["doctool", "doctool.api", "colorsys"],
  files: { ...Object.fromEntries(sourceUrls), "data/a.txt": "a.txt", "data/b.txt": new Blob(["blob"]) },
  workers: 1,
  onLoadProgress: (progress) => loadStages.push(progress),
  onMetric: (metric) => metrics.push(metric),
});
const getOutcome = (start) => Promise.try(start).then(
  (value) => ({ resolved: value }),
  (error) => ({ ...error, name: error.name, message: error.message }),
);
Object.assign(globalThis, { createPool, kwargs, OffmainError, getOutcome, loadStages, metrics });
Object.assign(globalThis, { tasks: pool.modules.tasks, pool });
""".replace("PACKAGE_PATHS", repr([*PACKAGE]))


@pytest.fixture(scope="module")
def site(server):
    sources = {f"python/{path}": source for path, source in PACKAGE.items()}
    return server.publish(
        sources | {"index.html": make_html(), "main.js": MAIN, "tasks.py": TASKS, "a.txt": "url"}
    )


@pytest.fixture
def tab(browser_tab: Page, site: str):
    """A page with a pool, which the tests share."""
    if browser_tab.run("return globalThis.pool && location.pathname") != site:
        browser_tab.goto(site)
        browser_tab.wait_for("Boolean(globalThis.pool) || probe.errors.length", 90)
    yield browser_tab
    assert browser_tab.errors == []


def test_packages_data_files_and_installed_modules_are_callable(tab):
    assert tab.run("""
        const { doctool, colorsys } = pool.modules;
        const calls = [doctool.api.read("data/a.txt"), doctool.api.read("data/b.txt"), doctool.shout("all")];
        return Promise.all([...calls, colorsys.rgb_to_hsv(1, 0, 0)]);
    """) == ["URL", "BLOB", "ALL", [0, 1, 1]]


def test_imported_and_unlisted_names_are_not_callable(tab):
    kinds = ["doctool.api.shout", "doctool.api.Path", "doctool.text.shout", "tasks.join", "tasks.Index.add"]
    outcomes = tab.run(f"return Promise.all({kinds}.map((kind) => getOutcome(() => pool.run({{ kind }}))))")
    assert [outcome["code"] for outcome in outcomes] == ["UNKNOWN_TASK_KIND"] * len(kinds)
    assert tab.run("return Object.keys(pool.modules.doctool.api)") == ["read"]


def test_load_progress_reports_each_stage_in_order(tab):
    reports = tab.run("return loadStages")
    stages = [*dict.fromkeys(report["stage"] for report in reports)]
    assert stages[0] == "runtime"
    assert stages[-2:] == ["modules", "ready"]
    byte_counts = [report["loadedBytes"] for report in reports]
    assert byte_counts == sorted(byte_counts)
    assert byte_counts[-1] > 5_000_000


def test_on_metric_reports_the_callers_tasks(tab):
    tab.run("await pool.lane('measured').modules.tasks.echo(1)")
    metric = tab.wait_for("metrics.find(({ lane }) => lane === 'measured')")
    assert (metric["kind"], metric["status"], metric["attempts"]) == ("tasks.echo", "completed", 1)
    assert metric["endToEndMs"] >= metric["workerDurationMs"] - 2 >= -2
    assert tab.run("return metrics.filter(({ kind }) => kind.includes('list_callable'))") == []


def test_omitted_arguments_keep_their_defaults(tab):
    assert tab.run("""
        return Promise.all([
          pool.run({ kind: "tasks.get_limit" }),
          pool.run({ kind: "tasks.echo" }),
          tasks.get_limit(kwargs({ limit: undefined })),
          tasks.format_call({ args: [1], kwargs: {} }, kwargs({ rows: [1n] })),
        ]);
    """) == [10, None, 10, "({'args': [1], 'kwargs': {}},) {'rows': [1]}"]


def test_a_callback_converts_values_both_ways(tab):
    assert tab.run("""
        const callback = (bytes, big, keywords) => new Set([bytes[0], typeof big, JSON.stringify(keywords)]);
        return [...(await tasks.call_with_keywords(callback))].sort();
    """) == [97, "bigint", '{"flag":true}']
    error = tab.run(
        "return getOutcome(() => tasks.call_with_keywords(() => { throw new RangeError('no'); }))"
    )
    assert (error["code"], "RangeError: no" in error["message"]) == ("TASK_FAILED", True)


def test_a_callback_returns_bytes_and_large_text(tab):
    assert tab.run("""
        const [bytes, text] = await tasks.call_with_keywords(() => [Int16Array.of(-1), "é".repeat(50_000)]);
        return [bytes.constructor.name, ...bytes, text === "é".repeat(50_000)];
    """) == ["Int16Array", -1, True]


def test_a_pending_callback_does_not_send_other_calls_to_a_second_interpreter(tab):
    assert tab.run("""
        const [started, finished] = [Promise.withResolvers(), Promise.withResolvers()];
        const waiting = tasks.call_with_keywords(() => (started.resolve(), finished.promise));
        await started.promise;
        const unrelated = tasks.echo(1);
        const { workers } = pool.stats();
        await new Promise((resolve) => setTimeout(resolve, 100));
        const queued = pool.stats().queued;
        finished.resolve();
        return [workers.booting, queued, await waiting, await unrelated];
    """) == [0, 1, None, 1]


def test_callbacks_that_block_every_worker_can_submit_after_an_await(tab):
    assert tab.run("""
        const other = await createPool({ modules: ["tasks.py"], workers: 2 });
        const { call_with_keywords, echo } = other.modules.tasks;
        const allBlocked = Promise.withResolvers();
        let blockedCount = 0;
        async function callback() {
          if (++blockedCount === 2) allBlocked.resolve();
          await allBlocked.promise;
          return echo(1);
        }
        const calls = [call_with_keywords(callback), call_with_keywords(callback)];
        return Promise.all(calls).finally(() => other.close());
    """) == [1, 1]


def test_a_callback_in_a_default_pool_on_one_core_can_submit_after_an_await(tab):
    assert tab.run("""
        Object.defineProperty(navigator, "hardwareConcurrency", { value: 1, configurable: true });
        const other = await createPool({ modules: ["tasks.py"] });
        delete navigator.hardwareConcurrency;
        const { call_with_keywords, echo } = other.modules.tasks;
        const callback = () => new Promise((resolve) => setTimeout(resolve)).then(() => echo(1));
        return [await call_with_keywords(callback).finally(() => other.close())];
    """) == [1]


def test_a_console_reports_tracebacks_and_interrupts(tab):
    failure, interruption, output = tab.run("""
        const [controller, texts] = [new AbortController(), []];
        const python = await pool.console({ onOutput: (_, text) => (texts.push(text), controller.abort()) });
        const failure = await getOutcome(() => python.run("1 / 0", { filename: "main.py" }));
        const source = "try:\\n  print('started')\\n  while True: pass\\nfinally: print('cleanup')";
        const interruption = await getOutcome(() => python.run(source, { signal: controller.signal }));
        await python.close();
        return [failure, interruption, texts.join("")];
    """)
    assert failure["traceback"].startswith('Traceback (most recent call last):\n  File "main.py", line 1')
    assert (failure["code"], failure["message"]) == ("TASK_FAILED", "ZeroDivisionError: division by zero")
    assert (interruption["code"], interruption["killed"]) == ("ABORTED", False)
    assert output.startswith("started\ncleanup\n")


def test_large_text_is_unchanged_by_a_round_trip(tab):
    assert tab.run("""
        const text = "\\ufeffé😀\\n\\"".repeat(20_000);
        const rows = Array.from({ length: 5000 }, (_, id) => ({ id, name: `é ${id}` }));
        const values = [text, `${text}\\ud800`, { text, size: 1.5 }, rows];
        const results = [await Promise.all(values.map((value) => tasks.echo(value)))];
        results.push(await pool.map({ kind: "tasks.echo", items: values, retries: 1 }));
        results.push(await Array.fromAsync(tasks.yield_each(values)), await pool.share(values).get());
        const isEqual = results.map((result) => JSON.stringify(result) === JSON.stringify(values));
        return [isEqual, await tasks.get_length(text)];
    """) == [[True] * 4, 100_000]


def test_calls_in_one_burst_each_get_their_own_shared_values(tab):
    assert tab.run("""
        const [one, list] = [pool.share(1), pool.share([2])];
        const values = [one, one, list, 3, [list, one], [one, list], [one, list], { one }];
        const calls = values.map((value) => tasks.echo(value));
        one.release();
        calls.push(tasks.echo(list), tasks.echo(one).catch(({ code }) => code));
        list.release();
        return Promise.all(calls);
    """) == [1, 1, [2], 3, [[2], 1], [1, [2]], [1, [2]], {"one": 1}, [2], "SERIALIZATION_FAILED"]


def test_deduplicated_calls_with_different_shared_values_run_separately(tab):
    assert tab.run("""
        const { echo } = pool.options({ dedupeKey: true }).modules.tasks;
        return Promise.all([1, 2].map((value) => echo(pool.share(value))));
    """) == [1, 2]


def test_large_text_counts_against_the_byte_limit(tab):
    assert tab.run("""
        const other = await createPool({ modules: ["tasks.py"], workers: 1, maxQueuedBytes: 100_000 });
        const values = ["a".repeat(90_000), "a".repeat(110_000), Array(60_000).fill(1)];
        const { get_length } = other.modules.tasks;
        const outcomes = values.map((value) => get_length(value).catch(({ code }) => code));
        return Promise.all(outcomes).finally(() => other.close());
    """) == [90_000, "PAYLOAD_TOO_LARGE", "PAYLOAD_TOO_LARGE"]


def test_map_items_and_results_may_have_attachments(tab):
    assert tab.run("""
        const items = [1, Uint8Array.of(2), Symbol(), { "\\0offmain": ["int", "f"] }, 2n ** 60n];
        const results = await pool.map({ kind: "tasks.echo", items, returnExceptions: true });
        const [number, bytes, error, object, big] = results;
        return [number, [...bytes], error instanceof OffmainError && error.code, object, String(big)];
    """) == [1, [2], "SERIALIZATION_FAILED", {"\0offmain": ["int", "f"]}, str(2**60)]


def test_a_map_rethrows_its_iterators_error_and_closes_it_on_break(tab):
    assert tab.run("""
        const events = [];
        function* generate(limit) {
          try {
            for (let value = 0; value < limit; value++) yield value;
            throw "input failed";
          } finally {
            events.push("input closed");
          }
        }
        for await (const _ of pool.map({ kind: "tasks.echo", items: generate(Infinity) })) break;
        const afterBreak = events.splice(0);
        try {
          for await (const value of pool.map({ kind: "tasks.echo", items: generate(2) })) events.push(value);
        } catch (error) {
          return [afterBreak, events.filter(Number.isInteger), error];
        }
    """) == [["input closed"], [0, 1], "input failed"]


def test_break_closes_the_generator(tab):
    assert tab.run("""
        await tasks.pop_events();
        const stream = pool.options({ confirmCancel: true }).modules.tasks.count_up();
        for await (const value of stream) if (value) break;
        return [await tasks.pop_events(), pool.stats().running];
    """) == [["closed"], 0]


def test_return_ends_a_pending_read_and_reads_keep_their_order(tab):
    assert tab.run("""
        const [endless, finite] = [tasks.wait_forever(), tasks.yield_each(["a", "b"])];
        const pending = endless.next();
        await endless.return();
        const steps = await Promise.all([pending, finite.next(), finite.next(), finite.next()]);
        return steps.map(({ done, value }) => (done ? "done" : value));
    """) == ["done", "a", "b", "done"]


def test_an_aborted_stream_yields_nothing_more(tab):
    assert tab.run("""
        const controller = new AbortController();
        const stream = pool.stream({ kind: "tasks.yield_each", args: [[1, 2]], signal: controller.signal });
        await stream.next();
        controller.abort("why");
        return stream.next().catch(({ name, code, cause }) => [name, code, cause]);
    """) == ["AbortError", "ABORTED", "why"]


@pytest.mark.parametrize(("ignores_cancellation", "kill_after_ms"), [(False, "null"), (True, 300)])
def test_confirm_cancel_reports_cleanup_output_and_a_kill(tab, ignores_cancellation, kill_after_ms):
    error, output = tab.run(f"""
        const [controller, texts] = [new AbortController(), []];
        const onOutput = (_, text) => (texts.push(text), controller.abort());
        const options = {{ signal: controller.signal, confirmCancel: true, onOutput }};
        options.killAfterMs = {kill_after_ms};
        const spinning = () => pool.options(options).modules.tasks.spin({int(ignores_cancellation)});
        return [await getOutcome(spinning), texts.join("")];
    """)
    assert (error["code"], error["killed"]) == ("ABORTED", ignores_cancellation)
    assert output.startswith("started\ncleanup\n")


def test_an_actor_has_only_public_methods_and_streams_generators(tab):
    names, words, closed_error, worker_counts = tab.run("""
        const before = liveWorkers.size;
        const index = await pool.actor({ kind: "tasks.Index" });
        await index.add("ada alan grace alice");
        const words = await Array.fromAsync(index.find("a", kwargs({ limit: 2 })));
        const counts = [liveWorkers.size - before];
        await index[Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose")]();
        const error = await getOutcome(() => index.find("a").next());
        return [Object.keys(index), words, error, [...counts, liveWorkers.size - before]];
    """)
    assert (names, words, worker_counts) == (["add", "find"], ["ada", "alan"], [1, 0])
    assert (closed_error["code"], "actor is closed" in closed_error["message"]) == ("POOL_CLOSED", True)


def test_a_failed_constructor_leaves_no_worker(tab):
    worker_count = tab.run("return liveWorkers.size")
    error = tab.run("return getOutcome(() => pool.actor({ kind: 'tasks.Index', args: [''] }))")
    assert (error["pythonType"], "separator[0]" in error["traceback"]) == ("IndexError", True)
    tab.wait_for(f"liveWorkers.size === {worker_count}")


def test_dropped_handles_are_freed(tab):
    if tab.engine != "chromium":
        pytest.skip("only Chromium lets a test run the garbage collector")
    worker_count = tab.run("""
        await tasks.pop_events();
        const count = liveWorkers.size;
        await pool.actor({ kind: "tasks.Index" });
        await pool.console();
        await createPool({ modules: ["tasks.py"], workers: 1 });
        await tasks.count_up().next();
        return count;
    """)

    def are_freed():
        tab.get_heap_bytes()
        return tab.run(f"return liveWorkers.size === {worker_count} && tasks.pop_events()") or None

    assert wait_for(are_freed, "the handles to be freed", 30) == ["closed"]


def test_aborting_create_pool_leaves_no_worker(tab):
    """React's StrictMode aborts at once. A user who navigates away may do so at any stage."""
    outcomes = tab.run("""
        globalThis.earlierWorkers = new Set(liveWorkers);
        const outcomes = [];
        const abortPoints = {
          atOnce: (abort) => abort(),
          whileBooting: (abort) => ({ stage }) => stage === "modules" && setTimeout(abort),
        };
        for (const arrangeAbort of Object.values(abortPoints)) {
          const controller = new AbortController();
          const options = { modules: ["tasks.py"], workers: 1, signal: controller.signal };
          let listener;
          const creating = createPool({ ...options, onLoadProgress: (progress) => listener?.(progress) });
          listener = arrangeAbort(() => controller.abort("why"));
          outcomes.push(await creating.catch(({ name, code, cause }) => [name, code, cause]));
        }
        const controller = new AbortController();
        const other = await createPool({ modules: ["tasks.py"], workers: 1, signal: controller.signal });
        const waiting = other.modules.tasks.wait_forever().next();
        controller.abort("why");
        outcomes.push(await waiting.catch(({ name, code, cause }) => [name, code, cause]));
        await other.close();
        return outcomes;
    """)
    assert outcomes == [["AbortError", "ABORTED", "why"]] * 3
    # In WebKit a starting worker ends once it has started, or after 3 s.
    tab.wait_for("liveWorkers.isSubsetOf(earlierWorkers)", 5 if tab.engine == "webkit" else 0)


def test_aborting_the_first_create_pool_ends_the_spare_worker(page: Page, server):
    script = (
        MAIN.partition("const [loadStages")[0]
        + """
        const controller = new AbortController();
        const creating = createPool({ modules: ["tasks.py"], signal: controller.signal });
        controller.abort();
        globalThis.code = await creating.catch(({ code }) => code);
    """
    )
    page.goto(server.publish({"index.html": make_html(), "main.js": script, "tasks.py": TASKS}))
    page.wait_for("Boolean(globalThis.offmainPage)", 90)
    page.wait_for("liveWorkers.size === 0", 5)  # An unused spare worker otherwise ends after 10 s.
    assert page.run("return code") == "ABORTED"


CREATE_POOL = "createPool({{ modules: ['tasks.py'], workers: 1, {} }})"
INVALID_CALLS = {
    "pool.run()": ("TypeError", "must be an object"),
    "pool.run({ kind: 'tasks.echo', args: 1 })": ("TypeError", "args must be an array"),
    "pool.run({ kind: 'tasks.echo', args: [1], payload: 1 })": ("TypeError", "not both"),
    "pool.run({ kind: 'tasks.echo', kwargs: [] })": ("TypeError", "kwargs must be a plain object"),
    "pool.run({ kind: 'tasks.echo', transfer: new ArrayBuffer(1) })": ("TypeError", "transfer must be"),
    "tasks.echo(kwargs({}), 1)": ("SERIALIZATION_FAILED", "must be the last argument"),
    "tasks.echo(1, 2)": ("TASK_FAILED", "takes 1 positional argument"),
    "pool.run({ kind: 'tasks.count_up' })": ("SERIALIZATION_FAILED", "pool.stream()"),
    "pool.options(1)": ("TypeError", "options must be an object"),
    "pool.options({ priorty: 1 }).modules.tasks.echo(1)": ("TypeError", "Did you mean 'priority'?"),
    "pool.stream({ kind: 'tasks.get_limit' }).next()": ("TASK_FAILED", "needs a generator"),
    "pool.stream({ kind: 'tasks.absent' }).next()": ("UNKNOWN_TASK_KIND", "tasks.absent"),
    "pool.stream({ kind: 'tasks.count_up', dedupeKey: 1 }).next()": ("RangeError", "use dedupeKey: null"),
    "pool.map({ kind: 'tasks.echo', items: 'ab' })": ("TypeError", "items must be"),
    "pool.map({ kind: 'tasks.echo', items: [1], chunkSize: 0 })": ("RangeError", "chunkSize"),
    "pool.map({ kind: 'tasks.echo', items: [1], spread: true })": ("SERIALIZATION_FAILED", "an array"),
    "pool.lane()": ("TypeError", "name must be a string"),
    "pool.lane('a', { maxRunning: 0 })": ("RangeError", "maxRunning"),
    "pool.coalesce({ kind: 'tasks.echo', windowMs: -1 })": ("RangeError", "windowMs"),
    "pool.share(Symbol())": ("SERIALIZATION_FAILED", "the shared value"),
    "((shared) => (shared.release(), shared.get()))(pool.share(1))": ("SERIALIZATION_FAILED", "released"),
    "pool.actor({ kind: 'tasks.Absent' })": ("UNKNOWN_TASK_KIND", "tasks.Index"),
    "pool.console({ files: { '../a': '' } })": ("RangeError", "inside the working directory"),
    "pool.ready(5)": ("RangeError", "at most 1"),
    "pool.close({ cancle: true })": ("TypeError", "Did you mean 'cancel'?"),
    CREATE_POOL.format("imports: 'doctool'"): ("TypeError", "imports must be"),
    CREATE_POOL.format("imports: ['a/b.py']"): ("RangeError", "must be a module name"),
    CREATE_POOL.format("files: ['a.txt']"): ("TypeError", "files must be an object"),
    CREATE_POOL.format("files: { '../a.txt': 'a.txt' }"): ("RangeError", "relative path"),
    CREATE_POOL.format("files: { 'json/__init__.py': 'a.txt' }"): ("RangeError", "would shadow"),
    CREATE_POOL.format("files: { 'data/b.txt': 'a.txt' }"): ("RangeError", "another open pool"),
    CREATE_POOL.format("files: { 'c.txt': 'index.html' }"): ("BOOT_FAILED", "is an HTML page"),
    CREATE_POOL.format("imports: ['absent']"): ("BOOT_FAILED", "No module named 'absent'"),
    CREATE_POOL.format("initializer: { kind: 'tasks.join' }"): (
        "BOOT_FAILED",
        "'tasks.join' is not a public",
    ),
}


@pytest.mark.parametrize("call", INVALID_CALLS)
def test_invalid_input_is_rejected_with_its_cause(tab, call):
    expected_type, message_part = INVALID_CALLS[call]
    error = tab.run(f"return getOutcome(() => {call})")
    assert error.get("code", error.get("name")) == expected_type, error
    assert message_part in error["message"]
