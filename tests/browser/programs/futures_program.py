"""A program for `concurrent.futures`, whose output is the same on CPython and in a browser."""

import asyncio
import io
import sys
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, as_completed, wait
from dataclasses import dataclass

from tqdm.contrib.concurrent import process_map

import offmain

SCALE = None


@dataclass
class Range:
    start: int
    stop: int


def set_scale(scale):
    global SCALE  # noqa: PLW0603
    SCALE = scale


def sum_range(span):
    return SCALE * sum(range(span.start, span.stop))


def is_off_the_page():
    return offmain.in_worker() or sys.platform != "emscripten"


async def run_in_executor(executor):
    return await asyncio.get_running_loop().run_in_executor(executor, is_off_the_page)


def main():
    spans = [Range(start, start + 100) for start in range(0, 1000, 100)]
    with ProcessPoolExecutor(2, initializer=set_scale, initargs=(3,)) as executor:
        print(executor.submit(is_off_the_page).result(), asyncio.run(run_in_executor(executor)))
        print(list(executor.map(sum_range, spans, chunksize=3)))
        print(list(executor.map(pow, range(5), range(9), buffersize=2, timeout=60)))
        futures = {executor.submit(sum_range, span): span for span in spans}
        print(sorted((future.result(), futures[future]) for future in as_completed(futures)))
        done, _ = wait([executor.submit(int, "x")], return_when=FIRST_EXCEPTION)
        print(repr(done.pop().exception()))
        unread_results = executor.map(divmod, [7, 7], [2, 0])
    print(next(unread_results))
    try:
        next(unread_results)
    except ZeroDivisionError as error:
        print(repr(error))
    progress = io.StringIO()
    print(process_map(abs, [-1, -2], max_workers=1, file=progress, bar_format="{n}/{total}"))
    print(progress.getvalue().split()[-1])


if __name__ == "__main__":
    offmain.patch_all()
    main()
