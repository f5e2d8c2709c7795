"""PIDEX's rulings on its primary reviews, as its event files hold them.

The files are read directly, because a ruling must be known the moment that the primary returns:
before the watcher has seen the row, and also when no daemon runs.
"""

import contextlib
import glob
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pidexd.core.text import decode, one_line
from pidexd.records.run import Ruling

TRIGGER_FOR_GATE = {"critic": "after-plan", "code-review": "after-implementation"}
RULINGS: dict[str, Ruling] = {
    "APPROVED": "approved",
    "accepted": "approved",
    "CHANGES_REQUESTED": "changes-requested",
    "closed": "closed",
    "USER_DECISION_REQUIRED": "user-decision",
}
# PIDEX's files hold some dozens of rows. Another program's file may be of any size.
_LONGEST_STREAM = 8 * 1024 * 1024


@dataclass(frozen=True)
class GateRecord:
    ruling: Ruling
    # The SHA-256 of the artifact that was ruled on.
    digest: str | None = None


@dataclass(frozen=True)
class OpenPipeline:
    pipeline_id: str
    plan_key: str


def read_gate(state: str, project: str, pipeline_id: str, trigger: str) -> GateRecord | None:
    """Where the gate stands now. None if PIDEX has not started a review for it."""
    record, digest = None, None
    for path in _paths(state, f"{glob.escape(pipeline_id)}.jsonl"):
        rows = list(_rows(path))
        if not _is_about(rows, project):
            continue
        for row in rows:
            facts = row.get("metadata")
            if not isinstance(facts, dict) or "attemptId" not in facts:
                continue
            if TRIGGER_FOR_GATE.get(str(facts.get("reviewGate"))) != trigger:
                continue
            digest = facts.get("artifactDigest", digest)
            ruling = RULINGS.get(str(facts.get("outcome")), "pending")
            record = GateRecord(ruling, digest)
    return record


def plan_of(states: Sequence[str], project: str, pipeline_id: str) -> str | None:
    """`project` is a path, or the id of a Project Sandbox, which PIDEX gives as the slug."""
    paths = [
        path for state in states for path in _paths(state, f"{glob.escape(pipeline_id)}.jsonl")
    ]
    for row in (row for path in paths for row in _rows(path)):
        is_ours = project in (row.get("project_path"), row.get("project_slug"))
        if is_ours and isinstance(plan_key := row.get("plan_key"), str):
            return one_line(plan_key, 300) or None
    return None


def open_pipeline(state: str, project: str, since: float) -> OpenPipeline | None:
    """The project's pipeline that wrote a row last, since then, and has not ended.

    While a pipeline is open, PIDEX keeps its id in `<plan>.current` beside its event file.
    """
    found = []
    for pointer in _paths(state, "*.current"):
        with contextlib.suppress(OSError, ValueError), open(pointer) as file:
            pipeline_id = file.read(200).strip()
            path = os.path.join(os.path.dirname(pointer), f"{pipeline_id}.jsonl")
            written_at = os.path.getmtime(path)
            if written_at >= since and _is_about(list(_rows(path)), project):
                plan_key = os.path.basename(pointer).removesuffix(".current")
                found.append((written_at, OpenPipeline(pipeline_id, plan_key)))
    return max(found, key=lambda item: item[0])[1] if found else None


def _paths(state: str, pattern: str) -> list[str]:
    found = glob.glob(f"{glob.escape(state)}/pipeline-events/*/{pattern}")
    # Opening a pipe would block.
    return list(filter(os.path.isfile, found))


def _rows(path: str) -> Iterator[dict[str, Any]]:
    try:
        with open(path, "rb") as file:
            text = decode(file.read(_LONGEST_STREAM))
    except OSError:
        return
    for line in text.split("\n"):
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(row := json.loads(line), dict):
                yield row


def _is_about(rows: list[dict[str, Any]], project: str) -> bool:
    """Review rows name no project, so they belong to the one that the file's other rows name."""
    return any(row.get("project_path") == project for row in rows)
