"""What a pipeline's rows have told so far."""

import sqlite3
import time

from pydantic import BaseModel

from pidexd.engine.store.database import Database
from pidexd.records.run import Ruling


class Stage(BaseModel):
    began_at: float
    # The run of the round that is open, for a reviewer's stage.
    run_id: str | None = None


class PipelineRecord(BaseModel):
    project: str
    pipeline_id: str
    mode: str | None = None
    plan_key: str | None = None
    task: str | None = None
    head: str | None = None
    started_at: str | None = None
    # When its last stage ended, for a stage whose start has no row.
    quiet_since: float = 0
    # The next review's input, by trigger.
    inputs: dict[str, str] = {}
    # Each reviewer's latest artifact, which no other stage may pass off as its own.
    reviews: dict[str, str] = {}
    # The stages that have started and not completed, by actor.
    stages: dict[str, Stage] = {}
    # The digest of each reviewer's latest artifact, from PIDEX's receipt for it.
    receipts: dict[str, str] = {}
    # PIDEX's rulings on the stages that have no completion row yet, by actor.
    rulings: dict[str, Ruling] = {}
    # Runs whose stage has completed. A later start is a new round, and must not join them.
    closed_runs: list[str] = []
    # Whose stage the latest stage row was about.
    last_actor: str | None = None


class Pipelines:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, project: str, pipeline_id: str) -> PipelineRecord | None:
        rows = await self._database.query(
            "SELECT pipeline FROM pipelines WHERE project = ? AND pipeline_id = ?",
            (project, pipeline_id),
        )
        return PipelineRecord.model_validate_json(rows[0][0]) if rows else None

    async def under_way(self, project: str, since: float) -> str | None:
        """The id of the project's pipeline that wrote a row last, since then, and has not ended."""
        rows = await self._database.query(
            "SELECT pipeline FROM pipelines WHERE project = ? AND updated_at >= ?"
            " ORDER BY updated_at DESC",
            (project, since),
        )
        pipelines = (PipelineRecord.model_validate_json(row[0]) for row in rows)
        return next((p.pipeline_id for p in pipelines if p.started_at or p.last_actor), None)

    @staticmethod
    def put(connection: sqlite3.Connection, pipeline: PipelineRecord) -> None:
        connection.execute(
            "INSERT OR REPLACE INTO pipelines VALUES (?, ?, ?, ?)",
            (pipeline.project, pipeline.pipeline_id, time.time(), pipeline.model_dump_json()),
        )

    async def prune(self, before: float) -> None:
        await self._database.execute("DELETE FROM pipelines WHERE updated_at < ?", (before,))
