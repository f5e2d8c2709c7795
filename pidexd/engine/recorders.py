"""Pass outcomes on to lane health and alerts."""

import contextlib
from collections.abc import Callable
from typing import Protocol, TypeVar

import anyio
import structlog
from anyio.to_thread import run_sync

from pidexd.config.lane_names import DEFAULT_MODEL
from pidexd.config.lanes import lane_id, split_lane_id
from pidexd.config.settings import Settings
from pidexd.core.clock import parse_timestamp
from pidexd.core.errors import PidexdError, StorageError
from pidexd.core.files import LOCK_PATIENCE_SECONDS
from pidexd.core.tasks import retry_while_locked, shielded
from pidexd.health.alerts.outbox import Alerts
from pidexd.health.status import LaneHealth
from pidexd.records.run import Lane, Run

T = TypeVar("T")

log = structlog.get_logger()


class MetricRows(Protocol):
    async def append(self, run: Run, lane: Lane) -> None: ...

    async def has_row(self, run: Run, lane: Lane) -> bool: ...


def health_id(lane: Lane) -> str:
    """A batch's tasks have ids of their own, but share their agent's model and its limits."""
    return lane_id(lane.agent, lane.provider, lane.model)


class HealthRecorder:
    def __init__(
        self, health: LaneHealth, alerts: Alerts, settings: Callable[[], Settings]
    ) -> None:
        self._health = health
        self._alerts = alerts
        self._settings = settings
        self._one_thread = anyio.CapacityLimiter(1)

    async def change(self, change: Callable[[LaneHealth], T]) -> T:
        """Change status.json in a thread. Changes run one at a time, in the order of asking."""
        health = self._health.without_waiting()
        return await retry_while_locked(
            lambda: shielded(run_sync(change, health, limiter=self._one_thread)),
            LOCK_PATIENCE_SECONDS,
        )

    def cooldown(self, lane: Lane) -> str | None:
        """Why the lane could not run now, or None. It reads files, and writes nothing."""
        return self._health.admit(health_id(lane), self._login(lane), trial_seconds=0, claim=False)

    async def notice_new_logins(self) -> None:
        """End the cooldowns that a new login has made void, so that no view still shows them."""

        def login_of(name: str) -> str:
            _, provider, model = split_lane_id(name)
            model = "" if model == DEFAULT_MODEL else model
            return self._settings().choose_runner(provider, model).login_digest()

        health = self._health.without_waiting()
        # The next look, or the lane's next run, makes up for a failure.
        with contextlib.suppress(PidexdError):
            await run_sync(health.end_cooldowns_of_old_logins, login_of)

    async def claim(self, run: Run, lane: Lane, *, heed_cooldown: bool) -> str | None:
        """Return why a lane that is about to start may not, or None."""
        name = health_id(lane)
        if heed_cooldown:
            return await self._change(
                run, lambda h: h.admit(name, self._login(lane), trial_seconds=lane.timeout_seconds)
            )
        # The user named this lane. A test ends a cooldown only by passing.
        if run.kind == "review" and lane.role == "secondary":
            await self._change(run, lambda health: health.end_cooldown(name))
        return None

    async def release(self, run: Run, lane: Lane) -> None:
        """The lane was stopped, so another run may have the trial that it claimed."""
        await self._change(run, lambda health: health.release_trial(health_id(lane)))

    async def lane_finished(self, run: Run, lane: Lane) -> None:
        if lane.role == "merge":
            return
        name, message = health_id(lane), lane.message or ""
        if lane.status == "success":
            await self._change(run, lambda health: health.record_success(name))
        elif kind := lane.warning_type:
            login, retry_at = await run_sync(self._login, lane), parse_timestamp(lane.retry_at)
            await self._change(
                run,
                lambda h: h.record_failure(
                    name, message, kind, cool=True, login=login, retry_at=retry_at
                ),
            )
            # Whoever tests a lane sees the failure, and needs no alert.
            if run.kind != "test":
                await self._alerts.lane_failed(
                    lane_id=name, warning_type=kind, message=message, project=run.project_key
                )

    async def run_finished(self, run: Run) -> None:
        if run.gate != "blocked" or run.kind == "test" or run.replay_of:
            return
        try:
            await self._alerts.run_blocked(run)
        except StorageError as error:
            log.error("alert.not-stored", message=error.message)

    async def _change(self, run: Run, change: Callable[[LaneHealth], T]) -> T | None:
        """Change lane health for a run. It is only advice, so a failure just warns the run."""
        if run.replay_of:
            return None
        try:
            return await self.change(change)
        except StorageError as error:
            log.error("health.not-stored", message=error.message)
            run.warn(f"lane health was not recorded: {error.message}")
            return None

    def _login(self, lane: Lane) -> str:
        return self._settings().choose_runner(lane.provider, lane.model).login_digest()
