"""Tracebacks as plain data, and real tracebacks rebuilt from that data."""

import ast
from functools import lru_cache
from itertools import islice
from types import CodeType, FunctionType, TracebackType

type Position = tuple[int, int, int, int]
"""The first and last line, and the first and last column. Unknown columns are -1."""
type Frame = tuple[str, str, str, str, int, Position]
"""The module name, file name, function name, qualified name, first line of the function, and position."""


def extract_frames(error: BaseException) -> list[Frame]:
    """Return the frames of the error's traceback, except offmain's own."""
    frames, traceback = [], error.__traceback__
    while traceback is not None:
        code, module_name = traceback.tb_frame.f_code, str(traceback.tb_frame.f_globals.get("__name__"))
        if not module_name.startswith("offmain._"):
            names = (module_name, code.co_filename, code.co_name, code.co_qualname)
            frames.append((*names, code.co_firstlineno, _get_position(traceback)))
        traceback = traceback.tb_next
    return frames


def _get_position(traceback: TracebackType) -> Position:
    positions = islice(traceback.tb_frame.f_code.co_positions(), max(traceback.tb_lasti, 0) // 2, None)
    line = traceback.tb_lineno or traceback.tb_frame.f_code.co_firstlineno
    match next(positions, None):
        case (int(first_line), int(last_line), int(first_column), int(last_column)) if first_line == line:
            return first_line, last_line, first_column, last_column
    return line, line, -1, -1


def rebuild_traceback(frames: list[Frame]) -> TracebackType | None:
    """Each frame is a generator's that is suspended at the recorded position, so it has no caller."""
    traceback = None
    for frame in reversed(frames):
        generator = FunctionType(_compile_frame(frame), {"__name__": frame[0], "__file__": frame[1]})()
        next(generator)
        traceback = TracebackType(traceback, generator.gi_frame, generator.gi_frame.f_lasti, frame[-1][0])
    return traceback


@lru_cache(256)
def _compile_frame(frame: Frame) -> CodeType:
    _, filename, name, qualified_name, first_line, position = frame
    module = ast.parse("def function(): yield")
    for node in ast.walk(module):
        is_body = isinstance(node, ast.Expr | ast.Yield)
        fields = position if is_body else (first_line, first_line, -1, -1)
        vars(node).update(zip(("lineno", "end_lineno", "col_offset", "end_col_offset"), fields, strict=True))
    constants = compile(module, filename, "exec").co_consts
    code = next(constant for constant in constants if isinstance(constant, CodeType))
    return code.replace(co_name=name, co_qualname=qualified_name)
