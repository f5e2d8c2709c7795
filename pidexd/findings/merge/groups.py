"""Group the claims that describe one defect, and make one finding of each group."""

from collections import defaultdict
from collections.abc import Sequence

from pidexd.findings.check.verify import NEAR_LINES, Checked, has_evidence, is_refuted
from pidexd.findings.merge.fingerprints import fingerprint
from pidexd.findings.severity import is_serious, rank
from pidexd.findings.wording import (
    SAME_WORDS,
    likeness,
    needed_on_same_lines,
    title_likeness,
    wording_of,
)
from pidexd.records.finding import PRIMARY_SOURCE, Finding, ProofStatus, Report

# How alike the words must be for places a few lines apart, and for one reviewer's two entries.
_NEARBY = 0.45
_REPEATED = 0.8
# A report that was not reproduced comes last, so that it cannot speak for the others.
_BEST_PROOF_FIRST: tuple[ProofStatus, ...] = ("proven", "inconclusive", "not-run", "not-reproduced")
_SAID = (
    *("severity", "title", "file", "line", "risk", "fix"),
    *("rated", "weight", "left_out", "evidence_status"),
)


def group_claims(checked: Sequence[Checked]) -> list[list[Checked]]:
    """Each group's first claim is its best: with evidence if any has it, then the most severe."""
    groups: list[list[Checked]] = []
    by_file: dict[str | None, list[list[Checked]]] = defaultdict(list)
    for item in sorted(checked, key=_precedence):
        file = item.claim.file
        rivals = groups if file is None else [*by_file[file], *by_file[None]]
        best = max(rivals, key=lambda group: _fit(item, group), default=None)
        if best and _fit(item, best):
            best.append(item)
        else:
            groups.append([item])
            by_file[file].append(groups[-1])
    return groups


def _precedence(item: Checked) -> tuple[object, ...]:
    claim = item.claim
    return not has_evidence(claim), rank(claim.severity), claim.file is None, claim.sources


def _span(item: Checked) -> tuple[int, int] | None:
    line = item.claim.line
    return item.span or ((line, item.claim.end_line or line) if line else None)


def _fit(item: Checked, group: list[Checked]) -> float:
    claim, lead = item.claim, group[0].claim
    # No claim may seem to be backed by the evidence of another.
    if is_refuted(claim) != is_refuted(lead) or (is_serious(claim) and not is_serious(lead)):
        return 0
    here, there = _span(item), _span(group[0])
    gap = max(0, here[0] - there[1], there[0] - here[1]) if here and there else None
    if gap is not None and gap > NEAR_LINES:
        return 0
    ours, theirs = wording_of(claim), wording_of(lead)
    if any(member.claim.sources == claim.sources for member in group):
        # One reviewer's two entries are two defects, unless it plainly repeats itself.
        if claim.located_by_tool:
            return float(here == there and claim.title == lead.title)
        return _REPEATED * (not gap and title_likeness(ours, theirs) >= _REPEATED)
    score = likeness(ours, theirs)
    if gap == 0:
        return score + 1 if score >= needed_on_same_lines(ours, theirs) else 0
    return score if score >= (_NEARBY if gap else SAME_WORDS) else 0


def merged_finding(group: list[Checked]) -> Finding:
    lead = group[0].claim
    finding = Finding(**{name: getattr(lead, name) for name in Finding.model_fields})
    finding.reports = [_report(member) for member in group]
    finding.fingerprint, finding.round = finding.reports[0].fingerprint, "new"
    finding.risk = next((m.claim.risk for m in group if m.claim.risk), None)
    finding.fix = next((m.claim.fix for m in group if m.claim.fix), None)
    finding.patch = next((m.claim.patch for m in group if m.claim.patch), None)
    # PIDEX's primary may itself defer a finding.
    if any(member.claim.disposition != "deferred" for member in group):
        finding.disposition = "accepted"
    summarise(finding)
    return finding


def summarise(finding: Finding) -> None:
    """Give a finding the sources, the severity and the best proof of its reports."""
    reports = [report for report in finding.reports if not report.withdrawn] or finding.reports
    if not reports:
        return
    sources = {report.source for report in finding.reports}
    finding.sources = sorted(sources, key=lambda source: (source != PRIMARY_SOURCE, source))
    best = min(reports, key=lambda r: (_BEST_PROOF_FIRST.index(r.proof_status), not r.proof))
    finding.proof_status, finding.proof = best.proof_status, best.proof
    if best.proof and best.proof_status == "proven":
        finding.patch = best.proof.patch
    if finding.ruling is not None:
        return
    finding.severity = min((report.severity for report in reports), key=rank)
    if is_refuted(finding) and finding.proof_status != "proven":
        finding.classification = "no-evidence"
    elif len(sources) > 1:
        finding.classification = "confirmed-by-multiple-lanes"
    elif PRIMARY_SOURCE in sources:
        finding.classification = "primary-only"
    else:
        finding.classification = "secondary-only"


def _report(item: Checked) -> Report:
    claim = item.claim
    said = {name: getattr(claim, name) for name in _SAID}
    source = next(iter(claim.sources), "")
    return Report(source=source, fingerprint=fingerprint(item), proof=claim.reported_proof, **said)
