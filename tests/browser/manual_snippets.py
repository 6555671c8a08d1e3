"""Runs in a page: executes each snippet of the manual with the names that it assumes, and checks it."""

import ast
import asyncio
import csv
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import js

import offmain
from support import wait_until

EXAMPLES: dict[str, list[str]] = {}
"""The Python snippets of each page, set by test_manual.py."""
MAIN = globals()
OBSERVE_SPANS = """
const observer = new PerformanceObserver((list) => spans.push(...list.getEntries()));
observer.observe({ type: "measure" });
return observer;
"""


@asynccontextmanager
async def open_snippets(page: str) -> AsyncIterator[Callable[..., Awaitable[SimpleNamespace]]]:
    """Yield a function that runs the next snippet of `page` in `__main__`. Assert that all were run."""
    remaining, before = [*EXAMPLES[page]], MAIN.copy()

    async def run_next(**names: object) -> SimpleNamespace:
        MAIN.update(names)
        code = compile(remaining.pop(0), page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        with redirect_stdout(StringIO()) as printed:
            if inspect.iscoroutine(running := eval(code, MAIN)):
                await running
        return SimpleNamespace(MAIN, printed=printed.getvalue())

    async with offmain.Pool(workers=2) as pool:
        MAIN.update(pool=pool, asyncio=asyncio, csv=csv, time=time)
        yield run_next
        await MAIN["pool"].close()  # An example may have made its own.
    assert remaining == []
    for name in MAIN.keys() - before.keys():
        del MAIN[name]


def create_file(text: str) -> object:
    return js.File.new(js.Array.of(text), "file.txt")


def filter_matching(rows: list[str], query: str) -> list[str]:
    return [row for row in rows if query in row]


async def check_readme() -> None:
    async with open_snippets("README.md") as run_example:
        result = await run_example(
            pi_digits=hex, filter_rows=filter_matching, rows=["ada", "alan"], query="la"
        )
        assert (result.digits, result.hits) == (hex(50_000), ["alan"])


async def check_policies() -> None:
    async with open_snippets("policies.md") as run_example:
        assert (await run_example()).report.metric.priority == "normal"
        assert (await run_example()).printed == "AB\n"
        assert (await run_example()).printed == "The timeout of 0.2 s expired while the task was running.\n"
        for _ in "dedupe", "coalescing", "lanes":
            await run_example()  # These snippets contain their own assertions.
        assert (await run_example()).fetchers.stats().outcomes["completed"] == 10
        await run_example()  # This snippet contains its own assertions.
        waits = (await run_example()).printed.split()
        assert [float(wait) >= 0 for wait in waits] == [True, True]


async def check_stopping() -> None:
    def solve(puzzle: str) -> None:
        while puzzle:
            pass

    def primes_between(low: int, high: int) -> int:
        return high - low  # Counts every number, to be quick.

    async with open_snippets("stopping.md") as run_example:
        assert (await run_example(solve=solve, puzzle="endless")).future.state == "cancelled"

        library = SimpleNamespace(index=set(), count=0)
        add_document = (await run_example(tokenize=str.split, LIBRARY=library)).add_document
        after = await MAIN["pool"].run(lambda: add_document("a b") or LIBRARY)  # noqa: F821
        assert after == SimpleNamespace(index={"a", "b"}, count=1)

        assert (await run_example(primes_between=primes_between)).found == 10**8 - 2


class Index:
    def __init__(self, language: str) -> None:
        self.documents = []

    def add(self, document: str) -> None:
        self.documents.append(document)

    def search(self, query: str) -> list[str]:
        return filter_matching(self.documents, query)


async def check_code_and_data() -> None:
    def read_model(path: str) -> SimpleNamespace:
        factor = int(Path(path).read_text())
        return SimpleNamespace(predict=lambda value: value * factor)

    def parse_csv(file: object) -> list[str]:
        return offmain.open(file).read().split()

    def search(table: list[str], words: list[str], query: str) -> list[str]:
        return filter_matching(table + words, query)

    async with open_snippets("code-and-data.md") as run_example:
        assert (await run_example()).first.result() == 20

        Path("model.bin").write_text("7")  # noqa: ASYNC240
        result = await run_example(read_model=read_model)
        assert (result.prediction, result.MODEL) == (21, None)

        files = SimpleNamespace(item=lambda _: create_file("\ufeffamount\r\n1.5\r\n2\r\n"))
        assert (await run_example(picker=SimpleNamespace(files=files))).spent == 3.5

        result = await run_example(
            word_list=["query2"], parse_csv=parse_csv, file=create_file("a query1"), search=search
        )
        assert result.hits == ["query1", "query2"]

        assert (await run_example()).hits == ["first document"]


async def check_maps_and_streams() -> None:
    async with open_snippets("maps-and-streams.md") as run_example:
        shown = []
        result = await run_example(documents=["a", "bc"], shrink=str.lower, pictures="XY", show=shown.append)
        assert (result.lengths, sorted(shown)) == ([1, 2], ["x", "y"])

        shown.clear()
        await run_example(file=create_file("fine\nan error\nfine\n"))
        assert shown == ["an error\n"]

        def csv_pieces(table: list[str]) -> Iterator[bytes]:
            yield from map(str.encode, table)

        link = js.document.createElement("a")
        await run_example(csv_pieces=csv_pieces, table=["a\n", "é\n"], link=link)
        assert await (await js.fetch(link.href)).text() == "a\né\n"

        result = await run_example(
            rows=["1", "2"], convert_row=int, bar=js.document.createElement("progress")
        )
        assert result.bar.value == 1

        assert "".join((await run_example(log=[], train=lambda: print("epoch 1"))).log) == "epoch 1\n"


async def check_page() -> None:
    async def render() -> None:
        for _ in range(3):
            await js.Promise.new(lambda resolve, _: js.requestAnimationFrame(resolve))

    async with open_snippets("page.md") as run_example:
        body, search = js.document.createElement("div"), MAIN["pool"].options(supersedes="search")
        await run_example(
            search=search,
            filter_rows=filter_matching,
            table=["ada", "alan"],
            query="la",
            body=body,
            build_row=str,
        )
        assert body.textContent == "alan"

        executed_steps = []
        await run_example(steps=[lambda: executed_steps.append(1), lambda: executed_steps.append(2)])
        assert executed_steps == [1, 2]

        assert float((await run_example(render=render)).printed) > 0

        await run_example()
        js.document.querySelector(".offmain-panel").remove()

        spans = js.Array.new()
        observer = js.Function.new("spans", OBSERVE_SPANS)(spans)
        await run_example(tokenize=str.split, documents=["a b"])
        assert (await wait_until(lambda: [*spans]))[0].name.endswith("split")
        observer.disconnect()


async def check_callbacks() -> None:
    js.document.title = "three short words"
    async with open_snippets("callbacks.md") as run_example:
        assert (await run_example()).printed == "3\n"
        assert (await run_example()).printed == "Hello, Ada\n"


async def check_playground() -> None:
    js.document.body.append(container := js.document.createElement("div"))
    [container.innerHTML] = EXAMPLES["playground.html"]
    async with open_snippets("playground.md") as run_example:
        page = await run_example()

        async def run_until_prompt() -> None:
            container.querySelector("#run").click()
            await wait_until(lambda: not page.answer.hidden)

        await run_until_prompt()
        page.answer.value = "<b>Ada"
        page.answer.dispatchEvent(js.KeyboardEvent.new("keydown", key="Enter"))
        await wait_until(lambda: page.output.textContent == "Name? <b>Ada\nHello, <b>Ada\n")
        await run_until_prompt()
        container.querySelector("#stop").click()
        await wait_until(lambda: page.output.textContent == "Name? Stopped\n" and page.answer.hidden)
        page.editor.value = "1 / 0"
        container.querySelector("#run").click()
        await wait_until(lambda: page.output.textContent.endswith("ZeroDivisionError: division by zero\n"))

        assert (await run_example()).printed == "9\n"
    container.remove()
