"""Findings that a user has silenced, in every worktree and subfolder of a repository."""

import json
import os
from collections.abc import Iterable
from typing import NamedTuple

from anyio.to_thread import run_sync
from pydantic import BaseModel, Field

from pidexd.core.clock import timestamp
from pidexd.core.errors import NotFoundError, UsageError
from pidexd.core.redact import safe_message
from pidexd.engine.store.database import Database
from pidexd.engine.store.lane_records import recount
from pidexd.records.finding import Finding
from pidexd.records.run import Run
from pidexd.source.git_folder import git_folders
from pidexd.source.work_tree import work_tree

_SEARCHED_RUNS = 1000


class LocatedFinding(BaseModel):
    project: str
    repository: str = Field(description="The git folder that its worktrees share, or the project.")
    prefix: str = Field(description="The project's path in the repository, such as `api/`.")
    finding: Finding


class Dismissal(LocatedFinding):
    fingerprint: str
    reason: str
    dismissed_at: str


class _Location(NamedTuple):
    repository: str
    prefix: str


def _locate(projects: Iterable[str]) -> dict[str, _Location]:
    """A Project Sandbox's id, or a folder outside git, is a repository of its own."""
    locations = {}
    for project in set(projects):
        locations[project] = _Location(project, "")
        if os.path.isabs(project) and (folders := git_folders(project)):
            prefix = f"{os.path.relpath(project, work_tree(project))}/".removeprefix("./")
            locations[project] = _Location(folders[1], prefix)
    return locations


async def locate(project: str, finding: Finding) -> LocatedFinding:
    location = (await run_sync(_locate, [project]))[project]
    return LocatedFinding(project=project, finding=finding, **location._asdict())


class Dismissals:
    """A fingerprint may be given by its start. With no project, only one repository may have it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def listed(self, project: str | None) -> list[Dismissal]:
        """Those that hold in the project, wherever in its repository they were made."""
        rows = await self._database.query("SELECT * FROM dismissals ORDER BY dismissed_at")
        if not rows:
            return []
        unplaced = [row["project"] for row in rows if row["repository"] is None]
        locations = await run_sync(_locate, [*unplaced, project or ""])
        listed = []
        for row in map(dict, rows):
            if row["repository"] is None:
                row |= locations[row["project"]]._asdict()
            # The path alone matches too, in case the repository was made or replaced since.
            is_here = project in (None, row["project"])
            if is_here or row["repository"] == locations[project or ""].repository:
                listed.append(Dismissal(**row | {"finding": json.loads(row["finding"])}))
        return listed

    async def find(self, project: str | None, fingerprint: str) -> tuple[str, Finding]:
        """Its project, and the finding as the latest run in the repository had it."""
        projects = [
            row[0] for row in await self._database.query("SELECT DISTINCT project FROM runs")
        ]
        locations = await run_sync(_locate, [*projects, project or ""])
        if project:
            wanted = locations[project].repository
            projects = [name for name in projects if locations[name].repository == wanted]
        rows = await self._database.query(
            "SELECT project, json_extract(value, '$.fingerprint') AS found, value FROM"
            " (SELECT seq, project, run FROM runs WHERE project IN (SELECT value FROM json_each(?))"
            "  ORDER BY seq DESC LIMIT ?), json_each(run, '$.findings')"
            " WHERE instr(found, ?) = 1 ORDER BY project IS ? DESC, seq DESC",
            (json.dumps(projects), _SEARCHED_RUNS, fingerprint, project),
        )
        matches = {(locations[row[0]].repository, row[1]): row[0] for row in rows}
        _require_one(matches, "finding", fingerprint, project)
        return rows[0]["project"], Finding.model_validate_json(rows[0]["value"])

    async def add(self, project: str, finding: Finding, reason: str) -> Dismissal:
        dismissal = Dismissal(
            **dict(await locate(project, finding)),
            fingerprint=finding.fingerprint,
            reason=safe_message(reason),
            dismissed_at=timestamp(),
        )
        row = dict(dismissal) | {"finding": finding.model_dump_json()}
        await self._database.execute(
            f"INSERT OR REPLACE INTO dismissals ({', '.join(row)}) VALUES (?, ?, ?, ?, ?, ?, ?)",
            list(row.values()),
        )
        await self._recount_lanes(dismissal.fingerprint)
        return dismissal

    async def remove(self, project: str | None, fingerprint: str) -> Dismissal:
        found = [i for i in await self.listed(project) if i.fingerprint.startswith(fingerprint)]
        matches = {(item.repository, item.fingerprint): item.project for item in found}
        _require_one(matches, "dismissal", fingerprint, project)
        for item in found:
            await self._database.execute(
                "DELETE FROM dismissals WHERE project = ? AND fingerprint = ?",
                (item.project, item.fingerprint),
            )
        await self._recount_lanes(found[0].fingerprint)
        return found[0]

    async def _recount_lanes(self, fingerprint: str) -> None:
        query = "SELECT run FROM runs WHERE instr(run, ?) ORDER BY seq DESC LIMIT ?"
        for row in await self._database.query(query, (fingerprint, _SEARCHED_RUNS)):
            run = await run_sync(Run.model_validate_json, row["run"])
            dismissed = {item.fingerprint for item in await self.listed(run.project_key)}
            await recount(self._database, run, dismissed)


def _require_one(
    matches: dict[tuple[str, str], str], noun: str, fingerprint: str, project: str | None
) -> None:
    """`matches` holds a project for each repository and whole fingerprint."""
    if not matches:
        where = f" in {project}" if project else ""
        raise NotFoundError(f"no {noun}{where} has the fingerprint {fingerprint}")
    if len(matches) > 1:
        named = ", ".join(f"{key[1]} in {matches[key]}" for key in sorted(matches)[:5])
        raise UsageError(f"{fingerprint} could be {named}; give more of it, or the project")
