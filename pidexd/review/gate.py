"""From what lanes, the primary and the merge came to, to a run's gate."""

from pidexd.core.errors import PidexdError, StorageError
from pidexd.core.text import count
from pidexd.engine.active import RunOutcome
from pidexd.records.request import ReviewRequest
from pidexd.records.routing import APPROVING
from pidexd.records.run import FENCE_ERRORS, Lane, Primary, Run, SkipReason

NEEDS_CORRECTION = "parallel-review-needs-correction"
ADJUDICATION_FAILED = "parallel-adjudication-failed"
PRIMARY_REJECTED = "the primary has already rejected"

FORWARD = {
    "after-plan": ("pidex-implementer", "pidex-designer"),
    "after-implementation": ("pidex-security", "pidex-qa"),
}
CORRECTION = {"after-plan": "pidex-planner", "after-implementation": "pidex-implementer"}
# Whatever the request's next phase is, each of these comes after the gate.
_LATER_AGENTS = ("pidex-security", "pidex-qa", "pidex-uat", "pidex-devops", "pidex-retrospective")
ESCALATIONS = ("user", "pidex-analyst", "pidex-architect")


class UnmergeableError(PidexdError):
    code = ADJUDICATION_FAILED


def forward_routes(request: ReviewRequest) -> tuple[str, ...]:
    return (request.next_phase.lower(),) if request.next_phase else FORWARD[request.trigger]


def route_on_approval(request: ReviewRequest, primary: Primary | None) -> str:
    """The primary's own route. A request's `next_phase` says which way is forward."""
    forward = forward_routes(request)
    route = primary.route_to if primary and not primary.rejected else None
    if route in (None, "orchestrator") or (
        request.next_phase and route in FORWARD[request.trigger]
    ):
        return forward[0]
    return route or forward[0]


def route_on_rejection(request: ReviewRequest, primary: Primary | None) -> str:
    if primary and primary.route_to in ESCALATIONS:
        return primary.route_to or ""
    return CORRECTION[request.trigger]


def blocked_by_lanes(lanes: list[Lane]) -> RunOutcome | None:
    for error in (*FENCE_ERRORS, "interrupted", StorageError.code):
        for lane in lanes:
            if lane.error == error:
                return RunOutcome("blocked", f"{lane.lane_id}: {lane.message}", error)
    return None


def too_few_lanes(run: Run, request: ReviewRequest) -> RunOutcome | None:
    succeeded = sum(lane.reviewed for lane in run.lanes)
    required = request.require_lanes
    if run.corrections and run.lanes:
        # PIDEX's primary cannot review this correction, so a lane must.
        required = max(required, 1)
    if succeeded >= required:
        return None
    message = f"{count(succeeded, 'lane')} succeeded, of {required} required"
    return RunOutcome("blocked", message, "too-few-lanes")


def unreviewed(
    run: Run, request: ReviewRequest, skipped: SkipReason | None, why: str
) -> RunOutcome:
    """No second opinion was had, so the primary's stands."""
    is_exempt = skipped == "docs-only" and request.allow_docs_only
    is_exempt |= skipped == "no-diff" and request.allow_empty
    if not is_exempt and (short := too_few_lanes(run, request)):
        return RunOutcome("blocked", f"{short.message}: {why}", short.error, skipped=skipped)
    primary = run.primary
    if primary and primary.rejected:
        why = why if skipped == "primary-failed" else f"the primary rejected, and {why}"
        route = route_on_rejection(request, primary)
        return RunOutcome("needs-correction", why, route_to=route, skipped=skipped)
    return RunOutcome(
        "continue", why, route_to=primary.route_to if primary else None, skipped=skipped
    )


def from_merge(adjudicator: Lane, request: ReviewRequest) -> RunOutcome:
    if blocked := blocked_by_lanes([adjudicator]):
        return blocked
    if adjudicator.status != "success":
        message = f"the adjudicator failed: {adjudicator.message}"
        return RunOutcome("blocked", message, ADJUDICATION_FAILED)
    route, verdict = adjudicator.route_to, adjudicator.verdict
    reason = adjudicator.routing_reason or f"the merge says {verdict}"
    goes_forward = route in forward_routes(request)
    if verdict in APPROVING and goes_forward:
        return RunOutcome("continue", reason, route_to=route)
    if verdict in APPROVING:
        reason = f"the merge routes to {route}, which is not forward: {reason}"
    elif goes_forward or route in (*FORWARD[request.trigger], *_LATER_AGENTS):
        # A caller that only follows route_to must not be sent forward by a rejection.
        route = CORRECTION[request.trigger]
    return RunOutcome("needs-correction", reason, NEEDS_CORRECTION, route_to=route)
