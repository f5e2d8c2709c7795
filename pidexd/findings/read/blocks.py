"""Cut an answer into single lines and fenced blocks of code.

A CommonMark parser loses what reviewers mean. It joins their label lines into one paragraph, ends a
list item's fence at the first line that is indented less, and lets one unclosed fence swallow every
later finding.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

LINE_LIMIT = 4000

# A fence may open on the line of its label.
_FENCE = re.compile(r"( *+(?:[^`]{1,40}:[* ]{0,3}(?=```[\w+#-]*$))?)(`{3,}+|~{3,}+)([^`]*)")


class Block(NamedTuple):
    """One line, or one fenced block with its marks."""

    raw: str
    code: str | None = None
    # What follows a fence's opening marks: a language, or a place such as `17:19:src/a.py`.
    info: str = ""


def read_blocks(text: str) -> Iterator[Block]:
    """Give the blocks in order. A fence that is never closed is an ordinary line."""
    lines = text.split("\n")
    # Marks that have no end are remembered, so that no search runs to the last line twice.
    at, never_closed = 0, set()
    while at < len(lines):
        opening, end = _FENCE.fullmatch(lines[at]), None
        if opening and opening[2] not in never_closed:
            end = _next_fence(lines, at, len(opening[1]), opening[2])
            if end is None:
                never_closed.add(opening[2])
        # A second fence that names a language shows that the first was left open.
        if opening and end and not lines[end].strip().strip(opening[2][0]):
            if opening[1].strip():
                yield Block(opening[1].rstrip())
            code = _without_margin(lines[at + 1 : end], len(opening[1]))
            yield Block("\n".join(lines[at : end + 1]), code, opening[3].strip())
            at = end
        else:
            yield Block(lines[at].rstrip())
        at += 1


def visible_blocks(text: str) -> Iterator[Block]:
    """Give the blocks that lie in no HTML comment. A blank line ends one that is left open."""
    in_comment = False
    for block in read_blocks(text):
        line = block.raw.strip()
        if line and (in_comment or line.startswith("<!--")):
            # A ROUTING block may have its fields between two comments.
            in_comment = "-->" not in line or line == "<!-- ROUTING -->"
        else:
            in_comment = False
            yield block


def _next_fence(lines: list[str], start: int, indent: int, marks: str) -> int | None:
    """Find the next line with these marks. Those indented further may be a patch's context."""
    for at in range(start + 1, len(lines)):
        if lines[at].lstrip().startswith(marks) and lines[at][: indent + 1].strip():
            return at
    return None


def _without_margin(lines: list[str], indent: int) -> str:
    margin = min([indent, *(len(line) - len(line.lstrip()) for line in lines if line.strip())])
    return "\n".join(line[margin:] for line in lines)
