"""The task API during the cleanup that follows a cancellation."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import offmain
from cancellation_helpers import (
    cancel_and_wait,
    create_pool_getter,
    loop_forever,
    pop_events,
    record_event,
    wait_forever,
)
from support import cases, hide_page, show_page, wait_until

get_pool = create_pool_getter()


def save_progress() -> None:
    offmain.save_state("saved")
    record_event(offmain.saved_state())


def call_checkpoint() -> None:
    offmain.checkpoint()
    try:
        raise KeyError
    except KeyError:
        offmain.checkpoint()
    record_event("saved")


def use_shield() -> None:
    with offmain.shield():
        pass
    record_event("saved")


@cases(save_progress, call_checkpoint, use_shield)
async def test_finally_block_is_not_cancelled_again(clean_up: Callable[[], None]) -> None:
    def run_synchronously() -> None:
        try:
            loop_forever()
        finally:
            clean_up()

    async def run_asynchronously() -> None:
        try:
            await wait_forever()
        finally:
            await asyncio.sleep(0)
            clean_up()

    assert await cancel_and_wait(get_pool().submit(run_synchronously)) == "stopped"
    assert await cancel_and_wait(get_pool().submit(run_asynchronously)) == "stopped"
    assert await get_pool().run(pop_events) == ["saved", "cleaned up", "saved"]


async def test_save_state_raises_the_cancellation_once() -> None:
    def save_in_a_loop() -> None:
        try:
            offmain.progress(0)
            while True:
                offmain.save_state(0)
        finally:
            save_progress()

    assert await cancel_and_wait(get_pool().options(interrupt=False).submit(save_in_a_loop)) == "stopped"
    assert await get_pool().run(pop_events) == ["saved"]


async def test_checkpoint_repeats_a_suppressed_cancellation() -> None:
    def suppress_cancellation() -> None:
        with suppress(asyncio.CancelledError):
            loop_forever()
        record_event("suppressed")
        offmain.checkpoint()
        record_event("continued")

    assert await cancel_and_wait(get_pool().submit(suppress_cancellation)) == "stopped"
    assert await get_pool().run(pop_events) == ["suppressed"]


async def test_save_state_does_not_raise_a_pause_again() -> None:
    def save_until_paused() -> object:
        if offmain.saved_state() == "saved":
            return pop_events()
        try:
            while True:
                offmain.save_state("running")
        finally:
            save_progress()

    future = get_pool().options(priority="background").submit(save_until_paused)
    await wait_until(lambda: future.saved_state)
    await hide_page()
    await wait_until(lambda: future.state == "paused")
    await show_page()
    assert await future == ["saved"]
