"""A review as a tree: each block lies under the heading, title, item or label that it belongs to.

Headings, lists, tables and label lines all become the same kind of node, so that the rules that
pick out findings need not know the layout.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from pidexd.findings import places
from pidexd.findings.read import labels
from pidexd.findings.read.blocks import LINE_LIMIT, Block, Scanner
from pidexd.findings.read.forms.tables import read_table
from pidexd.findings.read.sections import Section, read_section
from pidexd.findings.severity import Headline, read_headline

# A line such as "**Major:**" is a heading below all real ones.
_SECTION_LINE_LEVEL = 7
_DEEPEST = 24
_UNKNOWN_LABEL = re.compile(r"\W{0,4}[^\W\d][\w /&()'’-]{0,40}(?::\*{0,2}|\*\*:)(?P<value> .*)?")
_NAME = re.compile(r"[A-Z][a-z]+(?: [A-Za-z]+){0,3}")
_COUNT = re.compile(r":\W{0,3}\d+\W{0,3}$")
_PARTS = ("file", "evidence", "risk", "description", "fix", "proof", "patch")
_NO_HEADLINE = Headline("")


@dataclass(eq=False)
class Node:
    kind: Literal["heading", "item", "text", "code", "quote", "row"]
    # A labelled node's value, or any other node's whole text.
    text: str = ""
    label: str | None = None
    headline: Headline = _NO_HEADLINE
    section: Section | None = None
    # Above zero for a heading.
    level: int = 0
    indent: int = 0
    numbered: bool = False
    after_gap: bool = False
    info: str = ""
    children: list["Node"] = field(default_factory=list)

    @property
    def is_marked(self) -> bool:
        """Whether it opens with a severity or an id."""
        return bool(self.headline.severity or self.headline.numbered)

    @property
    def is_title(self) -> bool:
        if self.label or self.kind not in ("item", "text"):
            return False
        if self.is_marked:
            return True
        if self.kind == "item":
            return self.numbered and "**" in self.text[:6]
        if places.without_leading_place(self.text) not in (self.text, ""):
            return self.after_gap
        is_bold = "**" in self.text[:6] and self.after_gap
        return is_bold and not _UNKNOWN_LABEL.fullmatch(self.text)

    @property
    def is_bare_label(self) -> bool:
        if self.label:
            return not self.text
        found = _UNKNOWN_LABEL.fullmatch(self.text) if self.kind == "text" else None
        return bool(found and not found["value"])

    @property
    def labels(self) -> set[str]:
        return {child.label for child in self.children if child.label}

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def read_outline(text: str) -> Node:
    outline = _Outline()
    table: list[str] = []
    for block in (*Scanner(text), Block("blank")):
        if table and block.kind != "row":
            outline.add_table(table)
            table = []
        if block.kind in ("header", "row"):
            table.append(block.text)
        else:
            outline.add(block)
    return outline.root


class _Outline:
    def __init__(self) -> None:
        self.root = Node("heading", section=Section())
        self._open = [self.root]
        self._previous = Block("blank")

    def add(self, block: Block) -> None:
        if block.kind == "heading":
            self._add_heading(block)
        elif block.kind == "code":
            self._place(Node("code", block.text, indent=block.depth, info=block.info))
        elif block.kind == "quote":
            self._add_quote(block)
        elif block.kind in ("item", "text"):
            self._add_line(block)
        elif block.kind == "rule":
            self._close_all_but_headings()
        self._previous = block

    def add_table(self, lines: list[str]) -> None:
        own_fields, rows = read_table(lines)
        indent = self._open[-1].indent
        for name, value in own_fields:
            self._place(Node("text", value, name, indent=indent))
        for row in rows:
            cells = [Node("text", value, name) for name, value in row.items()]
            self._place(Node("row", indent=indent, after_gap=True, children=cells))

    def _add_heading(self, block: Block) -> None:
        text = block.text
        node = Node("heading", text, level=block.depth)
        name, value = labels.split_label(text if ":" in text else f"{text}:") or (None, text)
        peer = next((outer for outer in self._open if outer.level == node.level), None)
        is_singular_label = name in _PARTS and not value and not text.rstrip(":*").endswith("s")
        if is_singular_label and peer and peer.is_marked and peer.section is None:
            # "### Suggestion" belongs to the "### 1. Title" before it, despite its level.
            node.level += 1
        self._close_for(node)
        parent = self._open[-1]
        in_finding = parent.section is None and (parent.is_marked or parent.level > 1)
        if name and in_finding and (parent.is_marked or not value):
            node.label, node.text = name, value
        else:
            if value and name in ("issue", "title", "file", "severity", "other"):
                node.text = value
            node.headline, node.section = read_headline(node.text), read_section(node.text)
            if places.is_only_a_place(node.text) and not places.find_place(node.text).line:
                node.section = Section(file=places.find_place(node.text).file)
            elif node.level == 1 and node.section and node.section.kind == "summary":
                # A title such as "Review summary" says nothing of the sections under it.
                node.section = Section()
        self._place(node)

    def _add_line(self, block: Block) -> None:
        first, *more = labels.split_at_labels(block.text)
        node = Node(
            "item" if block.kind == "item" else "text",
            first,
            indent=block.depth,
            numbered=block.numbered,
            after_gap=self._previous.kind in ("blank", "rule", "heading", "code"),
        )
        if label := labels.split_label(first):
            node.label, node.text = label
        else:
            node.headline = read_headline(first)
            self._read_as_section(node)
        self._place(node)
        for part in more:
            name, value = labels.split_label(part) or (None, part)
            self._place(Node("text", value, name, indent=node.indent + (node.label is None)))

    def _read_as_section(self, node: Node) -> None:
        text = node.text
        if node.kind == "text" and node.after_gap and node.indent < 4 and _NAME.fullmatch(text):
            # A terminal shows a heading without its marks.
            node.section = read_section(text)
            if node.section:
                node.kind, node.level = "heading", _SECTION_LINE_LEVEL
            elif not any(outer.is_title for outer in self._open):
                self._close_for(Node("heading", level=_SECTION_LINE_LEVEL))
            return
        is_set_off = text.endswith((":", "**")) or text.isupper() or node.numbered
        if not is_set_off or _COUNT.search(text):
            return
        node.section = read_section(text.rstrip(":*_ "))
        if node.kind != "text" or node.indent:
            return
        in_entry = any(outer.is_title for outer in self._open)
        if node.section == Section("findings") and in_entry:
            node.section = None
        elif node.section:
            node.kind, node.level = "heading", _SECTION_LINE_LEVEL
        elif node.is_bare_label and not in_entry:
            # "Testing:" ends the section that "Major:" began.
            self._close_for(Node("heading", level=_SECTION_LINE_LEVEL))

    def _add_quote(self, block: Block) -> None:
        last = self._open[-1]
        is_quoting = last.kind == "quote" or any(n.label == "evidence" for n in self._open[-2:])
        text = block.text
        if labels.split_label(text) or (not is_quoting and read_headline(text).severity):
            self._add_line(block._replace(kind="text"))
        elif text.startswith(("```", "[!")):
            return
        elif last.kind == "quote" and self._previous.kind == "quote":
            last.text = f"{last.text}\n{text}"[:LINE_LIMIT]
        else:
            self._place(Node("quote", text, indent=block.depth))

    def _place(self, node: Node) -> None:
        self._close_for(node)
        self._open[-1].children.append(node)
        if node.kind != "row" and len(self._open) < _DEEPEST:
            self._open.append(node)

    def _close_for(self, node: Node) -> None:
        while len(self._open) > 1 and not _holds(self._open[-1], node, self._open[-2]):
            self._open.pop()

    def _close_all_but_headings(self) -> None:
        while self._open[-1].kind != "heading":
            self._open.pop()


def _holds(outer: Node, node: Node, around: Node) -> bool:
    """Whether a block belongs under an earlier one, which itself lies under `around`."""
    if outer.level:
        return not node.level or node.level > outer.level
    if node.level or outer.kind in ("code", "quote") or (outer.label and node.label):
        return False
    if node.indent != outer.indent:
        return node.indent > outer.indent and (outer.kind == "item" or _leads(outer))
    if outer.kind == "text" and outer.is_title:
        is_lesser = node.kind == "item" and not (outer.is_marked and node.headline.severity)
        return is_lesser or not node.is_title
    if outer.kind == "text":
        return outer.is_bare_label and _continues_label(outer, node)
    if node.kind == "item":
        is_detail = outer.numbered or (outer.is_title and node.label is not None)
        return is_detail and not node.numbered and not node.headline.severity
    if node.is_title:
        return False
    # A list inside a finding ends at a blank line, but a list of findings does not.
    in_finding = around.section is None and (around.is_marked or around.labels)
    return not node.after_gap or (outer.is_title and not in_finding)


def _continues_label(label: Node, node: Node) -> bool:
    """A label with no value holds what follows it: text and code, or one list."""
    if node.kind != "item":
        return not (node.is_title or node.label or node.is_bare_label)
    if not label.children or not (node.numbered or node.is_title):
        return True
    last = label.children[-1]
    return last.kind == "item" and last.numbered == node.numbered


def _leads(node: Node) -> bool:
    return node.is_title or node.label is not None or node.is_bare_label
