"""Gather the nodes of one entry into a finding's fields."""

import re
from collections.abc import Sequence

from pidexd.findings.read.draft import Draft
from pidexd.findings.read.evidence import block_role, lone_span
from pidexd.findings.read.outline import Node
from pidexd.findings.read.proofs import LabelledCode
from pidexd.findings.read.sections import Section
from pidexd.findings.severity import read_headline

_ONE_LINE_FIELDS = ("title", "severity", "file", "line", "end_line", "status", "other")
# An editor's way to cite code: ```17:19:src/a.py
_CITING_FENCE = re.compile(r"(\d{1,9}):(\d{1,9}):(\S.*)")


def draft_from_nodes(title: Node | None, body: Sequence[Node], section: Section) -> Draft:
    nodes = [node for child in body for node in child.walk()]
    if title:
        headline = title.headline
    elif nodes[0].label in ("title", "issue"):
        headline = read_headline(nodes.pop(0).text)
    else:
        headline = read_headline("")
    draft = Draft(headline.title, headline.severity, section.severity or headline.hint)
    draft.default_file = section.file
    name = "body"
    for node in nodes:
        if node.kind == "code":
            _add_code(draft, name, node)
        elif node.kind == "quote" and name != "fix":
            # Unlabelled, a block quote may as well be a remark.
            draft.add_block(node.text.strip("`"), "source" if name == "evidence" else "other")
        elif node.kind != "row":
            name = node.label or _field_of_unlabelled(draft, name, node)
            _add_text(draft, name, node)
    return draft


def _field_of_unlabelled(draft: Draft, current: str, node: Node) -> str:
    """A line with no label continues the field above it, unless that field is complete."""
    if current in _ONE_LINE_FIELDS and draft.get(current):
        return "body"
    is_complete = node.follows_gap and (draft.get(current) or draft.blocks)
    return "body" if current == "evidence" and is_complete else current


def _add_text(draft: Draft, name: str, node: Node) -> None:
    span = lone_span(node.text) if name == "body" and node.kind == "text" else None
    if span:
        draft.add_block(span, "other")
    elif node.text not in ("|", ">"):
        # Either sign alone opens a YAML value of several lines.
        draft.add(name, node.text)


def _add_code(draft: Draft, name: str, node: Node) -> None:
    if cited := _CITING_FENCE.fullmatch(node.info):
        if not draft.place()[0].line or not draft.get("file"):
            draft.fields["file"] = f"{cited[3]}:{cited[1]}-{cited[2]}"
        draft.add_block(node.text, "other" if name == "fix" else "source")
        return
    language = node.info.partition(" ")[0].lower()
    if name in ("proof", "patch", "fix"):
        draft.listings.append(LabelledCode(name, node.text, language))
        if name == "fix":
            draft.add("fix", node.text)
        return
    role = block_role(language, labelled=name == "evidence")
    draft.add_block(node.text, "other" if name == "example" else role)
