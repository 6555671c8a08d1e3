"""Every module that the page can import is importable in a task."""

# ruff: noqa: PTH104, PTH107, PTH109, PTH123, PTH211

import importlib
import os
import shutil
import sys
import traceback
import zipfile
from pathlib import Path

import js

import offmain
from support import install_packages, raises, with_timeout

pool = offmain.Pool(workers=1)


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    importlib.invalidate_caches()


def read_file(name):
    return Path(name).read_text() if Path(name).exists() else None


def import_value(module):
    return importlib.import_module(module).VALUE


async def test_own_package_with_inner_import_and_data():
    await pool.ready()
    write_file("shop/__init__.py", "")
    write_file("shop/rates.txt", "7")
    write_file(
        "shop/tax.py", "from importlib.resources import read_text\nRATE = int(read_text('shop', 'rates.txt'))"
    )
    write_file("shop/cart.py", "def total(n):\n    from .tax import RATE\n    return RATE // n\n")
    total = importlib.import_module("shop.cart").total
    assert await pool.run(total, 1) == 7
    assert "shop.tax" not in sys.modules
    with raises(ZeroDivisionError) as caught:
        await pool.run(total, 0)
    assert "return RATE // n" in "".join(traceback.format_exception(caught.value))


async def test_file_written_rewritten_renamed_and_deleted():
    for text in ("one", "two", "", "x" * 3_000_000, "four"):
        write_file("notes.txt", text)
        assert await pool.run(read_file, "notes.txt") == text
    with open("notes.txt", "a") as file:
        file.write("!")
    assert await pool.run(read_file, "notes.txt") == "four!"
    os.truncate("notes.txt", 2)
    assert await pool.run(read_file, "notes.txt") == "fo"
    os.rename("notes.txt", "moved.txt")
    assert await pool.map(read_file, ["notes.txt", "moved.txt"]) == [None, "fo"]
    os.remove("moved.txt")
    assert await pool.run(read_file, "moved.txt") is None


async def test_directory_renamed_deleted_and_replaced_by_a_file():
    write_file("old/inner/a.txt", "a")
    assert await pool.run(read_file, "old/inner/a.txt") == "a"
    os.rename("old", "new")
    assert await pool.map(read_file, ["old", "new/inner/a.txt"]) == [None, "a"]
    shutil.rmtree("new")
    write_file("new", "file")
    assert await pool.run(read_file, "new") == "file"
    os.remove("new")
    write_file("new/b.txt", "b")
    assert await pool.run(os.listdir, "new") == ["b.txt"]


async def test_file_that_is_kept_open():
    with open("log.txt", "w") as file:
        for count in (1, 2):
            print("x", end="", file=file, flush=True)
            assert await pool.run(read_file, "log.txt") == "x" * count


async def test_appending_to_a_file_leaves_the_others_unchanged():
    write_file("copy/a.txt", "aaaa")
    write_file("copy/b.txt", "bbbb")

    def append():
        with open("copy/a.txt", "a") as file:
            file.write("more")
        return read_file("copy/a.txt"), read_file("copy/b.txt")

    assert await pool.run(append) == ("aaaamore", "bbbb")
    assert read_file("copy/a.txt") == "aaaamore"


async def test_rewritten_module_is_imported_again():
    write_file("front.py", "from back import VALUE")
    for value in (1, 2):
        write_file("back.py", f"VALUE = {value}")
        assert await pool.map(import_value, ["back", "front"]) == [value] * 2
    os.remove("back.py")
    with raises(ModuleNotFoundError):
        await pool.run(import_value, "back")


async def test_module_keeps_its_state_when_a_data_file_changes():
    write_file("stateful.py", "VALUE = []")
    await pool.run(lambda: import_value("stateful").append(1))
    for text in "ab":
        write_file("data.txt", text)
        assert await pool.run(import_value, "stateful") == [1]


async def test_rewriting_a_module_with_the_same_source_keeps_its_state():
    write_file("same_source.py", "VALUE = []")
    await pool.run(lambda: import_value("same_source").append(1))
    write_file("same_source.py", "VALUE = []")
    assert await pool.run(import_value, "same_source") == [1]


async def test_edit_reaches_a_module_that_imports_dynamically():
    write_file(
        "dynamic_front.py", "import importlib\nVALUE = importlib.import_module('dynamic_' + 'back').VALUE"
    )
    for value in (1, 2):
        write_file("dynamic_back.py", f"VALUE = {value}")
        assert await pool.run(import_value, "dynamic_front") == value


async def test_reload_on_the_page_reloads_in_workers():
    write_file("rate.txt", "1")
    write_file("rate_reader.py", "import pathlib\nVALUE = pathlib.Path('rate.txt').read_text()")
    module = importlib.import_module("rate_reader")
    assert await pool.run(import_value, "rate_reader") == "1"
    write_file("rate.txt", "2")
    importlib.reload(module)
    assert await pool.run(import_value, "rate_reader") == "2"


async def test_module_that_a_task_rewrites_is_imported_again():
    for value in (1, 2):
        await pool.run(write_file, "generated.py", f"VALUE = {value}")
        assert await pool.run(import_value, "generated") == value


MODEL_SOURCE = """
import asyncio, model_factor
WEIGHT = 0
async def load():
    global WEIGHT
    await asyncio.sleep(0.02)
    WEIGHT = 7 // model_factor.VALUE
def predict(x):
    return x * WEIGHT
"""


async def test_initializer_runs_again_after_a_module_is_edited():
    write_file("model_factor.py", "VALUE = 1")
    write_file("model.py", MODEL_SOURCE)
    model = importlib.import_module("model")
    async with offmain.Pool(workers=1, initializer=model.load) as local_pool:
        for _ in range(20):  # Enough for the scheduler to batch these tasks.
            assert await local_pool.run(model.predict, 1) == 7
        write_file("model_factor.py", "VALUE = 2")
        futures = [local_pool.submit(model.predict, x) for x in range(50)]
        assert [await future for future in futures] == [3 * x for x in range(50)]
        write_file("model_factor.py", "VALUE = 0")
        with raises(offmain.WorkerLost, "initializer raised ZeroDivisionError"):
            await local_pool.run(model.predict, 1)


async def test_import_path_entry_of_the_initializer_is_kept():
    def add_entry():
        sys.path.append("/opt/worker-only")

    async with offmain.Pool(workers=1, initializer=add_entry) as local_pool:
        await local_pool.ready()
        sys.path.append("/opt/page-entry")
        assert {"/opt/worker-only", "/opt/page-entry"} <= set(await local_pool.run(lambda: sys.path))


async def test_new_import_path_zip_and_link():
    write_file("/opt/code/far.py", "VALUE = 'far'")
    write_file("/opt/elsewhere/__init__.py", "VALUE = 'linked'")
    os.symlink("/opt/elsewhere", "linked")
    with zipfile.ZipFile("/opt/code.zip", "w") as archive:
        archive.writestr("zipped.py", "VALUE = 'zipped'")
    sys.path += ["/opt/code", "/opt/code.zip"]
    assert await pool.map(import_value, ["far", "zipped", "linked"]) == ["far", "zipped", "linked"]
    os.symlink("/opt/elsewhere", "/opt/elsewhere/circle")
    write_file("/opt/elsewhere/__init__.py", "VALUE = 'changed'")
    assert await pool.run(import_value, "linked") == "changed"


async def test_working_directory_follows_the_page():
    original_directory = os.getcwd()
    write_file("/srv/here.txt", "here")
    await pool.run(int)
    os.chdir("/srv")
    try:
        assert await pool.run(read_file, "here.txt") == "here"
    finally:
        os.chdir(original_directory)
    assert await pool.run(os.getcwd) == original_directory


async def test_missing_package_is_named_in_the_error():
    with raises(ModuleNotFoundError, "absent"):
        await pool.run(import_value, "absent")
    await install_packages()
    async with offmain.Pool(workers=1, packages=["absent-package"]) as local_pool:
        with raises(offmain.BootError, "absent-package"):
            await local_pool.run(int)
        assert not any(local_pool.stats().workers.values())


def highlight(source):
    import pygments
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import get_lexer_by_name

    return pygments.__version__, pygments.highlight(source, get_lexer_by_name("python"), HtmlFormatter())


def list_downloads():
    return [entry.name for entry in js.performance.getEntriesByType("resource") if "ygments" in entry.name]


async def test_packages_for_workers_alone_and_then_for_the_page():
    await install_packages()
    async with offmain.Pool(workers=1, packages=["pygments"]) as local_pool:
        expected = await local_pool.run(highlight, "x = 1")
    assert importlib.util.find_spec("pygments") is None
    await pool.ready()
    await install_packages("pygments")
    assert await pool.run(highlight, "x = 1") == highlight("x = 1") == expected
    assert await pool.run(list_downloads) == []


@with_timeout(120)
async def test_sympy_installed_before_the_pool():
    await install_packages("sympy")

    def differentiate(text):
        import sympy

        return sympy.diff(text)

    async with offmain.Pool(workers=1) as local_pool:
        future = local_pool.submit(differentiate, "x**3")
        await local_pool.ready()
        assert differentiate("x**3") == await future


async def test_unreadable_file_does_not_block_other_files():
    locked = Path("a_locked_file")
    locked.touch(mode=0)
    Path("z_open_file").write_text("text")
    try:
        assert await pool.run(Path("z_open_file").read_text) == "text"
    finally:
        locked.chmod(0o600)
        locked.unlink()
