"""The functions that both offmain and Comlink call in the benchmarks of the JavaScript API."""

from collections.abc import Callable, Iterator


def increment(value: int) -> int:
    return value + 1


def add(left: int, *, right: int) -> int:
    return left + right


def echo(value: object) -> object:
    return value


def get_length(value: str | list[object]) -> int:
    return len(value)


def get_row_id(rows: list[dict[str, int]], index: int) -> int:
    return rows[index]["id"]


def increment_all(values: list[int]) -> list[int]:
    return [value + 1 for value in values]


def count_up(count: int) -> Iterator[int]:
    yield from range(1, count + 1)


def sum_callback_results(callback: Callable[[int], int], count: int) -> int:
    return sum(callback(value) for value in range(count))


async def sum_awaited_results(callback, count: int) -> int:
    return sum([await callback(value) for value in range(count)])


def sum_input_lines(count: int) -> int:
    return sum(int(input(value)) for value in range(count))


class Counter:
    def __init__(self) -> None:
        self.call_count = 0

    def increment(self, value: int) -> int:
        self.call_count += 1
        return value + 1
