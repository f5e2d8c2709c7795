"""What might be a finding in a Markdown review, and whether it is one."""

from dataclasses import dataclass
from typing import Literal

from pidexd.findings.read import labels
from pidexd.findings.read.draft import Draft
from pidexd.findings.severity import SERIOUS
from pidexd.records.finding import Severity

_SUBSTANCE = ("evidence", "risk", "fix", "description", "issue")

Opener = Literal["heading", "item", "text", "label", "row"]


@dataclass(frozen=True)
class Section:
    level: int = 0
    kind: labels.SectionKind = "plain"
    severity: Severity | None = None
    file: str | None = None


@dataclass
class Entry:
    draft: Draft
    opener: Opener
    depth: int
    section: Section
    numbered: bool = False
    hinted: bool = False
    field: str = "body"
    label_depth: int = 0
    has_findings_below: bool = False

    def is_detailed(self) -> bool:
        return bool(self.draft.blocks or self.draft.get("file", "severity", *_SUBSTANCE))

    def is_finding(self) -> bool:
        draft, kind = self.draft, self.section.kind
        if kind == "resolved" or (self.has_findings_below and not draft.get("file", "evidence")):
            return False
        if kind == "earlier":
            still_open = labels.STILL_OPEN.search(f"{draft.title} {draft.get('status', 'body')}")
            return bool(draft.severity and (still_open or draft.get("evidence")))
        if kind in ("summary", "praise"):
            return bool(draft.own_severity and (draft.get("file", "evidence") or self._is_placed()))
        if draft.own_severity:
            return self.opener != "label" or bool(draft.get("file", "title", *_SUBSTANCE))
        if kind == "findings":
            listed = self.opener != "text" and self.section.severity and draft.wording
            return bool(listed or self.numbered or self.is_detailed() or self._is_placed())
        if self.hinted and (self.is_detailed() or self._is_placed()):
            return True
        return bool(draft.get("evidence", "risk", "fix")) and self._is_placed()

    def is_summary(self) -> bool:
        is_brief = self.opener != "heading" and not self.draft.get("evidence")
        return self.section.kind == "summary" and is_brief

    def _is_placed(self) -> bool:
        place, guessed = self.draft.place()
        return place.file is not None and not guessed


def select_findings(entries: list[Entry]) -> list[Draft]:
    kept = [entry for entry in entries if entry.is_finding() and not entry.draft.is_void()]
    detailed = [entry.draft for entry in kept if not entry.is_summary()]
    if not detailed or len(detailed) == len(kept):
        return [entry.draft for entry in kept]
    # A summary repeats the findings. Its table may still hold a severity or a row of its own.
    known = {key: draft for draft in detailed for key in _keys(draft)}
    # So may its list, if it names something graver than all the rest.
    has_serious = any(draft.severity in SERIOUS for draft in detailed)
    rows = (
        entry.draft
        for entry in kept
        if entry.is_summary()
        if entry.opener == "row" or (entry.draft.severity in SERIOUS and not has_serious)
    )
    for row in rows:
        twin = next((known[key] for key in _keys(row) if key in known), None)
        if twin:
            twin.implied = twin.implied or row.severity
        else:
            detailed.append(row)
    return detailed


def _keys(draft: Draft) -> list[object]:
    place, _ = draft.place()
    return [draft.wording.strip("*. ").lower(), *([(place.file, place.line)] if place.line else [])]
