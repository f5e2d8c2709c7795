"""Pick the findings out of a review's outline.

A node is a section, which says something of the entries under it, or a group of entries, or an
entry. An entry is a finding if it is rated or placed well enough for its section.
"""

from collections.abc import Iterator, Sequence

from pidexd.findings import places
from pidexd.findings.read.draft import Draft, draft_from_fields
from pidexd.findings.read.fields import draft_from_nodes
from pidexd.findings.read.forms.structured import drafts_from_json, leading_json
from pidexd.findings.read.outline import Node, read_outline
from pidexd.findings.read.sections import Section
from pidexd.findings.read.status import is_still_open

_ANCHORS = {"file", "evidence", "severity"}
_SUBSTANCE = {"issue", "description", "evidence", "risk", "fix"}
# One of these cannot stand twice in a finding that has no title line.
_OPENING_LABELS = {"title", "issue", "severity", "file"}
_LONGEST_THEME = 4


def read_markdown(text: str) -> list[Draft]:
    """Give the entries, less the rows and summary lines that only repeat a fuller one."""
    drafts = list(_entries_among(read_outline(text), Section()))
    if all(draft.origin == "entry" for draft in drafts):
        return drafts
    fuller = [draft for draft in drafts if draft.origin == "entry" and not draft.is_void()]
    cited = {draft.place()[0].line for draft in fuller}
    cited_as_serious = {draft.place()[0].line for draft in fuller if draft.is_serious}

    def is_repeat(draft: Draft) -> bool:
        if draft.origin == "entry":
            return False
        # A grave line is no repeat of a lesser finding.
        if line := draft.place()[0].line:
            return line in (cited_as_serious if draft.is_serious else cited)
        return draft.origin == "summary" and (bool(cited_as_serious) or not draft.is_serious)

    return [draft for draft in drafts if not is_repeat(draft)]


def _entries_among(nodes: Sequence[Node], section: Section) -> Iterator[Draft]:
    for run in _runs(nodes):
        first = run[0]
        if first.label:
            yield from _untitled_entry(run, section)
        elif first.kind == "code" or first.text.startswith('{"'):
            yield from drafts_from_json(leading_json(first.text)[0]) or []
        elif first.kind != "quote":
            yield from _entries_of(first, section)


def _runs(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Give each node by itself, except that the lines of an untitled finding stay together."""
    run: list[Node] = []
    seen: set[str | None] = set()
    for node in nodes:
        starts_anew = node.kind == "heading" or node.is_title or node.labels
        if run and (starts_anew or not run[0].label or node.label in seen & _OPENING_LABELS):
            yield run
            run, seen = [], set()
        run.append(node)
        seen.add(node.label)
    if run:
        yield run


def _untitled_entry(run: list[Node], section: Section) -> Iterator[Draft]:
    draft = draft_from_nodes(None, run, section)
    is_whole = len({node.label for node in run} & (_OPENING_LABELS | _SUBSTANCE)) > 1
    if is_whole and _is_finding(draft, section, is_listed=False):
        yield draft
    else:
        yield from _entries_among([node for node in run if not node.label], section)


def _entries_of(node: Node, section: Section) -> Iterator[Draft]:
    if node.section and not _is_a_title(node, node.section):
        yield from _entries_among(node.children, section.holding(node.section))
        return
    if _is_group(node):
        theme = Section("findings", node.headline.severity) if node.headline.severity else Section()
        yield from _entries_among(node.children, section.holding(theme))
        return
    parts = [child for child in node.children if _is_rated(child)]
    if node.kind == "row":
        draft = draft_from_fields({cell.label or "": cell.text for cell in node.children})
        draft.implied, draft.default_file = section.severity or draft.implied, section.file
        if not draft.get("evidence"):
            draft.origin = "row"
    else:
        draft = draft_from_nodes(node, [c for c in node.children if not _is_rated(c)], section)
    if _is_finding(draft, section, is_listed=_is_listed(node, section)):
        if section.kind == "summary" and (node.kind == "row" or not node.labels):
            draft.origin = "summary"
        yield draft
        yield from _entries_among(parts, section)
    elif node.kind != "row":
        yield from _entries_among(node.children, section)


def _is_a_title(node: Node, name: Section) -> bool:
    """Whether what reads like a section's name, as "Encoding issues" does, titles a finding."""
    is_numbered = node.is_numbered or node.headline.numbered
    if name.severity or name.file or (node.labels & {"title", "issue"} and not is_numbered):
        return False
    return "severity" in node.labels or (name.kind == "findings" and bool(node.labels & _ANCHORS))


def _is_listed(node: Node, section: Section) -> bool:
    """Whether the layout sets it off as one entry of several."""
    if node.is_title or node.headline.numbered or "**" in node.text[:6]:
        return True
    if node.kind == "heading" and len(node.text.split()) > _LONGEST_THEME:
        return True
    return node.kind != "text" and section.severity is not None


def _is_rated(node: Node) -> bool:
    return bool(node.headline.severity) or "severity" in node.labels


def _stands_alone(node: Node) -> bool:
    """Whether it is an entry or holds some, whatever lies around it."""
    if _is_rated(node) or node.labels & _ANCHORS or node.headline.numbered:
        return True
    holds_some = node.labels or node.section or any(map(_stands_alone, node.children))
    return node.kind == "heading" and bool(holds_some)


def _is_group(node: Node) -> bool:
    """Whether it only gathers entries under a theme, as "Security" or "High: wrong results" do."""
    if node.kind == "row" or places.find_place(node.text).line:
        return False
    is_marked = node.headline.severity or node.headline.numbered
    if node.labels & _ANCHORS:
        names = [child.label for child in node.children]
        return not is_marked and (names.count("severity") > 1 or names.count("issue") > 1)
    is_theme = node.kind != "item" and not (is_marked or node.labels & _SUBSTANCE)
    # What comes first decides: an entry, or something that the node says of the code itself.
    for child in node.children:
        is_placed = child.kind == "code" or bool(places.find_place(child.text).line)
        is_entry = child.kind == "item" and not child.label and (is_placed or child.is_numbered)
        if _stands_alone(child) or (is_theme and is_entry):
            return True
        if is_placed or child.label in _SUBSTANCE:
            return False
    return False


def _is_finding(draft: Draft, section: Section, *, is_listed: bool) -> bool:
    if section.kind == "resolved":
        return False
    if section.kind == "earlier":
        is_open = is_still_open(f"{draft.title} {draft.get('status', 'body')}")
        is_reported = draft.severity and (is_open or draft.get("evidence"))
        return bool(is_reported) or is_still_open(draft.get("status"))
    if section.kind == "praise":
        return bool(draft.own_severity and (draft.get("evidence") or draft.is_placed))
    substance = len(_SUBSTANCE & draft.fields.keys())
    if draft.stated or (draft.severity and (substance or draft.is_placed)):
        return True
    if section.kind == "findings" or section.severity or draft.own_severity:
        return is_listed or substance > 0 or draft.is_placed or bool(draft.blocks)
    has_remedy = bool(draft.get("evidence", "risk", "fix"))
    return has_remedy and (draft.is_placed or (is_listed and substance > 1))
