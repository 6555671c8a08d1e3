"""`pool.console()`."""

import asyncio
import traceback
from pathlib import Path

import offmain
from support import cases, only_engines, raises, wait_until

FILES = {
    "helper.py": "def divide(a, b):\n    return a / b\n",
    "endless.py": "print('started')\nwhile True: pass\n",
    "data/bytes.bin": b"\xff",
}
pool = offmain.Pool(workers=1, kill_after=20)
consoles = []
output = []


async def get_console():
    """Return the shared console, with an empty record of its output."""
    if not consoles:
        consoles.append(await pool.console(FILES, on_output=lambda _, text: output.append(text)))
    output.clear()
    return consoles[0]


async def interrupt(console, source):
    """Cancel `source` once it has printed "started", and return how it was released."""
    future = console.run(source)
    await wait_until(lambda: "started" in "".join(output) or future.done())
    assert future.cancel(), future.result()
    return await future.stopped()


async def get_traceback(console, *arguments):
    with raises(Exception) as caught:
        await console.run(*arguments)
    return caught.value.formatted_traceback


async def test_variables_persist_in_main():
    console = await get_console()
    assert await console.run("import pickle\nclass Box: pass\nname = 'x'") is None
    assert await console.run("name, __name__") == "('x', '__main__')"
    assert await console.run("type(pickle.loads(pickle.dumps(Box()))) is Box") == "True"
    assert await console.run("import asyncio\nawait asyncio.sleep(0, 'awaited')") == "'awaited'"
    assert await console.run("") is None
    await console.run("import sys\nsys.setrecursionlimit(3000)\ndef count(n): return n and count(n - 1) + 1")
    assert await console.run("count(2000)") == "2000"


async def test_files_are_private_to_the_console():
    console = await get_console()
    await console.run("import helper\nopen('own.txt', 'w').close()")
    source = "helper.divide(1, 2), open('data/bytes.bin', 'rb').read()"
    assert await console.run(source) == "(0.5, b'\\xff')"
    assert not (Path("helper.py").exists() or Path("own.txt").exists())


async def test_traceback_has_only_the_users_frames():
    console = await get_console()
    await console.run("import helper\ndef half(n):\n    return helper.divide(n, 0)")
    with raises(ZeroDivisionError) as caught:
        await console.run("half(1)")
    lines = [line for line in caught.value.formatted_traceback.splitlines() if line.strip(" ~^")]
    assert lines == [
        "Traceback (most recent call last):",
        '  File "<console>", line 1, in <module>',
        "    half(1)",
        '  File "<console>", line 3, in half',
        "    return helper.divide(n, 0)",
        f'  File "{Path.cwd()}/helper.py", line 2, in divide',
        "    return a / b",
        "ZeroDivisionError: division by zero",
    ]
    names = [frame.name for frame in traceback.extract_tb(caught.value.__traceback__)]
    assert names[names.index("<module>") :] == ["<module>", "half", "divide"]


async def test_traceback_omits_input_and_shows_the_source_of_a_named_run():
    source = "try: input()\nexcept EOFError: next(iter([]))"
    text = await get_traceback(await get_console(), source, "helper.py")
    assert (text.count("  File "), text.count('File "helper.py"')) == (2, 2)
    assert "except EOFError: next(iter([]))" in text
    assert text.endswith("\nStopIteration\n")


@cases(
    ("x = (1,", "    x = (1,\n        ^\nSyntaxError: '(' was never closed\n"),
    ("  x = 1", "    x = 1\nIndentationError: unexpected indent\n"),
    ("return 1", "    return 1\n    ^^^^^^^^\nSyntaxError: 'return' outside function\n"),
)
async def test_syntax_error_is_shown_as_python_shows_it(case):
    source, expected = case
    assert await get_traceback(await get_console(), source) == f'  File "<console>", line 1\n{expected}'


async def test_exit_ends_only_the_run():
    console = (await get_console()).options(on_input=lambda _: "line")
    assert await console.run("kept = 1\nexit()\nkept = 2") is None
    with raises(offmain.TaskFailed, "SystemExit: 3"):
        await console.run("exit(3)")
    assert await get_traceback(console, "exit('usage')") == "usage\n"
    assert await console.run("kept, input()") == "(1, 'line')"


@cases(
    "while True: pass",
    "input()",
    "import time; time.sleep(60)",
    "import asyncio; await asyncio.sleep(60)",
    "import asyncio; await asyncio.create_task(spin())",
    "import endless",
)
async def test_cancellation_raises_keyboard_interrupt_and_keeps_variables(statement):
    console = (await get_console()).options(on_input=lambda _: asyncio.Event().wait())
    await console.run("async def spin():\n    while True: pass")
    announcement = "pass" if "endless" in statement else "print('started')"
    source = f"kept = {statement!r}\ntry:\n    {announcement}\n    {statement}\n"
    assert (
        await interrupt(console, f"{source}except KeyboardInterrupt:\n    print('caught')\n    raise")
        == "stopped"
    )
    assert ("".join(output), await console.run("kept")) == ("started\ncaught\n", repr(statement))


@only_engines("chromium", "firefox")
async def test_cancellation_reaches_asyncio_run():
    source = """
import asyncio
async def main():
    try:
        print("started")
        await asyncio.sleep(60)
    finally:
        print("cleaned up")
asyncio.run(main())
"""
    assert await interrupt(await get_console(), source) == "stopped"
    assert "".join(output) == "started\ncleaned up\n"


@cases("int(input())", "while True: pass", "await asyncio.sleep(60)")
async def test_program_that_swallows_interrupts_is_stopped(statement):
    console = (await get_console()).options(on_input=lambda _: asyncio.Event().wait())
    source = f"import asyncio\ncount = 0\nwhile True:\n  try:\n    print('started')\n    {statement}\n"
    assert await interrupt(console, f"{source}  except:\n    count += 1") == "stopped"
    assert await console.run("count") == "2"


async def test_slow_cleanup_is_not_interrupted():
    source = """
import time
try:
    print("started")
    input()
finally:
    time.sleep(0.3)
    print("saved")
    1 / 0
"""
    console = (await get_console()).options(on_input=lambda _: asyncio.Event().wait())
    assert await interrupt(console, source) == "stopped"
    assert "".join(output).startswith("started\nsaved\n")
    assert "".join(output).endswith("ZeroDivisionError: division by zero\n")


async def test_killed_run_leaves_a_fresh_interpreter_with_the_files():
    console = (await get_console()).options(kill_after=0.2)
    future = console.run("lost = 1\nprint('started')\nsum(range(10**15))")
    queued = console.run("import helper\n'lost' in globals()")
    await wait_until(lambda: "".join(output) == "started\n")
    await asyncio.sleep(0.1)
    future.cancel()
    assert (await future.stopped(), await queued) == ("killed", "False")


async def test_reset_ends_the_runs_and_undoes_their_damage():
    console = await get_console()
    source = "import math, sys\nmath.pi = 3\nopen('left.txt', 'w')\nprint('started')\nsys.stdout = None\n"
    futures = [console.run(f"{source}while True: pass"), console.run("print('queued')")]
    await wait_until(lambda: "".join(output) == "started\n")
    await console.reset(FILES | {"added.py": "VALUE = 5"})
    assert [type(future.exception()) for future in futures] == [offmain.Aborted] * 2
    await console.run("import added, math, os\nprint(math.pi, os.path.exists('left.txt'), added.VALUE)")
    assert "".join(output) == "started\n3.141592653589793 False 5\n"


async def test_close_ends_a_waiting_run():
    is_waiting = asyncio.Event()
    async with await pool.console() as console:
        future = console.options(on_input=lambda _: is_waiting.set() or asyncio.Event().wait()).run("input()")
        await is_waiting.wait()
    for awaitable in (future, console.run("1"), console.reset()):
        with raises(offmain.PoolClosed, "console is closed"):
            await awaitable


async def test_bad_arguments():
    with raises(TypeError, "source must be a string, not bytes"):
        (await get_console()).run(b"1")
    with raises(ValueError, "inside the working directory"):
        await pool.console({"../outside.py": ""})
    with raises(TypeError, r"files\['a.py'\] must be text or bytes, not int"):
        await pool.console({"a.py": 1})
    with raises(ValueError, "dedupe"):
        await pool.console(dedupe=True)
