"""Arrange a review as a tree, in which each line lies under its heading, title or list item.

Headings, lists, tables and label lines all become the same kind of node, so that the rules that
pick out findings need not know the layout.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from pidexd.findings import places
from pidexd.findings.read import labels
from pidexd.findings.read.blocks import LINE_LIMIT, Block, visible_blocks
from pidexd.findings.read.forms.tables import read_table
from pidexd.findings.read.sections import Section, read_section
from pidexd.findings.severity import Headline, read_headline

# A node holds the deeper ones that follow it. Headings have the depths 1 to 6. Below them come a
# line such as "**Major:**", then a paragraph that serves as a title, then lists by their indent.
_SECTION_LINE, _TITLE_LINE, _LIST = 7, 8, 9
_MOST_NESTED = 24
_PARTS = ("file", "evidence", "risk", "description", "fix", "proof", "patch")
# A line of these alone is a rule, or what is left of a fence.
_RULES = "-*_=` "
_MARKS = re.compile(r"(?P<heading>#{1,6}) *|(?:[-*+•–]|(?P<number>\d{1,4})[.)]) +(?:\[ \] )?")


@dataclass(eq=False)
class Node:
    kind: Literal["heading", "item", "text", "code", "quote", "row"]
    # A labelled node's value, or any other node's whole text.
    text: str = ""
    label: str | None = None
    depth: int = 0
    headline: Headline = field(default_factory=Headline)
    section: Section | None = None
    # Whether its layout sets it off as a title: by a number, a rating or bold type.
    is_title: bool = False
    is_numbered: bool = False
    follows_gap: bool = False
    info: str = ""
    children: list["Node"] = field(default_factory=list)

    @property
    def labels(self) -> set[str]:
        return {child.label for child in self.children if child.label}

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def read_outline(text: str) -> list[Node]:
    """Give the review's outermost nodes."""
    holders = [Node("heading")]
    for node in _nodes(text):
        while len(holders) > 1 and not _holds(holders[-1], node):
            holders.pop()
        holders[-1].children.append(node)
        can_hold = node.kind in ("heading", "item") or node.depth == _TITLE_LINE
        if can_hold and not node.label and len(holders) < _MOST_NESTED:
            holders.append(node)
    return holders[0].children


def _holds(outer: Node, node: Node) -> bool:
    """Whether a node belongs under an earlier one."""
    is_plain_text = node.kind == "text" and not (node.label or node.is_title)
    if outer.depth == _SECTION_LINE and is_plain_text and node.text.rstrip("*").endswith(":"):
        # "Testing:" ends the section that "Major:" began.
        return False
    begins_nothing = node.kind not in ("heading", "item") and not node.is_title
    if outer.depth < node.depth or (begins_nothing and not node.follows_gap):
        return True
    if outer.depth > node.depth or outer.kind != "item" or node.is_title or node.is_numbered:
        return False
    # Reviewers often leave an item's details unindented.
    return outer.is_numbered or (outer.is_title and (begins_nothing or node.label is not None))


def _nodes(text: str) -> Iterator[Node]:
    table: list[str] = []
    follows_gap = True
    for block in (*visible_blocks(text), Block("")):
        raw = block.raw[:LINE_LIMIT].expandtabs(4)
        line = block.raw[:LINE_LIMIT].lstrip()
        depth = _LIST + len(raw) - len(raw.lstrip())
        if line.startswith("|"):
            table.append(line)
            continue
        if table:
            yield from _table_nodes(table)
            table = []
        if block.code is not None:
            yield Node("code", block.code, depth=depth, info=block.info, follows_gap=follows_gap)
        elif "<summary>" in line and line.endswith("</summary>"):
            title = line.partition("<summary>")[2].removesuffix("</summary>")
            yield _heading(title.replace("<b>", "**").replace("</b>", "**"), 5)
        elif line.startswith(">") and not _is_more_than_a_quote(line.lstrip("> ")):
            yield Node("quote", line.lstrip("> "), depth=depth, follows_gap=follows_gap)
        elif line.strip(_RULES):
            yield from _line_nodes(line.lstrip("> "), depth, follows_gap)
        follows_gap = not line.strip(_RULES) or line.startswith(("#", "```"))


def _is_more_than_a_quote(line: str) -> bool:
    return bool(labels.split_label(line) or read_headline(line).severity)


def _table_nodes(lines: list[str]) -> Iterator[Node]:
    own_fields, rows = read_table(lines)
    for name, value in own_fields.items():
        yield Node("text", value, name)
    for row in rows:
        cells = [Node("text", value, name) for name, value in row.items()]
        yield Node("row", depth=_LIST, is_title=True, children=cells)


def _line_nodes(line: str, depth: int, follows_gap: bool) -> Iterator[Node]:
    """Give a line's own node, and one for each further field on it."""
    marks = _MARKS.match(line)
    if marks and marks["heading"]:
        yield _heading(line[marks.end() :].rstrip("# "), len(marks["heading"]))
        return
    first, *more = labels.split_at_labels(line[marks.end() :] if marks else line)
    node = Node("item" if marks else "text", first, depth=depth, follows_gap=follows_gap)
    node.is_numbered = bool(marks and marks["number"])
    label = labels.split_label(first)
    # "Bug (High): ..." is a rated title.
    if label and not (label[0] == "issue" and read_headline(first.partition(":")[0]).severity):
        node.label, node.text = label
    else:
        _read_title(node)
    yield node
    for part in more:
        name, value = labels.split_label(part) or (None, part)
        yield Node("text", value, name)


def _heading(text: str, level: int) -> Node:
    name, value = labels.split_label(text if ":" in text else f"{text}:") or (None, text)
    section = read_section(text)
    is_field = name in _PARTS or (name == "issue" and section != Section("summary"))
    if is_field and level > 2 and not value and not text.rstrip(":*").endswith("s"):
        # "### Evidence" names a field of the finding above it, even at that finding's level.
        return Node("text", "", name, depth=_TITLE_LINE, follows_gap=True)
    if value and name in ("issue", "title", "file", "severity", "other"):
        text = value
    node = Node("heading", text, None, level, read_headline(text), read_section(text))
    if places.is_only_a_place(text) and not places.find_place(text).line:
        node.section = Section(file=places.find_place(text).file)
    elif level == 1 and node.section and node.section.kind == "summary":
        # A title such as "Review summary" says nothing of the sections under it.
        node.section = Section()
    return node


def _read_title(node: Node) -> None:
    """Mark a line that names a section or a finding, although it is no heading."""
    text, node.headline = node.text, read_headline(node.text)
    is_bold, is_marked = "**" in text[:6], bool(node.headline.severity or node.headline.numbered)
    is_lone_word = node.kind == "text" and node.follows_gap and text.istitle() and text.isalpha()
    if text.endswith((":", "**")) or text.isupper() or is_lone_word:
        node.section = read_section(text.rstrip(":*_ "))
    if node.kind == "item":
        node.is_title = is_marked or (node.is_numbered and is_bold)
    elif node.depth == _LIST and node.section:
        node.kind, node.depth = "heading", _SECTION_LINE
    elif is_marked or (is_bold and node.follows_gap and ":**" not in text and "**:" not in text):
        node.is_title, node.depth = True, _TITLE_LINE
