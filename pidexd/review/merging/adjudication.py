"""Have a model rule on the findings, and write the merge from the gate's decision."""

from anyio.to_thread import run_sync

from pidexd.config.routes import Route
from pidexd.core.clock import timestamp
from pidexd.core.redact import safe_message
from pidexd.engine.active import RunOutcome
from pidexd.findings.merge.rulings import apply_rulings
from pidexd.findings.redaction import redacted
from pidexd.records.routing import APPROVING, REJECTING
from pidexd.records.run import FenceReport, Lane, LaneOutcome, Run
from pidexd.review.active import ActiveReview
from pidexd.review.lanes.planning import plan_adjudicator
from pidexd.review.merging.document import built_in_merge, completed_merge, own_part
from pidexd.review.merging.evidence import read_artifacts


async def adjudicate(review: ActiveReview, route: Route) -> None:
    """Run the configured adjudicator, and put its rulings on the run's findings."""
    run = review.run
    run.state = "adjudicating"
    lane = run.adjudicator = run.adjudicator or plan_adjudicator(run, route)
    reviewers = [run.primary, *run.lanes, *run.follow_ups]
    reviews = await read_artifacts(review, (item.artifact for item in reviewers if item))
    terms = review.parts.pipeline.terms(run, review.request)
    prompt = await run_sync((await review.prompts()).for_adjudicator, lane, reviews, terms)
    await review.parts.dispatcher.run(
        review.active,
        review.view.place,
        lane,
        review.job(lane, prompt, list(reviews)),
        heed_cooldown=False,
        execute=review.view.run,
        project=review.place,
    )
    if lane.status == "success":
        text = own_part("".join((await read_artifacts(review, [lane.artifact])).values()))
        run.findings = await run_sync(lambda: redacted(apply_rulings(run.findings, text)))


async def publish_merge(review: ActiveReview, outcome: RunOutcome) -> None:
    """Write the merge artifact, or complete the adjudicator's, so that it says what the gate says.

    PIDEX and its orchestrator read the merge's routing, and not the gate.
    """
    run = review.run
    run.state = "adjudicating"
    if run.adjudicator is None:
        lane = _built_in(run, outcome)
        await review.prepare()
        await review.publish(lane.assigned_artifact, await run_sync(built_in_merge, run, lane))
        lane.fence = FenceReport(backend=run.fence)
    else:
        lane = run.adjudicator.model_copy()
        if lane.status == "success":
            _route(lane, outcome)
            text = "".join((await read_artifacts(review, [lane.artifact])).values())
            completed = await run_sync(completed_merge, text, run, lane)
            if completed != text:
                await review.publish(lane.assigned_artifact, completed)
    run.adjudicator = lane
    if lane.status == "success":
        run.merge_artifact = lane.artifact
    await review.parts.dispatcher.record(review.active, review.place, lane)


def _built_in(run: Run, outcome: RunOutcome) -> Lane:
    """The run's `adjudicator` where no model is one. It only reports the gate's decision."""
    lane = plan_adjudicator(run, None)
    lane.started_at = timestamp()
    has_remarks = any(finding.is_open for finding in run.findings)
    lane.take(
        LaneOutcome(
            status="success",
            artifact=lane.assigned_artifact,
            verdict="APPROVED_WITH_COMMENTS" if has_remarks else "APPROVED",
            exit_code=0,
            duration_ms=0,
        )
    )
    _route(lane, outcome)
    return lane


def _route(lane: Lane, outcome: RunOutcome) -> None:
    if outcome.gate == "continue" and lane.verdict not in APPROVING:
        lane.verdict = "APPROVED_WITH_COMMENTS"
    elif outcome.gate == "needs-correction" and lane.verdict not in REJECTING:
        lane.verdict = "REJECTED"
    elif outcome.gate == "blocked":
        lane.verdict = "BLOCKED"
    lane.route_to, lane.routing_reason = outcome.route_to or "user", safe_message(outcome.message)
