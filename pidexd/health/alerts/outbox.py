"""Decide which failures deserve an alert, and keep each alert until Telegram has it."""

import sqlite3
import time
from collections.abc import Callable

import anyio
import structlog
from anyio.to_thread import run_sync

from pidexd.config.lanes import AGENT_FOR_TRIGGER, load_lane_config
from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.clock import parse_timestamp, timestamp
from pidexd.core.errors import PidexdError, StorageError
from pidexd.core.tasks import shielded
from pidexd.health.alerts.credentials import Credentials, load_credentials, switched_off
from pidexd.health.alerts.messages import LANE_ADVICE, blocked_text, lane_text
from pidexd.health.alerts.sender import AlertDatabase, AlertSender, due_at
from pidexd.health.shared_file import SharedFile
from pidexd.health.status import LaneHealth
from pidexd.records.run import Run

POLL_SECONDS = 2.0
_CLOCK_SLACK_SECONDS = 60

log = structlog.get_logger()


def log_broken_state(notice: str) -> None:
    log.warning("state.broken", message=notice)


class Alerts:
    def __init__(
        self,
        database: AlertDatabase,
        places: Places,
        settings: Callable[[], Settings],
        health: LaneHealth,
        on_outcome: Callable[[str], None] = lambda outcome: None,
    ) -> None:
        self._database, self._places, self._health = database, places, health
        self._on_outcome = on_outcome
        self._sender = AlertSender(database, places, settings, on_outcome, self._publish)
        self._last_sent = SharedFile(
            places,
            f"{places.state}/telegram/parallel-agent-warnings.json",
            {},
            log_broken_state,
        )
        self._queued: anyio.Event | None = None

    async def is_configured(self) -> bool:
        return await _usable_credentials() is not None

    async def lane_failed(
        self, *, lane_id: str, warning_type: str, message: str, project: str | None
    ) -> None:
        if warning_type not in LANE_ADVICE or not await self._wanted(lane_id.partition(":")[0]):
            return
        key, now = f"{lane_id}:{warning_type}", time.time()
        config = await run_sync(load_lane_config, self._places)
        since = now - config.dedupe_hours * 3600
        noted = parse_timestamp((await run_sync(self._last_sent.read))[0].get(key))
        noted_at = await run_sync(self._last_sent.modified_at)

        def is_repeat(earlier: list[sqlite3.Row]) -> bool:
            times = [row["settled_at"] for row in earlier if row["state"] == "sent"]
            if noted is not None:
                # PIDEX's file has the last word on whatever was sent before it was written.
                times = [noted, *(at for at in times if at > noted_at)]
            return any(row["state"] == "pending" for row in earlier) or any(
                since < at < now + _CLOCK_SLACK_SECONDS for at in times
            )

        text = lane_text(
            lane_id=lane_id, warning_type=warning_type, message=message, project=project, now=now
        )
        await self._queue(key, lane_id, text, is_repeat)

    async def run_blocked(self, run: Run) -> None:
        failed = [lane for lane in run.all_lanes if lane.status == "failed"]
        agent = failed[0].agent if failed else AGENT_FOR_TRIGGER.get(run.trigger, "")
        if await self._wanted(agent):
            text = blocked_text(run, [lane.lane_id for lane in failed], time.time())
            await self._queue(f"run:{run.run_id}", None, text, is_repeat=bool)

    async def deliver_forever(self) -> None:
        failing = False
        while True:
            self._queued = anyio.Event()
            try:
                wait, failing = await self._deliver_or_wait(), False
            except StorageError as error:
                if not failing:
                    log.warning("alert.held-up", message=error.message)
                wait, failing = POLL_SECONDS, True
            with anyio.move_on_after(min(wait, POLL_SECONDS)):
                await self._queued.wait()

    async def flush(self, seconds: float) -> None:
        """Send what is due. It waits out the pace and a short `retry_after`, but no outage."""
        with anyio.move_on_after(seconds) as bound:
            try:
                while alert := await self._sender.next_alert():
                    if due_at(alert) > time.time():
                        return
                    wait = await self._sender.paused_until() - time.time()
                    credentials = await _usable_credentials()
                    if credentials is None or anyio.current_time() + wait >= bound.deadline:
                        return
                    await anyio.sleep(max(wait, 0))
                    reply = await self._sender.deliver_next(credentials)
                    if reply and reply.kind == "outage":
                        return
            except StorageError as error:
                log.warning("alert.held-up", message=error.message)

    async def prune(self, before: float) -> None:
        """Forget the alerts that were sent or dropped before then."""
        await self._database.execute("DELETE FROM alerts WHERE settled_at < ?", (before,))

    async def _wanted(self, agent: str) -> bool:
        if not await self.is_configured():
            return False
        panels = (await run_sync(load_lane_config, self._places)).panels
        return agent not in panels or panels[agent].notify_on_unavailable

    async def _queue(
        self,
        key: str,
        lane_id: str | None,
        text: str,
        is_repeat: Callable[[list[sqlite3.Row]], bool],
    ) -> None:
        def insert(connection: sqlite3.Connection) -> str:
            earlier = "SELECT state, settled_at FROM alerts WHERE dedupe_key = ?"
            if is_repeat(connection.execute(earlier, (key,)).fetchall()):
                return "deduplicated"
            connection.execute(
                "INSERT INTO alerts (dedupe_key, lane_id, text, state, created_at, due_at) "
                "VALUES (?, ?, ?, 'pending', ?, ?)",
                (key, lane_id, text, time.time(), time.time()),
            )
            return "queued"

        try:
            outcome = await self._database.write(insert)
        except StorageError as error:
            # An alert is advice. Losing one must not fail the run that it is about.
            log.error("alert.dropped", alert=key, message=error.message)
            outcome = "dropped"
        self._on_outcome(outcome)
        if outcome == "queued" and self._queued:
            self._queued.set()

    async def _deliver_or_wait(self) -> float:
        """Try one alert if it is time to, and return how long nothing more is due."""
        alert = await self._sender.next_alert()
        if alert is None or (credentials := await _usable_credentials()) is None:
            return POLL_SECONDS
        wait = max(due_at(alert), await self._sender.paused_until()) - time.time()
        if wait <= 0:
            await self._sender.deliver_next(credentials)
        return max(wait, 0)

    async def _publish(self, alert: sqlite3.Row, sent_at: float) -> None:
        """Tell PIDEX's files, so that its scripts do not repeat the alert."""

        def write() -> None:
            at = timestamp(sent_at)
            self._last_sent.update(lambda times: times.update({alert["dedupe_key"]: at}))
            self._health.mark_notified(alert["lane_id"], at)

        if alert["lane_id"]:
            try:
                await shielded(run_sync(write))
            except PidexdError as error:
                log.warning("health.not-stored", message=error.message)


async def _usable_credentials() -> Credentials | None:
    return None if switched_off() else await run_sync(load_credentials)
