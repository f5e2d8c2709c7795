"""Runs, their requests and their events."""

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass

from pidexd.engine.store.database import Database
from pidexd.engine.store.lane_records import record_outcomes
from pidexd.records.events import RunEvent
from pidexd.records.run import Run


@dataclass(frozen=True)
class Unfinished:
    run: Run
    request: str
    owner: str | None
    cancel_requested: bool


class RunStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def insert(
        self, run: Run, request: str, events: Sequence[RunEvent], key: str | None, owner: str | None
    ) -> None:
        def change(connection: sqlite3.Connection) -> None:
            connection.execute(
                "INSERT INTO runs (run_id, project, pipeline_id, trigger, owner, finished_at, run)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                (run.run_id, run.project_key, run.pipeline_id, run.trigger, owner, *_state(run)),
            )
            if run.state != "finished":
                connection.execute("INSERT INTO requests VALUES (?, ?)", (run.run_id, request))
            if key:
                connection.execute("INSERT INTO idempotency_keys VALUES (?, ?)", (key, run.run_id))
            _add_events(connection, events)

        await self._database.write(change)

    async def update(
        self, run: Run, event: RunEvent, *, request: str | None = None, patience: float
    ) -> None:
        def change(connection: sqlite3.Connection) -> None:
            connection.execute(
                "UPDATE runs SET finished_at = ?, run = ? WHERE run_id = ?",
                (*_state(run), run.run_id),
            )
            if request is not None:
                connection.execute(
                    "UPDATE requests SET request = ? WHERE run_id = ?", (request, run.run_id)
                )
            if run.state == "finished":
                # The request holds the user's words, and is needed only to resume.
                connection.execute("DELETE FROM requests WHERE run_id = ?", (run.run_id,))
                record_outcomes(connection, run)
            _add_events(connection, [event])

        await self._database.write(change, patience=patience)

    async def add_key(self, key: str, run_id: str) -> None:
        await self._database.execute(
            "INSERT OR IGNORE INTO idempotency_keys VALUES (?, ?)", (key, run_id)
        )

    async def request_cancel(self, run_id: str) -> None:
        await self._database.execute(
            "UPDATE runs SET cancel_requested = 1 WHERE run_id = ?", (run_id,)
        )

    async def claim(self, run_id: str, previous_owner: str | None, owner: str | None) -> bool:
        changed = await self._database.execute(
            "UPDATE runs SET owner = ? WHERE run_id = ? AND owner IS ? AND finished_at IS NULL",
            (owner, run_id, previous_owner),
        )
        return changed == 1

    def get(self, run_id: str) -> Run | None:
        return self._one("SELECT run FROM runs WHERE run_id = ?", run_id)

    def by_key(self, key: str) -> Run | None:
        return self._one(
            "SELECT run FROM idempotency_keys JOIN runs USING (run_id) WHERE key = ?", key
        )

    def previous_round(self, run: Run) -> Run | None:
        """The latest earlier review of the same pipeline stage that got as far as a merge."""
        return self._one(
            "SELECT run FROM runs WHERE project = ? AND trigger = ? AND pipeline_id IS ?"
            " AND run_id != ? AND finished_at IS NOT NULL"
            " AND json_extract(run, '$.merge_artifact') IS NOT NULL ORDER BY seq DESC LIMIT 1",
            *(run.project_key, run.trigger, run.pipeline_id, run.run_id),
        )

    def page(self, limit: int, before: int | None, project: str | None) -> list[tuple[int, str]]:
        """Newest first: each run's place in the order, and its JSON."""
        clause, values = ("AND project = ?", [project]) if project else ("", [])
        rows = self._database.query(
            f"SELECT seq, run FROM runs WHERE seq < ? {clause} ORDER BY seq DESC LIMIT ?",
            (2**63 - 1 if before is None else before, *values, limit),
        )
        return [(row["seq"], row["run"]) for row in rows]

    def unfinished(self) -> list[Unfinished]:
        rows = self._database.query(
            "SELECT run, request, owner, cancel_requested FROM runs JOIN requests USING (run_id)"
            " WHERE finished_at IS NULL ORDER BY +seq"
        )
        return [
            Unfinished(Run.model_validate_json(row[0]), row[1], row[2], bool(row[3]))
            for row in rows
        ]

    def cancel_requests(self) -> list[str]:
        rows = self._database.query(
            "SELECT run_id FROM runs WHERE finished_at IS NULL AND cancel_requested"
        )
        return [row[0] for row in rows]

    def events_after(self, event_id: int, limit: int = 500) -> list[tuple[int, str]]:
        rows = self._database.query(
            "SELECT id, event FROM events WHERE id > ? ORDER BY id LIMIT ?", (event_id, limit)
        )
        return [(row["id"], row["event"]) for row in rows]

    def last_event_id(self) -> int:
        return int(self._database.query("SELECT coalesce(max(id), 0) FROM events")[0][0])

    async def prune(self, before: float, limit: int = 200) -> list[str]:
        """Delete some of the runs that finished before then, and return their ids."""
        rows = self._database.query(
            "SELECT run_id FROM runs WHERE finished_at < ? LIMIT ?", (before, limit)
        )
        if rows:
            await self._database.write(
                lambda connection: connection.executemany("DELETE FROM runs WHERE run_id = ?", rows)
            )
        return [row[0] for row in rows]

    def _one(self, sql: str, *parameters: object) -> Run | None:
        rows = self._database.query(sql, parameters)
        return Run.model_validate_json(rows[0][0]) if rows else None


def _state(run: Run) -> tuple[float | None, str]:
    return time.time() if run.state == "finished" else None, run.model_dump_json()


def _add_events(connection: sqlite3.Connection, events: Sequence[RunEvent]) -> None:
    connection.executemany(
        "INSERT INTO events (run_id, event) VALUES (?, ?)",
        [(event.run_id, event.model_dump_json()) for event in events],
    )
