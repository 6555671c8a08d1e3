"""Creates elements and styles without violating a strict Content Security Policy."""

from functools import cache

from .ffi import Js, js


def element(tag: str, class_name: str, *children: Js | str) -> Js:
    node = js.document.createElement(tag)
    node.className = class_name
    node.append(*children)
    return node


@cache
def adopt_styles(css: str) -> None:
    sheet = js.CSSStyleSheet.new()
    sheet.replaceSync(css)
    js.document.adoptedStyleSheets.push(sheet)
