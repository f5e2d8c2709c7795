"""From what the reviewers claimed to one checked and merged list of findings."""

from collections.abc import Collection, Sequence

from pidexd.findings.check.names import FileNames
from pidexd.findings.check.texts import Sources, Texts
from pidexd.findings.check.verify import Verifier, has_evidence, is_refuted
from pidexd.findings.merge.dismissals import Dismissed, match_dismissals
from pidexd.findings.merge.groups import group_claims, merged_finding
from pidexd.findings.merge.repeats import link_repeats
from pidexd.findings.merge.tracking import code_digest, relocated
from pidexd.findings.severity import rank
from pidexd.records.finding import Finding
from pidexd.records.reading import Claim
from pidexd.source.patches import parse_diff

__all__ = ["Dismissed", "Sources", "assess", "cited_paths"]


def cited_paths(
    claims: Sequence[Claim], root: str, diff: str, paths: Collection[str] = ()
) -> set[str]:
    """The project-relative paths that `assess` wants in `Sources.files`, where they exist."""
    names = FileNames(root, parse_diff(diff), paths)
    return {path for claim in claims for path in names.wanted_by(claim)}


def assess(
    claims: Sequence[Claim],
    texts: Texts,
    *,
    dismissed: Sequence[Dismissed] = (),
    earlier: Sequence[Finding] = (),
) -> list[Finding]:
    """Check each claim's quote, merge those of one defect, and know dismissed and repeated ones."""
    verifier = Verifier(texts)
    groups = group_claims([verifier.check(claim) for claim in claims])
    findings = [merged_finding(group) for group in groups]
    for finding in filter(has_evidence, findings):
        finding.code_digest = code_digest(finding, texts)
    for index, old in match_dismissals(groups, dismissed, texts.sources.prefix).items():
        finding = findings[index]
        if all(other.fingerprint != old.fingerprint for other in findings if other.dismissed):
            finding.fingerprint = old.fingerprint
        finding.dismissed = old.dismissed
    findings.sort(key=_order)
    cited = {finding.file for finding in findings}
    quoted = (old for old in earlier if old.file in cited and has_evidence(old))
    link_repeats(findings, earlier, [now for old in quoted if (now := relocated(old, texts))])
    return findings


def _order(finding: Finding) -> tuple[object, ...]:
    place = finding.file or "", finding.line or 0
    return rank(finding.severity), is_refuted(finding), place, finding.title
