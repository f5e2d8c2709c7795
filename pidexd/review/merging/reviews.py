"""Read what the lanes and the primary wrote, and decide which of it counts."""

from collections.abc import Collection
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.core.text import decode
from pidexd.findings.judge.opinion import Opinion
from pidexd.findings.judge.policy import why_overruled
from pidexd.findings.read.verdicts.excuses import without_echo
from pidexd.findings.severity import reaches
from pidexd.records.finding import PRIMARY_SOURCE
from pidexd.records.routing import REJECTING
from pidexd.records.run import Lane, Run
from pidexd.review.gate import UnmergeableError
from pidexd.review.primary.outcome_block import read_primary_findings
from pidexd.review.subject.parts import read_parts
from pidexd.source.base import Workspace


@dataclass(frozen=True)
class Reviews:
    opinions: list[Opinion]
    # Each artifact's text, by path.
    artifacts: dict[str, str]


async def read_lanes(
    run: Run, workspace: Workspace, limit: int, instructions: Collection[str]
) -> Reviews:
    """Also marks each lane whose answer is no review. `instructions` are lines of the prompt."""
    lanes = [lane for lane in run.lanes if lane.artifact or lane.verdict in REJECTING]
    found = await _read(workspace, [lane.artifact for lane in lanes if lane.artifact], limit)

    def opinion_of(lane: Lane) -> Opinion:
        text = without_echo(found.get(lane.artifact or "", ""), instructions)
        reading = read_parts(text, lane.lane_id, run.subject.parts if run.subject else 1)
        return Opinion(lane.lane_id, lane.verdict or "COMPLETE", reading)

    reviews = Reviews([], {})
    for lane in lanes:
        opinion = await run_sync(opinion_of, lane)
        if _counts(run, lane, opinion):
            reviews.opinions.append(opinion)
            if lane.artifact:
                reviews.artifacts[lane.artifact] = found[lane.artifact]
    return reviews


def _counts(run: Run, lane: Lane, opinion: Opinion) -> bool:
    """A failed lane's objection counts, but its approval does not."""
    if lane.status == "success":
        lane.no_review = opinion.why_no_review
        if lane.no_review:
            run.warn(f"{lane.lane_id}: its answer is no review: {lane.no_review}")
        return opinion.rejects or not lane.no_review
    findings = opinion.reading.findings
    if opinion.rejects or any(reaches(finding.severity, run.fail_on) for finding in findings):
        run.warn(f"{lane.lane_id}: it failed, but what it had reported was judged")
        return True
    run.warn(f"{lane.lane_id}: its review was not merged; read {lane.artifact}")
    return False


async def with_primary(reviews: Reviews, run: Run, workspace: Workspace, limit: int) -> Reviews:
    primary = run.primary
    if primary is None or not (primary.artifact or primary.verdict):
        return reviews
    found = await _read(workspace, [primary.artifact] if primary.artifact else [], limit)
    reading = await run_sync(read_primary_findings, found.get(primary.artifact or "", ""))
    opinion = Opinion(PRIMARY_SOURCE, primary.verdict, reading)
    return Reviews([opinion, *reviews.opinions], found | reviews.artifacts)


async def _read(workspace: Workspace, paths: list[str], limit: int) -> dict[str, str]:
    found = await workspace.read(paths, limit) if paths else {}
    if missing := [path for path in paths if path not in found]:
        raise UnmergeableError(f"{missing[0]} was removed before it could be merged")
    return await run_sync(lambda: {path: decode(data) for path, data in found.items()})


def warn_of_overruled(run: Run, reviews: Reviews) -> None:
    """Called when the run goes on, so that no rejection is overruled in silence."""
    for opinion in reviews.opinions:
        if opinion.source != PRIMARY_SOURCE and opinion.objects(run.fail_on):
            why = why_overruled(opinion.source, run.findings, run.fail_on)
            run.warn(f"{opinion.source}: its rejection was overruled: {why}")
