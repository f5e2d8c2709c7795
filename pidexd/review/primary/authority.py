"""What the primary review and PIDEX's lifecycle decide, whatever the lanes and the merge say."""

from dataclasses import replace

from pidexd.engine.active import RunOutcome
from pidexd.records.request import ReviewRequest
from pidexd.records.routing import REJECTING
from pidexd.records.run import Lane, Primary, Run, SkipReason
from pidexd.review import gate

# PIDEX allows its own reviewers as many.
MOST_CORRECTIONS = 2
_CLOSED = (
    "the primary rejected for the third time, so PIDEX has closed this gate and goes on; "
    "the open findings are in wiki/tbr/"
)
_APPROVAL_IS_FINAL = (
    "the primary's approval has closed PIDEX's gate, so it cannot review the correction; "
    "hand in the same artifact again, and the lanes will"
)


def skip_awaits_primary(run: Run, reason: SkipReason) -> bool:
    """Whether a run without lanes must still wait for its primary, or read it in a container."""
    primary = run.primary
    if primary is None:
        return False
    if primary.state == "ready":
        return bool(primary.artifact and not primary.verdict and not primary.unreadable)
    # With no lane at all, a run must not keep a pipeline waiting for what may never be handed in.
    return bool(primary.artifact or run.lanes) or reason not in ("disabled", "no-eligible-lanes")


def skipped(run: Run, request: ReviewRequest, reason: SkipReason, why: str) -> Run:
    """The run, ended without lanes and by its primary's verdict."""
    outcome = gate.unreviewed(run, request, reason, why)
    return held_to_primary(outcome, run, request).applied_to(run)


def objects(primary: Primary) -> bool:
    return bool(_objection(primary) or _question_for_user(primary))


def corrections_since_approval(previous: Run | None) -> int:
    """How often the lanes have sent work back that PIDEX's primary can no longer review."""
    if previous and previous.primary and previous.primary.ruling == "approved":
        return 0 if previous.gate == "continue" else previous.corrections + 1
    return 0


def held_to_primary(outcome: RunOutcome, run: Run, request: ReviewRequest) -> RunOutcome:
    """The outcome, as far as the primary allows it. Applying this twice changes nothing."""
    primary = run.primary
    if primary is None or outcome.gate not in ("continue", "needs-correction"):
        return outcome
    if primary.ruling == "closed" and not primary.unreadable:
        _warn_of_closing(run)
        forward = gate.forward_routes(request)[0]
        return replace(outcome, gate="continue", message=_CLOSED, error=None, route_to=forward)
    if question := _question_for_user(primary):
        return _sent_back(outcome, run, question, "user")
    if objection := _objection(primary):
        if outcome.gate == "needs-correction":
            return outcome
        return _sent_back(outcome, run, objection, gate.route_on_rejection(request, primary))
    if outcome.gate == "needs-correction" and primary.ruling == "approved":
        if run.corrections >= MOST_CORRECTIONS:
            run.warn(f"the lanes still object after {run.corrections} corrections")
            return replace(outcome, route_to="user")
        run.warn(_APPROVAL_IS_FINAL)
    return outcome


def hold_merge_to_primary(adjudicator: Lane, run: Run, request: ReviewRequest) -> None:
    """Correct a merge's routing, since PIDEX and its orchestrator read that and not the gate."""
    merged = gate.from_merge(adjudicator, request)
    held = held_to_primary(merged, run, request)
    if held.gate == "needs-correction" and merged.gate == "continue":
        if adjudicator.attempts:
            run.warn(f"the adjudicator approved, but {held.message}")
        adjudicator.verdict = "REJECTED"
    elif held.gate != merged.gate:
        adjudicator.verdict = "APPROVED_WITH_COMMENTS"
    if held.message != merged.message:
        adjudicator.routing_reason = held.message
    if held != merged or adjudicator.verdict in REJECTING:
        adjudicator.route_to = held.route_to


def _sent_back(outcome: RunOutcome, run: Run, why: str, route: str) -> RunOutcome:
    # The error code says that there is a merge to read.
    error = gate.NEEDS_CORRECTION if run.adjudicator else None
    return replace(outcome, gate="needs-correction", message=why, error=error, route_to=route)


def _question_for_user(primary: Primary) -> str | None:
    if primary.expansion:
        return f"the primary review declares {primary.expansion}, which the user must decide on"
    if primary.ruling == "user-decision":
        return "PIDEX needs the user's decision on the primary review"
    if primary.route_to == "user" and not primary.rejected:
        return "the primary review routes to the user"
    return None


def _objection(primary: Primary) -> str | None:
    if primary.rejected:
        return f"the primary review's verdict is {primary.verdict}"
    if primary.unreadable:
        return f"the primary review's verdict could not be read: {primary.unreadable}"
    return None


def _warn_of_closing(run: Run) -> None:
    run.warn(_CLOSED)
    for lane in run.lanes:
        if lane.verdict in REJECTING:
            run.warn(f"{lane.lane_id} rejected, but PIDEX allows no further round")
