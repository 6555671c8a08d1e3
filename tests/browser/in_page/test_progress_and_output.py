"""Progress, printed text, warnings and logging."""

import asyncio
import contextlib
import io
import itertools
import logging
import os
import re
import sys
import time
import warnings

import js

import offmain
from support import cases, expect_logged, raises, wait_until

pool = offmain.Pool(workers=1)


async def capture_output(function):
    pieces = []
    await pool.options(on_output=lambda *piece: pieces.append(piece)).run(function)
    return pieces


def join_output(pieces, stream):
    return "".join(text for piece_stream, text in pieces if piece_stream == stream)


@cases(False, True)
async def test_progress_is_throttled_and_the_last_report_precedes_the_result(fails):
    def count():
        for done in range(1, 50_001):
            offmain.progress(done, 50_000, "counting")
        if fails:
            raise KeyError

    reports = []
    future = pool.options(on_progress=reports.append).submit(count)
    with contextlib.suppress(KeyError):
        await future
    assert reports == sorted(set(reports))
    assert reports[-1] == future.progress == (50_000, 50_000, "counting")
    assert len(reports) <= 20 * future.metric.worker_duration + 3


async def test_progress_and_output_arrive_while_the_task_is_busy():
    def report_then_spin():
        for done in (1, 2):
            offmain.progress(done)
            print(done, end="")
        while True:
            pass

    pieces = []
    future = pool.options(on_output=lambda *piece: pieces.append(piece)).submit(report_then_spin)
    await wait_until(lambda: future.progress == (2, None, None) and join_output(pieces, "stdout") == "12")
    future.cancel()


async def test_a_tick_does_not_split_a_line_that_is_printed_within_50_ms():
    class SlowValue:
        def __str__(self):
            end_time = time.monotonic() + 0.03
            while time.monotonic() < end_time:
                pass
            return "end"

    def print_lines():
        """Return the lines that were printed in time. A busy machine delays others."""
        lines, line_numbers = [], itertools.count()
        while len(lines) < 10:
            label, start_time = f"line {next(line_numbers)}:", time.monotonic()
            print(label, SlowValue())
            if time.monotonic() - start_time < 0.05:
                lines.append(f"{label} end\n")
        return lines

    texts = []
    lines = await pool.options(on_output=lambda _, text: texts.append(text)).run(print_lines)
    assert [line for line in lines if not any(line in text for text in texts)] == []


async def test_progress_arrives_while_the_task_sleeps():
    def report_then_sleep():
        offmain.progress(1)
        offmain.progress(2)
        time.sleep(100)

    future = pool.submit(report_then_sleep)
    await wait_until(lambda: future.progress == (2, None, None))
    future.cancel()


async def test_print_warnings_and_logging():
    def write_to_all_streams():
        print("out é")
        sys.stdout.buffer.write("é".encode()[:1])
        sys.stdout.buffer.write("é".encode()[1:])
        print("err", file=sys.stderr)
        warnings.warn("careful", stacklevel=1)
        logging.getLogger("app").warning("logged")

    pieces = await capture_output(write_to_all_streams)
    assert join_output(pieces, "stdout") == "out é\né"
    errors = join_output(pieces, "stderr")
    assert errors.index("err") < errors.index("UserWarning: careful") < errors.index("logged")


async def test_output_goes_to_the_pages_streams_by_default():
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        await pool.run(lambda: print("out") or print("err", file=sys.stderr))
    assert (out.getvalue(), err.getvalue()) == ("out\n", "err\n")


async def test_output_of_batched_tasks_is_not_mixed():
    outputs = [[] for _ in range(200)]
    futures = [
        pool.options(on_output=lambda _, text, output=output: output.append(text)).submit(print, number)
        for number, output in enumerate(outputs)
    ]
    for future in futures:
        await future
    assert ["".join(output) for output in outputs] == [f"{number}\n" for number in range(200)]


async def test_maps_and_streams_report_output():
    pieces = []
    view = pool.options(on_output=lambda *piece: pieces.append(piece))
    await view.map(print, range(3))
    assert [item async for item in view.stream(lambda: (print(n) for n in (3, 4)))] == [None] * 2
    assert join_output(pieces, "stdout") == "0\n1\n2\n3\n4\n"


@cases((20_000, 70), (100_000, 0), (16, 2**20 - 4))
async def test_output_up_to_the_limit_is_complete(case):
    line_count, width = case

    def print_lines():
        for index in range(line_count):
            print(f"{index},{'x' * width}")

    expected = "".join(f"{index},{'x' * width}\n" for index in range(line_count))
    assert join_output(await capture_output(print_lines), "stdout") == expected


async def test_both_streams_keep_their_order():
    def alternate_streams():
        for index in range(3000):
            print("😀" * 20, index, file=sys.stderr if index % 2 else sys.stdout, flush=index % 7 == 0)

    pieces = await capture_output(alternate_streams)
    assert "".join(text for _, text in pieces) == "".join(f"{'😀' * 20} {index}\n" for index in range(3000))


async def test_output_beyond_the_limit_is_truncated_with_a_marker():
    def print_lines():
        for _ in range(20):
            print("x" * (2**20 - 1))
        print("last")

    text = join_output(await capture_output(print_lines), "stdout")
    assert text.startswith(("x" * (2**20 - 1) + "\n") * 16)
    assert text.endswith("last\n")
    marker = re.compile(r"\n\[offmain dropped ([\d,]+) characters of output]\n")
    dropped_count = sum(int(count.replace(",", "")) for count in marker.findall(text))
    assert dropped_count > 0
    assert len(marker.sub("", text)) + dropped_count == 20 * 2**20 + 5


async def test_flush_sends_a_partial_line_before_an_uninterruptible_call():
    def print_and_block():
        for index in range(100):
            print(index)
        print("Name? ", end="", flush=True)
        js.Function.new("for (;;);")()

    pieces = []
    async with offmain.Pool(workers=1, kill_after=0.1) as local_pool:
        future = local_pool.options(on_output=lambda *piece: pieces.append(piece)).submit(print_and_block)
        await wait_until(lambda: join_output(pieces, "stdout").endswith("99\nName? "))
        future.cancel()


async def test_output_before_a_crash_arrives():
    def print_and_crash():
        for index in range(100):
            print(index, end=",")
        os._exit(1)

    pieces = []
    with raises(offmain.WorkerLost):
        await pool.options(on_output=lambda *piece: pieces.append(piece)).run(print_and_crash)
    assert join_output(pieces, "stdout") == "".join(f"{index}," for index in range(100))


async def test_output_arrives_before_the_next_stream_item():
    def generate():
        for index in range(100):
            print(index, end=",")
            yield index

    pieces = []
    async for index in pool.options(on_output=lambda *piece: pieces.append(piece)).stream(generate):
        assert str(index) in join_output(pieces, "stdout").split(",")


def print_until_cancelled(*_):
    try:
        while True:
            print("in flight")
    finally:
        print("cleanup")


def yield_until_closed():
    try:
        while True:
            yield
    finally:
        print("cleanup")


@cases("submit", "dedupe", "map", "suspended stream")
async def test_output_in_flight_to_a_cancelled_task_is_discarded(mode):
    pieces = []
    view = pool.options(on_output=lambda *piece: pieces.append(piece))
    with contextlib.redirect_stdout(io.StringIO()) as page_stdout:
        if mode == "suspended stream":
            handle = view.stream(yield_until_closed)
            await anext(handle)
            await pool.run(int)
        else:
            if mode == "map":
                handle = asyncio.ensure_future(view.map(print_until_cancelled, [0]))
            else:
                handle = view.options(dedupe="key" if mode == "dedupe" else None).submit(
                    print_until_cancelled
                )
            await wait_until(lambda: pieces)
        handle.cancel()
        await wait_until(page_stdout.getvalue)
    assert page_stdout.getvalue() == "cleanup\n"
    assert "cleanup" not in join_output(pieces, "stdout")


async def test_a_cancelled_task_cannot_flood_the_page():
    def print_during_cleanup():
        try:
            print("started")
            time.sleep(100)
        finally:
            print("cleanup")
            print("x\n" * 500_000)

    with contextlib.redirect_stdout(io.StringIO()) as page_stdout:
        future = pool.submit(print_during_cleanup)
        await wait_until(page_stdout.getvalue)
        future.cancel()
        await future.stopped()
    text = page_stdout.getvalue()
    assert text.startswith("started\ncleanup\nx\n")
    assert text.endswith("[offmain dropped the remaining output of a cancelled task]\n")
    assert len(text) < 20_000


async def test_timers_run_while_the_page_handles_a_backlog_of_output():
    events = []

    def handle_slowly(_stream, _text):
        events.append("output")
        if len(events) == 1:
            asyncio.get_event_loop().call_later(0.001, events.append, "timer")
        deadline = time.monotonic() + 0.01
        while time.monotonic() < deadline:
            pass

    await pool.options(on_output=handle_slowly).run(lambda: print("x" * 500_000))
    assert "output" in events[events.index("timer") :]


async def test_failing_callback_is_logged_and_does_not_fail_the_task():
    with expect_logged() as logged:
        assert await pool.options(on_progress=lambda _: 1 / 0).run(lambda: offmain.progress(1) or 5) == 5
    assert "ZeroDivisionError" in logged[0]


async def test_progress_takes_only_numbers():
    with raises(TypeError):
        await pool.run(offmain.progress, None)


async def test_an_exception_that_javascript_catches_has_its_message_and_prints_nothing():
    def fail():
        raise LookupError("no such row")

    def task():
        catch = js.Function.new("f", "try { f(); } catch (error) { return error.message; }")
        print(catch(fail).strip().rpartition("\n")[2])

    pieces = await capture_output(task)
    assert (join_output(pieces, "stdout"), join_output(pieces, "stderr")) == (
        "LookupError: no such row\n",
        "",
    )


@cases(
    (logging.Formatter("{asctime} {levelname}: {message}", "today", style="{"), "today INFO: hello\n"),
    (logging.Formatter("%(app)s: %(message)s", defaults={"app": "shop"}), "shop: hello\n"),
    (logging.Formatter("%(added_by_a_filter)s %(message)s"), "INFO:root:hello\n"),
)
async def test_workers_use_the_pages_logging_configuration(case):
    formatter, expected = case
    root, handler, pieces = logging.getLogger(), logging.NullHandler(), []
    handler.setFormatter(formatter)
    handlers, level = root.handlers, root.level
    root.handlers, root.level = [handler], logging.INFO
    try:
        async with offmain.Pool(workers=1, on_output=lambda *piece: pieces.append(piece)) as local_pool:
            await local_pool.run(logging.info, "hello")
    finally:
        root.handlers, root.level = handlers, level
    assert join_output(pieces, "stderr") == expected


async def test_a_script_may_reconfigure_its_output_and_call_the_exception_hook():
    def script():
        sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
        print("é")
        sys.excepthook(LookupError, LookupError("shown"), None)

    pieces = await capture_output(script)
    assert (join_output(pieces, "stdout"), join_output(pieces, "stderr")) == ("é\n", "LookupError: shown\n")
