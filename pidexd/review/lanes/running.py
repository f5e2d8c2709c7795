"""Run a review's lanes, each until it has a reading or has failed."""

import anyio
from anyio.to_thread import run_sync

from pidexd.core.clock import timestamp
from pidexd.core.errors import UsageError
from pidexd.findings.answer.reading import read_answer
from pidexd.findings.read.verdict import routing_of, verdict_of
from pidexd.records.job import LaneJob
from pidexd.records.run import Lane, LaneOutcome
from pidexd.review.active import ActiveReview
from pidexd.review.lanes.checker import DraftChecker
from pidexd.review.lanes.fallbacks import add_fallback
from pidexd.review.lanes.linters import skip_linters
from pidexd.review.lanes.linting import LinterLane
from pidexd.review.rounds import reminder, to_ask_about
from pidexd.review.subject.parts import PartedLane, restore_reading
from pidexd.runners.registry import LINTER


async def run_lanes(review: ActiveReview) -> None:
    """Run every lane that has not finished, and the fallback of each that gives no review."""
    skip_linters(review.run, review.settings)
    if review.earlier:
        await review.heed_dismissals(review.earlier)
    async with anyio.create_task_group() as lanes:
        for lane in review.run.lanes:
            lanes.start_soon(_run_lane, review, lane, name=lane.lane_id)


async def _run_lane(review: ActiveReview, lane: Lane) -> None:
    run, view, dispatcher = review.run, review.view, review.parts.dispatcher
    assert run.subject
    parts = run.subject.parts
    asked = to_ask_about(run, review.earlier)
    if lane.unfinished:
        lane.asked = [finding.fingerprint for finding in asked]

    async def prompt_for(lane: Lane, part: int) -> str:
        return await run_sync((await review.prompts()).for_lane, lane, part, reminder(asked))

    async def execute(job: LaneJob) -> LaneOutcome:
        if job.runner == LINTER:
            return await LinterLane(review, lane, job).run()
        checker = DraftChecker(review, asked)
        return await PartedLane(view, lane, review.pin.folder, parts, prompt_for, checker).run(job)

    job = review.reviewers_job(lane)
    await dispatcher.run(
        review.active,
        view.place,
        lane,
        job,
        heed_cooldown=not review.request.lanes or lane.fallback_for is not None,
        execute=execute,
        project=review.place,
    )
    await restore_reading(lane, review.place.workspace, job)
    await dispatcher.record(review.active, review.place, lane)
    if fallback := add_fallback(run, lane, review.settings):
        await review.commit()
        await _run_lane(review, fallback)


async def take_given_review(review: ActiveReview, text: str) -> None:
    """Take a review that something else wrote as if the run's one lane had written it."""
    lane, limit = review.run.lanes[0], review.settings.limits.artifact_kb
    if len(text.encode("utf-8", "replace")) > review.artifact_limit:
        raise UsageError(f"the review is larger than {limit:,} KiB (limits.artifact_kb)")
    lane.started_at = timestamp()
    lane.asked = [finding.fingerprint for finding in review.earlier]
    await review.publish(lane.assigned_artifact, text)
    verdict = await run_sync(lambda: verdict_of(routing_of(text)))
    outcome = LaneOutcome(
        status="success",
        artifact=lane.assigned_artifact,
        verdict=verdict or "COMPLETE",
        duration_ms=0,
    )
    outcome.take_reading(await run_sync(lambda: read_answer(text, asked=lane.asked)))
    lane.take(outcome)
