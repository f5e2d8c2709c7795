"""Each lane's record over time, so that a user can tell which model is worth keeping."""

import itertools
import sqlite3
import statistics
import time
from collections import Counter

from pydantic import BaseModel, Field

from pidexd.core.clock import timestamp
from pidexd.engine.store.database import Database
from pidexd.engine.store.dismissals import Dismissals
from pidexd.engine.store.findings import project_at
from pidexd.findings.check.verify import has_evidence
from pidexd.findings.merge.folders import Shift
from pidexd.records.finding import PROVEN_ONLY, Finding
from pidexd.records.run import Lane, Run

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
    failures: int = Field(description="The runs in which it failed, or gave no review.")
    findings: int = Field(description="Each counts once, however many rounds list it.")
    share_with_evidence: float | None
    share_accepted: float | None = Field(
        description="Those with a true quote, a proof or an adjudicator's word, which were not "
        "withdrawn, overruled or dismissed."
    )
    share_proven: float | None
    found_alone: int = Field(description="Accepted findings that no other reviewer had.")
    median_ms: int | None = Field(description="Of its successful runs.")
    recent: list[LaneRun] = Field(description="Its last runs, oldest first.")


def record_outcomes(connection: sqlite3.Connection, run: Run) -> None:
    """Store how a finished review's lanes did, and what it made of their findings."""
    if run.kind != "review" or run.replay_of:
        return
    for finding in (*run.findings, *run.gone_findings):
        _note_fate(connection, run, finding)
    for lane in run.lanes:
        if lane.status not in ("success", "failed"):
            continue
        succeeded, took = lane.reviewed, lane.duration_ms or 0
        connection.execute(
            "INSERT OR REPLACE INTO lane_outcomes VALUES (?, ?, ?, ?, ?, ?)",
            (run.run_id, lane.lane_id, run.project_key, time.time(), succeeded, took),
        )
        for finding in run.findings:
            _note_report(connection, run, lane, finding)


def _note_fate(connection: sqlite3.Connection, run: Run, finding: Finding) -> None:
    """Follow a finding that was counted earlier, also to a new fingerprint or another folder."""
    connection.execute(
        "UPDATE OR REPLACE lane_findings SET fingerprint = ?1, refuted = ?2"
        " WHERE project = ?3 AND fingerprint IN (?1, ?4)",
        (finding.fingerprint, _is_refuted(finding), run.project_key, finding.repeats),
    )
    for prefix, name in finding.aliases.items():
        assert run.subject
        project = project_at(run.project_key, Shift(prefix, run.subject.prefix))
        connection.execute(
            "UPDATE lane_findings SET refuted = ? WHERE (project, fingerprint) = (?, ?)",
            (_is_refuted(finding), project, name),
        )


def _note_report(connection: sqlite3.Connection, run: Run, lane: Lane, finding: Finding) -> None:
    """Count a finding for a lane that reported it, unless it is counted already."""
    own = [r for r in finding.reports if r.source == lane.lane_id and not r.earlier]
    # To repeat another lane's finding from the prompt is not to find it.
    was_told = finding.repeats in lane.asked
    key = (run.project_key, finding.fingerprint, lane.lane_id)
    if own and not was_told:
        connection.execute(
            "INSERT OR IGNORE INTO lane_findings VALUES (?, ?, ?, ?, ?, ?, 0, 0, 0)",
            (*key, run.run_id, len(finding.sources) == 1, _is_refuted(finding)),
        )
    if own:
        is_quoted = any(map(has_evidence, own))
        is_proven = any(report.proof_status == "proven" for report in own)
        connection.execute(
            "UPDATE lane_findings SET with_evidence = with_evidence OR ?, proven = proven OR ?,"
            " backed = backed OR ? WHERE (project, fingerprint, lane_id) = (?, ?, ?)",
            (is_quoted, is_proven, is_quoted or finding.disposition == "accepted", *key),
        )


def _is_refuted(finding: Finding) -> bool:
    return finding.state in ("withdrawn", "overruled") and finding.cleared_by != PROVEN_ONLY


async def lane_records(database: Database, *, days: float, project: str | None) -> list[LaneRecord]:
    """Each lane's runs in the period, and the findings that it first reported in them."""
    period = "WHERE finished_at > ? AND lane_outcomes.project = coalesce(?, lane_outcomes.project)"
    values = (time.time() - days * 86400, project)
    rows = await database.query(
        f"SELECT * FROM lane_outcomes {period} ORDER BY lane_id, finished_at", values
    )
    reports = await database.query(
        f"SELECT lane_findings.* FROM lane_findings JOIN lane_outcomes USING (run_id, lane_id)"
        f" {period}",
        values,
    )
    dismissed = set()
    for name in {report["project"] for report in reports}:
        in_force = await Dismissals(database).in_force_now(name, "")
        dismissed |= {(name, item.finding.fingerprint) for item in in_force}
        silenced = {(item.prefix, item.finding.fingerprint) for item in in_force}
        known = await Dismissals(database).aliases(name)
        dismissed |= {(name, own) for own, others in known.items() if silenced & others.items()}
    records = []
    for lane_id, group in itertools.groupby(rows, key=lambda row: row["lane_id"]):
        found = [report for report in reports if report["lane_id"] == lane_id]
        accepted = [
            report
            for report in found
            if report["backed"] and not report["refuted"]
            if (report["project"], report["fingerprint"]) not in dismissed
        ]
        records.append(_summarise(lane_id, list(group), found, accepted))
    return records


def _summarise(
    lane_id: str, rows: list[sqlite3.Row], found: list[sqlite3.Row], accepted: list[sqlite3.Row]
) -> LaneRecord:
    def share(part: int) -> float | None:
        return part / len(found) if found else None

    found_in = Counter(report["run_id"] for report in found)
    accepted_in = Counter(report["run_id"] for report in accepted)
    durations = [row["duration_ms"] for row in rows if row["succeeded"]]
    return LaneRecord(
        lane_id=lane_id,
        runs=len(rows),
        failures=len(rows) - len(durations),
        findings=len(found),
        share_with_evidence=share(sum(report["with_evidence"] for report in found)),
        share_accepted=share(len(accepted)),
        share_proven=share(sum(report["proven"] for report in found)),
        found_alone=sum(report["alone"] for report in accepted),
        median_ms=round(statistics.median(durations)) if durations else None,
        recent=[
            LaneRun(
                **{**dict(row), "finished_at": timestamp(row["finished_at"])},
                findings=found_in[row["run_id"]],
                accepted=accepted_in[row["run_id"]],
            )
            for row in rows[-_RECENT:]
        ],
    )


async def prune_lane_records(database: Database) -> None:
    await database.execute(
        "DELETE FROM lane_outcomes WHERE finished_at < ?", (time.time() - KEPT_DAYS * 86400,)
    )
    await database.execute(
        "DELETE FROM lane_findings WHERE run_id NOT IN (SELECT run_id FROM lane_outcomes)", ()
    )
