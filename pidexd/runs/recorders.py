"""Pass outcomes on to lane health and alerts."""

from collections.abc import Callable

import structlog

from pidexd.alerts.outbox import Alerts
from pidexd.config.lanes import lane_id
from pidexd.config.settings import Settings
from pidexd.core.errors import StorageError
from pidexd.health.status import LaneHealth
from pidexd.records.run import Lane, Run
from pidexd.runners.registry import choose_runner

log = structlog.get_logger()


def _health_id(lane: Lane) -> str:
    """A batch's tasks have ids of their own, but share their agent's model and its limits."""
    return lane_id(lane.agent, lane.provider, lane.model or "default")


class HealthRecorder:
    def __init__(
        self, health: LaneHealth, alerts: Alerts, settings: Callable[[], Settings]
    ) -> None:
        self._health = health
        self._alerts = alerts
        self._settings = settings

    def admit(self, lane: Lane, *, claim: bool) -> str | None:
        """Why the lane may not run now, or None."""
        return self._health.admit(
            _health_id(lane), self._login(lane), trial_seconds=lane.timeout_seconds, claim=claim
        )

    def release_trial(self, lane: Lane) -> None:
        self._health.release_trial(_health_id(lane))

    async def lane_finished(self, run: Run, lane: Lane) -> None:
        if lane.role == "merge":
            return
        name, message = _health_id(lane), lane.message or ""
        if lane.status == "success":
            self._health.record_success(name)
        elif kind := lane.warning_type:
            self._health.record_failure(name, message, kind, cool=True, login=self._login(lane))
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

    def _login(self, lane: Lane) -> str:
        return choose_runner(lane.provider, lane.model, self._settings()).login_digest()
