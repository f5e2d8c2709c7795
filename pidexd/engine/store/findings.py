"""Each finding's latest state in its series of rounds. An open one outlives its run."""

import json
import os
import sqlite3
import time

from anyio.to_thread import run_sync

from pidexd.core.clock import parse_timestamp, timestamp
from pidexd.core.text import decode
from pidexd.engine.store.database import Database
from pidexd.engine.store.dismissals import Dismissals
from pidexd.engine.store.projects import ProjectFolder, locate_projects, stored_projects
from pidexd.findings.check.texts import LONGEST_FILE
from pidexd.findings.check.verify import has_evidence
from pidexd.findings.merge.dismissals import Dismissed, mark_dismissed
from pidexd.findings.merge.folders import Shift
from pidexd.findings.merge.tracking import holds_quote
from pidexd.findings.severity import rank
from pidexd.records.finding import PROVEN_ONLY, Finding, ListedFinding
from pidexd.records.run import Run
from pidexd.source.files import read_inside
from pidexd.source.git_process import run_git

# A fixed finding is open again on the very code that it was found in, as after `git stash pop`.
# Outside pipelines, that code brings its findings along to another branch too.
_RECALL = """
    SELECT finding FROM findings AS found WHERE project = ?1 AND trigger = ?2 AND (
        series = ?3 AND state IN ('open', 'dismissed')
        OR subject = ?4 AND state IN ('open', 'fixed')
        AND (series = ?3 OR series NOT LIKE 'pipeline:%' AND ?3 NOT LIKE 'pipeline:%')
        AND NOT EXISTS (
            SELECT 1 FROM findings WHERE project = ?1 AND trigger = ?2 AND series = ?3
            AND fingerprint = found.fingerprint AND state IN ('withdrawn', 'overruled')
        )
    ) ORDER BY series = ?3, updated_at
"""
# That its code is gone from one series, or that `--proven-only` passed it, says nothing of others.
_IS_A_STATEMENT = (
    f"coalesce(json_extract(finding, '$.cleared_by'), '') NOT IN ('the change', '{PROVEN_ONLY}')"
)
_OPEN_ELSEWHERE = f"""
    SELECT finding FROM (
        SELECT finding, state, max(updated_at), sum(project = ?1 AND series = ?3) AS own
        FROM findings WHERE (project = ?1 OR (repository, prefix) = (?5, ?6)) AND trigger = ?2
        AND series NOT LIKE 'pipeline:%' AND {_IS_A_STATEMENT}
        AND json_extract(finding, '$.file') IN (SELECT value FROM json_each(?4))
        GROUP BY fingerprint
    ) WHERE state = 'open' AND NOT own
"""
_IS_CLEARED_SINCE = f"""EXISTS (
    SELECT 1 FROM findings WHERE project = found.project AND fingerprint = found.fingerprint
    AND updated_at > found.updated_at AND state NOT IN ('open', 'dismissed') AND {_IS_A_STATEMENT}
)"""
# Several worktrees may have reviewed one branch.
_IS_THE_BRANCHS_LAST = """NOT EXISTS (
    SELECT 1 FROM findings WHERE series LIKE 'branch:%' AND updated_at > found.updated_at
    AND (repository, prefix, trigger, series, fingerprint)
    = (found.repository, found.prefix, found.trigger, found.series, found.fingerprint)
)"""


def remember(connection: sqlite3.Connection, run: Run) -> None:
    """Store what a finished run made of each finding. One that it does not name stays as it was."""
    if run.series is None:
        return
    key = (run.project_key, run.trigger, run.series)
    location = locate_projects([run.project_key])[run.project_key]
    # `--proven-only` speaks for its own run, so it leaves an earlier finding open for the next.
    findings = [
        finding
        for finding in (*run.gone_findings, *run.findings)
        if not (finding.cleared_by == PROVEN_ONLY and finding.repeats)
        if not _was_seen_meanwhile(connection, key, finding)
    ]
    connection.executemany(
        "DELETE FROM findings WHERE (project, trigger, series, fingerprint) = (?, ?, ?, ?)",
        [(*key, finding.repeats) for finding in findings if finding.repeats],
    )
    for finding in findings:
        for prefix, named in _under_each_name(finding, location.prefix).items():
            project = project_at(run.project_key, Shift(prefix, location.prefix))
            stored = named.model_dump(mode="json") | {"is_copy": named is not finding}
            connection.execute(
                "INSERT OR REPLACE INTO findings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    *(project, run.trigger, run.series, named.fingerprint, named.state),
                    *(named.sighting and named.sighting.subject, run.run_id, time.time()),
                    *(json.dumps(stored), location.repository, prefix),
                ),
            )


def project_at(project: str, shift: Shift) -> str:
    """The folder at which the shift starts, in the worktree of the project at which it ends."""
    if shift.start == shift.end:
        return project
    return os.path.normpath(f"{project}/{shift.path('.')}")


def _under_each_name(finding: Finding, prefix: str) -> dict[str, Finding]:
    """The finding, and a copy for each other folder that knows it, by their prefixes."""
    named = {prefix: finding}
    for other, name in finding.aliases.items():
        copy = named[other] = Shift(prefix, other).finding(finding, name)
        if copy.cleared_by == "the change" and not other.startswith(prefix):
            # Its code may only have moved out of this folder, which the other one can tell.
            copy.state, copy.cleared_by, copy.cleared_because = "open", None, None
    return named


def _was_seen_meanwhile(
    connection: sqlite3.Connection, key: tuple[str, str, str], finding: Finding
) -> bool:
    """Whether this run only carried it along, while another run found it again in other code."""
    if finding.round != "unconfirmed" or finding.sighting is None:
        return False
    rows = connection.execute(
        "SELECT 1 FROM findings WHERE (project, trigger, series, fingerprint) = (?, ?, ?, ?)"
        " AND state = 'open' AND subject != ?",
        (*key, finding.fingerprint, finding.sighting.subject),
    )
    return rows.fetchone() is not None


class FindingStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def recall(self, run: Run, series: str, subject: str) -> list[Finding]:
        """The findings that a run on this subject has to answer for, its own series' last."""
        return await self._select(_RECALL, run.project_key, run.trigger, series, subject)

    async def fixed_in(self, run: Run, series: str) -> list[Finding]:
        """The series' findings that were fixed by an edit of one of the run's changed files."""
        files = json.dumps(run.subject.files if run.subject else [])
        return await self._select(
            "SELECT finding FROM findings WHERE (project, trigger, series) = (?, ?, ?)"
            " AND state = 'fixed' AND json_extract(finding, '$.sighting.fixed_in_file')"
            " AND json_extract(finding, '$.file') IN (SELECT value FROM json_each(?))",
            *(run.project_key, run.trigger, series, files),
        )

    async def open_elsewhere(self, run: Run, series: str) -> list[Finding]:
        """The findings in the run's changed files that only other series know, and last left open.

        Those of the project's other worktrees count too. Pipelines keep to themselves.
        """
        if run.pipeline_id or not run.subject:
            return []
        project, files = run.project_key, json.dumps(run.subject.files)
        location = (await run_sync(locate_projects, [project]))[project]
        return await self._select(_OPEN_ELSEWHERE, project, run.trigger, series, files, *location)

    async def other_folders(self, run: Run, prefix: str) -> list[str]:
        """The prefixes of the other folders of its repository that have been reviewed."""
        projects = await stored_projects(self._database, run.project_key)
        projects.pop(run.project_key, None)
        return sorted({location.prefix for location in projects.values()} - {prefix})

    async def has_open(self, run: Run) -> bool:
        """Whether the run may have findings to answer for, as far as is known without its pin."""
        rows = await self._database.query(
            "SELECT 1 FROM findings WHERE project = ? AND trigger = ?"
            " AND state IN ('open', 'dismissed')"
            " AND series = coalesce('pipeline:' || ?, series) LIMIT 1",
            (run.project_key, run.trigger, run.pipeline_id),
        )
        return bool(rows)

    async def open_fingerprints(self, run: Run, series: str) -> set[str]:
        rows = await self._database.query(
            "SELECT fingerprint FROM findings WHERE (project, trigger, series) = (?, ?, ?)"
            " AND state = 'open'",
            (run.project_key, run.trigger, series),
        )
        return {row[0] for row in rows}

    async def adopt(self, review: Run, series: str) -> None:
        """Store the review of a fix as a round of the series, now that the user has that code."""
        known = {old.fingerprint: old.sighting for old in await self.recall(review, series, "")}
        run = review.model_copy(deep=True, update={"series": series})
        run.gone_findings = [gone for gone in run.gone_findings if gone.fingerprint in known]
        for gone in run.gone_findings:
            # It must come back with the code that the user had, and not with that of a failed try.
            if gone.sighting and (seen := known[gone.fingerprint]):
                seen.fixed_in_file = gone.sighting.fixed_in_file
                seen.quote_gone = gone.sighting.quote_gone
                gone.sighting = seen
        await self._database.write(lambda connection: remember(connection, run), durable=True)

    async def listed(self, near: str | None, *, with_closed: bool) -> list[ListedFinding]:
        """The findings around a project, or of all, with the dismissals that hold now.

        The open ones come first, then the gravest. Each is listed as its last run named it.
        """
        found: list[ListedFinding] = []
        projects = await stored_projects(self._database, near, overlapping=True)
        for project, location in projects.items():
            prefix = location.prefix
            rows = await self._database.query(
                f"SELECT *, {_IS_CLEARED_SINCE} AS is_cleared_since"
                f" FROM findings AS found WHERE project = ? AND {_IS_THE_BRANCHS_LAST}"
                " AND json_extract(finding, '$.is_copy') IS NOT 1"
                " AND (? OR state IN ('open', 'dismissed'))",
                (project, with_closed),
            )
            if rows:
                dismissed = await Dismissals(self._database).in_force_now(project, prefix)
                standing = await run_sync(_as_they_stand, rows, dismissed, prefix)
                if not with_closed:
                    cleared = {row["fingerprint"] for row in rows if row["is_cleared_since"]}
                    standing = await run_sync(_still_to_mend, standing, project, location, cleared)
                found += standing
        return sorted(
            found, key=lambda f: (not f.is_open, rank(f.severity), f.file or "", f.line or 0)
        )

    async def closed_after(self, run: Run) -> dict[str, dict[str, str]]:
        """By fingerprint, how later rounds of the run's series have closed findings."""
        ended = parse_timestamp(run.finished_at)
        rows = await self._database.query(
            "SELECT fingerprint, run_id, state,"
            " json_extract(finding, '$.cleared_by') AS cleared_by,"
            " json_extract(finding, '$.cleared_because') AS cleared_because"
            " FROM findings WHERE (project, trigger, series) = (?, ?, ?) AND run_id != ?"
            " AND state NOT IN ('open', 'dismissed') AND updated_at > ?",
            (run.project_key, run.trigger, run.series, run.run_id, ended),
        )
        return {row["fingerprint"]: dict(row) for row in rows}

    async def prune(self, before: float) -> None:
        """Forget what was closed before then. A dismissal can be undone, so its finding stays."""
        await self._database.execute(
            "DELETE FROM findings WHERE updated_at < ? AND state NOT IN ('open', 'dismissed')",
            (before,),
        )

    async def _select(self, query: str, *parameters: str) -> list[Finding]:
        rows = await self._database.query(query, parameters)
        if not rows:
            return []
        return await run_sync(lambda: [Finding.model_validate_json(row[0]) for row in rows])


def _as_they_stand(
    rows: list[sqlite3.Row], dismissed: list[Dismissed], prefix: str
) -> list[ListedFinding]:
    """Read the rows, and apply what has been dismissed or restored since their runs."""
    findings = []
    for row in rows:
        kind, _, name = row["series"].partition(":")
        series = {kind: name}
        findings.append(
            ListedFinding(
                **json.loads(row["finding"]),
                project=row["project"],
                branch=series.get("branch"),
                pipeline_id=series.get("pipeline"),
                run_id=row["run_id"],
                updated_at=timestamp(row["updated_at"]),
            )
        )
    standing = [finding for finding in findings if finding.state in ("open", "dismissed")]
    mark_dismissed(standing, dismissed, prefix)
    for finding in standing:
        finding.state, finding.cleared_by, finding.cleared_because = "open", None, None
        if finding.dismissed is not None:
            finding.clear("dismissed", "a person", finding.dismissed)
            finding.blocking = False
    return findings


def _still_to_mend(
    findings: list[ListedFinding], project: str, location: ProjectFolder, cleared: set[str]
) -> list[ListedFinding]:
    """The open findings, less those of work that has ended and left nothing of them behind.

    No review comes to close a finding of a deleted branch or a finished pipeline. It counts while
    the project's files hold its quoted code, unless a living branch has it open too, or it is among
    those that another series has `cleared` since.
    """
    findings = [finding for finding in findings if finding.is_open]
    if not (findings and os.path.isabs(project)):
        return findings
    # A branch outlives its worktree, but a subfolder that is gone has taken its code along.
    folder = project if location.prefix or os.path.exists(project) else location.repository
    refs = os.fsdecode(run_git(folder, "for-each-ref", "--format=%(refname)").stdout).split("\n")
    branches = {ref.removeprefix("refs/heads/").removeprefix("refs/") for ref in refs}
    kept = [finding for finding in findings if finding.branch in branches]
    listed = cleared | {finding.fingerprint for finding in kept}
    for finding in findings:
        if finding.fingerprint in listed:
            continue
        text = decode(read_inside(project, finding.file or "", LONGEST_FILE) or b"")
        if not has_evidence(finding) or holds_quote(finding, text):
            kept.append(finding)
            listed.add(finding.fingerprint)
    return kept
