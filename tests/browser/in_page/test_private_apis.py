"""Tests each assumption about a private API of Pyodide, CPython, cloudpickle or micropip.

Several uses have a fallback, so no other test would detect a change. Each comment names the dependent file.
"""

import asyncio
import logging
import os
import sys
from functools import partial
from pathlib import Path

import js
import pyodide_js
from pyodide.ffi import create_proxy, run_sync

import offmain
from cancellation_helpers import cancel_and_wait, loop_forever
from offmain._platform import page_pyodide, pyodide_internals, suspension
from support import cases, install_packages, only_engines, raises, wait_until

pool = offmain.Pool(workers=1)


async def test_config_has_the_index_url():  # _platform/page_pyodide.py
    runtime_path = f"offmain/pyodide/{pyodide_js.lockfile.tool.offmain.runtime}"
    assert pyodide_internals.get_config().indexURL == js.URL.new(runtime_path, js.location.href).href


async def test_micropip_keeps_its_indexes_on_a_singleton():  # _platform/page_pyodide.py
    await install_packages()
    assert page_pyodide.get_micropip_index_urls() == [f"{js.location.origin}/simple"]


async def test_the_stack_limit_can_be_set():  # _platform/stack_guard.py
    assert pyodide_internals.get_stack_functions() is not None


async def test_heap_size_includes_a_new_allocation():  # _platform/pyodide_internals.py
    data = bytes(pyodide_internals.get_heap_size())
    assert pyodide_internals.get_heap_size() > len(data)


async def test_the_loop_calls_back_through_handle_run():  # _platform/suspension.py
    caller = asyncio.Future()
    asyncio.get_event_loop().call_soon(lambda: caller.set_result(sys._getframe(1).f_code))
    assert await caller is suspension.CALLBACK_ROOT


@only_engines("chromium", "firefox")
async def test_run_sync_resumes_from_a_done_callback_with_no_turn_of_the_loop():  # _platform/suspension.py
    resumption = suspension._Resumption()

    def resume():
        resumption.set_result(7)
        resumption._on_done(resumption)

    asyncio.get_event_loop().call_soon(resume)
    assert run_sync(resumption) == 7


async def test_run_sync_is_replaced_in_every_module():  # _platform/suspension.py
    def find_unpatched_modules():
        replacement = sys.modules["pyodide.ffi"].run_sync
        names = {
            name: getattr(module, "__dict__", {}).get("run_sync") for name, module in sys.modules.items()
        }
        return [name for name, function in names.items() if function is replacement.__wrapped__]

    assert await pool.run(find_unpatched_modules) == []


async def test_asyncio_identifies_a_future_by_its_blocking_flag():  # _api/lazy_future.py
    class Duck:
        _asyncio_future_blocking = False

    assert asyncio.isfuture(Duck())
    run = pool.run(abs, -1)
    assert asyncio.ensure_future(run) is run
    assert await run == 1


async def test_setting_a_level_clears_the_root_loggers_cache():  # _serialization/settings.py
    logging.root._cache["marker"] = True
    logging.getLogger("private.api").setLevel(logging.NOTSET)
    assert "marker" not in logging.root._cache


async def test_thread_state_has_the_remaining_recursion_depth():  # _platform/stack_guard.py
    from offmain._platform.pyodide_internals import _REMAINING_DEPTH_INDEX

    module = pyodide_js._module
    index = module._PyThreadState_Get() // 4 + _REMAINING_DEPTH_INDEX

    def read_fields():
        return module.HEAP32[index], module.HEAP32[index + 1]

    assert read_fields() == (module.HEAP32[index] - 1, sys.getrecursionlimit())


def enter_from_a_timer(handler):
    """Call `handler` with a list, and append "suspended" when it suspends, and then any error's type."""
    enter = js.Function.new(
        "port, pyodide, handler",
        """return import(port).then((internals) => new Promise((resolve) => setTimeout(() => {
          const seen = [];
          internals.createSuspendableCaller(pyodide, (error) => seen.push(error.type))(handler, [seen]);
          seen.push("suspended");
          resolve(seen);
        })));""",
    )
    return enter(
        js.URL.new("/web/pyodide-internals.js", js.location.href).href, pyodide_js, create_proxy(handler)
    )


@only_engines("chromium", "firefox")
async def test_a_suspendable_call_starts_at_once_and_reports_its_own_error():  # web/pyodide-internals.js
    def fail_after(seconds, error, seen):
        seen.push("started")
        run_sync(asyncio.sleep(seconds))
        raise error

    slow = await enter_from_a_timer(partial(fail_after, 0.1, KeyError))
    quick = await enter_from_a_timer(partial(fail_after, 0, IndexError))
    await wait_until(lambda: len(slow) == len(quick) == 3)
    assert [*slow] == ["started", "suspended", "KeyError"]
    assert [*quick] == ["started", "suspended", "IndexError"]


async def test_a_crash_is_reported_through_on_fatal():  # web/pyodide-internals.js
    def crash():
        report = pyodide_js._api.on_fatal
        pyodide_js._api.on_fatal = js.Function.new("report", "return () => report('through on_fatal')")(
            report
        )
        pyodide_js._api.fatal_error(js.Error.new("some other way"))

    with raises(offmain.WorkerLost, "through on_fatal"):
        await pool.run(crash)


async def test_the_heap_and_the_signal_countdown_can_be_reached():  # web/pyodide-internals.js
    def count_distinct_values():
        module = pyodide_js._module
        address = getattr(module, "__Py_emscripten_signal_clock")
        return len({module.HEAPU8[address] for _ in range(1000)})

    assert await pool.run(count_distinct_values) > 10


async def test_task_cannot_replace_the_interrupt_buffer():  # web/pyodide-internals.js
    def spin():
        pyodide_js.setInterruptBuffer(js.Int32Array.new(1))
        loop_forever()

    assert await cancel_and_wait(pool.submit(spin)) == "stopped"


async def test_a_worker_starts_from_a_snapshot():  # web/snapshot/boot-cache.js
    def was_imported_here():
        """The archive of the modules that came with the snapshot has never been read."""
        path = str(sys.modules["offmain._module_archive"]._ARCHIVE_PATH)
        node = pyodide_js.FS.lookupPath(path).node
        return not hasattr(js.Object.getOwnPropertyDescriptor(node, "contents"), "get")

    assert not await pool.run(was_imported_here)


async def test_a_files_size_and_bytes_are_on_its_node():  # web/worker/files.js
    Path("node.bin").write_bytes(b"abc")
    node = pyodide_js.FS.lookupPath("node.bin").node
    assert (node.usedBytes, node.contents.to_bytes()[:3]) == (3, b"abc")
    assert pyodide_js._module._PyGILState_Ensure.typeof == pyodide_js._module._PyGILState_Release.typeof


def truncate_open_file():
    with open("watched", "r+b") as file:  # noqa: PTH123
        file.truncate(1)


def overwrite():
    with open("watched", "r+b") as file:  # noqa: PTH123
        file.write(b"x")


@cases(
    overwrite,
    truncate_open_file,
    lambda: os.truncate("watched", 1),
    lambda: os.utime("watched", (1, 1)),
    lambda: Path("watched").chmod(0o600),
    lambda: Path("watched").unlink(),
    lambda: Path("watched").rename("renamed"),
)
async def test_each_change_goes_through_a_method_of_fs(change):  # web/file-watcher.js
    await pool.ready()
    Path("watched").write_text("text")
    watcher = js.offmainPage.watchFiles(pyodide_js, flag := bytearray(1))
    change()
    assert flag[0] == 1
    assert str(Path("watched").absolute()) in watcher.takeChanges()
