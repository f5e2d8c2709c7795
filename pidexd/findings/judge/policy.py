"""The built-in adjudicator: whether the checked findings let a pipeline go on."""

from collections.abc import Sequence
from dataclasses import dataclass

from pidexd.core.text import count
from pidexd.findings.check.verify import has_evidence, is_refuted
from pidexd.findings.judge.opinion import Opinion
from pidexd.findings.judge.proofs import is_proven_at
from pidexd.findings.merge.fingerprints import notice_fingerprint
from pidexd.findings.severity import at_least, is_serious, rank, reaches
from pidexd.records.finding import PRIMARY_SOURCE, Finding, Report, Severity

__all__ = ["Decision", "Opinion", "decide", "why_overruled"]

# One reviewer's report, with the finding that holds it.
_Own = tuple[Finding, Report]


@dataclass(frozen=True)
class Decision:
    approved: bool
    # One line, with no text from a lane in it.
    reason: str
    findings: list[Finding]


def decide(
    opinions: Sequence[Opinion],
    findings: Sequence[Finding],
    fail_on: Severity = "high",
    *,
    proven_only: bool = False,
) -> Decision:
    ruled = [finding.model_copy(deep=True) for finding in findings]
    for finding in ruled:
        is_quoted = _counts(finding) and any(_stops(r, fail_on) for r in finding.reports)
        finding.blocking = is_proven_at(finding, fail_on) or (is_quoted and not proven_only)
    reasons = []
    if stopping := sum(finding.blocking for finding in ruled):
        reasons.append(f"{count(stopping, f'{at_least(fail_on)} finding')} with evidence")
        if proven := sum(is_proven_at(finding, fail_on) for finding in ruled):
            reasons[0] += f", {proven} proven"
    for opinion in opinions:
        if not opinion.objects(fail_on):
            continue
        if opinion.source == PRIMARY_SOURCE:
            reasons.insert(0, _hold_for_primary(opinion, ruled))
        elif not proven_only and (reason := _hold_for_secondary(opinion, ruled, fail_on)):
            reasons.append(reason)
    ruled.sort(key=lambda finding: (finding.round == "unconfirmed", rank(finding.severity)))
    if reasons:
        return Decision(False, "; ".join(reasons), ruled)
    reason = f"no secondary lane has an open {at_least(fail_on)} finding with evidence"
    if proven_only:
        reason = f"no {at_least(fail_on)} finding is proven"
    if set_aside := sum(finding.disposition == "rejected-no-evidence" for finding in ruled):
        reason += f"; {count(set_aside, 'finding')} set aside for lack of evidence"
    return Decision(True, reason, ruled)


def _counts(finding: Finding) -> bool:
    return finding.dismissed is None and finding.round != "unconfirmed"


def _stops(report: Report, fail_on: Severity) -> bool:
    """Each report stands on its own severity and evidence, whatever it was merged with."""
    is_grave = reaches(report.severity, fail_on) and report.proof_status != "not-reproduced"
    return report.source != PRIMARY_SOURCE and is_grave and has_evidence(report)


def _own(source: str, findings: Sequence[Finding]) -> list[_Own]:
    return [
        (finding, report)
        for finding in findings
        if finding.round != "unconfirmed"
        for report in finding.reports
        if report.source == source and not report.earlier
    ]


def _grounds(own: list[_Own], fail_on: Severity) -> list[_Own]:
    """What a rejection rests on: the reports that could stop a run, else the most severe ones."""
    worst = min((rank(report.severity) for _, report in own), default=0)
    return [
        (finding, report)
        for finding, report in own
        if reaches(report.severity, fail_on) or rank(report.severity) == worst or not report.rated
    ]


def _hold_for_primary(opinion: Opinion, ruled: list[Finding]) -> str:
    if opinion.verdict is None:
        ruled.append(_notice(opinion, "The primary review's verdict could not be read"))
        return "the primary review's verdict could not be read"
    grounds = [f for f, _ in _grounds(_own(PRIMARY_SOURCE, ruled), "high") if _counts(f)]
    if not grounds:
        ruled.append(_notice(opinion, "The primary review rejected without an open finding"))
    for finding in grounds:
        finding.blocking = True
        if not has_evidence(finding):
            finding.disposition = "needs-primary-review"
    if opinion.verdict == "COMPLETE":
        return "the primary review objects, though its verdict is COMPLETE"
    return f"the primary review's verdict is {opinion.verdict}"


def _hold_for_secondary(opinion: Opinion, ruled: list[Finding], fail_on: Severity) -> str | None:
    own, reading = _own(opinion.source, ruled), opinion.reading
    lost_grave = reading.omitted and all(reaches(c.severity, fail_on) for c in reading.findings)
    missed_serious = reading.sounds_serious and not any(map(is_serious, reading.findings))
    if not own or lost_grave or (missed_serious and opinion.rejects):
        ruled.append(_notice(opinion, "The lane rejected, but its findings could not be read"))
        return f"the rejection by {opinion.source} could not be read"
    unchecked = [
        finding
        for finding, report in _grounds(own, fail_on)
        if _counts(finding) and not finding.blocking and _cannot_tell(report, fail_on)
    ]
    for finding in unchecked:
        finding.blocking, finding.disposition = True, "needs-primary-review"
    return f"the rejection by {opinion.source} could not be checked" if unchecked else None


def _cannot_tell(report: Report, fail_on: Severity) -> bool:
    if is_refuted(report) or report.proof_status == "not-reproduced":
        return False
    if not report.rated:
        return True
    # Whoever raised the threshold has said that lesser findings do not matter, true or not.
    is_waved_through = fail_on == "critical" and report.severity != "critical"
    return not (has_evidence(report) or report.proof_status == "proven" or is_waved_through)


def _notice(opinion: Opinion, title: str) -> Finding:
    return Finding(
        severity="high",
        title=title,
        fix="Read that review's artifact.",
        evidence_note="it stands for a whole review",
        sources=[opinion.source],
        reports=[Report(source=opinion.source, severity="high", title=title)],
        blocking=True,
        classification="primary-only" if opinion.source == PRIMARY_SOURCE else "secondary-only",
        disposition="needs-primary-review",
        fingerprint=notice_fingerprint(opinion.source),
    )


def why_overruled(source: str, findings: Sequence[Finding], fail_on: Severity) -> str:
    """Why a lane's rejection did not stop a run that went on."""
    reasons = [_why_harmless(*own, fail_on) for own in _grounds(_own(source, findings), fail_on)]
    counted = [f"{count(reasons.count(why), 'finding')} {why}" for why in dict.fromkeys(reasons)]
    return ", ".join(counted) or "the adjudicator found nothing in it that holds"


def _why_harmless(finding: Finding, report: Report, fail_on: Severity) -> str:
    if finding.dismissed is not None:
        return "dismissed"
    if report.proof_status == "not-reproduced":
        return "not reproduced by its own proof"
    if is_refuted(report):
        return f"refuted ({report.evidence_status})"
    if not reaches(report.severity, fail_on):
        return f"rated {report.severity}, below fail_on ({fail_on})"
    return "neither proven nor upheld"
