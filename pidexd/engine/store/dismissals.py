"""Findings that a user has silenced for a project."""

from pydantic import BaseModel

from pidexd.core.clock import timestamp
from pidexd.core.errors import NotFoundError, UsageError
from pidexd.core.redact import safe_message
from pidexd.engine.store.database import Database
from pidexd.records.finding import Finding

_SEARCHED_RUNS = 1000


class Dismissal(BaseModel):
    project: str
    fingerprint: str
    reason: str
    dismissed_at: str
    finding: Finding


class Dismissals:
    """A fingerprint may be given by its start. With no project, it must belong to only one."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def listed(self, project: str | None) -> list[Dismissal]:
        rows = await self._database.query(
            "SELECT * FROM dismissals WHERE project = coalesce(?, project) ORDER BY dismissed_at",
            (project,),
        )
        return [
            Dismissal(**{**dict(row), "finding": Finding.model_validate_json(row["finding"])})
            for row in rows
        ]

    async def find(self, project: str | None, fingerprint: str) -> tuple[str, Finding]:
        """Its project, and the finding as the latest run had it."""
        rows = await self._database.query(
            "SELECT project, json_extract(value, '$.fingerprint') AS found, value FROM"
            " (SELECT project, run FROM runs WHERE project = coalesce(?, project)"
            "  ORDER BY seq DESC LIMIT ?), json_each(run, '$.findings')"
            " WHERE instr(found, ?) = 1",
            (project, _SEARCHED_RUNS, fingerprint),
        )
        _require_one({(row[0], row[1]) for row in rows}, "finding", fingerprint, project)
        return rows[0]["project"], Finding.model_validate_json(rows[0]["value"])

    async def add(self, project: str, finding: Finding, reason: str) -> Dismissal:
        fingerprint, reason, now = finding.fingerprint, safe_message(reason), timestamp()
        await self._database.execute(
            "INSERT OR REPLACE INTO dismissals VALUES (?, ?, ?, ?, ?)",
            (project, fingerprint, reason, now, finding.model_dump_json()),
        )
        return next(item for item in await self.listed(project) if item.fingerprint == fingerprint)

    async def remove(self, project: str | None, fingerprint: str) -> Dismissal:
        found = [i for i in await self.listed(project) if i.fingerprint.startswith(fingerprint)]
        _require_one({(i.project, i.fingerprint) for i in found}, "dismissal", fingerprint, project)
        await self._database.execute(
            "DELETE FROM dismissals WHERE project = ? AND fingerprint = ?",
            (found[0].project, found[0].fingerprint),
        )
        return found[0]


def _require_one(
    matches: set[tuple[str, str]], noun: str, fingerprint: str, project: str | None
) -> None:
    if not matches:
        where = f" in {project}" if project else ""
        raise NotFoundError(f"no {noun}{where} has the fingerprint {fingerprint}")
    if len(matches) > 1:
        named = ", ".join(f"{whole} in {owner}" for owner, whole in sorted(matches)[:5])
        raise UsageError(f"{fingerprint} could be {named}; give more of it, or the project")
