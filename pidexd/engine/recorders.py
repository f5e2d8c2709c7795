"""Pass outcomes on to lane health and alerts."""

import time
from collections.abc import Callable
from typing import TypeVar

import anyio
import structlog

from pidexd.config.lanes import lane_id
from pidexd.config.settings import Settings
from pidexd.core.errors import StorageError
from pidexd.core.files import LOCK_PATIENCE_SECONDS, LockedError
from pidexd.health.alerts.outbox import Alerts
from pidexd.health.status import LaneHealth
from pidexd.records.run import Lane, Run
from pidexd.runners.registry import choose_runner

T = TypeVar("T")

_LOCK_RETRY_SECONDS = 0.01
_GATHERING_SECONDS = 0.05

log = structlog.get_logger()


async def change_health(health: LaneHealth, change: Callable[[LaneHealth], T]) -> T:
    """Write status.json from the event loop. It yields only to wait for another process's lock."""
    hasty, deadline = health.without_waiting(), time.monotonic() + LOCK_PATIENCE_SECONDS
    while True:
        try:
            return change(hasty)
        except LockedError:
            if time.monotonic() > deadline:
                raise
        await anyio.sleep(_LOCK_RETRY_SECONDS)


def log_broken_state(notice: str) -> None:
    log.warning("state.broken", message=notice)


def health_id(lane: Lane) -> str:
    """A batch's tasks have ids of their own, but share their agent's model and its limits."""
    return lane_id(lane.agent, lane.provider, lane.model or "default")


def _warn_of_lost_health(run: Run, error: StorageError) -> None:
    """Lane health is advice, so a failure to keep it must not cost a paid review."""
    log.error("health.not-stored", message=error.message)
    run.warn(f"lane health was not recorded: {error.message}")


class HealthRecorder:
    def __init__(
        self, health: LaneHealth, alerts: Alerts, settings: Callable[[], Settings]
    ) -> None:
        self._health = health
        self._alerts = alerts
        self._settings = settings
        self._unwritten_successes: list[tuple[Run, Lane]] = []
        self._writing_successes = anyio.Lock(fast_acquire=True)

    def cooldown(self, lane: Lane) -> str | None:
        """Why the lane could not run now, or None. It writes nothing."""
        return self._health.admit(health_id(lane), self._login(lane), trial_seconds=0, claim=False)

    async def claim(self, run: Run, lane: Lane, *, heed_cooldown: bool) -> str | None:
        """Called as the lane is about to start. Why it may not, or None."""
        name = health_id(lane)
        if heed_cooldown:
            login, seconds = self._login(lane), lane.timeout_seconds
            return await self._change(run, lambda h: h.admit(name, login, trial_seconds=seconds))
        # The user named this lane. A test ends a cooldown only by passing.
        if run.kind == "review" and lane.role == "secondary":
            await self._change(run, lambda health: health.end_cooldown(name))
        return None

    async def release(self, run: Run, lane: Lane) -> None:
        """The lane was stopped, so another run may have the trial that it claimed."""
        await self._change(run, lambda health: health.release_trial(health_id(lane)))

    async def lane_finished(self, run: Run, lane: Lane, *, in_a_crowd: bool) -> None:
        """In a crowd, successes wait a moment to share one rewrite of status.json."""
        if lane.role == "merge":
            return
        name, message = health_id(lane), lane.message or ""
        if lane.status == "success":
            self._unwritten_successes.append((run, lane))
            if in_a_crowd:
                await anyio.sleep(_GATHERING_SECONDS)
            if any(waiting is lane for _, waiting in self._unwritten_successes):
                await self._write_successes()
        elif kind := lane.warning_type:
            # Written later, an earlier success would end this failure's cooldown.
            await self._write_successes()
            login = self._login(lane)
            await self._change(
                run, lambda h: h.record_failure(name, message, kind, cool=True, login=login)
            )
            # Whoever tests a lane is watching it.
            if run.kind != "test":
                await self._alerts.lane_failed(
                    lane_id=name, warning_type=kind, message=message, project=run.project_key
                )

    async def run_finished(self, run: Run) -> None:
        if run.gate != "blocked" or run.kind == "test":
            return
        try:
            await self._alerts.run_blocked(
                run_id=run.run_id,
                project=run.project_key,
                trigger=run.trigger,
                error=run.error or "",
                message=run.message or "",
                lane_ids=[lane.lane_id for lane in run.all_lanes if lane.status == "failed"],
            )
        except StorageError as error:
            log.error("alert.not-stored", message=error.message)

    async def _write_successes(self) -> None:
        async with self._writing_successes:
            gathered = self._unwritten_successes[:]
            names = [health_id(lane) for _, lane in gathered]
            try:
                if names:
                    await change_health(self._health, lambda h: h.record_successes(names))
            except StorageError as error:
                for run, _ in gathered:
                    _warn_of_lost_health(run, error)
            finally:
                # Only now, since a lane goes on as soon as it is no longer listed.
                del self._unwritten_successes[: len(gathered)]

    async def _change(self, run: Run, change: Callable[[LaneHealth], T]) -> T | None:
        try:
            return await change_health(self._health, change)
        except StorageError as error:
            _warn_of_lost_health(run, error)
            return None

    def _login(self, lane: Lane) -> str:
        return choose_runner(lane.provider, lane.model, self._settings()).login_digest()
