"""Send the outbox's alerts to Telegram, one at a time and at a pace that it accepts."""

import contextlib
import sqlite3
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import anyio
import structlog
from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import StorageError
from pidexd.core.files import LockedError, locked
from pidexd.core.tasks import shielded
from pidexd.health.alerts.credentials import Credentials
from pidexd.health.alerts.telegram import LONGEST_PAUSE_SECONDS, Reply, send_message

PACE_SECONDS = 1.0
GROUP_MESSAGES_A_MINUTE = 20
FIRST_RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 120.0
GIVE_UP_SECONDS = 7 * 86400
_BUSY_SECONDS = 0.1
_MOST_MIGRATIONS = 3
_PAUSE_FACT = "telegram-paused-until"

T = TypeVar("T")

log = structlog.get_logger()


class AlertDatabase(Protocol):
    """The database that holds the `alerts` table."""

    async def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]: ...
    async def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int: ...
    async def write(self, change: Callable[[sqlite3.Connection], T]) -> T: ...
    async def fact(self, key: str) -> str | None: ...
    async def set_fact(self, key: str, value: str) -> None: ...


def retry_delay(attempts: int) -> float:
    return min(FIRST_RETRY_SECONDS * 2.0 ** min(attempts - 1, 20), LONGEST_RETRY_SECONDS)


def due_at(alert: sqlite3.Row) -> float:
    return _believable(alert["due_at"], LONGEST_RETRY_SECONDS)


def _believable(moment: float, longest_wait: float) -> float:
    """A moment further ahead than any wait was set while the clock was wrong, and has passed."""
    return moment if moment <= time.time() + longest_wait else 0


@dataclass(frozen=True)
class AlertSender:
    database: AlertDatabase
    places: Places
    settings: Callable[[], Settings]
    on_outcome: Callable[[str], None]
    on_sent: Callable[[sqlite3.Row, float], Awaitable[None]]
    _sending: anyio.Lock = field(default_factory=anyio.Lock)

    async def next_alert(self) -> sqlite3.Row | None:
        rows = await self.database.query(
            "SELECT * FROM alerts WHERE state = 'pending' ORDER BY due_at, id LIMIT 1"
        )
        return rows[0] if rows else None

    async def paused_until(self) -> float:
        """The pace and `retry_after` bind the chat, so they hold for every alert and process."""
        return _believable(float(await self.database.fact(_PAUSE_FACT) or 0), LONGEST_PAUSE_SECONDS)

    async def deliver_next(self, credentials: Credentials) -> Reply | None:
        """Try the alert that is due. None if there is none, or another process is sending."""
        # A file lock is used and not a lease, because it ends the moment that its holder dies.
        lock, held = (
            locked(f"{self.places.private}/alerts.lock", patience=0),
            contextlib.ExitStack(),
        )
        async with self._sending:
            try:
                await run_sync(held.enter_context, lock)
                alert = await self.next_alert()
                if alert is None or max(due_at(alert), await self.paused_until()) > time.time():
                    return None
                return await self._deliver(alert, credentials)
            except LockedError:
                await anyio.sleep(_BUSY_SECONDS)
                return None
            finally:
                await shielded(run_sync(held.close))

    async def _deliver(self, alert: sqlite3.Row, credentials: Credentials) -> Reply:
        # This is written first, so that a database that takes no writes causes no repeats.
        await self.database.execute(
            "UPDATE alerts SET attempts = attempts + 1 WHERE id = ?", (alert["id"],)
        )
        reply, chat_id = await self._send(alert["text"], credentials)
        now = time.time()
        state = {"sent": "sent", "refused": "dropped"}.get(reply.kind, "pending")
        if state == "pending" and now - alert["created_at"] > GIVE_UP_SECONDS:
            state = "dropped"
        while True:
            try:
                await self.database.write(
                    lambda connection: _settle(connection, alert, state, reply, chat_id, now)
                )
                break
            except StorageError as error:
                # Giving up here would forget that it was sent, and send it again.
                log.warning("alert.not-stored", message=error.message)
                await anyio.sleep(FIRST_RETRY_SECONDS)
        about = log.bind(alert=alert["dedupe_key"], attempts=alert["attempts"] + 1)
        if state == "sent":
            await self.on_sent(alert, now)
            about.info("alert.sent")
        elif state == "dropped":
            about.error("alert.dropped", message=reply.reason)
        else:
            about.warning("alert.retrying", message=reply.reason)
        self.on_outcome("retried" if state == "pending" else state)
        return reply

    async def _send(self, text: str, credentials: Credentials) -> tuple[Reply, str]:
        fact = f"telegram-chat:{credentials.chat_id}"
        chat_id = await self.database.fact(fact) or credentials.chat_id
        for _ in range(_MOST_MIGRATIONS):
            reply = await send_message(self.settings().telegram, credentials.token, chat_id, text)
            if reply.kind != "migrated":
                return reply, chat_id
            chat_id = reply.new_chat_id
            await self.database.set_fact(fact, chat_id)
            log.info("alert.chat-migrated", chat_id=chat_id)
        return Reply("refused", reply.reason), chat_id


def _settle(
    connection: sqlite3.Connection,
    alert: sqlite3.Row,
    state: str,
    reply: Reply,
    chat_id: str,
    now: float,
) -> None:
    next_at = (
        now + retry_delay(alert["attempts"] + 1) if reply.kind == "outage" else alert["due_at"]
    )
    connection.execute(
        "UPDATE alerts SET state = ?, due_at = ?, settled_at = ?, error = ? WHERE id = ?",
        (state, next_at, None if state == "pending" else now, reply.reason or None, alert["id"]),
    )
    pause = now + max(PACE_SECONDS, reply.retry_after)
    if chat_id.startswith(("-", "@")):
        oldest = connection.execute(
            "SELECT settled_at FROM alerts WHERE state = 'sent' AND settled_at <= ? "
            "ORDER BY settled_at DESC LIMIT 1 OFFSET ?",
            (now, GROUP_MESSAGES_A_MINUTE - 1),
        ).fetchone()
        pause = max(pause, oldest[0] + 60) if oldest else pause
    connection.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (_PAUSE_FACT, str(pause)))
