"""Renders Markdown as HTML that is safe to insert into the page."""

from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

import offmain


def highlight_code(code: str, language: str, _attributes: str) -> str:
    offmain.checkpoint()  # Raises if a newer render has superseded this one.
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return ""  # markdown-it then escapes the code itself.
    return highlight(code, lexer, HtmlFormatter(nowrap=True))


# With `html` off, tags stay text. So do `javascript:` links, which markdown-it rejects.
parser = MarkdownIt("js-default", {"html": False, "highlight": highlight_code})


def render(text: str) -> str:
    tokens = parser.parse(text)
    for token in tokens:
        # A table's cells are aligned by inline styles, which a Content Security Policy blocks.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).replace("text-align:", "align-")
    return str(parser.renderer.render(tokens, parser.options, {}))
