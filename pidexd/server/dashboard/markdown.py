"""Render a model's Markdown as a tree of harmless elements.

The page builds that tree node by node, so no text from a lane ever meets an HTML parser.
"""

import re
from collections.abc import Iterator
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Text, or [tag, attributes, *children].
Node = str | list[Any]

_CONTAINERS = frozenset(
    {"p", "blockquote", "ul", "ol", "li", "em", "strong", "s"}
    | {"table", "thead", "tbody", "tr", "th", "td"}
)
_DEEPEST = 30
_MOST_TOKENS = 40_000
_WEB_ADDRESS = re.compile(r"https?://[^/]", re.IGNORECASE)
_LINE_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
# HTML is recognised only so that it can be shown as the text that it is.
_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def render(text: str) -> tuple[list[Node], bool]:
    """The nodes, and whether some were left out."""
    root: list[Node] = []
    parents = [root]
    for count, token in enumerate(_flattened(_PARSER.parse(text))):
        if count == _MOST_TOKENS:
            return root, True
        if token.nesting == 0:
            parents[-1].append(_leaf(token))
        elif token.nesting < 0:
            parents.pop()
        elif len(parents) < _DEEPEST and (element := _container(token)):
            parents[-1].append(element)
            parents.append(element)
        else:
            parents.append(parents[-1])
    return root, False


def _flattened(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield from (token.children or []) if token.type == "inline" else [token]


def _container(token: Token) -> list[Any] | None:
    if token.type == "link_open":
        address = str(token.attrs["href"])
        return ["a", {"href": address}] if _WEB_ADDRESS.match(address) else None
    if token.type == "heading_open":
        # The page has the first two levels.
        return [f"h{min(int(token.tag[1]) + 2, 6)}", {}]
    if token.hidden or token.tag not in _CONTAINERS:
        return None
    return [token.tag, {"start": token.attrs["start"]} if "start" in token.attrs else {}]


def _leaf(token: Token) -> Node:
    match token.type:
        case "fence" | "code_block" | "html_block":
            return ["pre", {}, token.content.rstrip("\n")]
        case "code_inline":
            return ["code", {}, token.content]
        case "image":
            return ["mark", {}, f"Image not loaded: {token.content or token.attrs['src']}"]
        case "hr":
            return ["hr", {}]
        case "softbreak" | "hardbreak":
            return ["br", {}]
        case "html_inline" if _LINE_BREAK.fullmatch(token.content):
            return ["br", {}]
    return token.content
