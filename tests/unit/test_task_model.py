"""The transition table, and the single owner of each field of a task."""

import ast
import re
from pathlib import Path

import pytest

import offmain
from simulation import Simulation

PACKAGE_DIRECTORY = Path(offmain.__file__).parent
MODEL_PATH = "_scheduler/model.py"


def read_field_owners():
    source = (PACKAGE_DIRECTORY / MODEL_PATH).read_text()
    declarations = source[source.index("class Task:") : source.index("    def __init__(")]
    sections = re.split(r"# Assigned by (\S+)", declarations)[1:]
    return {
        field: owner
        for owner, section in zip(sections[::2], sections[1::2], strict=True)
        for field in re.findall(r"^    (\w+)(?::| =)", section, re.MULTILINE)
    }


def find_task_assignments():
    """Yield the path and the attribute name of each assignment to a variable that holds a task."""
    for package in ("_scheduler", "_runtime", "_jobs", "_api", "_js_api"):
        for path in (PACKAGE_DIRECTORY / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                is_store = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
                if is_store and re.search(
                    r"(task|stream|parent|subscriber|caller)$", ast.unparse(node.value)
                ):
                    yield path.relative_to(PACKAGE_DIRECTORY).as_posix(), node.attr


def test_each_field_of_a_task_is_assigned_only_by_its_owner():
    owners = read_field_owners()
    assignments = {(path, field) for path, field in find_task_assignments() if path != MODEL_PATH}
    assert len(assignments) > 30
    assert {
        (path, field) for path, field in assignments if field != "state" and owners[field] != path
    } == set()


def test_every_change_of_state_uses_the_transition_table():
    lines = [
        line
        for path in (PACKAGE_DIRECTORY / "_scheduler").glob("*.py")
        for line in path.read_text().splitlines()
        if re.search(r"(task|stream)\.state\b[^=(:]*(?<![=!]) = ", line)
    ]
    assert len(lines) >= 8
    assert [line for line in lines if not re.search(r"[A-Z]+\[\w+\.state\]", line)] == []


def test_an_illegal_transition_raises():
    sim = Simulation()
    caller = sim.submit()
    sim.run_until_idle()
    with pytest.raises(KeyError, match="released"):
        sim.scheduler.handle_suspended(caller.task, 0.0, sim.now)
