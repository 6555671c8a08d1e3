"""Records which installed modules an interpreter imports, so that later snapshots can include them."""

import json
import os
import sys
from collections.abc import Callable

_EXCLUDED_PACKAGES = frozenset({"offmain", "cloudpickle", "micropip"})
"""Every snapshot has the first two. micropip imports JavaScript."""


class ImportRecorder:
    def __init__(self, environment: dict[str, str], on_import: Callable[[], object] = lambda: None) -> None:
        """`environment` is the one in which a snapshot would import the modules."""
        self.flag = bytearray(1)
        """Its one byte is nonzero if `take_names` may return a name. JavaScript reads it without a call."""
        self._environment = environment
        self._on_import = on_import
        self._names: list[str] = []
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, _path: object, _target: object = None) -> None:
        package_name = name.partition(".")[0]
        if package_name in sys.stdlib_module_names or package_name in _EXCLUDED_PACKAGES:
            return
        # An import can depend on the environment, so only the first of a package is compared.
        if (package_name != name and package_name in self._names) or os.environ == self._environment:
            self._names.append(name)
            if not self.flag[0]:
                self.flag[0] = 1
                self._on_import()

    def take_names(self) -> str:
        """Return JSON: the installed modules that were imported since the last call, in order."""
        names, self._names, self.flag[0] = self._names, [], 0
        return json.dumps([name for name in dict.fromkeys(names) if _is_installed_module(name)])


def _is_installed_module(name: str) -> bool:
    path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return isinstance(path, str) and "/site-packages/" in path
