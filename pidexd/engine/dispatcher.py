"""Take one lane of a run through the queue and its place, exactly once as far as can be."""

import time
from collections.abc import Callable

import anyio
import structlog

from pidexd.config.settings import Settings
from pidexd.core.clock import timestamp
from pidexd.core.errors import StorageError
from pidexd.core.text import count
from pidexd.engine.active import ActiveRun
from pidexd.engine.journal import Journal
from pidexd.engine.recorders import HealthRecorder
from pidexd.engine.scheduler import Scheduler
from pidexd.execution.lifecycle import run_lane
from pidexd.execution.outcome import failed
from pidexd.execution.place import Place
from pidexd.pidex.telemetry import Telemetry
from pidexd.records.job import LaneJob
from pidexd.records.run import FENCE_ERRORS, OUTPUT_FOLDER, FenceReport, Lane, LaneOutcome, Run
from pidexd.source.host import is_disk_full

_ADVISORY_ERRORS = ("child-pi-failed", "expected-output-missing", "routing-invalid")
_CROWD = 8


class Dispatcher:
    def __init__(
        self,
        journal: Journal,
        scheduler: Scheduler,
        health: HealthRecorder,
        telemetry: Telemetry,
        settings: Callable[[], Settings],
    ) -> None:
        self._journal = journal
        self._scheduler = scheduler
        self._health = health
        self._telemetry = telemetry
        self._settings = settings

    async def run(
        self, active: ActiveRun, place: Place, lane: Lane, job: LaneJob, *, heed_cooldown: bool
    ) -> None:
        """Returns once the lane has an outcome. Call `record` next."""
        if not lane.unfinished:
            return
        with structlog.contextvars.bound_contextvars(lane_id=lane.lane_id):
            # The turn comes first, so that a lane does not hold a slot while it waits for it.
            async with place.lock():
                if lane.status == "running":
                    await self._settle_interrupted(active.run, place, lane, job)
                if lane.unfinished:
                    async with self._scheduler.slot(active.run.run_id):
                        await self._start_unless_barred(active, place, lane, job, heed_cooldown)
            with anyio.CancelScope(shield=True):
                await place.release(job)

    async def record(self, active: ActiveRun, place: Place, lane: Lane) -> None:
        """Archive, health, alerts and telemetry. After a restart it does only what is missing."""
        run = active.run
        if lane.status not in ("success", "failed"):
            return
        with anyio.CancelScope(shield=True):
            await self._scheduler.single_file()
            await place.archive(run, lane)
            if active.resumed and self._telemetry.has_row(run, lane):
                return
            await self._health.lane_finished(
                run, lane, in_a_crowd=self._scheduler.running >= _CROWD
            )
            # Last, because its row is the sign that the rest has been done.
            self._telemetry.append(run, lane)

    async def _settle_interrupted(self, run: Run, place: Place, lane: Lane, job: LaneJob) -> None:
        outcome = await place.recover(job, lane.fence.backend)
        if outcome is None and lane.attempts >= self._settings().max_attempts:
            message = f"the daemon was cut short {count(lane.attempts, 'time')} while it ran"
            outcome = failed("interrupted", message, warning_type=None)
        if outcome:
            outcome.duration_ms = 0
            await self._finish(run, lane, outcome)
        else:
            await self._health.release(run, lane)
            lane.status = "queued"
            await self._journal.commit("run.changed", run, lane)

    async def _start_unless_barred(
        self, active: ActiveRun, place: Place, lane: Lane, job: LaneJob, heed_cooldown: bool
    ) -> None:
        run = active.run
        barred: str | None
        if place.stops_at_fence_failure and any(item.error in FENCE_ERRORS for item in run.lanes):
            barred = "an earlier lane's fence failed"
        else:
            barred = await self._health.claim(run, lane, heed_cooldown=heed_cooldown)
        if barred:
            await self._finish(run, lane, LaneOutcome(status="skipped", message=barred))
            return

        lane.status, lane.started_at = "running", timestamp()
        lane.attempts += 1
        lane.fence = FenceReport(backend=run.fence)
        if run.state == "queued":
            run.state = "running"
        await self._journal.commit("lane.started", run, lane)
        began = time.monotonic()
        try:
            outcome = await run_lane(place, job)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await self._settle_stopped(active, place, lane, job)
            raise
        outcome.duration_ms = round((time.monotonic() - began) * 1000)
        if run.project_mode != "project-pipeline":
            _blame_a_full_disk(outcome, f"{job.workspace}/{OUTPUT_FOLDER}")
        await self._finish(run, lane, outcome)

    async def _settle_stopped(
        self, active: ActiveRun, place: Place, lane: Lane, job: LaneJob
    ) -> None:
        """What a stopped lane did to the workspace still counts."""
        await self._health.release(active.run, lane)
        if outcome := await place.recover(job, lane.fence.backend):
            await self._finish(active.run, lane, outcome)
        else:
            # An orderly stop uses up none of its attempts.
            lane.status = "queued"
            lane.attempts -= not active.cancelled
            await self._journal.commit("run.changed", active.run, lane)
        await place.release(job)

    async def _finish(self, run: Run, lane: Lane, outcome: LaneOutcome) -> None:
        with anyio.CancelScope(shield=True):
            await self._scheduler.single_file()
            lane.take(outcome)
            for warning in lane.fence.warnings:
                run.warn(f"{lane.lane_id}: {warning}")
            await self._journal.commit("lane.finished", run, lane)


def _blame_a_full_disk(outcome: LaneOutcome, folder: str) -> None:
    """A lane that had nowhere to write must not pass for a provider's failure."""
    if outcome.error in _ADVISORY_ERRORS and is_disk_full(folder):
        outcome.error, outcome.warning_type = StorageError.code, None
        outcome.message = f"cannot write to {folder}: No space left on device"
