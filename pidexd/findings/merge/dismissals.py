"""Which findings the user has dismissed. Every report of a finding must be covered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pidexd.core.redact import redact
from pidexd.findings.check.verify import Checked, has_evidence
from pidexd.findings.merge.fingerprints import HALF, fingerprint, place_half, variant
from pidexd.findings.severity import is_serious
from pidexd.findings.wording import SAME_DEFECT, SAME_WORDS, likeness, title_likeness, wording_of
from pidexd.records.finding import Finding, Report

_MOST_QUOTED_LINES = 20


@dataclass(frozen=True, eq=False)
class Dismissed:
    # As it then was, with the reason in `dismissed`. With no title, only its fingerprint is known.
    finding: Finding
    # The project in which it was dismissed, as a path in the repository: "" or "services/billing/".
    prefix: str = ""

    @classmethod
    def by_fingerprint(cls, fingerprint: str, reason: str, prefix: str) -> "Dismissed":
        finding = Finding(severity="info", title="", fingerprint=fingerprint, dismissed=reason)
        return cls(finding, prefix.removeprefix("./"))


@dataclass(frozen=True, eq=False)
class _Waiver:
    """One report of a dismissed finding."""

    dismissed: Dismissed
    report: Finding


def match_dismissals(
    groups: Sequence[Sequence[Checked]], dismissed: Sequence[Dismissed], prefix: str = ""
) -> dict[int, Finding]:
    """The dismissed finding that covers a group, by the group's index."""
    waivers = [waiver for item in dismissed for waiver in _waivers(item)]
    covered = []
    for index, group in enumerate(groups):
        fits = [_fitting(member, waivers, prefix) for member in group]
        if all(fits):
            covered.append((fits[0][0][0], index, fits))
    matched: dict[int, Finding] = {}
    # Reports that the merger kept apart are two defects, so one waiver cannot cover both.
    spent: set[_Waiver] = set()
    for _, index, fits in sorted(covered, key=lambda item: -item[0]):
        chosen = [next((w for _, w in own if w not in spent), None) for own in fits]
        if chosen[0] and all(chosen):
            matched[index] = chosen[0].dismissed.finding
            spent.update(filter(None, chosen))
    return matched


def mark_dismissed(
    findings: Sequence[Finding], dismissed: Sequence[Dismissed], prefix: str
) -> None:
    """Bring findings that no lane has just reported up to date with the dismissals that hold now.

    A fingerprint alone does not settle it: another defect on the same line may have the same one.
    """
    reasons = {item.finding.fingerprint: item.finding.dismissed for item in dismissed}
    waivers = [waiver for item in dismissed for waiver in _waivers(item)]
    for finding in findings:
        if finding.dismissed is not None and finding.fingerprint in reasons:
            finding.dismissed = reasons[finding.fingerprint]
            continue
        reports = [report for report in finding.reports if not report.withdrawn]
        covering = [
            next((w for w in waivers if _covers(w, report, finding, prefix)), None)
            for report in reports
        ]
        finding.dismissed = None
        if covering and covering[0] and all(covering):
            finding.dismissed = covering[0].dismissed.finding.dismissed


def _covers(waiver: _Waiver, report: Report, finding: Finding, prefix: str) -> bool:
    old, name = waiver.report, waiver.dismissed.finding.fingerprint
    own = (finding.aliases | {prefix: finding.fingerprint}).get(waiver.dismissed.prefix)
    if own is None:
        return False
    if not old.title:
        is_lead = report is finding.reports[0]
        return name == report.fingerprint or (is_lead and name == own)
    if name != own:
        return False
    said = finding.model_copy(update=report.model_dump(include={"title", "risk", "fix"}))
    return said.title == old.title or likeness(wording_of(said), wording_of(old)) >= SAME_DEFECT


def _waivers(item: Dismissed) -> Iterator[_Waiver]:
    old = item.finding
    yield _Waiver(item, old)
    for report in old.reports[1:]:
        said = report.model_dump(include={"severity", "title", "risk", "fingerprint"})
        yield _Waiver(item, old.model_copy(update={**said, "fix": None}))


def _fitting(item: Checked, waivers: list[_Waiver], prefix: str) -> list[tuple[float, _Waiver]]:
    """The waivers that cover one report, the closest first."""
    # A fingerprint holds the path as seen from the project in which it was made.
    views = {
        made_in: _seen_from(item, prefix, made_in)
        for made_in in {w.dismissed.prefix for w in waivers}
    }
    fits = [
        (_fit(*view, waiver.report), waiver)
        for waiver in waivers
        if (view := views[waiver.dismissed.prefix])
    ]
    return sorted((fit for fit in fits if fit[0]), key=lambda fit: -fit[0])


def _seen_from(item: Checked, prefix: str, made_in: str) -> tuple[Checked, str] | None:
    if item.claim.file and prefix != made_in:
        path = prefix + item.claim.file
        if not path.startswith(made_in):
            return None
        item = replace(item, claim=item.claim.model_copy(update={"file": path[len(made_in) :]}))
    return item, fingerprint(item)


def _without_its_quote(item: Checked) -> str:
    """The fingerprint that an earlier version gave it, if that took its quote for no source."""
    if has_evidence(item.claim):
        return ""
    unquoted = item.claim.model_copy(update={"evidence": None, "evidence_status": "unquoted"})
    return fingerprint(Checked(unquoted))


def _fit(item: Checked, own: str, old: Finding) -> float:
    claim = item.claim
    if not old.title:
        is_own = old.fingerprint in (own, _without_its_quote(item))
        return 2 * (old.fingerprint == variant(own, claim)) + is_own
    if old.file != (claim.file and redact(claim.file)):
        return 0
    ours, theirs = wording_of(claim), wording_of(old)
    score = likeness(ours, theirs)
    if own == old.fingerprint:
        # Two defects of one kind on one line share a fingerprint, and only their words differ.
        is_same = score >= SAME_DEFECT or claim.located_by_tool or not ours.kinds
        return score + 1 if is_same else 0
    # A tool says the same thing each time, so other words are another finding. And waving a
    # remark through says nothing of a grave defect in other words.
    if claim.located_by_tool or (is_serious(claim) and not is_serious(old)):
        return 0
    is_unplaced = not has_evidence(old) and not claim.fingerprint
    if is_unplaced and old.title == claim.title:
        # An earlier version read or placed this quote otherwise, and gave it another fingerprint.
        return score if old.evidence in (None, claim.evidence) else 0
    if item.span is None or item.lines is None:
        is_alike = title_likeness(ours, theirs) >= SAME_WORDS
        return score if is_alike and own[:HALF] == old.fingerprint[:HALF] else 0
    if score < SAME_DEFECT:
        return 0
    # The two quotes may start at different lines, as long as they overlap.
    first = item.span[0] - min((old.evidence or "").count("\n"), _MOST_QUOTED_LINES)
    last = min(item.span[1], item.span[0] + _MOST_QUOTED_LINES)
    numbers = (number for number in range(first, last + 1) if number in item.lines)
    places = (place_half(claim.file, item.lines, number) for number in numbers)
    return score if old.fingerprint[:HALF] in places else 0
