"""Cut Markdown into the few kinds of block that matter here, in one pass.

A CommonMark parser loses what reviewers mean. It joins their label lines into one paragraph, cuts
a table's cell at a `|` inside code, ends a list item's fence at the first line that is indented
less, and lets one unclosed fence swallow every later finding.
"""

import re
import textwrap
from collections.abc import Iterator
from typing import Literal, NamedTuple

LINE_LIMIT = 4000
# The `info` of code that has no fence.
INDENTED = "indented"
_LONGEST_FENCE = 8

_FENCE = re.compile(r"(`{3,}+|~{3,}+) ?([^`]{0,300})$")
_FENCE_AFTER_LABEL = re.compile(r"([^`]{1,40}:[* ]{0,3})(```[\w+#-]{0,20})$")
_CODE_LABEL = re.compile(
    r"([-*+] )?\W{0,2}(?:evidence|quote|code|snippet|proof|patch)\W{0,2}:\**(?P<bar> [|>][-+]?)?$",
    re.IGNORECASE,
)
_HEADING = re.compile(r"(#{1,6})(?: +|(?=[A-Z\[]))")
_ITEM = re.compile(r"(?:[-*+•–]|(\d{1,4})[.)]) +(\[ \] )?")
_RULE = re.compile(r"(?:[-*_=] ?){3,}$")
_TABLE_RULE = re.compile(r"\|? *+:?-++:? *+(?:\| *+:?-++:? *+)+\|?$")
_HTML_HEADING = re.compile(r"(?:<details>)? ?<summary>(.*)</summary>$")
_HTML_WRAPPING = re.compile(r"</?(?:details|b|strong)>")
_OPENS_ROUTING = re.compile(r"<!-- *ROUTING *-->$")
_CELL_PART = re.compile(r"\\\||``.{1,500}?``|`[^`]{1,500}`|\||[^\\`|]+|.")


class Block(NamedTuple):
    kind: Literal["heading", "item", "text", "code", "quote", "header", "row", "rule", "blank"]
    text: str = ""
    # A heading's level, or another block's indentation.
    depth: int = 0
    # What follows a fence's opening marks: a language, or a place such as `17:19:src/a.py`.
    info: str = ""
    numbered: bool = False
    unticked: bool = False


def split_cells(row: str) -> list[str]:
    cells = [""]
    for part in _CELL_PART.findall(row.strip().removeprefix("|")):
        if part == "|":
            cells.append("")
        else:
            cells[-1] += part.replace("\\|", "|")
    return [cell.strip() for cell in (cells if cells[-1].strip() else cells[:-1])]


class Scanner:
    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._next = 0
        self._in_table = False
        # Ends known to be missing, so that no search runs to the last line twice.
        self._never_closed: set[str] = set()

    def __iter__(self) -> Iterator[Block]:
        while self._next < len(self._lines):
            raw = self._lines[self._next][:LINE_LIMIT].rstrip()
            self._next += 1
            line = raw.lstrip()
            indent = len(raw[: len(raw) - len(line)].expandtabs(4))
            self._in_table = self._in_table and "|" in line
            if not line:
                yield Block("blank")
            elif line.startswith("<!--"):
                self._skip_comment(line)
            elif self._in_table:
                yield Block("row", line)
            elif "|" in line and _TABLE_RULE.match(self._peek()):
                self._in_table = True
                self._next += 1
                yield Block("header", line)
            elif label := _CODE_LABEL.match(line):
                yield from self._blocks(line.removesuffix(label["bar"] or ""), indent)
                margin = indent + (4 if label[1] and not label["bar"] else 2)
                yield from self._indented_code(margin)
            else:
                yield from self._blocks(line, indent)

    def _peek(self) -> str:
        return "".join(self._lines[self._next : self._next + 1])[:LINE_LIMIT].strip()

    def _blocks(self, line: str, indent: int) -> Iterator[Block]:
        if fence := _FENCE.match(line):
            # Models often wrap their whole answer in a Markdown fence.
            wraps = fence[2] in ("markdown", "md") and self._peek().startswith(("#", "---"))
            if not (wraps and self._next <= 5):
                yield Block("code", self._fenced(fence[1], indent), indent, fence[2])
        elif late := _FENCE_AFTER_LABEL.match(line):
            yield from self._blocks(late[1].rstrip(), indent)
            yield from self._blocks(late[2], indent)
        elif indent < 4 and (heading := _HEADING.match(line)):
            yield Block("heading", line[heading.end() :].rstrip("# "), len(heading[1]))
        elif summary := _HTML_HEADING.match(line):
            yield Block("heading", _HTML_WRAPPING.sub("**", summary[1]), 5)
        elif _RULE.match(line):
            yield Block("rule")
        elif item := _ITEM.match(line):
            text = line[item.end() :]
            yield Block("item", text, indent, numbered=bool(item[1]), unticked=bool(item[2]))
        elif line.startswith(">"):
            yield Block("quote", line[1:].removeprefix(" "), indent)
        elif not _HTML_WRAPPING.fullmatch(line):
            underline = self._peek()
            follows_gap = self._next < 2 or not self._lines[self._next - 2].strip()
            if follows_gap and len(underline) > 3 and underline == underline[0] * len(line):
                yield Block("heading", line, 1 if underline[0] == "=" else 2)
            else:
                yield Block("text", line, indent)

    def _indented_code(self, margin: int) -> Iterator[Block]:
        end = self._next
        while end < len(self._lines) and not self._lines[end].expandtabs(4)[:margin].strip():
            end += 1
        text = textwrap.dedent("\n".join(self._lines[self._next : end])).strip("\n")
        if text and not text.startswith(("```", "~~~", "- ", "* ", "**", ">")):
            self._next = end
            yield Block("code", text, margin, INDENTED)

    def _skip_comment(self, line: str) -> None:
        if _OPENS_ROUTING.match(line):
            self._next = self._end_of_paragraph()
            return
        if "-->" in line:
            return
        if "-->" not in self._never_closed:
            for at in range(self._next, len(self._lines)):
                if "-->" in self._lines[at]:
                    self._next = at + 1
                    return
            self._never_closed.add("-->")
        self._next = self._end_of_paragraph()

    def _fenced(self, marker: str, indent: int) -> str:
        start, marker = self._next, marker[:_LONGEST_FENCE]
        end = self._closing(marker)
        self._next = self._end_of_paragraph() if end is None else end + 1
        lines = self._lines[start : self._next if end is None else end]
        # A patch needs its columns, also when its lines lie to the left of the fence.
        margin = min([indent, *(len(line) - len(line.lstrip()) for line in lines if line.strip())])
        return "\n".join(line[margin:] for line in lines)

    def _closing(self, marker: str) -> int | None:
        if marker in self._never_closed:
            return None
        for at in range(self._next, len(self._lines)):
            line = self._lines[at].strip()
            if line.startswith(marker):
                # Another opening fence means that this one was left open.
                return None if line.strip(marker[0]).isalnum() else at
        self._never_closed.add(marker)
        return None

    def _end_of_paragraph(self) -> int:
        at = self._next
        while at < len(self._lines) and self._lines[at].strip():
            at += 1
        return at
