"""Fill prompt templates, and set untrusted text apart in them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template

from pidexd.core.formats.documents import read_document
from pidexd.core.text import one_line


def load_template(name: str, overrides: str, packaged: Path) -> Template:
    """The user's file of that name, or else the packaged one."""
    try:
        return Template(read_document(f"{overrides}/{name}"))
    except FileNotFoundError:
        return Template(read_document(packaged / name))


def fill(template: Template, values: Mapping[str, str], required: Sequence[str] = ()) -> str:
    """A required part that the template leaves out is added at its end: lanes fail without it."""
    missing = [name for name in required if name not in template.get_identifiers()]
    return "\n\n".join([template.safe_substitute(values), *(values[name] for name in missing)])


def fence_for(text: str, shortest: int = 3) -> str:
    """Backticks to enclose the text with, more of them than it has in a row."""
    return "`" * max(shortest, 1 + max(map(len, re.findall("`{3,}", text)), default=0))


def quoted(title: str, text: str, language: str = "") -> str:
    """A titled block whose fence is longer than any inside it, so that the text cannot end it."""
    fence = fence_for(text, shortest=4)
    return f"### {one_line(title)}\n\n{fence}{language}\n{text.rstrip()}\n{fence}"


class Allowance:
    """Shares out the room that a prompt has for quoted material."""

    def __init__(self, characters: int) -> None:
        self._left = characters

    def quote(self, title: str, text: str, *, language: str = "", rest: str) -> str:
        """`rest` says how to get at what did not fit."""
        if len(text) <= self._left:
            self._left -= len(text)
            return quoted(title, text, language)
        shown = text[: self._left].rpartition("\n")[0]
        self._left -= len(shown)
        left_out = f"{len(text) - len(shown):,} more characters did not fit here."
        return f"{quoted(title, shown, language)}\n\n{left_out} {rest}"
