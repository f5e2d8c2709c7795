"""Pick the findings out of a review's outline.

A node is a section, which says something of the entries under it, or a group of entries, or an
entry. An entry is a finding if it is rated or placed well enough for its section, is still open,
and does not repeat a fuller entry.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pidexd.findings import places
from pidexd.findings.read.draft import Draft, draft_from_fields
from pidexd.findings.read.fields import draft_from_nodes
from pidexd.findings.read.forms.structured import drafts_from_json_block
from pidexd.findings.read.outline import Node, read_outline
from pidexd.findings.read.sections import Section
from pidexd.findings.read.status import is_marked_resolved, is_still_open
from pidexd.findings.severity import SERIOUS, rank
from pidexd.findings.wording import stems

_ANCHORS = {"file", "evidence", "severity"}
_SUBSTANCE = {"issue", "description", "evidence", "risk", "fix"}
# One of these cannot stand twice in a finding that has no title line.
_OPENING_LABELS = {"title", "issue", "severity", "file"}
_LONGEST_THEME = 4
_MOST_COMPARED = 300


@dataclass(frozen=True)
class _Entry:
    draft: Draft
    section: Section
    # A table's row, or a line with nothing under it.
    is_brief: bool = False


class Drafts(NamedTuple):
    open: list[Draft]
    resolved: list[Draft]


def read_markdown(text: str, *, approves: bool = False) -> Drafts:
    entries = list(_entries_among(read_outline(text).children, Section()))
    open_entries = [entry for entry in entries if not entry.draft.is_void()]
    resolved = [entry.draft for entry in entries if entry.draft.is_resolved]
    if len(open_entries) > _MOST_COMPARED:
        return Drafts([entry.draft for entry in open_entries], resolved)
    return Drafts(_without_repeats(open_entries, approves), resolved)


def _entries_among(nodes: Sequence[Node], section: Section) -> Iterator[_Entry]:
    for run in _runs(nodes):
        first = run[0]
        if first.label:
            yield from _labelled_entry(run, section)
        elif first.kind == "code" or first.text.startswith('{"'):
            listed = drafts_from_json_block(first.text)
            yield from (_Entry(draft, Section("findings")) for draft in listed)
        elif first.kind != "quote":
            yield from _entries_of(first, section)


def _runs(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Each node by itself, except that the label lines of an untitled finding stay together."""
    run: list[Node] = []
    for node in nodes:
        if node.label:
            is_repeat = node.label in _OPENING_LABELS and any(n.label == node.label for n in run)
            starts_anew = is_repeat or (node.numbered and bool(run) and run[0].numbered)
        else:
            starts_anew = node.kind in ("heading", "row", "item") or node.is_title
        if run and (starts_anew or not run[0].label):
            yield run
            run = []
        run.append(node)
    if run:
        yield run


def _labelled_entry(run: list[Node], section: Section) -> Iterator[_Entry]:
    draft = draft_from_nodes(None, run, section)
    names = {node.label for node in run}
    has_rated_list = any(child.headline.severity for child in run[0].children)
    is_listed = run[0].kind == "item" and run[0].label in ("title", "issue")
    is_whole = is_listed or (len(names & (_OPENING_LABELS | _SUBSTANCE)) > 1)
    if is_whole and not has_rated_list and _is_finding(draft, section, is_listed=is_listed):
        yield _Entry(draft, section)
    else:
        for node in run:
            yield from _entries_among(node.children if node.label else [node], section)


def _entries_of(node: Node, section: Section) -> Iterator[_Entry]:
    if node.kind == "row":
        draft = draft_from_fields({cell.label or "": cell.text for cell in node.children})
        draft.implied, draft.default_file = section.severity or draft.implied, section.file
        if _is_finding(draft, section, is_listed=True):
            yield _Entry(draft, section, is_brief=True)
        return
    if node.section and not _is_title_after_all(node):
        yield from _entries_among(node.children, section.holding(node.section))
        return
    theme = Section("findings", node.headline.severity) if node.headline.severity else Section()
    if _is_group(node, section):
        yield from _entries_among(node.children, section.holding(theme))
        return
    parts = dict.fromkeys(c for c in node.children if _is_rated(c) or _is_subsection(c))
    body = [child for child in node.children if child not in parts]
    draft = draft_from_nodes(node, body, section)
    if _is_finding(draft, section, is_listed=_is_listed(node, section)):
        yield _Entry(draft, section, is_brief=not body and node.kind != "heading")
        yield from _entries_among(list(parts), section)
    else:
        yield from _entries_among(node.children, section)


def _is_listed(node: Node, section: Section) -> bool:
    """Whether the layout sets it off as one entry of several."""
    if node.numbered or node.is_marked or "**" in node.text[:6]:
        return True
    if node.kind == "heading":
        return section.severity is not None or len(node.text.split()) > _LONGEST_THEME
    return node.kind == "item" and section.severity is not None


def _is_title_after_all(node: Node) -> bool:
    """Whether what reads like a section's name, as "Encoding issues" does, is a finding's title."""
    if node.section is None:
        return False
    is_one_entry = "severity" in node.labels and not node.labels & {"title", "issue"}
    if node.section.kind == "resolved":
        return is_one_entry and is_marked_resolved(node.text)
    if node.kind != "heading" and not node.children:
        return not node.section.severity
    if node.headline.severity and node.headline.title.strip("*: "):
        return bool(node.labels) or (node.section.kind != "earlier" and not node.section.severity)
    if node.section.kind == "praise":
        return is_one_entry
    is_untitled = not node.labels & {"title", "issue", "severity"} or node.headline.numbered
    is_unrated_name = node.section.kind == "findings" and not node.section.severity
    return is_unrated_name and is_untitled and bool(node.labels & _ANCHORS)


def _is_rated(node: Node) -> bool:
    if node.label:
        return False
    return bool(node.headline.severity) or "severity" in node.labels


def _is_subsection(node: Node) -> bool:
    if node.section is None or node.kind != "heading":
        return False
    return node.section != Section("findings") or any(map(_stands_alone, node.children))


def _stands_alone(node: Node) -> bool:
    """Whether it is an entry or holds some, whatever lies around it."""
    if node.label:
        return False
    if _is_rated(node) or node.labels & _ANCHORS or node.headline.numbered:
        return True
    return node.kind == "heading" and (
        bool(node.labels or node.section) or any(map(_stands_alone, node.children))
    )


def _is_group(node: Node, section: Section) -> bool:
    """Whether it only gathers entries under a theme, as "Security" or "High: wrong results" do."""
    if places.find_place(node.text).line:
        return False
    if node.labels & _ANCHORS:
        names = [child.label for child in node.children]
        return not node.is_marked and (names.count("severity") > 1 or names.count("issue") > 1)
    is_short = len(node.text.split()) <= _LONGEST_THEME
    is_theme = node.kind != "item" and not node.is_marked and not node.labels & _SUBSTANCE
    is_theme = is_theme and (is_short or section.kind != "findings")
    has_titles = sum(child.is_title for child in node.children) > 1
    has_titles = has_titles and (is_short or not node.is_marked)
    # What comes first decides: an entry, or something that the node says of the code itself.
    for child in node.children:
        is_placed = child.kind == "code" or bool(places.find_place(child.text).line)
        if _stands_alone(child) or (has_titles and child.is_title and is_placed):
            return True
        if is_theme and child.kind == "item" and (child.is_title or child.numbered or is_placed):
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
    if draft.stated:
        return section.kind != "summary" or draft.is_serious or substance > 0 or draft.is_placed
    if draft.own_severity:
        return is_listed or section.kind == "findings" or substance > 0 or draft.is_placed
    if section.kind == "findings" or section.severity:
        return is_listed or substance > 0 or draft.is_placed or bool(draft.blocks)
    if draft.implied and (substance or draft.is_placed):
        return True
    has_remedy = bool(draft.get("evidence", "risk", "fix"))
    return has_remedy and (draft.is_placed or (is_listed and substance > 1))


def _without_repeats(entries: list[_Entry], approves: bool) -> list[Draft]:
    """Leave out what a summary, an index table or a list of next steps says a second time."""
    main = [entry.draft for entry in entries if not _may_repeat(entry)]
    gravest = min((rank(draft.severity or "medium") for draft in main), default=None)
    known = [(draft, draft.place()[0], stems(draft.prose)) for draft in main]
    kept = []
    for entry in entries:
        draft = entry.draft
        if not _may_repeat(entry):
            kept.append(draft)
        elif (twin := _twin(draft, known)) and (approves or not _is_graver(draft, twin)):
            twin.implied = twin.implied or draft.severity
        elif _says_something_new(entry, gravest, approves):
            kept.append(draft)
    return kept


def _is_graver(draft: Draft, twin: Draft) -> bool:
    """A grave line is no repeat of a lesser finding, even on its line or in its words."""
    return draft.own_severity in SERIOUS and twin.severity is not None and not twin.is_serious


def _may_repeat(entry: _Entry) -> bool:
    if entry.draft.get("evidence"):
        return False
    if entry.section.kind == "summary":
        return True
    return entry.is_brief and (entry.draft.from_table or entry.section.kind == "plain")


def _says_something_new(entry: _Entry, gravest: int | None, approves: bool) -> bool:
    """`gravest` is the rank of the worst finding outside summaries, if there is one."""
    draft, section = entry.draft, entry.section
    if draft.is_placed or section.kind == "findings":
        return True
    if gravest is None:
        return section.kind != "summary" or not entry.is_brief or section.severity is not None
    return draft.is_serious and gravest > rank("high") and not approves


def _twin(draft: Draft, known: list[tuple[Draft, places.Place, frozenset[str]]]) -> Draft | None:
    """The fuller entry that has most of this one's words, or its place."""
    place, words = draft.place()[0], stems(draft.wording)
    best, best_score = None, 0.5
    for other, there, other_words in known:
        score = len(words & other_words) / max(1, len(words))
        if place.line and there.line:
            is_same_place = place.line == there.line and _same_file(place.file, there.file)
            score = score + 1 if is_same_place else 0
        if score > best_score:
            best, best_score = other, score
    return best


def _same_file(one: str | None, other: str | None) -> bool:
    return (one or "").rpartition("/")[2] == (other or "").rpartition("/")[2]
