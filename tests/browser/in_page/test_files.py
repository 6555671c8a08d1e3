"""The page and its workers share one file system."""

# ruff: noqa: PTH104, PTH115, PTH123, PTH211

import asyncio
import logging
import mmap
import os
import random
import shutil
import sqlite3
import sys
import tempfile
import time
import zlib
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import js
import pyodide_js
from pyodide.ffi import to_js

import offmain
from offmain._file_sync.index import encode_entries
from offmain._runtime.file_mirror import page_mirror
from support import cases, only_engines, raises, wait_until

MIB = 2**20
FS = pyodide_js.FS
pools = [offmain.Pool(workers=1), offmain.Pool(workers=1)]
pool = pools[0]


def read_text(path):
    return Path(path).read_text() if Path(path).exists() else None


def append_text(path, text):
    with open(path, "a") as file:
        file.write(text)


def describe_tree(root):
    tree = {}
    for path in Path(root).rglob("*"):
        if path.is_symlink():
            description = os.readlink(path)
        else:
            description = (
                "directory" if path.is_dir() else (path.stat().st_size, zlib.crc32(path.read_bytes()))
            )
        tree[str(path.relative_to(root))] = description
    return tree


async def assert_everywhere(expected, function, *args):
    """Check `function(*args)` on the page, and then in each worker."""
    assert function(*args) == expected
    for worker_pool in pools:
        assert await worker_pool.run(function, *args) == expected


@cases(("result.bin", 10), ("/tmp/result.bin", 3 * MIB + 1), ("/srv/new/result.bin", 0))
async def test_file_that_a_task_writes_or_deletes(case):
    path, data = Path(case[0]), random.randbytes(case[1])

    def write():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)

    await pool.run(write)
    await assert_everywhere(data, path.read_bytes)
    await pools[1].run(path.unlink)
    await assert_everywhere(False, path.exists)


async def test_temporary_file_of_the_page():
    with tempfile.NamedTemporaryFile("w") as file:
        print("text", file=file, flush=True)
        await assert_everywhere("text\n", read_text, file.name)
    await assert_everywhere(None, read_text, file.name)


async def test_concurrent_appends_are_all_kept():
    futures = [pools[index % 2].submit(append_text, "appends.log", f"{index}\n") for index in range(300)]
    for index in range(300, 320):
        append_text("appends.log", f"{index}\n")
        await asyncio.sleep(0.002)
    await asyncio.gather(*futures)
    text = read_text("appends.log")
    assert sorted(map(int, text.split())) == list(range(320))
    await assert_everywhere(text, read_text, "appends.log")


async def test_tasks_on_one_worker_see_each_others_writes():
    def increment():
        Path("counter.txt").write_text(str(int(read_text("counter.txt")) + 1))

    Path("counter.txt").write_text("0")
    futures = []
    for _ in range(12):  # Updates from the page interleave with the worker's reports.
        futures += [pool.submit(increment) for _ in range(25)]
        await asyncio.sleep(0)
    await asyncio.gather(*futures)
    await assert_everywhere("300", read_text, "counter.txt")


async def test_last_task_to_finish_wins():
    def write_then_wait(port):
        async def run():
            Path("winner.txt").write_text("first to write")
            offmain.progress(1)
            await js.Promise.new(lambda resolve, _: setattr(port, "onmessage", resolve))

        return run()

    channel = js.MessageChannel.new()
    future = pool.submit(write_then_wait, offmain.transfer(channel.port2))
    await wait_until(lambda: future.progress)
    await pools[1].run(Path("winner.txt").write_text, "second to write, and longer")
    channel.port1.postMessage(0)
    await future
    await assert_everywhere("first to write", read_text, "winner.txt")


async def test_page_rewrites_a_file_with_its_earlier_content():
    path = Path("input.txt")
    for change in (lambda: path.write_text("task"), path.unlink):
        path.write_text("page")
        await pool.run(change)
        path.write_text("page")
        await assert_everywhere("page", read_text, path)


async def test_writes_of_a_task_that_raises_are_kept():
    with raises(ZeroDivisionError):
        await pool.run(lambda: Path("raised.txt").write_text("text") / 0)
    await assert_everywhere("text", read_text, "raised.txt")


@cases("interrupt", "crash")
async def test_writes_of_an_unfinished_task_are_discarded(cause):
    root = Path(cause)
    (root / "directory").mkdir(parents=True)
    for name in ("directory/a", "rewritten", "appended", "removed", "source", "destination"):
        (root / name).write_text(name)
    expected = describe_tree(root)

    def change_everything():
        (root / "directory").rename(root / "renamed")
        (root / "rewritten").write_text("partial")
        (root / "created").write_text("partial")
        append_text(root / "appended", "partial")
        (root / "removed").unlink()
        (root / "source").replace(root / "destination").read_text()
        offmain.progress(1)
        if cause == "crash":
            os._exit(1)
        time.sleep(100)

    future = pool.submit(change_everything)
    if cause == "crash":
        with raises(offmain.WorkerLost):
            await future
    else:
        await wait_until(lambda: future.progress)
        future.cancel()
        assert await future.stopped() == "stopped"
    await assert_everywhere(expected, describe_tree, root)


async def test_log_that_an_interrupted_task_opened_keeps_working():
    def log_and_wait():
        logging.getLogger("files").addHandler(logging.FileHandler("interrupted.log"))
        logging.getLogger("files").error("first")
        offmain.progress(1)
        time.sleep(100)

    future = pool.submit(log_and_wait)
    await wait_until(lambda: future.progress)
    future.cancel()
    await future.stopped()
    await pool.run(lambda: logging.getLogger("files").error("second"))
    await assert_everywhere("first\nsecond\n", read_text, "interrupted.log")


async def test_stream_item_follows_the_writes_before_it():
    def generate():
        with open("stream.txt", "w") as file:
            for index in range(100):
                print(index, file=file, flush=True)
                yield index

    async for index in pool.stream(generate):
        assert read_text("stream.txt").split()[index] == str(index)
    await assert_everywhere("".join(f"{index}\n" for index in range(100)), read_text, "stream.txt")


async def test_async_tasks_that_share_a_worker_keep_their_open_files():
    async def write_slowly(name):
        with open(name, "w") as file:
            for index in range(int(name)):
                print(index, file=file, flush=True)
                await asyncio.sleep(0.002)

    names = [str(count) for count in (40, *range(1, 12))]
    async with offmain.Pool(workers=1, concurrency=3) as local_pool:
        await asyncio.gather(*(local_pool.run(write_slowly, name) for name in names))
    for name in names:
        assert read_text(name).split() == [str(index) for index in range(int(name))]


async def test_actor_keeps_its_writes():
    class Writer:
        def append(self):
            append_text("actor.txt", "+")
            return read_text("actor.txt")

    Path("actor.txt").write_text("page")
    async with await pool.actor(Writer) as actor:
        assert await actor.append() == "page+"
        Path("unrelated.txt").touch()
        assert await actor.append() == "page++"
        await assert_everywhere("page", read_text, "actor.txt")
        Path("actor.txt").write_text("new")
        assert await actor.append() == "new+"


async def test_tasks_append_to_a_file_that_the_initializer_opened():
    def open_log():
        Path("private.txt").write_text("worker")
        os.log_file = open("initializer.log", "a", buffering=1)  # noqa: SIM115

    def log(index):
        print(index, file=os.log_file)
        return read_text("private.txt")

    async with (
        offmain.Pool(workers=1, initializer=open_log) as first,
        offmain.Pool(workers=1, initializer=open_log) as second,
    ):
        await asyncio.gather(first.ready(), second.ready())
        for index in range(6):
            assert await (first, second)[index % 2].run(log, index) == "worker"
    assert (read_text("initializer.log"), read_text("private.txt")) == ("0\n1\n2\n3\n4\n5\n", None)


async def test_write_that_the_page_cannot_store_fails_the_task():
    directory = Path("read_only")
    directory.mkdir(mode=0o555)
    with raises(OSError, "could not store.*read_only/file"):
        await pool.run((directory / "file").write_text, "text")
    await assert_everywhere(None, read_text, directory / "file")


async def test_sqlite_database():
    def insert_row():
        with closing(sqlite3.connect("rows.db")) as connection, connection:
            connection.execute("create table if not exists rows (value)")
            connection.execute("insert into rows values (1)")
            return connection.execute("select count(*) from rows").fetchone()[0]

    counts = [await pool.run(insert_row), insert_row(), await pools[1].run(insert_row)]
    assert [*counts, await pool.run(insert_row)] == [1, 2, 3, 4]


async def test_mmap_writes_and_metadata():
    path = Path("mapped.bin")

    def change(content, mtime, mode):
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            mapping[:] = content
            mapping.flush()
        set_metadata(mtime, mode)

    def set_metadata(mtime, mode):
        os.utime(path, (mtime, mtime))
        path.chmod(mode)

    def describe():
        return path.read_bytes(), path.stat().st_mtime, path.stat().st_mode & 0o777

    path.write_bytes(b"aaaa")
    await assert_everywhere(b"aaaa", path.read_bytes)
    change(b"bbbb", 10**9, 0o640)
    await assert_everywhere((b"bbbb", 10**9, 0o640), describe)
    await pool.run(change, b"cccc", 2000, 0o600)
    await assert_everywhere((b"cccc", 2000, 0o600), describe)
    await pool.run(set_metadata, 3000, 0o444)
    await assert_everywhere((b"cccc", 3000, 0o444), describe)


async def test_data_file_of_a_wheel():
    await pool.run(int)
    # This is where Pyodide extracts the `.data/data` directory of a wheel.
    path = Path(sys.prefix, "share/package/table.txt")
    path.parent.mkdir(parents=True)
    path.write_text("data")
    await assert_everywhere("data", read_text, path)


@contextmanager
def mount(file_system, path, **options):
    Path(path).mkdir(parents=True, exist_ok=True)
    FS.mount(file_system, to_js(options), path)
    try:
        yield
    finally:
        FS.unmount(path)


async def test_mount_and_unmount():
    Path("/tmp/mounted").mkdir()
    Path("/tmp/mounted/hidden.txt").touch()
    await assert_everywhere(["hidden.txt"], os.listdir, "/tmp/mounted")
    with mount(FS.filesystems.MEMFS, "/tmp/mounted"):
        Path("/tmp/mounted/inner.txt").touch()
        await assert_everywhere(["inner.txt"], os.listdir, "/tmp/mounted")
    await assert_everywhere(["hidden.txt"], os.listdir, "/tmp/mounted")


async def test_other_mount_is_copied_only_where_it_is_used():
    original_directory = Path.cwd()
    with mount(FS.filesystems.MEMFS, "/mnt"):
        Path("/mnt/a/b").mkdir(parents=True)
        for name in ("/mnt/outside.txt", "/mnt/a/b/inside.txt"):
            Path(name).write_text("text")
        os.chdir("/mnt/a/b")
        try:
            assert await pool.map(read_text, ["/mnt/outside.txt", "inside.txt"]) == [None, "text"]
        finally:
            os.chdir(original_directory)
    await assert_everywhere(None, read_text, "/mnt/a/b/inside.txt")


async def test_mount_that_is_edited_from_outside():
    # Workers get no copy of /backing, and its changes name no path under /tmp/drive.
    with (
        mount(FS.filesystems.MEMFS, "/backing"),
        mount(FS.filesystems.PROXYFS, "/tmp/drive", root="/backing", fs=FS),
    ):
        Path("/backing/notes.txt").write_text("one")
        await assert_everywhere("one", read_text, "/tmp/drive/notes.txt")
        # This edit calls no method of FS, and keeps the size and the modification time.
        FS.lookupPath("/backing/notes.txt").node.contents.set(to_js(b"two"))
        await assert_everywhere("two", read_text, "/tmp/drive/notes.txt")
        await pool.run(append_text, "/tmp/drive/notes.txt", "!")
        assert read_text("/backing/notes.txt") == "two!"
        Path("/backing/notes.txt").rename("/backing/renamed.txt")
        await assert_everywhere(["renamed.txt"], os.listdir, "/tmp/drive")


def change_randomly(root, seed):
    generator = random.Random(seed)
    for _ in range(4):
        path, other = (Path(root, *generator.choices("abc", k=generator.choice((1, 1, 2)))) for _ in range(2))
        data = generator.randbytes(generator.choice((0, 10, 40_000, MIB + 5)))
        action, offset = generator.randrange(9), generator.randrange(2 * MIB)
        with suppress(OSError):
            if action < 3:
                with open(path, ("wb", "ab", "ab")[action]) as file:
                    file.write(data)
            elif action == 3:
                with open(path, "r+b") as file:
                    file.seek(offset)
                    file.write(data)
            elif action == 4:
                os.truncate(path, offset)
            elif action == 5:
                os.rename(path, other)
            elif action == 6:
                path.mkdir()
            elif action == 7:
                os.symlink("missing/target", path)
            elif path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


@cases(1, 2)
async def test_random_changes_match_the_same_changes_made_on_the_page(seed):
    root, reference = f"/tmp/random{seed}", f"/dev/shm/reference{seed}"
    for path in (root, reference):
        Path(path).mkdir()
    generator = random.Random(seed)
    for _ in range(80):
        step_seed, writer = generator.random(), generator.choice([None, *pools])
        change_randomly(reference, step_seed)
        if writer is None:
            change_randomly(root, step_seed)
        else:
            await writer.run(change_randomly, root, step_seed)
        if generator.random() < 0.4:
            assert await generator.choice(pools).run(describe_tree, root) == describe_tree(reference)
    await assert_everywhere(describe_tree(reference), describe_tree, root)
    shutil.rmtree(root)


def count_blob_reads():
    js.Function.new("""
        const read = FileReaderSync.prototype.readAsArrayBuffer;
        self.readByteCount = 0;
        FileReaderSync.prototype.readAsArrayBuffer = function (blob) {
            self.readByteCount += blob.size;
            return read.call(this, blob);
        };
    """)()


async def test_appending_to_a_large_file_copies_only_its_end():
    def read_end():
        with open("large.log", "rb") as file:
            file.seek(30 * MIB - 1)
            return file.read()

    def get_blocks():
        return page_mirror.index.get_entry(str(Path("large.log").absolute())).content.blocks

    Path("large.log").write_bytes(b"x" * 30 * MIB)
    async with offmain.Pool(workers=1) as local_pool:
        assert await local_pool.run(read_end) == b"x"
        blocks = get_blocks()
        await local_pool.run(count_blob_reads)
        append_text("large.log", "page")
        await local_pool.run(append_text, "large.log", "task")
        assert await local_pool.run(read_end) == read_end() == b"xpagetask"
        assert await local_pool.run(lambda: js.readByteCount) < MIB
        assert get_blocks() == blocks
    Path("large.log").unlink()


@only_engines("chromium")
async def test_obsolete_versions_do_not_fill_the_blob_storage():
    # 800 MiB in all, which is more than Chromium stores in memory. The second worker reads none of it.
    for index in range(40):
        Path("versions.bin").write_bytes(bytes([index]) * 20 * MIB)
        await pools[1].run(int)
        assert await pool.run(lambda: Path("versions.bin").read_bytes()[-1]) == index
    Path("versions.bin").unlink()


async def test_small_files_do_not_keep_deleted_ones_in_memory():
    for index in range(10):
        Path(f"metadata{index}.json").write_text("{}")
        Path("upload.bin").write_bytes(bytes(900_000))
        assert await pool.run(os.path.getsize, "upload.bin") == 900_000
        Path("upload.bin").unlink()
    await pool.run(int)
    index = page_mirror.index
    rows, blobs = encode_entries(
        (path, index.resolve_entry(path, index.version)[0], 0) for path in index.list_changed_paths(0)
    )
    assert sum(blobs[row[4]].size for row in rows if row[0].startswith(f"{Path.cwd()}/metadata")) == 20
