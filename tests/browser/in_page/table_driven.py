"""Table-driven tests."""

from collections.abc import Awaitable, Callable, Iterable


def for_each_case(names: Iterable[str]) -> Callable[[Callable[[str], Awaitable[None]]], Callable]:
    """Run the test once for each of `names`, as one pytest item that reports every failure."""

    def decorate(test: Callable[[str], Awaitable[None]]) -> Callable[[], Awaitable[None]]:
        async def run_all() -> None:
            failures = []
            for name in names:
                try:
                    await test(name)
                except Exception as error:
                    error.add_note(f"In the case {name!r}")
                    failures.append(error)
            if failures:
                raise ExceptionGroup("some cases failed", failures)

        return run_all

    return decorate
