"""Find runs among all that are stored, by the words that the page shows for them."""

import json
from typing import Any, Literal

import anyio.to_thread
from pydantic import BaseModel, Field

from pidexd.engine.store.runs import RunStore

PAGE_RUNS = 50
# The store is shared with the runs at work, so each query is kept short.
_RUNS_A_QUERY = 200
_KINDS = {"after-plan": "plan review", "after-implementation": "code review"}

StoredRun = dict[str, Any]


class Search(BaseModel):
    text: str = Field("", max_length=1000)
    kind: Literal["all", "attention", "batches"] = "all"
    cursor: int | None = Field(None, ge=0, lt=2**63)


async def find_runs(store: RunStore, search: Search) -> dict[str, Any]:
    """A page of matches, newest first."""
    found: list[tuple[int, StoredRun]] = []
    before = search.cursor
    size = _RUNS_A_QUERY if search.text or search.kind != "all" else PAGE_RUNS + 1
    while len(found) <= PAGE_RUNS and (rows := await store.page(size, before, None)):
        found += await anyio.to_thread.run_sync(_matching, rows, search)
        before = rows[-1][0]
    cursor = str(found[PAGE_RUNS - 1][0]) if len(found) > PAGE_RUNS else None
    return {"runs": [run for _, run in found[:PAGE_RUNS]], "next_cursor": cursor}


def _matching(rows: list[tuple[int, str]], search: Search) -> list[tuple[int, StoredRun]]:
    runs = ((position, json.loads(stored)) for position, stored in rows)
    return [(position, run) for position, run in runs if _matches(run, search)]


def _matches(run: StoredRun, search: Search) -> bool:
    outcome = _outcome(run)
    if search.kind == "batches" and run["kind"] != "batch":
        return False
    needs_attention = outcome in ("needs correction", "blocked", "not reviewed", "test failed")
    if search.kind == "attention" and not needs_attention:
        return False
    subject = run["subject"] or {}
    words = [
        *(run[name] for name in ("run_id", "project", "project_id", "pipeline_id", "plan_key")),
        *(outcome, run["gate"], run["error"], run["skipped"], subject.get("branch")),
        _KINDS[run["trigger"]] if run["kind"] == "review" else run["kind"],
        *(lane["lane_id"] for lane in run["lanes"]),
        *(item[name] for item in run["findings"] for name in ("title", "file", "fingerprint")),
    ]
    text = " ".join(filter(None, words)).casefold()
    return all(word in text for word in search.text.casefold().split())


def _outcome(run: StoredRun) -> str:
    if run["kind"] == "test" and run["gate"] in ("continue", "blocked"):
        return "test passed" if run["gate"] == "continue" else "test failed"
    if run["kind"] == "review" and run["gate"] == "continue" and not run["reviewed"]:
        return "skipped" if run["skipped"] else "not reviewed"
    return str(run["gate"] or run["state"]).replace("-", " ")
