"""Interpreter settings that a task takes from the page: reading them, detecting changes and applying them."""

# It runs for every task, so paths stay plain strings.
# ruff: noqa: PTH103, PTH109

import logging
import os
import pickle
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from operator import attrgetter
from os import getcwdb
from sys import get_int_max_str_digits, getrecursionlimit
from typing import Any

from offmain._platform import stack_guard

from .introspection import is_pickled_by_reference

type Settings = dict[tuple[str, str], Any]
"""By group and name. A setting that has its default value is omitted."""

FILTERS = ("warnings", "filters")
DECIMAL_CONTEXT = ("decimal", "context")
_DIRECTORY = ("os", "cwd")
_RECURSION_LIMIT = ("sys", "recursion_limit")
_INT_DIGITS = ("sys", "int_max_str_digits")
_LOG_DISABLE = ("logging", "disable")
LOG_FORMATTER = ("logging", "formatter")
_DEFAULTS: Settings = {
    _RECURSION_LIMIT: stack_guard.DEFAULT_RECURSION_LIMIT,
    _INT_DIGITS: sys.int_info.default_max_str_digits,
    _LOG_DISABLE: logging.NOTSET,
    ("logger", ""): (logging.WARNING, False),
}
BUILTINS_SCOPE = 0
"""The settings that affect code which uses nothing but builtins, and opens no file."""
PROCESS_SCOPE = 1
"""Also the working directory, the environment and the loggers."""
CONTEXT_SCOPE = 2
"""Also the decimal context, which belongs to the current `contextvars` context."""
SETTER_NAMES = frozenset(
    {"environ", "chdir", "getcontext", "setcontext", "simplefilter", "filterwarnings", "resetwarnings"}
    | {"setLevel", "basicConfig", "disable", "setrecursionlimit", "set_int_max_str_digits"}
)
"""Names by which code changes a setting."""
_UNCONFIGURED_LOGGER = (logging.NOTSET, False)
_DECIMAL_FIELDS = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")

_get_decimal_fields = attrgetter(*_DECIMAL_FIELDS, "traps")
_environment: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]
_level_cache: dict[object, bool] = logging.root._cache  # type: ignore[attr-defined]
"""`logging` clears it whenever any logger's level is set, which removes a marker that was put in it."""
_modules = sys.modules
_root_logger = logging.root


@dataclass(frozen=True, slots=True)
class _CategoryName:
    """Matches a warning category by name, so that a filter does not import the category's module."""

    module_name: str
    qualified_name: str

    def __subclasscheck__(self, category: type) -> bool:
        name = (self.module_name, self.qualified_name)
        return any((base.__module__, base.__qualname__) == name for base in category.__mro__)


class ChangeDetector:
    """Tests in about a microsecond whether the settings are as they were at the last `reset`."""

    __slots__ = ("_builtins_values", "_decimal_context", "_decimal_fields", "_process_values")

    def __init__(self) -> None:
        self._builtins_values: tuple[object, ...] = ()
        self._process_values: tuple[object, ...] = ()

    def reset(self) -> None:
        _level_cache[self] = True
        self._builtins_values = (warnings.filters[:], getrecursionlimit(), get_int_max_str_digits())
        log_values = (True, _root_logger.level, _root_logger.handlers[:])
        self._process_values = (_environment.copy(), getcwdb(), *log_values)
        # The traps are a view into the context, which must therefore be kept.
        self._decimal_context = _modules["decimal"].getcontext().copy() if "decimal" in _modules else None
        self._decimal_fields = self._decimal_context and _get_decimal_fields(self._decimal_context)

    def has_changed(self, scope: int) -> bool:
        """`scope` is one of the `..._SCOPE` constants, each of which includes the ones before it."""
        if (warnings.filters, getrecursionlimit(), get_int_max_str_digits()) != self._builtins_values:
            return True
        if scope == BUILTINS_SCOPE:
            return False
        values = (_environment, getcwdb(), self in _level_cache, _root_logger.level, _root_logger.handlers)
        return values != self._process_values or (
            scope == CONTEXT_SCOPE
            and "decimal" in _modules
            and _get_decimal_fields(_modules["decimal"].getcontext()) != self._decimal_fields
        )


def read_settings() -> Settings:
    settings: Settings = {("environ", name): value for name, value in os.environ.items()}
    for name, logger in [("", logging.root), *logging.root.manager.loggerDict.items()]:
        if isinstance(logger, logging.Logger) and (logger.level or logger.disabled or not name):
            settings["logger", name] = (logger.level, logger.disabled)
    settings |= {
        FILTERS: tuple((*entry[:2], _encode_category(entry[2]), *entry[3:]) for entry in warnings.filters),
        _DIRECTORY: os.getcwd(),
        _RECURSION_LIMIT: getrecursionlimit(),
        _INT_DIGITS: get_int_max_str_digits(),
        _LOG_DISABLE: logging.root.manager.disable,
    }
    if logging.root.handlers:
        settings[LOG_FORMATTER] = _encode_formatter(logging.root.handlers[0].formatter)
    if (decimal := _modules.get("decimal")) is not None:
        context = _encode_decimal_context(decimal.getcontext())
        if context != _encode_decimal_context(decimal.Context()):
            settings[DECIMAL_CONTEXT] = context
    return {key: value for key, value in settings.items() if key not in _DEFAULTS or _DEFAULTS[key] != value}


def find_changes(before: Settings, after: Settings) -> Settings:
    """Return what differs in `after`. A removed setting is `None`, and the filters are the added ones."""
    changes = {
        key: after.get(key) for key in before.keys() | after.keys() if before.get(key) != after.get(key)
    }
    if FILTERS in changes:
        changes[FILTERS] = _find_added_filters(before.get(FILTERS, ()), after[FILTERS])
    return changes


def _find_added_filters(before: tuple[Any, ...], after: tuple[Any, ...]) -> tuple[Any, ...]:
    """Adding a filter puts it first, even if it was present already."""
    for count in range(len(after)):
        if [*after[count:]] == [entry for entry in before if entry not in after[:count]]:
            return after[:count]
    return after


def apply_settings(settings: Settings) -> None:
    """Apply all of `settings` but the decimal context, which belongs to a `contextvars` context."""
    for key in find_changes(read_settings(), settings):
        group, name = key
        value = _DEFAULTS.get(key) if settings.get(key) is None else settings[key]
        if group == "environ":
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        elif group == "logger":
            logger = logging.getLogger(name)
            level, logger.disabled = value or _UNCONFIGURED_LOGGER
            logger.setLevel(level)
        elif key in _SETTERS and value is not None:
            _SETTERS[key](value)


def create_decimal_context(encoded: tuple[Any, ...] | None) -> Any:
    decimal = import_module("decimal")
    if encoded is None:
        return decimal.Context()
    *fields, traps = encoded
    return decimal.Context(*fields, flags=[], traps=[getattr(decimal, name) for name in traps])


def _encode_decimal_context(context: Any) -> tuple[Any, ...]:
    *fields, traps = _get_decimal_fields(context)
    return *fields, [signal.__name__ for signal in traps if traps[signal]]


def _encode_category(category: Any) -> object:
    if isinstance(category, type) and category.__module__ != "builtins" and is_pickled_by_reference(category):
        return _CategoryName(category.__module__, category.__qualname__)
    return category


def _encode_formatter(formatter: logging.Formatter | None) -> bytes:
    """Return the pickled formatter, or a pickled `None` if a worker cannot use it."""
    if type(formatter) is logging.Formatter:
        with suppress(Exception):
            # It may name a field that one of the page's filters adds.
            formatter.format(logging.LogRecord("", logging.INFO, "", 0, "", None, None))
            return pickle.dumps(formatter)
    return pickle.dumps(None)


def _set_formatter(encoded: bytes) -> None:
    logging.basicConfig()
    logging.root.handlers[0].setFormatter(pickle.loads(encoded) or logging.Formatter(logging.BASIC_FORMAT))


def _set_filters(filters: tuple[Any, ...]) -> None:
    warnings.resetwarnings()  # This also invalidates the record of warnings that were already shown.
    warnings.filters[:] = filters  # type: ignore[index]


def _set_directory(path: str) -> None:
    os.makedirs(path, exist_ok=True)
    os.chdir(path)


_SETTERS: dict[tuple[str, str], Any] = {
    FILTERS: _set_filters,
    _DIRECTORY: _set_directory,
    _RECURSION_LIMIT: stack_guard.set_recursion_limit,
    _INT_DIGITS: sys.set_int_max_str_digits,
    _LOG_DISABLE: logging.disable,
    LOG_FORMATTER: _set_formatter,
}
