"""From what the reviewers wrote to one checked, merged and classified list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pidexd.findings.check.verify import Sources, Verifier, is_refuted
from pidexd.findings.claim import as_claim
from pidexd.findings.merge.groups import group_claims, merged_finding
from pidexd.findings.merge.rounds import carry_over, fingerprint, match_dismissals
from pidexd.findings.places import candidates
from pidexd.findings.read.reader import Reading
from pidexd.findings.severity import rank
from pidexd.records.finding import Finding
from pidexd.source.patches import parse_diff

__all__ = ["Assessment", "Sources", "assess", "cited_paths"]


@dataclass(frozen=True)
class Assessment:
    findings: list[Finding]
    gone: list[Finding]


def cited_paths(readings: Sequence[Reading], root: str, diff: str) -> set[str]:
    """The workspace-relative paths that `assess` wants in `Sources.files`, where they exist."""
    changed = parse_diff(diff)
    claims = (as_claim(finding) for reading in readings for finding in reading.findings)
    cited = {name for claim in claims for name in (claim.file, *claim.fuller_names) if name}
    return {path for file in cited for path in candidates(file, root, changed)}


def assess(
    readings: Sequence[Reading],
    sources: Sources,
    *,
    dismissed: Mapping[str, Finding],
    previous: Sequence[Finding],
) -> Assessment:
    """`dismissed` holds each dismissed finding as it then was, with its reason, by fingerprint."""
    verifier = Verifier(sources)
    claims = [as_claim(finding) for reading in readings for finding in reading.findings]
    groups = group_claims([verifier.check(claim) for claim in claims])
    findings = [merged_finding(group) for group in groups]
    silenced = match_dismissals(groups, dismissed.values())
    for index, (finding, group) in enumerate(zip(findings, groups, strict=True)):
        finding.fingerprint, finding.round = fingerprint(group[0]), "new"
        if old := silenced.get(index):
            finding.fingerprint, finding.dismissed = old.fingerprint, old.dismissed
            finding.disposition = "deferred"
    findings.sort(
        key=lambda f: (rank(f.severity), is_refuted(f), f.file or "", f.line or 0, f.title)
    )
    return Assessment(findings, carry_over(findings, previous))
