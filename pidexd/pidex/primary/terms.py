"""PIDEX's routes, and what its primary review and its lifecycle decide."""

from dataclasses import replace

from pidexd.records.request import ReviewRequest
from pidexd.records.run import Primary, Run
from pidexd.review.pipeline import ORCHESTRATOR, Terms

_FORWARD = {
    "after-plan": ("pidex-implementer", "pidex-designer"),
    "after-implementation": ("pidex-security", "pidex-qa"),
}
_CORRECTION = {"after-plan": "pidex-planner", "after-implementation": "pidex-implementer"}
# Whatever the request's next phase is, each of these comes after the gate.
_LATER_AGENTS = ("pidex-security", "pidex-qa", "pidex-uat", "pidex-devops", "pidex-retrospective")
_ESCALATIONS = ("user", "pidex-analyst", "pidex-architect")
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


def terms_of(run: Run, request: ReviewRequest) -> Terms:
    """The gate's facts from PIDEX. A run with no primary gets only the routes."""
    forward: tuple[str, ...] = _FORWARD[run.trigger]
    if request.next_phase:
        forward = (request.next_phase.lower(),)
    terms = Terms(
        forward=forward,
        later=(*forward, *_FORWARD[run.trigger], *_LATER_AGENTS),
        on_approval=forward[0],
        on_rejection=_CORRECTION[run.trigger],
        correction=_CORRECTION[run.trigger],
    )
    return _with_primary(terms, run, run.primary, request) if run.primary else terms


def _with_primary(terms: Terms, run: Run, primary: Primary, request: ReviewRequest) -> Terms:
    route = primary.route_to
    terms = replace(
        terms,
        unreviewed=route,
        question=_question_for_user(primary),
        objection=_objection(primary),
        # The primary cannot review a correction that follows its approval, so a lane must.
        needs_a_lane=run.corrections > 0,
    )
    # The primary's own route stands, but a request's `next_phase` says which way is forward.
    is_redirected = request.next_phase and route in _FORWARD[run.trigger]
    if route and route != ORCHESTRATOR and not (primary.rejected or is_redirected):
        terms = replace(terms, on_approval=route)
        if route not in terms.forward and any(lane.is_heard for lane in run.lanes):
            reason = f"the primary review routes to {route}, which is not forward"
            back = terms.correction if route in terms.later else route
            terms = replace(terms, objection=terms.objection or reason, on_rejection=back)
    if route and route in _ESCALATIONS:
        terms = replace(terms, on_rejection=route)
    if primary.ruling == "closed" and not primary.unreadable:
        return replace(terms, closed=_CLOSED)
    if primary.ruling != "approved" or objects(primary):
        return terms
    if run.corrections >= MOST_CORRECTIONS:
        warning = f"the lanes still object after {run.corrections} corrections"
        return replace(terms, is_out_of_corrections=True, on_correction=(warning,))
    return replace(terms, on_correction=(_APPROVAL_IS_FINAL,))


def objects(primary: Primary) -> bool:
    """Whether the primary keeps the pipeline from going on."""
    return bool(_objection(primary) or _question_for_user(primary))


def corrections_since_approval(previous: Run | None) -> int:
    """How often the lanes have sent work back that PIDEX's primary can no longer review."""
    if previous and previous.primary and previous.primary.ruling == "approved":
        return 0 if previous.gate == "continue" else previous.corrections + 1
    return 0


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
