"""Each script embeds the version, so that a stale cached copy is detected."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest

import offmain

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("script", ["web/loader/lock-file.js", "web/worker.js"])
def test_a_script_has_the_packages_version(script):
    assert re.findall(r'const VERSION = "(.*)";', (ROOT / script).read_text()) == [offmain.__version__]


@pytest.mark.parametrize("manifest", ["package.json", "package-lock.json"])
def test_the_npm_package_has_the_same_version(manifest):
    assert json.loads((ROOT / manifest).read_text())["version"] == offmain.__version__


def test_an_older_python_is_told_which_pyodide_to_use(monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 13, 2))
    with pytest.raises(ImportError, match=r"needs Python 3\.14 or later.*Pyodide 314"):
        runpy.run_path(offmain.__file__)
