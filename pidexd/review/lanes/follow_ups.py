"""Ask a lane once more where the gate would otherwise rest on a guess.

A follow-up is stored and run as a lane of its own, so it shares the slots and the fence, and a
restart never repeats one that has finished.
"""

from collections.abc import Sequence

import anyio
from anyio.to_thread import run_sync

from pidexd.findings.answer.doubts import Doubt, doubts_about, with_follow_up
from pidexd.records.finding import Finding
from pidexd.records.job import LaneJob
from pidexd.records.run import Lane, LaneOutcome, Run
from pidexd.review.active import ActiveReview
from pidexd.review.lanes.checker import DraftChecker
from pidexd.review.merging.evidence import read_artifacts
from pidexd.review.rounds import describe, subject_id
from pidexd.review.subject.parts import restore_reading
from pidexd.runners.registry import LINTER


async def ask_again(review: ActiveReview, findings: Sequence[Finding]) -> bool:
    """Give each lane that leaves a doubt its follow-up. Returns whether there was any."""
    run, subject = review.run, subject_id(review.run, review.pin)
    asking = []
    for lane in run.lanes:
        doubts = doubts_about(lane, findings, subject)
        if lane.follow_up or (doubts and _may_be_asked(review, lane)):
            asking.append((lane, _follow_up_of(run, lane, doubts), doubts))
    if not asking:
        return False
    await review.commit()
    async with anyio.create_task_group() as calls:
        for lane, call, doubts in asking:
            calls.start_soon(_ask, review, lane, call, doubts, name=call.key)
    return True


def show_last_answers(run: Run) -> None:
    """Let each lane stand for its follow-up's artifact and verdict, once the gate is decided."""
    for call in (call for call in run.follow_ups if call.reviewed):
        lane = next(lane for lane in run.lanes if lane.lane_id == call.lane_id)
        lane.artifact, lane.verdict = call.artifact, call.verdict
        lane.routing_reason = call.routing_reason
        lane.archive_context_file = call.archive_context_file


def _may_be_asked(review: ActiveReview, lane: Lane) -> bool:
    run, request = review.run, review.request
    is_replaced = any(other.fallback_for == lane.lane_id for other in run.lanes)
    is_decided = run.adjudicator is not None or (run.primary is not None and run.primary.rejected)
    if request.no_follow_up or request.review_text is not None or is_replaced or is_decided:
        return False
    command = review.settings.runners.get(lane.provider)
    return command is None or (command.follow_up and command.kind != LINTER)


def _follow_up_of(run: Run, lane: Lane, doubts: Sequence[Doubt]) -> Lane:
    """The lane's follow-up, which is added to the run unless it has one from before a restart."""
    if not lane.follow_up:
        lane.follow_up = True
        shared = {"lane_id", "agent", "provider", "model", "effort", "timeout_seconds"}
        call = Lane(
            **lane.model_dump(include=shared),
            key=f"{lane.key}.follow-up",
            assigned_artifact=f"{lane.assigned_artifact.removesuffix('.md')}.follow-up.md",
            asked=[doubt.finding.fingerprint for doubt in doubts if doubt.finding],
        )
        run.follow_ups.append(call)
    return next(call for call in run.follow_ups if call.lane_id == lane.lane_id)


async def _ask(review: ActiveReview, lane: Lane, call: Lane, doubts: Sequence[Doubt]) -> None:
    run = review.run

    async def execute(job: LaneJob) -> LaneOutcome:
        answer = "".join((await read_artifacts(review, [lane.artifact])).values())
        found = "\n".join(map(_describe, doubts))
        prompt = await run_sync((await review.prompts()).for_follow_up, call, answer, found)
        checker = DraftChecker(review, [doubt.finding for doubt in doubts if doubt.finding])
        return await review.view.run(job.model_copy(update={"prompt": prompt}), checker)

    job = review.reviewers_job(call)
    environment = job.environment | {"PIDEX_LANE_FOLLOW_UP": "1"}
    job = job.model_copy(update={"environment": environment, "asked": lane.asked})
    await review.parts.dispatcher.run(
        review.active,
        review.view.place,
        call,
        job,
        heed_cooldown=False,
        execute=execute,
        project=review.place,
    )
    await restore_reading(call, review.place.workspace, job)
    if call.artifact:
        await review.place.archive(run, call)
    if call.reviewed and call.reading:
        lane.take_reading(with_follow_up(lane, call.reading, subject_id(run, review.pin)))
        return
    why = call.message or call.no_review
    run.warn(f"{lane.lane_id}: its follow-up gave no review, so its first answer stands: {why}")
    if lane.reading and call.reading and call.reading.objects:
        # An objection counts whatever became of the call that made it.
        lane.reading.claims += call.reading.claims
        lane.reading.rejects |= call.reading.rejects


def _describe(doubt: Doubt) -> str:
    if doubt.finding is None:
        return f"- {doubt.what}"
    return f"{describe(doubt.finding)}\n  pidexd: {doubt.what}"
