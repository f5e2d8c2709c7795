"""Findings that a user has silenced, in every worktree and subfolder of a repository."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from anyio.to_thread import run_sync
from pydantic import BaseModel, Field

from pidexd.config.project_file import PROJECT_FILE, SharedDismissal, parse_project_file
from pidexd.core.clock import timestamp
from pidexd.core.errors import NotFoundError, UsageError
from pidexd.core.redact import safe_message
from pidexd.engine.store.database import Database
from pidexd.engine.store.projects import locate_projects, stored_projects
from pidexd.findings.merge.dismissals import Dismissed
from pidexd.records.finding import Finding
from pidexd.source.work_tree import work_tree

_SEARCHED_RUNS = 1000


class LocatedFinding(BaseModel):
    project: str
    repository: str = Field(description="The git folder that its worktrees share, or the project.")
    prefix: str = Field(description="The project's path in the repository, such as `api/`.")
    finding: Finding
    pull_request: str | None = Field(
        None,
        description="The address of a pull request that has it, where no private dismissal "
        "counts. Only given when the finding is read or dismissed.",
    )


class Dismissal(LocatedFinding):
    fingerprint: str
    reason: str
    dismissed_at: str


async def _locate(project: str, finding: Finding) -> LocatedFinding:
    location = (await run_sync(locate_projects, [project]))[project]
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
        locations = await run_sync(locate_projects, [*unplaced, project or ""])
        listed = []
        for row in map(dict, rows):
            if row["repository"] is None:
                row |= locations[row["project"]]._asdict()
            # The path alone matches too, in case the repository was made or replaced since.
            is_here = project in (None, row["project"])
            if is_here or row["repository"] == locations[project or ""].repository:
                listed.append(Dismissal(**row | {"finding": json.loads(row["finding"])}))
        return listed

    async def in_force(self, project: str, prefix: str) -> list[Dismissed]:
        """The user's own dismissals, as a review of a project with this prefix applies them."""
        own = []
        for item in await self.listed(project):
            finding = item.finding.model_copy(update={"dismissed": item.reason})
            # A plan's subject has no prefix, wherever in the repository its project lies.
            own.append(Dismissed(finding, prefix if item.project == project else item.prefix))
        return own

    async def in_force_now(self, project: str, prefix: str) -> list[Dismissed]:
        """The user's own dismissals, and the shared ones that the project's live file holds."""
        shared = as_dismissed(await run_sync(_live_entries, project))
        return await self.in_force(project, prefix) + shared

    async def aliases(self, project: str) -> dict[str, dict[str, str]]:
        """By fingerprint, the other names under which the project's findings can be dismissed.

        A run knows only those that they had by its time.
        """
        rows = await self._database.query(
            "SELECT fingerprint, json_group_object(alias.key, alias.value)"
            " FROM findings, json_each(finding, '$.aliases') AS alias WHERE project = ?"
            " GROUP BY fingerprint",
            (project,),
        )
        return {row[0]: json.loads(row[1]) for row in rows}

    async def find(self, project: str | None, fingerprint: str) -> LocatedFinding:
        """The finding as the latest run in the repository had it."""
        locations = await stored_projects(self._database, project)
        rows = await self._database.query(
            "SELECT project, json_extract(value, '$.fingerprint') AS found, value, url FROM ("
            " SELECT project, seq, value, json_extract(run, '$.pull_request.url') AS url FROM"
            " (SELECT * FROM runs WHERE project IN (SELECT value FROM json_each(?1))"
            "  ORDER BY seq DESC LIMIT ?2), json_each(run, '$.findings')"
            # An open finding outlives its run.
            " UNION ALL SELECT project, 0, finding, NULL FROM findings"
            " WHERE project IN (SELECT value FROM json_each(?1))"
            ") WHERE instr(found, ?3) = 1 ORDER BY project IS ?4 DESC, seq DESC",
            (json.dumps(list(locations)), _SEARCHED_RUNS, fingerprint, project),
        )
        matches = {(locations[row[0]].repository, row[1]): row[0] for row in rows}
        _require_one(matches, "finding", fingerprint, project)
        found = await _locate(rows[0]["project"], Finding.model_validate_json(rows[0]["value"]))
        aliases = await self.aliases(found.project)
        found.finding.aliases |= aliases.get(found.finding.fingerprint, {})
        found.pull_request = next((row["url"] for row in rows if row["url"]), None)
        return found

    async def add(self, found: LocatedFinding, reason: str) -> Dismissal:
        dismissal = Dismissal(
            **dict(found),
            fingerprint=found.finding.fingerprint,
            reason=safe_message(reason),
            dismissed_at=timestamp(),
        )
        row = dict(dismissal) | {"finding": found.finding.model_dump_json()}
        del row["pull_request"]
        await self._database.execute(
            f"INSERT OR REPLACE INTO dismissals ({', '.join(row)}) VALUES (?, ?, ?, ?, ?, ?, ?)",
            list(row.values()),
            durable=True,
        )
        return dismissal

    async def remove(self, project: str | None, fingerprint: str) -> Dismissal:
        """The fingerprint may also be the finding's name in another folder."""
        listed = await self.listed(project)
        found = [item for item in listed if item.fingerprint.startswith(fingerprint)]
        if not found:
            with contextlib.suppress(NotFoundError):
                known = await self.find(project, fingerprint)
                names = {(known.repository, *name) for name in known.finding.aliases.items()}
                found = [i for i in listed if (i.repository, i.prefix, i.fingerprint) in names][:1]
        matches = {(item.repository, item.fingerprint): item.project for item in found}
        _require_one(matches, "dismissal", fingerprint, project)
        for item in found:
            await self._database.execute(
                "DELETE FROM dismissals WHERE project = ? AND fingerprint = ?",
                (item.project, item.fingerprint),
                durable=True,
            )
        return found[0]


def as_dismissed(entries: Sequence[SharedDismissal]) -> list[Dismissed]:
    return [Dismissed.by_fingerprint(e.fingerprint, e.reason, f"{e.folder}/") for e in entries]


def _live_entries(project: str) -> list[SharedDismissal]:
    path = Path(work_tree(project) or project, PROJECT_FILE)
    try:
        if path.is_absolute() and path.is_file():
            return parse_project_file(path.read_bytes()).file.dismissed
    except OSError:
        pass
    return []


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
