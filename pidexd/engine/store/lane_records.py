"""Each lane's record over time, so that a user can tell which model is worth keeping."""

import itertools
import sqlite3
import statistics
import time
from collections.abc import Container

from pydantic import BaseModel, Field

from pidexd.core.clock import timestamp
from pidexd.engine.store.database import Database
from pidexd.records.finding import Finding
from pidexd.records.run import Run

KEPT_DAYS = 366
_RECENT = 30


class LaneRun(BaseModel):
    run_id: str
    finished_at: str
    succeeded: bool
    duration_ms: int
    findings: int
    accepted: int


class LaneRecord(BaseModel):
    lane_id: str
    runs: int
    failures: int
    findings: int
    share_with_evidence: float | None
    share_accepted: float | None
    share_proven: float | None
    found_alone: int = Field(description="Accepted findings that no other reviewer had.")
    median_ms: int | None = Field(description="Of its successful runs.")
    recent: list[LaneRun] = Field(description="Its last runs, oldest first.")


def record_outcomes(connection: sqlite3.Connection, run: Run) -> None:
    for lane in run.lanes if run.kind == "review" else ():
        if lane.status not in ("success", "failed"):
            continue
        found = [finding for finding in run.findings if lane.lane_id in finding.sources]
        connection.execute(
            "INSERT OR REPLACE INTO lane_outcomes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                *(run.run_id, lane.lane_id, run.project_key, time.time()),
                *(lane.status == "success", lane.duration_ms or 0, len(found)),
                sum(finding.evidence_status in ("verified", "moved") for finding in found),
                *_credit(found),
                sum(_is_proven_by(lane.lane_id, finding) for finding in found),
            ),
        )


async def recount(database: Database, run: Run, dismissed: Container[str]) -> None:
    """A lane keeps no credit for a finding that the user has dismissed since the run."""
    standing = [finding for finding in run.findings if finding.fingerprint not in dismissed]
    for lane in run.lanes:
        found = [finding for finding in standing if lane.lane_id in finding.sources]
        await database.execute(
            "UPDATE lane_outcomes SET accepted = ?, alone = ? WHERE run_id = ? AND lane_id = ?",
            (*_credit(found), run.run_id, lane.lane_id),
        )


def _credit(found: list[Finding]) -> tuple[int, int]:
    """How many of a lane's findings were accepted, and how many of those it alone found."""
    accepted = [finding for finding in found if finding.disposition == "accepted"]
    return len(accepted), sum(len(finding.sources) == 1 for finding in accepted)


def _is_proven_by(lane_id: str, finding: Finding) -> bool:
    own = (report for report in finding.reports if report.source == lane_id and not report.earlier)
    return any(report.proof_status == "proven" for report in own)


async def lane_records(database: Database, *, days: float, project: str | None) -> list[LaneRecord]:
    rows = await database.query(
        "SELECT * FROM lane_outcomes WHERE finished_at > ? AND project = coalesce(?, project)"
        " ORDER BY lane_id, finished_at",
        (time.time() - days * 86400, project),
    )
    groups = itertools.groupby(rows, key=lambda row: row["lane_id"])
    return [_summarise(lane_id, list(group)) for lane_id, group in groups]


def _summarise(lane_id: str, rows: list[sqlite3.Row]) -> LaneRecord:
    def total(column: str) -> int:
        return sum(row[column] for row in rows)

    findings = total("findings")
    durations = [row["duration_ms"] for row in rows if row["succeeded"]]
    return LaneRecord(
        lane_id=lane_id,
        runs=len(rows),
        failures=len(rows) - total("succeeded"),
        findings=findings,
        share_with_evidence=total("with_evidence") / findings if findings else None,
        share_accepted=total("accepted") / findings if findings else None,
        share_proven=total("proven") / findings if findings else None,
        found_alone=total("alone"),
        median_ms=round(statistics.median(durations)) if durations else None,
        recent=[
            LaneRun(**{**dict(row), "finished_at": timestamp(row["finished_at"])})
            for row in rows[-_RECENT:]
        ],
    )


async def prune_lane_records(database: Database) -> None:
    await database.execute(
        "DELETE FROM lane_outcomes WHERE finished_at < ?", (time.time() - KEPT_DAYS * 86400,)
    )
