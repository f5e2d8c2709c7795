"""From what the reviewers wrote to one checked, merged and classified list."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pidexd.findings.check.names import FileNames
from pidexd.findings.check.texts import Sources, Texts
from pidexd.findings.check.verify import Verifier, is_refuted
from pidexd.findings.claim import MOST_FINDINGS, as_claim
from pidexd.findings.merge.dismissals import Dismissed, match_dismissals
from pidexd.findings.merge.groups import group_claims, merged_finding
from pidexd.findings.merge.rounds import carry_over, code_digest, if_unchanged
from pidexd.findings.read.reader import Reading
from pidexd.findings.severity import rank
from pidexd.records.finding import Finding
from pidexd.source.patches import parse_diff

__all__ = ["Assessment", "Dismissed", "Sources", "assess", "cited_paths"]


@dataclass(frozen=True)
class Assessment:
    findings: list[Finding]
    gone: list[Finding]


def cited_paths(
    readings: Sequence[Reading], root: str, diff: str, paths: Collection[str] = ()
) -> set[str]:
    """The project-relative paths that `assess` wants in `Sources.files`, where they exist."""
    names = FileNames(root, parse_diff(diff), paths)
    claims = (as_claim(finding) for reading in readings for finding in reading.findings)
    return {path for claim in claims for path in names.wanted_by(claim)}


def assess(
    readings: Sequence[Reading],
    sources: Sources,
    *,
    dismissed: Sequence[Dismissed] = (),
    previous: Sequence[Finding] = (),
) -> Assessment:
    verifier = Verifier(sources)
    claims = [as_claim(finding) for reading in readings for finding in reading.findings]
    groups = group_claims([verifier.check(claim) for claim in claims])
    findings = [merged_finding(group) for group in groups]
    for finding in findings:
        if not is_refuted(finding):
            finding.code_digest = code_digest(finding, verifier.texts)
    for index, old in match_dismissals(groups, dismissed, sources.prefix).items():
        finding = findings[index]
        if all(other.fingerprint != old.fingerprint for other in findings if other.dismissed):
            finding.fingerprint = old.fingerprint
        finding.dismissed, finding.disposition = old.dismissed, "deferred"
    findings.sort(key=_order)
    unconfirmed, gone = _unrepeated(carry_over(findings, previous), verifier.texts, dismissed)
    return Assessment(findings + sorted(unconfirmed, key=_order)[:MOST_FINDINGS], gone)


def _order(finding: Finding) -> tuple[object, ...]:
    place = finding.file or "", finding.line or 0
    return rank(finding.severity), is_refuted(finding), place, finding.title


def _unrepeated(
    earlier: list[Finding], texts: Texts, dismissed: Sequence[Dismissed]
) -> tuple[list[Finding], list[Finding]]:
    """Earlier findings that nobody repeated: those whose code is unchanged, and those that went."""
    waived = {item.finding.fingerprint for item in dismissed}
    unconfirmed, gone = [], []
    for old in earlier:
        present = if_unchanged(old, texts)
        if present is None:
            gone.append(old.model_copy(update={"blocking": False}))
        elif old.is_open and old.fingerprint not in waived:
            update = {"round": "unconfirmed", "blocking": False, "disposition": "deferred"}
            unconfirmed.append(present.model_copy(update=update, deep=True))
    return unconfirmed, gone
