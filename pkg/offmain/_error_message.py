"""Error messages whose API names can be rendered for Python or for JavaScript."""

from collections.abc import Mapping
from string.templatelib import Template
from typing import Self, override


class ApiName(str):
    """The Python spelling of an option or a call, inside an `ErrorMessage`."""

    __slots__ = ()


class ErrorMessage(str):
    """The text of a template string with Python's names. `render` substitutes another API's names."""

    _template: Template

    def __new__(cls, template: Template) -> Self:
        message = super().__new__(cls, _render_template(template, {}))
        message._template = template
        return message

    def render(self, names: Mapping[str, str]) -> str:
        """Return the text with each `ApiName` that is a key of `names` replaced by its value."""
        return _render_template(self._template, names)

    @override
    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def _render_template(template: Template, names: Mapping[str, str]) -> str:
    return "".join(
        part if isinstance(part, str) else format(_render_value(part.value, names), part.format_spec)
        for part in template
    )


def _render_value(value: object, names: Mapping[str, str]) -> object:
    if isinstance(value, ErrorMessage):
        return value.render(names)
    return names.get(value, value) if isinstance(value, ApiName) else value
