"""A program for `multiprocessing.Pool`, whose output is the same on CPython and in a browser."""

import multiprocessing
import sys
from collections import Counter
from functools import partial

import offmain

LINES = ["the quick brown fox", "jumps over", "the lazy dog", "", "the end"]


class EmptyLineError(ValueError):
    pass


def count_words(line, *, allow_empty=True):
    if not (line or allow_empty):
        raise EmptyLineError("no words")
    return Counter(line.split())


def is_off_the_page():
    return offmain.in_worker() or sys.platform != "emscripten"


def main():
    count_strictly = partial(count_words, allow_empty=False)
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        print(pool.apply(is_off_the_page))
        print(sum(pool.map(count_words, LINES), Counter()).most_common(2))
        print(pool.starmap(divmod, [(7, 2), (9, 4)], chunksize=1))
        print(sorted(pool.imap_unordered(len, iter(LINES), chunksize=2)))
        print(list(pool.imap(len, pool.imap(count_words, LINES * 4))))
        results = pool.imap(count_strictly, LINES)
        for _ in LINES:
            try:
                print(next(results).total())
            except EmptyLineError as error:
                print(repr(error), "in count_words" in str(error.__cause__))
        events = []
        succeeded = pool.apply_async(len, (LINES,), callback=events.append)
        succeeded.wait()
        failed = pool.map_async(count_strictly, LINES, error_callback=events.append)
        pool.close()
        pool.join()
    print(events, succeeded.successful(), failed.ready(), failed.successful())


if __name__ == "__main__":
    offmain.patch_all()
    main()
