"""From what the reviewers wrote to one checked, merged and classified list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pidexd.findings.claim import as_claim
from pidexd.findings.diff import parse_diff
from pidexd.findings.merge import group_claims, merged_finding
from pidexd.findings.places import candidates
from pidexd.findings.reader import Reading
from pidexd.findings.rounds import carry_over, fingerprint
from pidexd.findings.severity import rank
from pidexd.findings.verify import Sources, Verifier, is_nowhere
from pidexd.records.finding import Finding

__all__ = ["Assessment", "Sources", "assess", "cited_paths"]


@dataclass(frozen=True)
class Assessment:
    findings: list[Finding]
    gone: list[Finding]


def cited_paths(readings: Sequence[Reading], root: str, diff: str) -> set[str]:
    """The workspace-relative paths that `assess` wants in `Sources.files`, where they exist."""
    changed = parse_diff(diff)
    cited = {finding.file for reading in readings for finding in reading.findings if finding.file}
    return {path for file in cited for path in candidates(file, root, changed)}


def assess(
    readings: Sequence[Reading],
    sources: Sources,
    *,
    dismissed: Mapping[str, str],
    previous: Sequence[Finding],
) -> Assessment:
    verifier = Verifier(sources)
    claims = [as_claim(finding) for reading in readings for finding in reading.findings]
    groups = group_claims([verifier.check(claim) for claim in claims])
    findings = [merged_finding(group) for group in groups]
    names = [[fingerprint(member) for member in group] for group in groups]
    for finding, own in zip(findings, names, strict=True):
        # A dismissal holds whichever lane's words lead the finding this time.
        finding.fingerprint = next((name for name in own if name in dismissed), own[0])
        finding.round = "new"
    findings.sort(key=_order)
    gone = carry_over(findings, previous)
    for finding in findings:
        finding.dismissed = dismissed.get(finding.fingerprint)
        if finding.dismissed is not None:
            finding.disposition = "deferred"
    return Assessment(findings, gone)


def _order(finding: Finding) -> tuple[object, ...]:
    place = finding.file or "", finding.line or 0
    return rank(finding.severity), is_nowhere(finding), place, finding.title
