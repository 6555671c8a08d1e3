import time
from collections.abc import Callable


def wait_for[T](condition: Callable[[], T], description: str, timeout: float = 30) -> T:
    """Poll `condition` until its result is truthy, and return that result."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {description}")
        time.sleep(0.02)
    return value
