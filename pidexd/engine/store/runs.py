"""Runs, their requests and their events. Only here does a request become JSON."""

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from pidexd.core.tasks import retry_while_locked
from pidexd.engine.keys import RequestKey
from pidexd.engine.store.database import Database
from pidexd.engine.store.findings import remember
from pidexd.engine.store.lane_records import record_outcomes
from pidexd.records.events import RunEvent
from pidexd.records.reading import UNREADABLE
from pidexd.records.request import Model
from pidexd.records.run import Run

# A run in progress holds paid work, so it waits for a lock longer than a new request does.
_UPDATE_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Unfinished:
    run: Run
    owner: str | None
    cancel_requested: bool


class RunStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def insert(
        self,
        run: Run,
        request: BaseModel,
        events: Sequence[RunEvent],
        key: str | None,
        owner: str | None,
    ) -> None:
        def change(connection: sqlite3.Connection) -> None:
            connection.execute(
                "INSERT INTO runs (run_id, project, pipeline_id, trigger, owner, finished_at, run)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                (run.run_id, run.project_key, run.pipeline_id, run.trigger, owner, *_state(run)),
            )
            if run.state != "finished":
                connection.execute(
                    "INSERT INTO requests VALUES (?, ?)", (run.run_id, request.model_dump_json())
                )
            if key:
                connection.execute("INSERT INTO idempotency_keys VALUES (?, ?)", (key, run.run_id))
            _add_events(connection, events)

        await self._database.write(change, durable=True)

    async def update(self, run: Run, event: RunEvent, request: BaseModel | None) -> None:
        """A finished run is final, so a late update of it is ignored."""
        # Every attempt takes a new copy, so that a retry cannot overwrite a later state.
        await retry_while_locked(lambda: self._update(run, event, request), _UPDATE_TIMEOUT_SECONDS)

    async def _update(self, run: Run, event: RunEvent, request: BaseModel | None) -> None:
        finished_at, run_json = _state(run)
        request_json = request and request.model_dump_json()

        def change(connection: sqlite3.Connection) -> None:
            if not connection.execute(
                "UPDATE runs SET finished_at = ?, run = ? WHERE run_id = ? AND finished_at IS NULL",
                (finished_at, run_json, run.run_id),
            ).rowcount:
                return
            if request_json:
                connection.execute(
                    "UPDATE requests SET request = ? WHERE run_id = ?", (request_json, run.run_id)
                )
            if finished_at:
                # The request holds the user's words, and is needed only to resume.
                connection.execute("DELETE FROM requests WHERE run_id = ?", (run.run_id,))
                record_outcomes(connection, run)
                remember(connection, run)
            _add_events(connection, [event])

        await self._database.write(change, timeout=0, durable=finished_at is not None)

    async def amend(self, run: Run) -> None:
        """Store what became of posting a finished run. The rest of it stays final."""
        await self._database.execute(
            "UPDATE runs SET run = json_set(run, '$.pull_request', json(?)) WHERE run_id = ?",
            (run.pull_request and run.pull_request.model_dump_json(), run.run_id),
        )

    async def add_key(self, key: str, run_id: str) -> None:
        await self._database.execute(
            "INSERT OR IGNORE INTO idempotency_keys VALUES (?, ?)", (key, run_id), durable=True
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

    async def get(self, run_id: str) -> Run | None:
        return await self._one("SELECT run FROM runs WHERE run_id = ?", run_id)

    async def request(self, run_id: str, model: type[Model]) -> Model:
        """The request of an unfinished run."""
        rows = await self._database.query("SELECT request FROM requests WHERE run_id = ?", [run_id])
        return model.model_validate_json(rows[0][0])

    async def by_reuse_key(self, project: str, key: str) -> Run | None:
        return await self._one(
            "SELECT run FROM runs WHERE project = ?1 AND finished_at IS NOT NULL AND instr(run, ?2)"
            " AND json_extract(run, '$.subject.reuse_key') = ?2"
            " AND json_extract(run, '$.gate') IN ('continue', 'needs-correction')"
            " ORDER BY seq DESC LIMIT 1",
            *(project, key),
        )

    async def is_rejected_since(self, run: Run) -> bool:
        """Whether a later run of the same subject, at the same threshold, did or may reject it."""
        assert run.subject
        rows = await self._database.query(
            "SELECT 1 FROM runs WHERE project = ?1 AND instr(run, ?2)"
            " AND finished_at > (SELECT finished_at FROM runs WHERE run_id = ?3)"
            " AND json_extract(run, '$.subject.tree') = ?2 AND json_extract(run, '$.fail_on') = ?4"
            " AND (json_extract(run, '$.gate') = 'needs-correction'"
            " OR json_extract(run, '$.gate') = 'blocked'"
            " AND instr(json_extract(run, '$.lanes'), ?5)) LIMIT 1",
            (run.project_key, run.subject.tree, run.run_id, run.fail_on, UNREADABLE),
        )
        return bool(rows)

    async def by_key(self, key: RequestKey) -> tuple[str, str] | None:
        """The run's id, and the digest of the request that started or joined it."""
        # A key from an earlier version is stored bare, with no scope and no digest.
        rows = await self._database.query(
            "SELECT run_id, key FROM idempotency_keys JOIN runs USING (run_id)"
            " WHERE (key >= ?1 || ':' AND key < ?1 || ';')"
            " OR (key = ?2 AND trigger = ?4 AND (project = ?3 OR trigger = 'batch'))",
            (key.scope, key.key, key.project, key.trigger),
        )
        if not rows:
            return None
        run_id, stored = rows[0]
        return run_id, "" if stored == key.key else stored.partition(":")[2]

    async def previous_round(self, run: Run) -> Run | None:
        """The last review in the same pipeline, or else on the same branch, that was merged."""
        branch = run.subject.branch if run.subject else None
        return await self._one(
            "SELECT run FROM runs WHERE project = ? AND trigger = ? AND pipeline_id IS ?"
            " AND run_id != ? AND finished_at IS NOT NULL"
            " AND (pipeline_id IS NOT NULL OR json_extract(run, '$.subject.branch') IS ?)"
            " AND json_extract(run, '$.merge_artifact') IS NOT NULL ORDER BY seq DESC LIMIT 1",
            *(run.project_key, run.trigger, run.pipeline_id, run.run_id, branch),
        )

    async def page(
        self, limit: int, before: int | None, projects: Sequence[str] | None, since: float = 0
    ) -> list[tuple[int, str]]:
        """Newest first: each run's place in the order, and its JSON."""
        clause, values = "", []
        if projects is not None:
            clause, values = f"AND project IN ({', '.join('?' * len(projects))})", list(projects)
        rows = await self._database.query(
            f"SELECT seq, run FROM runs WHERE seq < ? {clause} AND coalesce(finished_at >= ?, 1)"
            " ORDER BY seq DESC LIMIT ?",
            (2**63 - 1 if before is None else before, *values, since, limit),
        )
        return [(row["seq"], row["run"]) for row in rows]

    async def unfinished(self, run_id: str | None = None) -> list[Unfinished]:
        rows = await self._database.query(
            "SELECT run, owner, cancel_requested FROM runs"
            " WHERE finished_at IS NULL AND run_id = coalesce(?, run_id) ORDER BY +seq",
            (run_id,),
        )
        return [Unfinished(Run.model_validate_json(row[0]), row[1], bool(row[2])) for row in rows]

    async def unfinished_ids(self) -> list[str]:
        rows = await self._database.query("SELECT run_id FROM runs WHERE finished_at IS NULL")
        return [row[0] for row in rows]

    async def cancel_requests(self) -> list[str]:
        rows = await self._database.query(
            "SELECT run_id FROM runs WHERE finished_at IS NULL AND cancel_requested"
        )
        return [row[0] for row in rows]

    async def events_after(self, event_id: int, limit: int = 500) -> list[tuple[int, str]]:
        rows = await self._database.query(
            "SELECT id, event FROM events WHERE id > ? ORDER BY id LIMIT ?", (event_id, limit)
        )
        return [(row["id"], row["event"]) for row in rows]

    async def last_event_id(self) -> int:
        return int((await self._database.query("SELECT coalesce(max(id), 0) FROM events"))[0][0])

    async def prune(self, before: float, limit: int = 200) -> list[str]:
        """Delete some of the runs that finished before then, and return their ids."""
        rows = await self._database.query(
            "SELECT run_id FROM runs WHERE finished_at < ? LIMIT ?", (before, limit)
        )
        if rows:
            await self._database.write(
                lambda connection: connection.executemany("DELETE FROM runs WHERE run_id = ?", rows)
            )
        return [row[0] for row in rows]

    async def _one(self, sql: str, *parameters: object) -> Run | None:
        rows = await self._database.query(sql, parameters)
        return Run.model_validate_json(rows[0][0]) if rows else None


def _state(run: Run) -> tuple[float | None, str]:
    return time.time() if run.state == "finished" else None, run.model_dump_json()


def _add_events(connection: sqlite3.Connection, events: Sequence[RunEvent]) -> None:
    connection.executemany(
        "INSERT INTO events (run_id, event) VALUES (?, ?)",
        [(event.run_id, event.model_dump_json()) for event in events],
    )
