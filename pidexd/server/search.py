"""Find runs among all that are stored, by their fields or by the words that are shown for them."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

import anyio.to_thread
from pydantic import BaseModel, Field

from pidexd.config.lane_names import DEFAULT_MODEL
from pidexd.engine.store.database import Database
from pidexd.engine.store.projects import stored_projects
from pidexd.engine.store.runs import RunStore
from pidexd.records.run import Gate

_LONGEST_PAGE = 1000
# The store is shared with the runs at work, so each query is kept short.
_RUNS_A_QUERY = 200
_KINDS = {"after-plan": "plan review", "after-implementation": "code review", "test": "lane test"}
_OUTCOMES = {
    ("test", "continue"): "test passed",
    ("test", "blocked"): "test failed",
    ("fix", "continue"): "mended",
    ("fix", "needs-correction"): "not mended",
    ("bench", "continue"): "graded",
}
_NEED_ATTENTION = ("needs correction", "blocked", "not reviewed", "test failed", "not mended")
_RUN_FIELDS = (
    *("run_id", "project", "project_id", "pipeline_id", "plan_key"),
    *("gate", "error", "skipped"),
)

StoredRun = dict[str, Any]


class Search(BaseModel):
    limit: int = Field(50, ge=1, description=f"A page holds at most {_LONGEST_PAGE}.")
    cursor: int | None = Field(None, ge=0, lt=2**63, description="The last page's `next_cursor`.")
    project: str | None = Field(None, description="Exactly this path, or a Project Sandbox's id.")
    around: str | None = Field(
        None, description="A folder: the projects that hold it or lie in it, in every worktree."
    )
    branch: str | None = None
    since: datetime | None = Field(None, description="With no zone, it is the daemon's time.")
    gate: Gate | None = None
    search: str = Field("", max_length=1000, description="Words that must all occur in the run.")
    kind: Literal["all", "attention", "batches"] = "all"


async def find_runs(database: Database, search: Search) -> tuple[list[str], str | None]:
    """The stored JSON of a page of matches, newest first, and the cursor of the next page."""
    limit, before = min(search.limit, _LONGEST_PAGE), search.cursor
    since = search.since.timestamp() if search.since else 0
    projects = [search.project] if search.project else None
    if search.around and not search.project:
        projects = list(await stored_projects(database, search.around, overlapping=True))
    must_be_read = search.branch or search.gate or search.search or search.kind != "all"
    size = _RUNS_A_QUERY if must_be_read else limit + 1
    store = RunStore(database)
    found: list[tuple[int, str]] = []
    while len(found) <= limit and (rows := await store.page(size, before, projects, since)):
        before = rows[-1][0]
        if must_be_read:
            rows = await anyio.to_thread.run_sync(_matching, rows, search)
        found += rows
    cursor = str(found[limit - 1][0]) if len(found) > limit else None
    return [run for _, run in found[:limit]], cursor


def _matching(rows: list[tuple[int, str]], search: Search) -> list[tuple[int, str]]:
    return [row for row in rows if _matches(json.loads(row[1]), search)]


def _matches(run: StoredRun, search: Search) -> bool:
    outcome, branch = _outcome(run), (run["subject"] or {}).get("branch")
    if search.gate not in (None, run["gate"]) or search.branch not in (None, branch):
        return False
    if search.kind == "batches" and run["kind"] != "batch":
        return False
    # A bench's reviews are meant to stop, and a fix deals with its own.
    is_a_step = run.get("replay_of") or (run["subject"] or {}).get("fix_run_id")
    if search.kind == "attention" and (outcome not in _NEED_ATTENTION or is_a_step):
        return False
    text = " ".join(filter(None, [outcome, *_words(run)])).casefold()
    return all(word in text for word in search.search.casefold().split())


def _words(run: StoredRun) -> Iterator[str | None]:
    yield from map(run.get, _RUN_FIELDS)
    yield from map((run["subject"] or {}).get, ("branch", "head", "base", "tree"))
    yield _KINDS.get(run["kind"], run["kind"])
    if run["kind"] == "review":
        yield _KINDS[run["trigger"]]
    for lane in run["lanes"]:
        yield f"{lane['provider']}/{lane['model'] or DEFAULT_MODEL}"
        yield from map(lane.get, ("lane_id", "verdict", "warning_type"))
        if lane.get("no_review"):
            yield "no review"
    for finding in run["findings"] + run["gone_findings"]:
        yield from map(finding.get, ("severity", "state", "fingerprint"))
        if finding.get("proof_status") == "proven":
            yield "proven"
        for report in [finding, *finding.get("reports", [])]:
            yield from (report["title"], f"{report['file'] or ''}:{report['line'] or ''}")


def _outcome(run: StoredRun) -> str:
    if outcome := _OUTCOMES.get((run["kind"], run["gate"])):
        return outcome
    if run["kind"] == "review" and run["gate"] == "continue" and not run["reviewed"]:
        return "skipped" if run["skipped"] else "not reviewed"
    return str(run["gate"] or run["state"]).replace("-", " ")
