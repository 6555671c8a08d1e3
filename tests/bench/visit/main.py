import js

import offmain


def increment(value: int) -> int:
    return value + 1


result = await offmain.to_worker(increment, 1)
js.fetch("/report", method="POST", body=f"[{result}, {js.performance.now()}]")
