"""The built-in adjudicator: whether the checked findings let a pipeline go on."""

from collections.abc import Sequence
from dataclasses import dataclass

from pidexd.core.text import count
from pidexd.findings.check.verify import has_evidence, is_refuted
from pidexd.findings.claim import as_claim
from pidexd.findings.merge.rounds import notice_fingerprint
from pidexd.findings.merge.wording import are_related, wording_of
from pidexd.findings.read.reader import Reading
from pidexd.findings.severity import is_serious, rank
from pidexd.records.finding import PRIMARY_SOURCE, Finding

_APPROVALS = ("APPROVED", "APPROVED_WITH_COMMENTS")


@dataclass(frozen=True)
class Opinion:
    source: str
    verdict: str | None
    reading: Reading


@dataclass(frozen=True)
class Decision:
    approved: bool
    # One line, with no text from a lane in it.
    reason: str
    findings: list[Finding]


def decide(opinions: Sequence[Opinion], findings: Sequence[Finding]) -> Decision:
    ruled = [finding.model_copy(deep=True) for finding in findings]
    reasons = []
    if stopping := [finding for finding in ruled if _stops(finding, opinions)]:
        reasons.append(f"{count(len(stopping), 'high or critical finding')} with evidence")
    for opinion in opinions:
        if not _objects(opinion):
            continue
        own = [finding for finding in ruled if opinion.source in finding.sources]
        if opinion.source == PRIMARY_SOURCE:
            reasons.insert(0, _hold_for_primary(opinion, own, ruled))
        elif reason := _hold_for_secondary(opinion, own, ruled):
            reasons.append(reason)
    ruled.sort(key=lambda finding: rank(finding.severity))
    if reasons:
        return Decision(False, "; ".join(reasons), ruled)
    reason = "no secondary lane has an open high or critical finding with evidence"
    if set_aside := sum(finding.disposition == "rejected-no-evidence" for finding in ruled):
        reason += f"; {count(set_aside, 'finding')} set aside for lack of evidence"
    return Decision(True, reason, ruled)


def _objects(opinion: Opinion) -> bool:
    """COMPLETE is also what a review with no ROUTING block gets, so there its words decide."""
    reading = opinion.reading
    if opinion.verdict != "COMPLETE":
        return opinion.verdict not in _APPROVALS
    is_unread = reading.sounds_serious and not reading.findings and not reading.declared_none
    return reading.rejects_in_words or is_unread


def _stops(finding: Finding, opinions: Sequence[Opinion]) -> bool:
    if not is_serious(finding) or not has_evidence(finding) or finding.dismissed is not None:
        return False
    if PRIMARY_SOURCE not in finding.sources:
        return True
    # The severity may be the primary's alone.
    return any(
        is_serious(claim) and are_related(wording_of(claim), wording_of(finding))
        for opinion in opinions
        if opinion.source != PRIMARY_SOURCE and opinion.source in finding.sources
        for claim in opinion.reading.findings
    )


def _hold_for_primary(opinion: Opinion, own: list[Finding], ruled: list[Finding]) -> str:
    if opinion.verdict is None:
        ruled.append(_notice(opinion, "The primary review's verdict could not be read"))
        return "the primary review's verdict could not be read"
    grounds = [finding for finding in _grounds(own) if finding.dismissed is None]
    if not grounds:
        ruled.append(_notice(opinion, "The primary review rejected without an open finding"))
    for finding in grounds:
        if not has_evidence(finding):
            finding.disposition = "needs-primary-review"
    if opinion.verdict == "COMPLETE":
        return "the primary review objects, though its verdict is COMPLETE"
    return f"the primary review's verdict is {opinion.verdict}"


def _hold_for_secondary(opinion: Opinion, own: list[Finding], ruled: list[Finding]) -> str | None:
    claims = opinion.reading.findings
    lost_serious = opinion.reading.omitted and all(map(is_serious, claims))
    missed_serious = opinion.reading.sounds_serious and not any(map(is_serious, claims))
    if not own or lost_serious or missed_serious:
        ruled.append(_notice(opinion, "The lane rejected, but its findings could not be read"))
        return f"the rejection by {opinion.source} could not be read"
    # Without severities there is no telling whether the findings are serious.
    unrated = not any(map(is_serious, claims)) and not all(as_claim(c).rated for c in claims)
    unchecked = [
        finding
        for finding in (own if unrated else _grounds(own))
        if finding.dismissed is None
        and not (is_refuted(finding) and finding.evidence)
        and (unrated or not has_evidence(finding))
    ]
    for finding in unchecked:
        finding.disposition = "needs-primary-review"
    return f"the rejection by {opinion.source} could not be checked" if unchecked else None


def _grounds(own: list[Finding]) -> list[Finding]:
    """What a rejection rests on: the serious findings, else the most severe ones."""
    worst = min((rank(finding.severity) for finding in own), default=0)
    return [finding for finding in own if is_serious(finding) or rank(finding.severity) == worst]


def _notice(opinion: Opinion, title: str) -> Finding:
    return Finding(
        severity="high",
        title=title,
        fix="Read that review's artifact.",
        sources=[opinion.source],
        classification="primary-only" if opinion.source == PRIMARY_SOURCE else "secondary-only",
        disposition="needs-primary-review",
        fingerprint=notice_fingerprint(opinion.source),
    )
