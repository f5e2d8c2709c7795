"""Find the findings among a review's headings, lists, tables and paragraphs."""

import re

from pidexd.findings import places
from pidexd.findings.read import labels
from pidexd.findings.read.blocks import Block, Scanner, split_cells
from pidexd.findings.read.draft import Draft, draft_from_fields
from pidexd.findings.read.entries import Entry, Opener, Section, select_findings
from pidexd.findings.read.structured import drafts_from_json_block
from pidexd.findings.severity import Headline, read_headline
from pidexd.records.finding import Severity

_BOLD_LINE_LEVEL = 7
_OPENING_FIELDS = ("title", "issue", "severity", "file")
_ONE_LINE_FIELDS = ("title", "severity", "file", "line", "end_line", "status", "other")
_PROPOSAL = re.compile(
    r"\b(?:should be|instead|suggest\w*|replace\w*|change (?:it )?to|fix|consider|for example"
    r"|e\.g|like this|(?:use|try|do) this|corrected|output|reproduc\w+)\b[^.]{0,60}$",
    re.IGNORECASE,
)
_COUNT = re.compile(r":\W{0,3}\d+\W{0,3}$")
_NOT_SOURCE = ("suggestion", "console", "output", "log")


class _Outline:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._sections = [Section()]
        self._open: Entry | None = None
        self._columns: list[str | None] = []
        self._previous = Block("blank")

    def feed(self, block: Block) -> None:
        if block.kind == "heading":
            self._heading(block.text, block.depth)
        elif block.kind in ("item", "text"):
            self._line(block)
        elif block.kind == "code":
            self._code(block)
        elif block.kind == "quote":
            self._quote(block)
        elif block.kind in ("header", "row"):
            self._table_line(block)
        elif block.kind == "rule" and self._open and self._open.is_detailed():
            self._open = None
        self._previous = block

    def _start(self, headline: Headline, opener: Opener, depth: int, numbered: bool) -> Entry:
        section = self._sections[-1]
        if self._open and self._open.opener == "heading" and opener != "heading":
            self._open.has_findings_below = not self._open.draft.own_severity
        title, *labelled = labels.split_at_labels(headline.title)
        draft = Draft(title, headline.severity, section.severity or headline.hint, section.file)
        numbered = numbered or headline.numbered
        entry = self._open = Entry(draft, opener, depth, section, numbered, bool(headline.hint))
        self.entries.append(entry)
        self._add_fields(entry, labelled)
        return entry

    def _heading(self, text: str, level: int) -> None:
        entry, label = self._open, labels.split_label(text + ":" * (":" not in text))
        below = entry and entry.opener == "heading" and level > entry.depth
        if entry and below and label and (entry.draft.severity or entry.numbered):
            self._add_fields(entry, [text + ":" * (":" not in text)])
            return
        if entry and below and not entry.is_detailed():
            entry.has_findings_below = True
        self._open = None
        while self._sections[-1].level >= level:
            self._sections.pop()
        outer = self._sections[-1]
        headline = read_headline(label[1] if label and label[0] in ("issue", "title") else text)
        section = labels.read_section(text)
        if section and not _is_title(headline, section, outer):
            self._enter(level, *section)
        elif places.is_only_a_place(name := label[1] if label else text) and ":" not in name:
            file = places.find_place(name).file
            self._sections.append(Section(level, outer.kind, outer.severity, file))
        else:
            self._start(headline, "heading", level, numbered=False)

    def _enter(self, level: int, kind: labels.SectionKind, severity: Severity | None) -> None:
        outer = self._sections[-1]
        # A title such as "Review summary" says nothing of the sections under it.
        if outer.kind in ("resolved", "earlier") and outer.level > 1 and severity:
            kind = outer.kind
        if level == 1 and kind == "summary":
            kind = "plain"
        inherited = outer.severity if kind == "findings" else None
        self._sections.append(Section(level, kind, severity or inherited, outer.file))

    def _line(self, block: Block) -> None:
        entry, text = self._open, block.text
        if entry and self._is_indented_quote(entry, block):
            entry.draft.add("evidence", text)
            return
        if text.startswith('{"') and (entry is None or entry.opener == "row"):
            self._add_listed(drafts_from_json_block(text))
            return
        label = labels.split_label(text)
        if self._is_section_line(block, label):
            self._open = None
            self._heading(text.rstrip(":*_ "), _BOLD_LINE_LEVEL)
            return
        if label and (entry or label[0] != "fix"):
            self._labelled(block, *label)
            return
        headline = read_headline(text)
        if entry and not self._begins_another(entry, block, headline):
            if entry.field in _ONE_LINE_FIELDS and entry.draft.get(entry.field):
                entry.field = "body"
            after_gap = self._previous.kind in ("blank", "code") and entry.field == "evidence"
            if after_gap and (entry.draft.blocks or entry.draft.get("evidence")):
                entry.field = "body"
            self._add_fields(entry, labels.split_at_labels(text))
        else:
            opener: Opener = "item" if block.kind == "item" else "text"
            self._start(headline, opener, block.depth, block.numbered)

    def _is_indented_quote(self, entry: Entry, block: Block) -> bool:
        is_deep = block.kind == "text" and block.depth >= entry.label_depth + 2
        return entry.field == "evidence" and is_deep and not block.text.startswith("**")

    def _is_section_line(self, block: Block, label: tuple[str, str] | None) -> bool:
        text = block.text
        if len(text) > 60 or block.depth or (label and self._open and label[0] != "issue"):
            return False
        if not (text.endswith((":", "**")) or (block.kind == "text" and text.isupper())):
            return False
        section = labels.read_section(text)
        if section is None or (label and self._open) or read_headline(text).numbered:
            return False
        return not _COUNT.search(text) and (block.kind == "text" or section[1] is not None)

    def _labelled(self, block: Block, name: str, value: str) -> None:
        entry = self._open
        if entry is None or self._label_begins_another(entry, block, name):
            is_title = name in ("title", "issue")
            headline = read_headline(value) if is_title else Headline("")
            entry = self._start(headline, "label", block.depth, block.numbered)
            if is_title:
                entry.draft.fields.setdefault(name, "")
                return
        entry.label_depth = block.depth + 2 * (block.kind == "item")
        self._add_fields(entry, labels.split_at_labels(block.text))

    def _label_begins_another(self, entry: Entry, block: Block, name: str) -> bool:
        fields = entry.draft.fields
        if entry.opener == "text" and not (entry.draft.stated or entry.numbered or entry.hinted):
            # An introduction, unless it is a bold title.
            return not entry.draft.title.startswith("**") and not entry.is_detailed()
        if entry.opener == "label":
            starts_item = block.numbered and entry.numbered and block.depth <= entry.depth
            return starts_item or (name in fields and name in _OPENING_FIELDS)
        is_sibling = entry.opener == block.kind == "item" and block.depth <= entry.depth
        if is_sibling and self._previous.kind == "blank" and entry.is_detailed():
            return name in _OPENING_FIELDS
        return name in fields and name in ("title", "severity")

    def _begins_another(self, entry: Entry, block: Block, headline: Headline) -> bool:
        is_item = block.kind == "item"
        marked = headline.severity or (headline.hint and headline.numbered)
        if entry.opener == "heading":
            if entry.draft.own_severity or entry.is_detailed():
                return bool(headline.severity) and not block.depth and entry.field != "risk"
            is_group = not (entry.numbered or entry.section.severity)
            return bool(marked or (is_group and is_item and places.find_place(block.text).line))
        if block.depth > entry.depth:
            return bool(headline.severity) and not entry.draft.own_severity
        if marked or (is_item and entry.opener == "item"):
            return True
        if is_item:
            is_firm = entry.draft.stated or entry.numbered or entry.is_detailed()
            return not is_firm or (block.numbered and entry.field != "fix")
        located = places.without_leading_place(block.text) not in (block.text, "")
        is_titled = block.text.startswith("**") and self._previous.kind == "blank"
        return is_titled or headline.numbered or (located and not entry.draft.stated)

    def _add_fields(self, entry: Entry, parts: list[str]) -> None:
        for part in parts:
            entry.field, value = labels.split_label(part) or (entry.field, part)
            entry.draft.add(entry.field, value)

    def _add_listed(self, drafts: list[Draft]) -> None:
        self.entries += [Entry(draft, "row", 0, Section(kind="findings")) for draft in drafts]

    def _code(self, block: Block) -> None:
        entry = self._open
        in_finding = entry and (entry.field != "body" or entry.draft.severity)
        listed = [] if in_finding else drafts_from_json_block(block.text)
        self._add_listed(listed)
        if entry is None or listed:
            return
        if entry.field == "fix":
            entry.draft.add("fix", block.text)
            return
        lead_in = entry.draft.get(entry.field)[-100:]
        proposes = block.language in _NOT_SOURCE or bool(_PROPOSAL.search(lead_in))
        entry.draft.add_block(block.text, offered=not proposes)

    def _quote(self, block: Block) -> None:
        entry = self._open
        is_quoting = entry and (entry.field == "evidence" or entry.draft.own_severity)
        opens_finding = not is_quoting and read_headline(block.text).severity
        if labels.split_label(block.text) or entry is None or opens_finding:
            self._line(block._replace(kind="text"))
        elif entry.field == "fix":
            entry.draft.add("fix", block.text)
        elif not block.text.startswith("```"):
            text, blocks = block.text.strip("`"), entry.draft.blocks
            if self._previous.kind == "quote" and self._previous.text[:3] != "```" and blocks:
                text = f"{blocks.pop().text}\n{text}"
            # Unlabelled, a block quote may as well be a remark.
            entry.draft.add_block(text, offered=entry.field == "evidence")

    def _table_line(self, block: Block) -> None:
        cells = split_cells(block.text)
        if block.kind == "header":
            self._columns = [labels.field_named(cell) for cell in cells]
        name = labels.field_named(cells[0]) if len(cells) == 2 else None
        if name and self._open and not (block.kind == "header" and self._columns[1]):
            self._open.draft.add(name, cells[1])
        elif block.kind == "row":
            self._row(cells)

    def _row(self, cells: list[str]) -> None:
        fields: dict[str, str] = {}
        for name, cell in zip(self._columns, cells, strict=False):
            if name:
                fields.setdefault(name, re.sub(r"<br ?/?>", "\n", cell))
        if "severity" not in fields and not fields.keys() & {"title", "issue"}:
            return
        draft, section = draft_from_fields(fields), self._sections[-1]
        draft.implied = section.severity or draft.implied or read_headline(cells[0]).hint
        draft.default_file = section.file
        if self._open and not self._open.is_detailed():
            self._open.has_findings_below = not self._open.draft.own_severity
        self.entries.append(Entry(draft, "row", 0, section, hinted=bool(draft.implied)))


def _is_title(
    headline: Headline, section: tuple[labels.SectionKind, Severity | None], outer: Section
) -> bool:
    """Whether a heading that reads like a section's name is a finding's title after all."""
    kind, severity = section
    if severity or kind == "resolved":
        return False
    is_listed = outer.severity and len(headline.title.split()) >= 3
    return bool(
        headline.severity
        or is_listed
        or (headline.numbered and kind == "findings" and outer.kind == "findings")
    )


def read_markdown(text: str) -> list[Draft]:
    outline = _Outline()
    for block in Scanner(text):
        outline.feed(block)
    return select_findings(outline.entries)
