"""Take one lane of a run through the queue and its place, exactly once as far as can be."""

import functools
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import anyio
import structlog
from anyio.to_thread import run_sync

from pidexd.config import anthropic_guard
from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.clock import timestamp
from pidexd.core.errors import DiskFullError, StorageError
from pidexd.core.tasks import shielded
from pidexd.core.text import count
from pidexd.engine.active import ActiveRun
from pidexd.engine.journal import Journal
from pidexd.engine.recorders import HealthRecorder, MetricRows
from pidexd.engine.scheduler import Scheduler
from pidexd.execution.lifecycle import run_lane
from pidexd.execution.outcome import ArtifactExistsError, failed
from pidexd.execution.place import Place
from pidexd.records.job import LaneJob
from pidexd.records.run import (
    ADVISORY_ERRORS,
    FENCE_ERRORS,
    OUTPUT_FOLDER,
    FenceReport,
    Lane,
    LaneOutcome,
    Run,
)
from pidexd.source.host import is_disk_full

log = structlog.get_logger()

Execute = Callable[[LaneJob], Awaitable[LaneOutcome]]


@dataclass(frozen=True)
class Dispatcher:
    journal: Journal
    scheduler: Scheduler
    health: HealthRecorder
    metric_rows: MetricRows
    settings: Callable[[], Settings]
    places: Places

    async def run(
        self,
        active: ActiveRun[Any],
        place: Place,
        lane: Lane,
        job: LaneJob,
        *,
        heed_cooldown: bool,
        execute: Execute | None = None,
        project: Place | None = None,
    ) -> None:
        """Returns once the lane has an outcome. Call `record` next.

        `execute` runs the job in place of `run_lane`, once the lane has its slot. `project` is
        where the artifact goes, if the lane itself runs in a private checkout.
        """
        execute = execute or functools.partial(run_lane, place)
        if not lane.unfinished:
            return
        with structlog.contextvars.bound_contextvars(lane_id=lane.lane_id):
            # The lock comes first. A lane that waited for it in a slot could keep its holder from
            # ever getting one.
            async with (project or place).lock():
                if lane.status == "running":
                    await self._settle_interrupted(active.run, place, lane, job)
                if lane.unfinished:
                    async with self.scheduler.slot(active.run.run_id, active.run.project_key):
                        await self._start_or_skip(active, place, lane, job, heed_cooldown, execute)
            await shielded(place.release(job))

    async def record(self, active: ActiveRun[Any], place: Place, lane: Lane) -> None:
        """Archive and report a finished lane, unless that was done before a restart."""
        run = active.run
        if lane.status not in ("success", "failed") or run.replay_of:
            return
        with anyio.CancelScope(shield=True):
            await place.archive(run, lane)
            if active.resumed and await self.metric_rows.has_row(run, lane):
                return
            await self.health.lane_finished(run, lane)
            # The row is written last, because it is the sign that the rest has been done.
            try:
                await self.metric_rows.append(run, lane)
            except DiskFullError as error:
                active.storage_error = error
            except StorageError as error:
                log.error("metrics.not-stored", message=error.message)
                run.warn(f"a metric row was not recorded: {error.message}")

    async def _settle_interrupted(self, run: Run, place: Place, lane: Lane, job: LaneJob) -> None:
        outcome = await place.recover(job, lane.fence.backend)
        if outcome is None and lane.attempts >= self.settings().max_attempts:
            message = f"the daemon was cut short {count(lane.attempts, 'time')} while it ran"
            outcome = failed("interrupted", message, warning_type=None)
        if outcome:
            outcome.duration_ms = 0
            await self._finish(run, lane, outcome)
        else:
            await self.health.release(run, lane)
            lane.status = "queued"
            await self.journal.commit("run.changed", run, lane)

    async def _start_or_skip(
        self,
        active: ActiveRun[Any],
        place: Place,
        lane: Lane,
        job: LaneJob,
        heed_cooldown: bool,
        execute: Execute,
    ) -> None:
        run = active.run
        skip_reason: str | None
        if place.stops_at_fence_failure and any(item.error in FENCE_ERRORS for item in run.lanes):
            skip_reason = "an earlier lane's fence failed"
        elif skip_reason := await self._forbidden(run, job):
            run.warn(f"{lane.lane_id}: {skip_reason}")
        else:
            skip_reason = await self.health.claim(run, lane, heed_cooldown=heed_cooldown)
        if skip_reason:
            await self._finish(run, lane, LaneOutcome(status="skipped", message=skip_reason))
            return

        lane.status, lane.started_at = "running", timestamp()
        lane.attempts += 1
        lane.fence = FenceReport(backend=run.fence)
        if run.state == "queued":
            run.state = "running"
        await self.journal.commit("lane.started", run, lane)
        began = time.monotonic()
        try:
            outcome = await execute(job)
        except BaseException:
            await shielded(self._settle_stopped(active, place, lane, job))
            raise
        if active.resumed and outcome.error == ArtifactExistsError.code:
            # The file may be this lane's own rejection, of which a power cut lost the record.
            outcome.error = "interrupted"
            outcome.message = f"{outcome.message}, so its work may have been lost in a power cut"
        outcome.duration_ms = round((time.monotonic() - began) * 1000)
        if outcome.error in ADVISORY_ERRORS and run.project_mode != "project-pipeline":
            folder = job.artifact_root or f"{job.workspace}/{OUTPUT_FOLDER}"
            await shielded(run_sync(_check_disk_space, outcome, folder))
        await self._finish(run, lane, outcome)

    async def _forbidden(self, run: Run, job: LaneJob) -> str | None:
        is_on_host = run.project_mode != "project-pipeline"
        if is_on_host and anthropic_guard.covers(job.runner, job.model):
            return await run_sync(anthropic_guard.refusal, self.places, job.model)
        return None

    async def _settle_stopped(
        self, active: ActiveRun[Any], place: Place, lane: Lane, job: LaneJob
    ) -> None:
        """What a stopped lane did to the workspace still counts."""
        await self.health.release(active.run, lane)
        if outcome := await place.recover(job, lane.fence.backend):
            await self._finish(active.run, lane, outcome)
        else:
            # An orderly stop uses up none of its attempts.
            lane.status = "queued"
            lane.attempts -= not active.cancelled
            await self.journal.commit("run.changed", active.run, lane)
        await place.release(job)

    async def _finish(self, run: Run, lane: Lane, outcome: LaneOutcome) -> None:
        lane.take(outcome)
        for warning in lane.fence.warnings:
            run.warn(f"{lane.lane_id}: {warning}")
        await shielded(self.journal.commit("lane.finished", run, lane))


def _check_disk_space(outcome: LaneOutcome, folder: str) -> None:
    """A lane that had nowhere to write must not pass for a provider's failure."""
    if is_disk_full(folder):
        outcome.error, outcome.warning_type = StorageError.code, None
        outcome.message = f"cannot write to {folder}: No space left on device"
