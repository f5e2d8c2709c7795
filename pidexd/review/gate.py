"""Decide a review's gate. `decide` is the only place where that is done, and it is pure.

The steps of a review gather facts. The merge artifact and every format are drawn from the
decision, and none of them changes it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from pidexd.config.project_file import PathRule
from pidexd.core.errors import PidexdError, StorageError
from pidexd.core.text import count
from pidexd.engine.active import RunOutcome
from pidexd.findings.check.verify import has_evidence
from pidexd.findings.merge.groups import summarise
from pidexd.findings.severity import at_least, rank, reaches
from pidexd.records.finding import PRIMARY_SOURCE, PROVEN_ONLY, Finding, Report, Severity
from pidexd.records.request import ReviewRequest
from pidexd.records.routing import APPROVING
from pidexd.records.run import FENCE_ERRORS, Lane, Run
from pidexd.review.pipeline import Terms

NEEDS_CORRECTION = "parallel-review-needs-correction"
ADJUDICATION_FAILED = "parallel-adjudication-failed"
TOO_FEW_LANES = "too-few-lanes"
INCOMPLETE_REVIEW = "incomplete-review"
SUBJECT_CHANGED = "subject-changed"
PROOFS_UNAVAILABLE = "proofs-unavailable"


@dataclass(frozen=True)
class Facts:
    # Its lanes, its checked findings and its adjudicator, as they stand.
    run: Run
    request: ReviewRequest
    terms: Terms = field(default_factory=Terms)
    # What kept a step from being done, such as a primary review that never came.
    obstacle: PidexdError | None = None
    # The part of the change that no prompt held.
    gap: str | None = None
    # How the subject has changed since it was pinned.
    moved: str | None = None
    # The ids of the lanes that are linters.
    linters: Collection[str] = ()
    # The project's rules, which may give a path another threshold than the run's.
    path_rules: Sequence[PathRule] = ()


@dataclass(frozen=True)
class Decision:
    outcome: RunOutcome
    # Each with its state, and whether it stops the run.
    findings: list[Finding]
    warnings: list[str]


def decide(facts: Facts) -> Decision:
    """Apply the rules in order. The first that has something to say gives the gate."""
    findings = sorted((_settled(finding, facts) for finding in facts.run.findings), key=_order)
    shortfall = _too_few_lanes(facts) or _incomplete_review(facts)
    outcome = (
        blocked_by_lanes(facts.run.all_lanes)
        or _obstacle(facts)
        or _stale_subject(facts)
        # An orchestrator's own demands come before its correction.
        or (shortfall if facts.run.in_pipeline else None)
        or _closed_by_the_pipeline(facts)
        or _sent_back(facts, findings)
        or shortfall
        or _untried_proofs(facts, findings)
        or _approval(facts, findings)
    )
    if outcome.gate == "continue":
        for finding in findings:
            finding.blocking = False
    outcome = replace(outcome, skipped=facts.run.skipped)
    return Decision(outcome, findings, _warnings(facts, findings, outcome))


def _settled(found: Finding, facts: Facts) -> Finding:
    """The finding with its state. Nothing but somebody's statement clears it."""
    finding = found.model_copy(deep=True)
    summarise(finding)
    finding.state, finding.cleared_by, finding.cleared_because = "open", None, None
    reports = [report for report in finding.reports if not report.withdrawn]
    stopping = [report for report in reports if _stops(report, finding, facts)]
    # Neither a model nor a flag outweighs a proof, or the pipeline's own reviewer.
    is_firm = finding.proof_status == "proven" or any(map(_is_primarys_ground, stopping))
    if finding.dismissed is not None:
        finding.clear("dismissed", "a person", finding.dismissed)
    elif finding.reports and not reports:
        finding.clear("withdrawn", ", ".join(finding.sources), finding.reports[0].withdrawn or "")
    elif not is_firm and (reason := _why_overruled(finding, bool(stopping), facts)):
        finding.clear("overruled", "the adjudicator", reason)
    elif facts.request.proven_only:
        stopping = [r for r in stopping if r.proof_status == "proven" or _is_primarys_ground(r)]
        if not stopping and any(_stops(report, finding, facts) for report in reports):
            finding.clear("overruled", PROVEN_ONLY, "it is not proven")
    finding.blocking = finding.is_open and bool(stopping) and not finding.elsewhere
    _set_disposition(finding)
    return finding


def _stops(report: Report, finding: Finding, facts: Facts) -> bool:
    """Whether this report stops the run while its finding is open."""
    fail_on = _threshold(finding, facts)
    if report.proof_status == "proven" and reaches(report.severity, fail_on):
        return True
    if _is_primarys_ground(report):
        return True
    if finding.ruling is not None:
        return reaches(finding.severity, fail_on) or finding.disposition == "needs-primary-review"
    if report.source == PRIMARY_SOURCE:
        return False
    if report.weight == "rejected":
        # Its rating may have been misread, unless the user has waived all that is rated lower.
        return fail_on != "critical" or not report.rated or report.severity == "critical"
    if report.weight == "approved" and not has_evidence(report):
        return False
    return reaches(report.severity, fail_on)


def _threshold(finding: Finding, facts: Facts) -> Severity:
    """The severity at which a finding stops the run. One with no known file gets the strictest."""
    subject, usual = facts.run.subject, facts.run.fail_on
    rules = [(rule, rule.fail_on) for rule in reversed(facts.path_rules) if rule.fail_on]
    if not (rules and subject):
        return usual

    def for_file(file: str) -> Severity:
        return next(
            (own for rule, own in rules if rule.matches_any([subject.prefix + file])), usual
        )

    if finding.file and finding.evidence_status != "no-such-file":
        return for_file(finding.file)
    return max([usual, *map(for_file, subject.files)], key=rank)


def _is_primarys_ground(report: Report) -> bool:
    """Whether the primary rejects this round's work for it."""
    return report.source == PRIMARY_SOURCE and report.weight == "rejected" and not report.earlier


def _why_overruled(finding: Finding, would_stop: bool, facts: Facts) -> str | None:
    """The adjudicator's reason, if it ruled the finding out or approved without upholding it."""
    adjudicator = facts.run.adjudicator
    if not (adjudicator and adjudicator.status == "success"):
        return None
    reason = finding.ruling or adjudicator.routing_reason or f"the merge says {adjudicator.verdict}"
    if finding.ruling is None:
        is_approval = _adjudicators_objection(facts) is None
        return reason if is_approval and would_stop and not finding.elsewhere else None
    is_ruled_out = finding.disposition in ("rejected-no-evidence", "duplicate")
    is_put_off = finding.disposition == "deferred" and would_stop and not finding.elsewhere
    if is_ruled_out or is_put_off:
        return reason
    return None


def _set_disposition(finding: Finding) -> None:
    """Say the same in the words of the merge's table."""
    is_backed = has_evidence(finding) or finding.proof_status == "proven"
    if finding.state == "dismissed":
        finding.disposition = "deferred"
    elif finding.ruling is not None and finding.proof_status != "proven":
        return
    elif not finding.is_open:
        finding.disposition = "rejected-no-evidence"
    elif finding.blocking:
        finding.disposition = "accepted" if is_backed else "needs-primary-review"
    elif finding.round == "unconfirmed" or not (is_backed or PRIMARY_SOURCE in finding.sources):
        finding.disposition = "deferred"
    elif finding.proof_status == "proven":
        finding.disposition = "accepted"


def _order(finding: Finding) -> tuple[bool, bool, int]:
    is_old = finding.round == "unconfirmed" and not finding.blocking
    return is_old, not finding.is_open, rank(finding.severity)


def blocked_by_lanes(lanes: Sequence[Lane]) -> RunOutcome | None:
    """A broken fence, or a lane whose work was lost, blocks every kind of run."""
    for error in (*FENCE_ERRORS, "interrupted", StorageError.code):
        for lane in lanes:
            if lane.error == error:
                return RunOutcome("blocked", f"{lane.lane_id}: {lane.message}", error)
    return None


def _obstacle(facts: Facts) -> RunOutcome | None:
    if facts.obstacle:
        return RunOutcome("blocked", facts.obstacle.message, facts.obstacle.code)
    adjudicator = facts.run.adjudicator
    if adjudicator and adjudicator.status not in ("queued", "running", "success"):
        message = f"the adjudicator failed: {adjudicator.message}"
        return RunOutcome("blocked", message, ADJUDICATION_FAILED)
    return None


def _stale_subject(facts: Facts) -> RunOutcome | None:
    if facts.moved and facts.request.require_fresh:
        return RunOutcome("blocked", facts.moved, SUBJECT_CHANGED)
    return None


def _too_few_lanes(facts: Facts) -> RunOutcome | None:
    run, request = facts.run, facts.request
    exempt = {"docs-only": request.allow_docs_only, "no-diff": request.allow_empty}
    if exempt.get(run.skipped or ""):
        return None
    lanes, required = run.lanes, request.require_lanes or 0
    if request.require_lanes is None and not run.in_pipeline and run.skipped not in exempt:
        # A linter that is content does not make up for the reviewers that were chosen beside it.
        reviewers = [la for la in lanes if la.lane_id not in facts.linters or la.fallback_for]
        lanes, required = reviewers or lanes, 1
    if facts.terms.needs_a_lane and lanes:
        required = max(required, 1)
    reviewed = sum(lane.reviewed for lane in lanes)
    if reviewed >= required:
        return None
    message = f"{count(reviewed, 'lane')} succeeded, of {required} required"
    if not run.has_a_review:
        message += f": {_why_unreviewed(run)}"
    return RunOutcome("blocked", message, TOO_FEW_LANES)


def _why_unreviewed(run: Run) -> str:
    if run.skipped:
        return run.message or run.skipped
    if any(lane.status == "success" for lane in run.lanes):
        return "no lane gave a review"
    return "every lane failed"


def _incomplete_review(facts: Facts) -> RunOutcome | None:
    run, request = facts.run, facts.request
    # A change with a gap only seems to be empty, as in a shallow clone that hides its start.
    seems_empty = run.skipped == "no-diff"
    if run.skipped and not seems_empty:
        return None
    # A review that was handed in had no prompt, and so none that was too small.
    is_strict = not (run.in_pipeline or request.allow_partial or request.review_text)
    would_pass = run.has_a_review or seems_empty
    if facts.gap and (request.require_coverage or (is_strict and would_pass)):
        return RunOutcome("blocked", facts.gap, INCOMPLETE_REVIEW)
    is_adjudicated = run.adjudicator and run.adjudicator.status == "success"
    for lane in run.lanes if is_strict and run.has_a_review else ():
        # An adjudicator has read every answer that could be saved.
        if lane.is_unreadable and not (is_adjudicated and lane.artifact):
            message = f"{lane.lane_id}: its answer could not be read, and may be a rejection"
            detail = f"see {run.shown_path(lane.artifact)}" if lane.artifact else lane.message
            return RunOutcome("blocked", f"{message}; {detail}", INCOMPLETE_REVIEW)
    return None


def _closed_by_the_pipeline(facts: Facts) -> RunOutcome | None:
    if facts.terms.closed:
        return RunOutcome("continue", facts.terms.closed, route_to=facts.terms.forward[0])
    return None


def _sent_back(facts: Facts, findings: Sequence[Finding]) -> RunOutcome | None:
    """The primary, an open finding and the adjudicator can each send the work back."""
    run, terms = facts.run, facts.terms
    objection = _adjudicators_objection(facts)
    reasons = [terms.question or terms.objection, _describe_stopping(run, findings), objection]
    if not any(reasons):
        return None
    route = terms.on_rejection
    if terms.question or terms.is_out_of_corrections:
        route = "user"
    elif objection and run.adjudicator:
        route = run.adjudicator.route_to or route
        if route in terms.later:
            # A caller that only follows route_to must not be sent forward by a rejection.
            route = terms.correction
    # The error code says that there is a merge to read.
    error = NEEDS_CORRECTION if needs_a_merge(run, findings) else None
    return RunOutcome("needs-correction", "; ".join(filter(None, reasons)), error, route)


def _describe_stopping(run: Run, findings: Sequence[Finding]) -> str | None:
    stopping = [finding for finding in findings if finding.blocking]
    if not stopping:
        return None
    kind = "finding"
    if all(reaches(finding.severity, run.fail_on) for finding in stopping):
        kind = f"{at_least(run.fail_on)} finding"
    described = count(len(stopping), f"open {kind}")
    if proven := sum(finding.proof_status == "proven" for finding in stopping):
        described += f", {proven} proven"
    if earlier := sum(finding.round != "new" for finding in stopping):
        described += f", {earlier} from an earlier round"
    return described


def _adjudicators_objection(facts: Facts) -> str | None:
    adjudicator = facts.run.adjudicator
    if not (adjudicator and adjudicator.status == "success"):
        return None
    reason = adjudicator.routing_reason or f"the merge says {adjudicator.verdict}"
    if adjudicator.verdict not in APPROVING:
        return reason
    if adjudicator.route_to not in facts.terms.forward:
        return f"the merge routes to {adjudicator.route_to}, which is not forward: {reason}"
    return None


def _untried_proofs(facts: Facts, findings: Sequence[Finding]) -> RunOutcome | None:
    """`--proven-only` overrules a finding that has no proof, not one whose proof was not tried."""
    untried = [
        report.proof
        for finding in findings
        for report in finding.reports
        if finding.cleared_by == PROVEN_ONLY and _stops(report, finding, facts)
        if report.proof and report.proof_status == "not-run" and not report.earlier
    ]
    if not untried:
        return None
    message = f"{count(len(untried), 'proof')} that could stop the run did not run"
    return RunOutcome("blocked", f"{message}: {untried[0].note}", PROOFS_UNAVAILABLE)


def _approval(facts: Facts, findings: Sequence[Finding]) -> RunOutcome:
    run = facts.run
    if not needs_a_merge(run, findings):
        return RunOutcome("continue", _why_unreviewed(run), route_to=facts.terms.unreviewed)
    if run.adjudicator and run.adjudicator.status == "success":
        reason = run.adjudicator.routing_reason or f"the merge says {run.adjudicator.verdict}"
        return RunOutcome("continue", reason, route_to=run.adjudicator.route_to)
    reason = f"no {at_least(run.fail_on)} finding stops the change"
    if facts.request.proven_only:
        reason = f"no {at_least(run.fail_on)} finding is proven"
    if cleared := sum(not finding.is_open for finding in findings):
        reason += f"; {count(cleared, 'finding')} cleared"
    return RunOutcome("continue", reason, route_to=facts.terms.on_approval)


def needs_a_merge(run: Run, findings: Sequence[Finding]) -> bool:
    """Whether there is anything of the lanes' to merge, from this round or an earlier one."""
    is_held = any(f.blocking and f.sources != [PRIMARY_SOURCE] for f in findings)
    return is_held or any(lane.is_heard for lane in run.lanes)


def _warnings(facts: Facts, findings: Sequence[Finding], outcome: RunOutcome) -> list[str]:
    """No rejection, and no adjudicator's approval, is overruled in silence."""
    run = facts.run
    if outcome.gate == "needs-correction":
        warnings = list(facts.terms.on_correction)
        is_adjudicated = run.adjudicator and run.adjudicator.status == "success"
        if is_adjudicated and _adjudicators_objection(facts) is None:
            warnings.append(f"the adjudicator approved, but this stands: {outcome.message}")
        return warnings
    if outcome.gate != "continue":
        return []
    rejecting = [lane.lane_id for lane in run.lanes if lane.reading and lane.reading.rejects]
    if facts.terms.closed:
        too_late = (f"{name} rejected, but PIDEX allows no further round" for name in rejecting)
        return [facts.terms.closed, *too_late]
    return [
        f"{name}: its rejection was overruled: {_why_harmless(name, findings, facts)}"
        for name in rejecting
    ]


def _why_harmless(source: str, findings: Sequence[Finding], facts: Facts) -> str:
    reasons = []
    for finding in (finding for finding in findings if source in finding.sources):
        if not finding.is_open:
            reasons.append(f"{finding.state} by {finding.cleared_by}")
        elif finding.elsewhere:
            reasons.append("in a file that this change does not touch")
        else:
            reasons.append(
                f"rated {finding.severity}, below fail_on ({_threshold(finding, facts)})"
            )
    counted = (f"{count(reasons.count(why), 'finding')} {why}" for why in dict.fromkeys(reasons))
    return ", ".join(counted) or "what it upheld no longer stops the run"
