"""A queued task sees the page's files as they were at its call."""

import asyncio
import gc
import random
import shutil
import tempfile
from pathlib import Path

import offmain
from busy_worker import occupy_workers
from offmain._runtime.file_mirror import page_mirror
from support import cases, wait_until

MIB = 2**20
pool = offmain.Pool(workers=1)


def read_tree(root):
    return {str(path): path.is_dir() or hash_bytes(path.read_bytes()) for path in Path(root).rglob("*")}


def hash_bytes(data):
    return len(data), data[:20], data[MIB - 5 : MIB + 5], data[-20:]


def read_text(path):
    return Path(path).read_text()


def append_text(path, text):
    with Path(path).open("a") as file:
        file.write(text)


async def test_each_call_sees_its_own_version_while_the_pool_boots():
    futures = []
    async with offmain.Pool(workers=1) as booting_pool:
        for index in range(5):
            Path("current.txt").write_text(str(index))
            futures.append(booting_pool.submit(read_text, "current.txt"))
        assert await asyncio.gather(*futures) == [*"01234"]


async def test_tasks_with_different_files_are_not_batched_together():
    Path("current.txt").write_text("")
    await asyncio.gather(*[pool.submit(read_text, "current.txt") for _ in range(200)])
    futures = []
    for index in range(400):
        if index % 50 == 0:
            Path("current.txt").write_text(str(index // 50))
        futures.append(pool.submit(read_text, "current.txt"))
    assert await asyncio.gather(*futures) == [str(index // 50) for index in range(400)]


async def test_temporary_directory_may_be_removed_after_the_call():
    async with occupy_workers(pool):
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "input.txt").write_text("input")
            future = pool.submit(read_text, f"{directory}/input.txt")
            results = pool.map(read_text, [f"{directory}/input.txt"] * 40, chunksize=2)
    assert (await future, await results) == ("input", ["input"] * 40)
    assert not await pool.run(Path(directory).exists)


async def test_large_tree_is_captured_before_the_next_write():
    Path("tree").mkdir()
    for index in range(1500):
        Path(f"tree/{index}").write_text("old")
    future = pool.submit(lambda: {path.read_text() for path in Path("tree").iterdir()})
    for index in range(1500):
        Path(f"tree/{index}").write_text("new")
    assert await future == {"old"}
    shutil.rmtree("tree")


async def test_queued_task_sees_the_writes_of_earlier_tasks():
    async with occupy_workers(pool):
        Path("journal.txt").write_text("page ")
        writes = [pool.submit(append_text, "journal.txt", text) for text in "ab"]
        future = pool.submit(read_text, "journal.txt")
    await asyncio.gather(*writes)
    assert await future == "page ab"


async def test_map_sees_the_file_that_its_iterator_wrote():
    def generate_paths():
        for index in range(20):
            Path(f"item{index}.txt").write_text(str(index))
            yield f"item{index}.txt"

    assert await pool.map(read_text, generate_paths()) == [*map(str, range(20))]


def change_random_path(generator, root):
    path = root / generator.choice(["a", "b", "c/a", "c/b", "c/d/a"])
    action = generator.choice(["write", "write", "append", "remove", "remove-directory"])
    data = generator.randbytes(generator.choice([5, 5, 5, MIB + 7]))
    if action == "remove":
        path.unlink(missing_ok=True)
    elif action == "remove-directory":
        shutil.rmtree(root / "c", ignore_errors=True)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb" if action == "write" else "ab") as file:
            file.write(data)


@cases(0, 1, 2)
async def test_random_changes_and_priorities_give_the_result_of_a_direct_call(seed):
    generator, root = random.Random(seed), Path(f"random{seed}")
    root.mkdir()
    futures, expected = [], []
    for _ in range(60):
        for _ in range(generator.randrange(3)):
            change_random_path(generator, root)
        expected.append(read_tree(root))
        priority = generator.choice(["user-blocking", "normal", "background"])
        futures.append(pool.options(priority=priority).submit(read_tree, root))
        if generator.random() < 0.2:
            await generator.choice(futures)
    assert await asyncio.gather(*futures) == expected
    assert await pool.run(read_tree, root) == read_tree(root)
    shutil.rmtree(root)


async def test_replaced_contents_are_freed_while_an_old_task_is_queued():
    def count_kept_entries():
        return sum(map(len, page_mirror.index.history.entries_by_path.values()))

    Path("current.txt").write_text("first")
    async with offmain.Pool(workers=1) as other_pool, occupy_workers(pool):
        future = pool.submit(read_text, "current.txt")
        for index in range(100):
            Path("current.txt").write_text(str(index))
            assert await other_pool.run(read_text, "current.txt") == str(index)
        assert count_kept_entries() < 20
    assert await future == "first"
    gc.collect()
    await wait_until(lambda: count_kept_entries() == 0)
