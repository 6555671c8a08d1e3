"""Foreign, stale and out-of-order messages settle no task. An unreadable message fails its tasks."""

import asyncio
import marshal
import time

import js
import pyodide_js
from pyodide.ffi import create_once_callable, to_js
from pyodide.http import open_url

import offmain
from cancellation_helpers import (
    cancel_and_wait,
    create_pool_getter,
    get_only_connection,
    pop_events,
    record_event,
    wait_forever,
    wait_until_started,
)
from offmain._protocol import envelope, messages
from support import cases, raises, wait_until, with_timeout

get_pool = create_pool_getter()


def send_control_message(*word: object) -> None:
    envelope.send(get_only_connection(get_pool()).sender._post_control, word)


def get_next_assignment_id(future: offmain.Future) -> int:
    return future._task.assignment_id + 1


async def post_and_wait(message: object) -> None:
    js.postMessage(to_js(message))
    await wait_forever()


def create_response(ticket: int, **changes: object) -> dict[str, object]:
    body = marshal.dumps([(ticket, messages.RAISED, 0.0, None)]).decode("latin-1")
    generation = get_only_connection(get_pool())._worker.generation
    message = {"protocol": "worker-task-v1", "direction": "response", "generation": generation, "body": body}
    return message | changes


@cases(
    ({"protocol": "worker-task-v0"}, "message_errors"),
    ({"direction": "request"}, "message_errors"),
    ({"body": 7}, "message_errors"),
    ({"sequence": 0}, "message_errors"),
    ({"generation": 0}, "stale_responses"),
)
async def test_invalid_envelope_settles_no_task(case: tuple) -> None:
    changes, counter = case
    await (last := get_pool().submit(abs, 0))
    before = getattr(get_pool().stats(), counter)
    future = await wait_until_started(
        get_pool().submit(post_and_wait, create_response(get_next_assignment_id(last), **changes))
    )
    await wait_until(lambda: getattr(get_pool().stats(), counter) == before + 1)
    assert await cancel_and_wait(future) == "stopped"
    assert await get_pool().run(pop_events) == ["cleaned up"]


@cases("hello", None, [1, 2])
async def test_a_task_that_posts_messages_of_its_own_still_returns(message: object) -> None:
    def post() -> str:
        js.postMessage(to_js(message))
        return "returned"

    before = get_pool().stats().message_errors
    assert await get_pool().run(post) == "returned"
    assert get_pool().stats().message_errors == before + 1


@cases(("dance",), 7)
async def test_a_worker_counts_a_malformed_control_message_and_continues(body: object) -> None:
    await get_pool().ready()
    before = get_pool().stats()
    envelope.send(get_only_connection(get_pool()).sender._post_control, body)
    await wait_until(lambda: get_pool().stats().message_errors == before.message_errors + 1)
    assert (await get_pool().run(abs, -1), get_pool().stats().restarts) == (1, before.restarts)


@cases("", "not marshal data", marshal.dumps((None, None, [(1,)], False)).decode("latin-1"))
async def test_an_undecodable_request_fails_its_task(body: str) -> None:
    await get_pool().run(abs, 0)
    before = get_pool().stats().message_errors
    sender = get_only_connection(get_pool()).sender
    post = sender._post_request
    sender._post_request = lambda *_: post(body)
    with raises(offmain.WorkerLost, "could not be read"):
        await get_pool().run(abs, -1)
    assert (await get_pool().run(abs, -2), get_pool().stats().message_errors) == (2, before + 1)


@cases(b"not marshal data", marshal.dumps([(1,)]))
async def test_an_undecodable_response_fails_its_task(body: bytes) -> None:
    def corrupt_next_response() -> None:
        from offmain._worker.task_context import get_active_task

        outbox = get_active_task().services.outbox
        post = outbox._post_response
        outbox._post_response = lambda *_: post(body.decode("latin-1"))

    before = get_pool().stats().message_errors
    with raises(offmain.WorkerLost, "could not be read"):
        await get_pool().run(corrupt_next_response)
    assert (await get_pool().run(abs, -2), get_pool().stats().message_errors) == (2, before + 1)


async def test_cancel_that_arrives_before_its_request_takes_effect() -> None:
    await (last := get_pool().submit(abs, 0))
    before = get_pool().stats().message_errors
    send_control_message("cancel", get_next_assignment_id(last), "early")
    send_control_message("answer when you have read that")
    await wait_until(lambda: get_pool().stats().message_errors > before)
    future = get_pool().submit(record_event, "ran")
    future.cancel()
    assert (await future.stopped(), await get_pool().run(pop_events)) == ("not-started", [])


async def test_second_cancel_does_not_interrupt_cleanup() -> None:
    async def clean_up_slowly() -> None:
        try:
            await wait_forever()
        finally:
            await asyncio.sleep(0.1)
            record_event("to the end")

    future = await wait_until_started(get_pool().submit(clean_up_slowly))
    assert (future.cancel(), future.cancel()) == (True, False)
    await asyncio.sleep(0.03)
    send_control_message("cancel", future._task.assignment_id, "again")
    assert await future.stopped() == "stopped"
    assert await get_pool().run(pop_events) == ["cleaned up", "to the end"]


async def test_a_cancel_after_the_result_does_nothing() -> None:
    await (done := get_pool().submit(abs, -1))
    next_future = get_pool().submit(asyncio.sleep, 0.05, "completed")
    assert not done.cancel()
    send_control_message("cancel", done._task.assignment_id, "late")
    assert (done.result(), await next_future, next_future.metric.attempts) == (1, "completed", 1)


async def test_a_cancel_for_an_old_generation_does_nothing() -> None:
    async def receive_old_cancel(message: object) -> str:
        js.dispatchEvent(js.MessageEvent.new("message", data=to_js(message)))
        return await asyncio.sleep(0.05, "completed")

    await (last := get_pool().submit(abs, 0))
    before = get_pool().stats().message_errors
    body = marshal.dumps(("cancel", get_next_assignment_id(last), "old")).decode("latin-1")
    message = create_response(0, direction="control", generation=0, body=body)
    assert await get_pool().run(receive_old_cancel, message) == "completed"
    assert get_pool().stats().message_errors == before + 1


async def test_a_message_that_the_worker_cannot_read_fails_its_generation() -> None:
    async def dispatch_message_error() -> None:
        js.dispatchEvent(js.MessageEvent.new("messageerror"))
        await asyncio.Event().wait()

    failing, queued = get_pool().submit(dispatch_message_error), get_pool().submit(abs, -1)
    with raises(offmain.WorkerLost, "could not be read"):
        await failing
    assert await queued == 1


@with_timeout(20)
async def test_a_message_that_the_page_cannot_read_fails_its_generation() -> None:
    original, workers = js.Worker, js.Array.new()
    js.Worker = js.Function.new(
        "Worker", "list", "return class extends Worker { constructor(...a) { super(...a); list.push(this) } }"
    )(original, workers)
    try:
        async with offmain.Pool(workers=1) as local_pool:
            failing, queued = (
                await wait_until_started(local_pool.submit(wait_forever)),
                local_pool.submit(abs, -1),
            )
            workers[0].dispatchEvent(js.MessageEvent.new("messageerror"))
            with raises(offmain.WorkerLost, "could not be read"):
                await failing
            assert (await queued, local_pool.stats().message_errors) == (1, 1)
    finally:
        js.Worker = original


@cases("a task", "a listener", "a read")
async def test_messages_wait_while_the_page_is_in_a_synchronous_request(caller: str) -> None:
    def work() -> str:
        for step in range(5):
            offmain.progress(step)
            time.sleep(0.06)
        return "done"

    await get_pool().run(abs, 0)
    seen, url = [], f"{js.location.origin}/slow=*.html/seconds=0.6/blank.html"
    future = get_pool().options(on_progress=seen.append).submit(work)
    if caller == "a task":
        open_url(url)
    elif caller == "a listener":
        js.Array.of(url).map(create_once_callable(lambda url, *_: open_url(url).close()))
    else:  # As `input` does, this releases the GIL.
        source = "const request = new XMLHttpRequest(); request.open('GET', url, false); request.send();"
        pyodide_js.setStdin(stdin=js.Function.new("url", f"{source} return 'line'").bind(None, url))
        assert input() == "line"
        pyodide_js.setStdin()
    assert seen == []
    assert (await future, seen[-1].done) == ("done", 4)


async def test_result_that_cannot_be_posted_fails_its_task() -> None:
    async def return_detached_buffer() -> list[object]:
        await asyncio.sleep(0)
        buffer = js.ArrayBuffer.new(8)

        class Detaches:
            def __reduce__(self) -> tuple:
                buffer.transfer()
                return int, ()

        return [offmain.transfer(buffer), Detaches()]

    with raises((offmain.WorkerLost, offmain.SerializationError)):
        await get_pool().run(return_detached_buffer)
    assert await get_pool().run(abs, -1) == 1
