"""Grades a submission by what it prints."""

from dataclasses import dataclass
from itertools import zip_longest

from runner import Runner

import offmain

MAX_SECONDS = 2
MAX_MEMORY = 64 * 2**20
MAX_OUTPUT = 10_000


@dataclass
class Grade:
    verdict: str
    output: str
    passed: bool = False


async def grade(pool: offmain.Pool, source: str, stdin: str, expected: str) -> Grade:
    printed = {"stdout": "", "stderr": ""}

    def collect(stream: str, text: str) -> None:
        printed[stream] += text
        if len(printed[stream]) > MAX_OUTPUT:
            pool.supersede(runner)

    def failed(verdict: str) -> Grade:
        return Grade(verdict, (printed["stdout"] + printed["stderr"])[:MAX_OUTPUT])

    # A task would share its worker with later ones. An actor's modules and files end with it.
    runner = await pool.actor(Runner)
    answers = iter([stdin])  # One answer may hold many lines. Prompts are not part of the output.
    limited = runner.options(
        run_timeout=MAX_SECONDS,
        interrupt=True,
        on_output=collect,
        on_input=lambda _prompt: next(answers, None),
        supersedes=runner,
    )
    try:
        error = await limited.run(source, MAX_MEMORY)
    except offmain.DeadlineExceeded:
        return failed("Out of time")
    except offmain.Superseded:
        return failed("Too much output")
    except offmain.WorkerLost, offmain.TaskFailed:
        return failed("Crashed")
    finally:
        await runner.close(kill=True)

    if error:
        return failed("Out of memory" if error == "MemoryError" else f"Raised {error}")
    pairs = list(zip_longest(printed["stdout"].split(), expected.split()))
    right = sum(actual == correct for actual, correct in pairs)
    return Grade(f"{right} of {len(pairs)} right", printed["stdout"], passed=right == len(pairs))
