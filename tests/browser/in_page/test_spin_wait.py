"""A thread spin-waits on its event loop between short calls, and backs off when replies arrive too late."""

import asyncio
import itertools

import js

import offmain
from support import ENGINE, only_engines

_copies = itertools.count()

# Posts at the given times, each after the previous spin-wait has ended.
COUNT_SPINS = """
const [post, now] = [MessagePort.prototype.postMessage, Date.now];
return import(url).then(async ({ startSpinWait }) => {
  const counts = [];
  for (const time of times) {
    let [spins, port] = [0];
    MessagePort.prototype.postMessage = function (...args) {
      if (this === (port ??= this)) spins += 1;
      post.apply(this, args);
    };
    Date.now = () => time;
    startSpinWait();
    port ??= false;
    for (let seen = -1; seen !== spins; await new Promise((resolve) => setTimeout(resolve, 30))) seen = spins;
    [MessagePort.prototype.postMessage, Date.now] = [post, now];
    counts.push(spins);
  }
  return counts;
});
"""


async def count_spins_after_posts(*times: int) -> list[int]:
    url = js.URL.new(f"/web/transport/spin-wait.js?{next(_copies)}", js.location.href).href
    return [*await js.Function.new("url, ...times", COUNT_SPINS)(url, *times)]


async def test_only_posts_in_quick_succession_start_a_spin_wait():
    spins = 0 if ENGINE == "webkit" else 24
    assert await count_spins_after_posts(1000, 1010, 1011, 1020, 1020) == [0, 0, spins, 0, spins]


@only_engines("chromium", "firefox")
async def test_backoff_grows_while_replies_arrive_too_late():
    posts = {
        1000: [0, 24, 24, 0],
        1004: [0, 0],
        1005: [24, 24, 0],  # After 5 ms.
        1014: [0, 0],
        1015: [24, 24, 0],  # After 10 ms.
        2000: [0, 24, 24, 0],
        2005: [0, 24],  # After 5 ms again.
    }
    times = [time for time, spins in posts.items() for _ in spins]
    assert await count_spins_after_posts(*times) == [*itertools.chain(*posts.values())]


def install_spin_counter() -> None:
    js.Function.new("""
      const post = MessagePort.prototype.postMessage;
      globalThis.spins = 0;
      MessagePort.prototype.postMessage = function (message, ...rest) {
        if (message === 0) spins += 1;
        post.call(this, message, ...rest);
      };
    """)()


def get_spin_count() -> int:
    return js.spins


@only_engines("chromium", "firefox")
async def test_worker_spins_between_short_calls_and_then_stops():
    async with offmain.Pool(workers=1) as pool:
        await pool.run(install_spin_counter)
        for number in range(1000):
            assert await pool.run(abs, number) == number
        await asyncio.sleep(0.3)
        spins = await pool.run(get_spin_count)
        await asyncio.sleep(0.3)
        assert spins >= 64
        assert await pool.run(get_spin_count) - spins < 32
