"""A program for joblib, whose output is the same on CPython and in a browser."""

import math
import sys

from joblib import Parallel, delayed, parallel_config

import offmain


def is_off_the_page():
    return offmain.in_worker() or sys.platform != "emscripten"


def check_sign(value):
    if value < 0:
        raise ValueError(value)


def sum_roots(count):
    return sum(Parallel(n_jobs=2)(delayed(math.isqrt)(value) for value in range(count)))


def main():
    print(Parallel(n_jobs=-1)(delayed(is_off_the_page)() for _ in range(2)))
    print(sum(Parallel(n_jobs=2)(delayed(pow)(value, exp=2) for value in range(3000))))
    print(Parallel(n_jobs=2, batch_size=3, pre_dispatch="all")(delayed(str)(value) for value in range(7)))
    print(list(Parallel(n_jobs=2, return_as="generator")(delayed(abs)(-value) for value in range(5))))
    print(sorted(Parallel(2, return_as="generator_unordered")(delayed(abs)(-value) for value in range(5))))
    with parallel_config(n_jobs=2), Parallel() as parallel:
        print(parallel(delayed(sum_roots)(count) for count in (10, 20)))
        print(parallel(delayed(lambda value: value + 1)(value) for value in range(3)))
        # This is last, because on CPython a failed call's results can leak into the next call.
        try:
            parallel(delayed(check_sign)(value) for value in (4, -1, 9))
        except ValueError as error:
            print(repr(error), "in check_sign" in str(error.__cause__))


if __name__ == "__main__":
    offmain.patch_all()
    main()
