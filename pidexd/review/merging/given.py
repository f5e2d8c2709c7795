"""A review that something else wrote, taken as if a lane had written it."""

from anyio.to_thread import run_sync

from pidexd.config.settings import Settings
from pidexd.core.clock import timestamp
from pidexd.core.errors import UsageError
from pidexd.execution.place import Place
from pidexd.findings.read.verdicts.verdict import verdict_of
from pidexd.records.routing import read_routing
from pidexd.records.run import Lane, LaneOutcome


async def take_given_review(lane: Lane, text: str, place: Place, settings: Settings) -> None:
    data, limit = text.encode("utf-8", "replace"), settings.limits.artifact_kb
    if len(data) > limit * 1024:
        raise UsageError(f"the review is larger than {limit:,} KiB (limits.artifact_kb)")
    lane.started_at = timestamp()
    async with place.lock():
        await place.workspace.publish(lane.assigned_artifact, data, replace=True)
    verdict = await run_sync(lambda: verdict_of(read_routing(text)))
    lane.take(
        LaneOutcome(
            status="success",
            artifact=lane.assigned_artifact,
            verdict=verdict or "COMPLETE",
            duration_ms=0,
        )
    )
