"""Rebuilds Pyodide's standard library so that it boots faster and is no larger.

Bytecode is nearly twice the size of source, so only the modules that a boot imports are compiled.
"""

import io
import tokenize
from fnmatch import fnmatchcase
from itertools import dropwhile

from .archives import create_zip, read_zip
from .bytecode import replace_sources_with_bytecode
from .pyodide_core import PYTHON_VERSION

STDLIB_DIRECTORY = f"/lib/python{PYTHON_VERSION.replace('.', '')}.zip/"
BOOT_MODULES = """
    __future__ _colorize _compat_pickle _opcode_metadata _py_warnings _pyodide/* _ssl _weakrefset
    annotationlib ast asyncio/[!pw]* asyncio/protocols base64 bisect bz2 codeop collections/* compression/*
    concurrent/__init__ concurrent/futures/_* contextlib contextvars copy copyreg dataclasses datetime dis
    email/__init__ encodings/__init__ encodings/aliases encodings/cp437 encodings/utf_8 enum fnmatch
    functools glob hashlib heapq importlib/__init__ importlib/_abc importlib/abc importlib/metadata/_*
    importlib/resources/_* importlib/resources/abc inspect json/* keyword linecache locale logging/__init__
    lzma opcode operator pathlib/_* pickle platform pyodide/_* pyodide/code pyodide/common pyodide/ffi/*
    pyodide/webloop random re/* reprlib selectors shutil signal socket ssl string/* struct subprocess
    tarfile tempfile textwrap threading token tokenize traceback types typing uuid warnings weakref zipfile/*
    getpass ipaddress urllib/__init__ urllib/parse
"""

HEADER_TOKEN_TYPES = frozenset({tokenize.ENCODING, tokenize.COMMENT, tokenize.NL})


def precompile_stdlib(stock_archive: bytes) -> bytes:
    files = read_zip(stock_archive)
    patterns = [f"{name}.py" for name in BOOT_MODULES.split()]
    boot_files = {
        path: files.pop(path) for path in [*files] if any(fnmatchcase(path, pattern) for pattern in patterns)
    }
    files |= {path: strip_comments(data) for path, data in files.items() if path.endswith(".py")}
    return create_zip(files | replace_sources_with_bytecode(boot_files, STDLIB_DIRECTORY))


def strip_comments(source: bytes) -> bytes:
    """Remove comments and preserve line numbers. The header stays: it has the license and the encoding."""
    lines, tokens = io.BytesIO(source).readlines(), tokenize.tokenize(io.BytesIO(source).readline)
    for token in dropwhile(lambda token: token.type in HEADER_TOKEN_TYPES, tokens):
        if token.type == tokenize.COMMENT:
            index = token.start[0] - 1
            lines[index] = lines[index].rpartition(token.string.encode())[0].rstrip() + b"\n"
    return b"".join(lines)
