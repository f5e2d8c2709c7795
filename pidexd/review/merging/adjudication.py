"""Make a run's merge: by the built-in policy, or by completing what an adjudicating model wrote."""

import functools

from anyio.to_thread import run_sync

from pidexd.core.clock import timestamp
from pidexd.core.redact import safe_message
from pidexd.core.text import decode
from pidexd.execution.place import Place
from pidexd.findings.export.table import apply_rulings
from pidexd.findings.judge.policy import decide
from pidexd.records.request import ReviewRequest
from pidexd.records.run import FenceReport, Lane, LaneOutcome, Run
from pidexd.review import gate
from pidexd.review.merging.document import built_in_merge, completed_merge
from pidexd.review.merging.evidence import redacted
from pidexd.review.merging.reviews import Reviews, warn_of_overruled
from pidexd.review.primary import authority


async def merge_by_policy(
    run: Run, request: ReviewRequest, reviews: Reviews, adjudicator: Lane, place: Place
) -> None:
    adjudicator.started_at = timestamp()
    decision = await run_sync(
        functools.partial(decide, proven_only=request.proven_only),
        reviews.opinions,
        run.findings,
        run.fail_on,
    )
    run.findings = await run_sync(redacted, decision.findings)
    if not decision.approved:
        verdict, route = "REJECTED", gate.route_on_rejection(request, run.primary)
    else:
        remarks = any(finding.disposition == "accepted" for finding in run.findings)
        verdict = "APPROVED_WITH_COMMENTS" if remarks else "APPROVED"
        route = gate.route_on_approval(request, run.primary)
    merged = adjudicator.model_copy()
    merged.take(
        LaneOutcome(
            status="success",
            artifact=adjudicator.assigned_artifact,
            verdict=verdict,
            route_to=route,
            routing_reason=safe_message(decision.reason),
            exit_code=0,
            duration_ms=0,
            fence=FenceReport(backend=run.fence),
        )
    )
    authority.hold_merge_to_primary(merged, run, request)
    if gate.from_merge(merged, request).gate == "continue":
        warn_of_overruled(run, reviews)
    await _publish(place, adjudicator, await run_sync(built_in_merge, run, merged))
    adjudicator.take(merged)


async def complete_merge(run: Run, adjudicator: Lane, place: Place, limit: int) -> None:
    path = adjudicator.assigned_artifact
    text = await run_sync(decode, (await place.workspace.read([path], 2 * limit)).get(path, b""))
    run.findings = await run_sync(apply_rulings, run.findings, text)
    completed = await run_sync(completed_merge, text, run, adjudicator)
    if completed != text:
        await _publish(place, adjudicator, completed)


async def _publish(place: Place, adjudicator: Lane, text: str) -> None:
    async with place.lock():
        data = text.encode("utf-8", "replace")
        await place.workspace.publish(adjudicator.assigned_artifact, data, replace=True)
