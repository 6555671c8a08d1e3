"""The manual documents every public name, option and error, and its links resolve."""

import inspect
import re
from annotationlib import Format, get_annotations
from pathlib import Path

import pytest

import offmain
from offmain._scheduler import metrics

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def get_documented_words(page):
    """Return the words between backticks, outside the examples."""
    prose = re.sub(r"(?s)```.*?```", "", (ROOT / "docs" / page).read_text())
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]+)`", prose))))


def get_keyword_names(function):
    """Return the names of the parameters that can be passed by keyword."""
    declared = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    keyword_kinds = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return {parameter.name for parameter in declared if parameter.kind in keyword_kinds} - {"self"}


def get_public_members(cls):
    offmain_bases = [base for base in cls.__mro__ if base.__module__.startswith("offmain")]
    names = {
        name for base in offmain_bases for name in [*vars(base), *get_annotations(base, format=Format.STRING)]
    }
    # A Future overrides asyncio's own methods, which asyncio documents.
    inherited = {name for base in cls.__mro__ if base not in offmain_bases for name in vars(base)}
    public = {name for name in names - inherited if not name.startswith("_")}
    # The class methods are constructors, which only offmain calls.
    return {name for name in public if not inspect.ismethod(getattr(cls, name, None))}


def collect_public_names(value):
    if inspect.isfunction(value):
        return get_keyword_names(value)
    if not inspect.isclass(value):
        return set()
    names = get_public_members(value)
    names |= {nested for name in names for nested in collect_public_names(getattr(value, name, None))}
    if value in {offmain.Pool, offmain.TaskFailed}:
        names |= get_keyword_names(value.__init__)
    if issubclass(value, offmain.Error) and value not in {offmain.Error, offmain.Stopped}:
        names.add(value.code)
    return names


@pytest.mark.parametrize("module", [offmain, offmain.debug], ids=lambda module: module.__name__)
def test_the_reference_has_every_python_name(module):
    documented = get_documented_words("reference.md")
    missing = {
        name: ({name} | collect_public_names(getattr(module, name))) - documented for name in module.__all__
    }
    assert {name: words for name, words in missing.items() if words} == {}


def test_the_reference_has_the_parts_of_stats():
    assert get_public_members(metrics.Percentiles) | get_public_members(
        metrics.PriorityStats
    ) <= get_documented_words("reference.md")


def test_the_javascript_page_has_every_declared_name():
    declarations = re.sub(r"(?s)/\*.*?\*/", "", (ROOT / "web/offmain.d.ts").read_text())
    fields = re.findall(r"(?m)^  ([a-z]\w*)\??[:(<]", declarations)
    exports = re.findall(r"export (?:function|class) (\w+)", declarations)
    codes = re.findall(r'"([A-Z_]+)"', declarations)
    assert min(map(len, [fields, exports, codes])) > 1
    assert {*fields, *exports, *codes} - get_documented_words("javascript.md") == set()


def test_the_hosting_page_has_every_command_line_option():
    options = re.findall(r'"(--[a-z-]+)"', (ROOT / "pkg/offmain/_cli/main.py").read_text())
    assert len(options) > 1
    assert set(options) - get_documented_words("hosting.md") == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_resolves(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
