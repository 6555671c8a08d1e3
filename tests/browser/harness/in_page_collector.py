"""Collects each `async def test_*` of an in-page file as a pytest item, without importing the file."""

import ast
from collections.abc import Callable, Iterator
from types import ModuleType

import pytest

from .browsers import ENGINES
from .in_page_session import InPageSession, InPageTest
from .server import HEADERS

DEFAULT_TIMEOUT = 60


def get_decorator_arguments(function: ast.AsyncFunctionDef, name: str) -> list[ast.expr] | None:
    for decorator in function.decorator_list:
        if isinstance(decorator, ast.Call) and ast.unparse(decorator.func).removeprefix("support.") == name:
            if not decorator.args or any(isinstance(argument, ast.Starred) for argument in decorator.args):
                raise pytest.Collector.CollectError(f"{function.name}: write out the arguments of @{name}")
            return decorator.args
    return None


def read_hosting(tree: ast.Module) -> str | None:
    for node in tree.body:
        match node:
            case ast.Assign(targets=[ast.Name(id="HOSTING")], value=value):
                hosting = ast.literal_eval(value)
                if hosting not in HEADERS:
                    raise pytest.Collector.CollectError(f"HOSTING must be one of {list(HEADERS)}")
                return hosting
    return None


def read_engines(function: ast.AsyncFunctionDef) -> list[str]:
    engines = [
        ast.literal_eval(argument) for argument in get_decorator_arguments(function, "only_engines") or ()
    ]
    if not set(engines) <= set(ENGINES):
        raise pytest.Collector.CollectError(f"{function.name}: @only_engines takes some of {ENGINES}")
    return engines or list(ENGINES)


def get_case_id(case: ast.expr) -> str:
    return (str(case.value) if isinstance(case, ast.Constant) else ast.unparse(case))[:40]


def create_test_function(test: InPageTest, cases: list[ast.expr] | None) -> Callable[..., None]:
    def run_once(in_page_session: InPageSession) -> None:
        in_page_session.run(test, None)

    def run_case(in_page_session: InPageSession, case: int) -> None:
        in_page_session.run(test, case)

    if cases is None:
        return run_once
    return pytest.mark.parametrize("case", range(len(cases)), ids=map(get_case_id, cases))(run_case)


class InPageFile(pytest.Module):
    """A module of host-side proxy functions, so that fixtures, `-k` and ordering work as usual."""

    def _getobj(self) -> ModuleType:
        tree = ast.parse(self.path.read_bytes(), self.path)
        hosting = read_hosting(tree)
        module = ModuleType(self.path.stem)
        module.__file__ = str(self.path)
        self.engines: dict[str, list[str]] = {}
        for node in tree.body:
            if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or not node.name.startswith(
                "test_"
            ):
                continue
            if isinstance(node, ast.FunctionDef) or node.name in self.engines:
                raise self.CollectError(f"{node.name} must be an `async def` with a unique name")
            timeout_arguments = get_decorator_arguments(node, "with_timeout")
            timeout = ast.literal_eval(timeout_arguments[0]) if timeout_arguments else DEFAULT_TIMEOUT
            test = InPageTest(self.path, node.name, hosting, timeout)
            setattr(module, node.name, create_test_function(test, get_decorator_arguments(node, "cases")))
            self.engines[node.name] = read_engines(node)
        return module

    def collect(self) -> Iterator[pytest.Function]:
        for item in super().collect():
            if item.callspec.params["engine"] in self.engines[item.originalname]:
                yield item
