"""A program for dask, whose output is the same on CPython and in a browser."""

import sys

import dask
import dask.array
import dask.bag
import numpy as np

import offmain


@dask.delayed
def is_off_the_page():
    return offmain.in_worker() or sys.platform != "emscripten"


@dask.delayed
def add(left, right):
    return left + right


def double_in_place(block):
    block *= 2
    return block


def main():
    print(is_off_the_page().compute())
    level = list(range(64))
    while len(level) > 1:
        level = [add(*level[index : index + 2]) for index in range(0, len(level), 2)]
    print(dask.compute(level, {"label": add("a", "b")}))
    try:
        add(1, "b").compute()
    except TypeError as error:
        print(repr(error))

    numbers = dask.bag.from_sequence(range(100), npartitions=4).filter(lambda value: value % 3)
    print(numbers.map(lambda value: value**2).sum().compute(), numbers.topk(3).compute())
    print(sorted(numbers.map(lambda value: value % 4).frequencies()))
    print(sorted(numbers.groupby(lambda value: value % 2).starmap(lambda key, group: (key, sum(group)))))

    matrix = dask.array.from_array(np.arange(160_000).reshape(400, 400) % 7, chunks=200)
    gram = (matrix @ matrix.T).persist()
    print(gram.trace().compute(), gram.rechunk(100)[::100, 0].compute().tolist())
    result = (matrix + 1).map_blocks(double_in_place).sum(axis=0).compute()
    print(result[:3].tolist(), result.flags.writeable)


if __name__ == "__main__":
    offmain.patch_all()
    main()
