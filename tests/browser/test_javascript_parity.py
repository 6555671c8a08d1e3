"""Each scenario runs through the Python API and the JavaScript API, and both must give the expected value."""

import json
import textwrap
from typing import Any, NamedTuple

import pytest

from harness.page import Page
from harness.sites import make_html

TASKS = """
import asyncio, itertools, os
import offmain

GREETING = None

def set_greeting(text):
    global GREETING
    GREETING = text

def get_greeting(): return GREETING
def format_call(*args, **kwargs): return f"{args} {kwargs}"
def add(left, right): return left + right
def invert(value): return 1 / value
def total(values): return sum(values)
def append_to(values): values.append(1)
def build_range(length): return [*range(length)]
def crash(): os._exit(1)
def raise_busy(): raise offmain.TaskFailed("try later", code="BUSY")
def apply(function, value): return function(value)
async def apply_async(function, value): return await function.call_async(value)
def ask(prompt): return input(prompt)

def get_worker_id(ids=[]):
    ids += [] if ids else [os.urandom(8).hex()]
    return ids[0]

def get_random_text(): return os.urandom(8).hex()

async def sleep(seconds):
    await asyncio.sleep(seconds)
    return seconds

def report(count):
    print("reporting")
    offmain.progress(count, count, "rows")

def count_up():
    yield from itertools.count()

async def count_async(limit):
    for value in range(limit):
        await asyncio.sleep(0)
        yield value

def yield_inverses(values):
    for value in values:
        yield 1 / value

class Counter:
    def __init__(self, start, *, step=1):
        self.value, self.step = start, step

    def increment(self):
        self.value += self.step
        return self.value

    def count_down(self):
        yield from range(self.value, 0, -1)
"""
PYTHON_RUNNER = """
import asyncio, itertools, json
import js, offmain, tasks
from pyodide.code import eval_code_async
from pyodide.ffi import create_proxy

pool = offmain.Pool(workers=1, initializer=tasks.set_greeting, initargs=["hello"])

async def get_outcome(awaitable):
    try:
        return await awaitable
    except Exception as error:
        return name_error(error)

def name_error(error):
    return error.code if isinstance(error, offmain.Error) else type(error).__name__

async def run_scenario(source):
    return json.dumps(await eval_code_async(source, globals().copy()))

js.runPythonScenario = create_proxy(run_scenario)
"""
JAVASCRIPT_RUNNER = """
import { createPool, kwargs } from "./offmain/offmain.js";

const initializer = { kind: "tasks.set_greeting", args: ["hello"] };
const pool = await createPool({ modules: ["tasks.py"], workers: 1, initializer });
const nameError = (error) => (error.code === "TASK_FAILED" ? error.pythonType : error.code);
const getOutcome = (thenable) => thenable.then((value) => value, nameError);
Object.assign(globalThis, { kwargs, nameError, getOutcome, tasks: pool.modules.tasks, pool });
"""


class Scenario(NamedTuple):
    python: str
    javascript: str
    expected: Any


SCENARIOS = {
    "arguments": Scenario(
        "await pool.run(tasks.format_call, 1, 'a', limit=2)",
        "return pool.run({ kind: 'tasks.format_call', args: [1, 'a'], kwargs: { limit: 2 } })",
        "(1, 'a') {'limit': 2}",
    ),
    "no-arguments": Scenario(
        "await pool.run(tasks.format_call)", "return pool.run({ kind: 'tasks.format_call' })", "() {}"
    ),
    "initializer": Scenario("await pool.run(tasks.get_greeting)", "return tasks.get_greeting()", "hello"),
    "exceptions": Scenario(
        "[await get_outcome(pool.run(tasks.invert, 0)), await get_outcome(pool.run(tasks.raise_busy))]",
        "return [await getOutcome(tasks.invert(0)), await getOutcome(tasks.raise_busy())]",
        ["ZeroDivisionError", "BUSY"],
    ),
    "timeout": Scenario(
        "await get_outcome(pool.options(timeout=0.02).run(tasks.sleep, 60))",
        "return getOutcome(pool.options({ timeoutMs: 20 }).modules.tasks.sleep(60))",
        "DEADLINE_EXCEEDED",
    ),
    "priority": Scenario(
        """
        order, calls = [], [pool.submit(tasks.sleep, 0.05)]
        for priority in ("background", "normal", "user-blocking"):
            calls.append(pool.options(priority=priority).submit(tasks.sleep, 0))
            calls[-1].add_done_callback(lambda _, priority=priority: order.append(priority))
        await asyncio.gather(*calls)
        order
        """,
        """
        const order = [];
        await Promise.all([tasks.sleep(0.05), ...["background", "normal", "user-blocking"].map((priority) =>
          pool.options({ priority }).modules.tasks.sleep(0).then(() => order.push(priority)))]);
        return order;
        """,
        ["user-blocking", "normal", "background"],
    ),
    "one-interpreter": Scenario(
        """
        urgent = pool.options(priority="user-blocking")
        await pool.ready()
        len({await pool.run(tasks.get_worker_id), await urgent.run(tasks.get_worker_id)}), \
            sum(pool.stats().workers.values())
        """,
        """
        const urgent = pool.options({ priority: "user-blocking" }).modules.tasks;
        await pool.ready();
        const ids = new Set([await tasks.get_worker_id(), await urgent.get_worker_id()]);
        return [ids.size, Object.values(pool.stats().workers).reduce((sum, count) => sum + count)];
        """,
        [1, 1],
    ),
    "supersedes": Scenario(
        """
        view = pool.options(supersedes="key")
        calls = [view.submit(tasks.sleep, 60), view.submit(tasks.add, 1, 2)]
        outcomes = [await get_outcome(call) for call in calls]
        last = view.submit(tasks.sleep, 60)
        pool.supersede("key")
        [*outcomes, await get_outcome(last)]
        """,
        """
        const latest = pool.options({ supersedesKey: "key" }).modules.tasks;
        const outcomes = await Promise.all([latest.sleep(60), latest.add(1, 2)].map(getOutcome));
        const last = latest.sleep(60);
        pool.supersede("key");
        return [...outcomes, await getOutcome(last)];
        """,
        ["SUPERSEDED", 3, "SUPERSEDED"],
    ),
    "dedupe": Scenario(
        """
        view = pool.options(dedupe=True)
        calls = [view.submit(tasks.get_random_text), view.submit(tasks.get_random_text)]
        texts = await asyncio.gather(*calls)
        len({*texts}), await asyncio.gather(view.submit(tasks.add, 1, 1), view.submit(tasks.add, 2, 1))
        """,
        """
        const view = pool.options({ dedupeKey: true }).modules.tasks;
        const texts = await Promise.all([view.get_random_text(), view.get_random_text()]);
        return [new Set(texts).size, await Promise.all([view.add(1, 1), view.add(2, 1)])];
        """,
        [1, [2, 3]],
    ),
    "progress-and-output": Scenario(
        """
        reports, texts = [], []
        view = pool.options(on_progress=reports.append, on_output=lambda _, text: texts.append(text))
        await view.run(tasks.report, 3)
        reports, "".join(texts)
        """,
        """
        const [reports, texts] = [[], []];
        const onProgress = (report) => reports.push(Object.values(report));
        await pool.options({ onProgress, onOutput: (_, text) => texts.push(text) }).modules.tasks.report(3);
        return [reports, texts.join("")];
        """,
        [[[3, 3, "rows"]], "reporting\n"],
    ),
    "map": Scenario(
        "await pool.map(tasks.invert, [1, 2, 4]), await pool.map(tasks.invert, [])",
        """
        const map = (items) => pool.map({ kind: "tasks.invert", items });
        return [await map([1, 2, 4]), await map([])];
        """,
        [[1, 0.5, 0.25], []],
    ),
    "map-with-several-arguments": Scenario(
        "await pool.map(tasks.add, [1, 'a'], [2, 'b'])",
        "return pool.map({ kind: 'tasks.add', items: [[1, 2], ['a', 'b']], spread: true })",
        [3, "ab"],
    ),
    "map-failure": Scenario(
        """
        results = []
        async def read():
            async for result in pool.map(tasks.invert, [1, 2, 0, 4]):
                results.append(result)
        await get_outcome(read()), results
        """,
        """
        const results = [];
        async function read() {
          const map = pool.map({ kind: "tasks.invert", items: [1, 2, 0, 4] });
          for await (const result of map) results.push(result);
        }
        return [await getOutcome(read()), results];
        """,
        ["ZeroDivisionError", [1, 0.5]],
    ),
    "map-returning-exceptions": Scenario(
        """
        first, error, last = await pool.map(tasks.invert, [1, 0, 4], return_exceptions=True)
        first, name_error(error), last
        """,
        """
        const call = { kind: "tasks.invert", items: [1, 0, 4], returnExceptions: true };
        const [first, error, last] = await pool.map(call);
        return [first, nameError(error), last];
        """,
        [1, "ZeroDivisionError", 0.25],
    ),
    "map-of-an-infinite-iterator": Scenario(
        """
        async with pool.map(tasks.invert, itertools.count(1)) as results:
            first = [await anext(results), await anext(results)]
        first
        """,
        """
        function* countUp() { for (let value = 1; ; value++) yield value; }
        const [results, first] = [pool.map({ kind: "tasks.invert", items: countUp() }), []];
        for await (const result of results) if (first.push(result) === 2) break;
        return first;
        """,
        [1, 0.5],
    ),
    "map-of-a-stream": Scenario(
        "await pool.map(tasks.build_range, pool.stream(tasks.count_async, 3))",
        "return pool.map({ kind: 'tasks.build_range', items: tasks.count_async(3) })",
        [[], [0], [0, 1]],
    ),
    "stream": Scenario(
        """
        values = []
        async for value in pool.stream(tasks.count_up):
            if value == 100:
                break
            values.append(value)
        values
        """,
        """
        const values = [];
        for await (const value of pool.stream({ kind: "tasks.count_up" })) {
          if (value === 100) break;
          values.push(value);
        }
        return values;
        """,
        [*range(100)],
    ),
    "stream-failure": Scenario(
        """
        stream = pool.stream(tasks.yield_inverses, [2, 0])
        await anext(stream), await get_outcome(anext(stream)), await anext(stream, "end")
        """,
        """
        const stream = tasks.yield_inverses([2, 0]);
        const readValue = async () => (await stream.next()).value ?? "end";
        return [await readValue(), await getOutcome(readValue()), await readValue()];
        """,
        [0.5, "ZeroDivisionError", "end"],
    ),
    "superseded-stream-yields-no-stale-item": Scenario(
        """
        stream = pool.options(supersedes="key").stream(tasks.yield_inverses, [1, 2, 4])
        first = await anext(stream)
        pool.supersede("key")
        first, await get_outcome(anext(stream))
        """,
        """
        const stream = pool.stream({ kind: "tasks.yield_inverses", args: [[1, 2, 4]], supersedesKey: "key" });
        const first = await stream.next();
        pool.supersede("key");
        return [first.value, await getOutcome(stream.next())];
        """,
        [1, "SUPERSEDED"],
    ),
    "actor": Scenario(
        """
        counter = await pool.actor(tasks.Counter, 1, step=2)
        values = await asyncio.gather(counter.increment(), counter.increment())
        await counter.close()
        values, await get_outcome(counter.increment())
        """,
        """
        const counter = await pool.actor({ kind: "tasks.Counter", args: [1], kwargs: { step: 2 } });
        const values = await Promise.all([counter.increment(), counter.increment()]);
        await counter.close();
        return [values, await getOutcome(counter.increment())];
        """,
        [[3, 5], "POOL_CLOSED"],
    ),
    "shared-value": Scenario(
        """
        values = pool.share([1, 2])
        outcomes = [await get_outcome(pool.run(task, values)) for task in (tasks.append_to, tasks.total)]
        values.release()
        [*outcomes, await get_outcome(pool.run(tasks.total, values))]
        """,
        """
        const values = pool.share([1, 2]);
        const outcomes = [await getOutcome(tasks.append_to(values)), await tasks.total(values)];
        values.release();
        return [...outcomes, await getOutcome(tasks.total(values))];
        """,
        ["TypeError", 3, "SERIALIZATION_FAILED"],
    ),
    "shared-result": Scenario(
        """
        values = await pool.share_result(tasks.build_range, 4)
        await pool.map(tasks.total, [values, [5]]), await values.get()
        """,
        """
        const values = await pool.shareResult({ kind: "tasks.build_range", args: [4] });
        return [await pool.map({ kind: "tasks.total", items: [values, [5]] }), await values.get()];
        """,
        [[6, 5], [0, 1, 2, 3]],
    ),
    "lane": Scenario(
        """
        lane = pool.lane("feed", max_queued=1, overload="drop-oldest")
        calls = [pool.submit(tasks.sleep, 0.05), *(lane.submit(tasks.add, n, 1) for n in (1, 2))]
        [await get_outcome(call) for call in calls]
        """,
        """
        const feed = pool.lane("feed", { maxQueued: 1, overload: "drop-oldest" }).modules.tasks;
        return Promise.all([tasks.sleep(0.05), feed.add(1, 1), feed.add(2, 1)].map(getOutcome));
        """,
        [0.05, "DROPPED", 3],
    ),
    "coalescer": Scenario(
        """
        coalescer = pool.coalesce(tasks.total, window=0.01, max_items=2)
        await asyncio.gather(*map(coalescer.add, [1, 2, 4]))
        """,
        """
        const coalescer = pool.coalesce({ kind: "tasks.total", windowMs: 10, maxItems: 2 });
        return Promise.all([1, 2, 4].map((item) => coalescer.add(item)));
        """,
        [3, 3, 4],
    ),
    "callback": Scenario(
        """
        double = offmain.callback(lambda value: 2 * value)
        await pool.run(tasks.apply, double, 2), await pool.run(tasks.apply_async, double, 3)
        """,
        "return [await tasks.apply((value) => 2 * value, 2), await tasks.apply_async(async (n) => 2 * n, 3)]",
        [4, 6],
    ),
    "input": Scenario(
        """
        views = [pool.options(on_input=str.upper), pool.options(on_input=lambda _: None), pool]
        [await get_outcome(view.run(tasks.ask, "name")) for view in views]
        """,
        """
        const views = [(prompt) => prompt.toUpperCase(), () => null, undefined]
          .map((onInput) => pool.options({ onInput }));
        return Promise.all(views.map((view) => getOutcome(view.modules.tasks.ask("name"))));
        """,
        ["NAME", "EOFError", "EOFError"],
    ),
    "callback-that-submits": Scenario(
        """
        async def add_twice(value):
            return await pool.run(tasks.add, await pool.run(tasks.add, value, 1), 1)
        await pool.run(tasks.apply, offmain.callback(add_twice), 1)
        """,
        "return tasks.apply(async (value) => tasks.add(await tasks.add(value, 1), 1), 1)",
        3,
    ),
    "console": Scenario(
        """
        async with await pool.console(files={"data.txt": "a", "data.bin": b"b"}) as console:
            await console.options(on_input=str.upper).run("text = input('c') + open('data.txt').read()")
            outcomes = [await console.run("text + open('data.bin').read()")]
            outcomes.append(await get_outcome(console.run("int('a')")))
            outcomes.append(await get_outcome(console.options(run_timeout=0.05).run("while True: pass")))
            outcomes.append(await console.run("text"))
            await console.reset()
            outcomes.append(await get_outcome(console.run("text")))
        [*outcomes, await get_outcome(console.run("1"))]
        """,
        """
        const python = await pool.console({ files: { "data.txt": "a", "data.bin": Uint8Array.of(98) } });
        const interactive = python.options({ onInput: (prompt) => prompt.toUpperCase() });
        await interactive.run("text = input('c') + open('data.txt').read()");
        const outcomes = [await python.run("text + open('data.bin').read()")];
        outcomes.push(await getOutcome(python.run("int('a')")));
        outcomes.push(await getOutcome(python.run("while True: pass", { runTimeoutMs: 50 })));
        outcomes.push(await python.run("text"));
        await python.reset();
        outcomes.push(await getOutcome(python.run("text")));
        await python.close();
        return [...outcomes, await getOutcome(python.run("1"))];
        """,
        ["'Cab'", "ValueError", "DEADLINE_EXCEEDED", "'Ca'", "NameError", "POOL_CLOSED"],
    ),
    "lost-worker": Scenario(
        "await get_outcome(pool.run(tasks.crash)), await pool.run(tasks.get_greeting)",
        "return [await getOutcome(tasks.crash()), await tasks.get_greeting()]",
        ["WORKER_LOST", "hello"],
    ),
}


@pytest.fixture(scope="module")
def site(server):
    loader = (
        '<script type="module" src="offmain/offmain.js" data-main="app.py" data-files="tasks.py"></script>'
    )
    files = {"app.py": PYTHON_RUNNER, "main.js": JAVASCRIPT_RUNNER, "tasks.py": TASKS}
    return server.publish(files | {"index.html": make_html() + loader})


@pytest.mark.parametrize("name", SCENARIOS)
def test_both_apis_give_the_expected_value(browser_tab: Page, site: str, name: str) -> None:
    if browser_tab.run("return globalThis.pool && location.pathname") != site:
        browser_tab.goto(site)
        browser_tab.wait_for(
            "Boolean(globalThis.pool && globalThis.runPythonScenario) || probe.errors.length", 90
        )
    scenario = SCENARIOS[name]
    source = json.dumps(textwrap.dedent(scenario.python))
    results = {
        "python": browser_tab.run(f"return JSON.parse(await runPythonScenario({source}))"),
        "javascript": browser_tab.run(scenario.javascript),
    }
    assert results == dict.fromkeys(results, scenario.expected)
    assert browser_tab.errors == []
