"""`offmain.open` gives what built-in `open` gives on the same bytes."""

# ruff: noqa: PTH123

import csv
import io
import json
import zipfile
from pathlib import Path

import js
import pyodide_js
from pyodide.ffi import to_js

import offmain
from support import raises
from table_driven import for_each_case

pool = offmain.Pool(workers=1)


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", "inside" * 1000)
    return buffer.getvalue()


def seek_about(file):
    return [
        *(file.read(2), file.tell(), file.seek(-3, 2), file.read(), file.seek(-5, 1), file.read(1)),
        *(file.seek(100), file.read(), file.tell(), file.seek(0), file.readline()),
    ]


def seek_text(file):
    file.readline()
    return file.seek(position := file.tell()), file.read(), file.seek(position), file.read(1)


def failure(file):
    try:
        file.read()
    except UnicodeDecodeError as error:
        return str(error)


def after_close(file):
    file.close()
    try:
        file.read()
    except ValueError as error:
        return type(error)


READS = {
    "byte-order mark": ("é\n".encode("utf-8-sig"), {"encoding": "utf-8-sig"}, list),
    "mark kept": ("é\n".encode("utf-8-sig"), {}, list),
    "UTF-16": ("é\r\n😀".encode("utf-16"), {"encoding": "utf-16"}, list),
    "CRLF": (b"a\r\nb\rc\n", {}, list),
    "CRLF kept": (b"a\r\nb\rc\n", {"newline": ""}, list),
    "no last newline": (b"a\nb", {}, list),
    "chunk boundary": (b"a" * (2**21 - 1) + ("😀" * 20 + "x\r\n").encode() * 30_000, {}, list),
    "empty": (b"", {}, lambda file: (file.read(), [*file])),
    "seek": (b"0123\n56789", {"mode": "rb"}, seek_about),
    "seek in text": ("é\nüb\n".encode(), {}, seek_text),
    "undecodable": (b"a\xff", {}, failure),
    "errors": (b"a\xff", {"errors": "replace"}, list),
    "closed": (b"a", {}, after_close),
    "mode": (b"a", {}, lambda file: (file.mode, file.buffer.mode, file.encoding.lower())),
    "csv": (b'a,b\r\n"x\r\ny",2\r\n', {"newline": ""}, lambda file: [*csv.DictReader(file)]),
    "json": ('{"é": [1]}'.encode(), {}, json.load),
    "zipfile": (zipped(), {"mode": "rb"}, lambda file: zipfile.ZipFile(file).read("a.txt")),
}


@for_each_case(READS)
async def test_reads_as_built_in_open(name):
    content, options, read = READS[name]

    def read_blob(blob):
        with offmain.open(blob, **options) as file:
            return read(file)

    Path("/tmp/sample").write_bytes(content)
    with open("/tmp/sample", **options) as file:
        assert await pool.run(read_blob, js.File.new(to_js([content]), "sample")) == read(file)


async def test_large_file_is_not_loaded_whole():
    def count_lines(blob):
        before = pyodide_js._module.HEAPU8.length
        with offmain.open(blob) as file:
            return sum(1 for _ in file), pyodide_js._module.HEAPU8.length - before

    megabyte = js.Blob.new(to_js([("x" * 999 + "\n") * 1000]))
    future = pool.submit(count_lines, js.File.new(to_js([megabyte] * 300), "large.txt"))
    lines, growth = await future
    assert lines == 300_000
    assert growth < 30 * 2**20
    assert future.metric.payload_bytes < 10_000


async def test_bad_input():
    blob = js.Blob.new()
    with raises(ValueError, "only be read"):
        await pool.run(offmain.open, blob, "w")
    with raises(ValueError, "Binary"):
        await pool.run(offmain.open, blob, "rb", "utf-8")
    with raises(TypeError, "File or Blob, not str"):
        await pool.run(offmain.open, "path.txt")
    with raises(RuntimeError, "only in a worker"):
        offmain.open(blob)
