"""Claude Code's Stop hook: review the agent's work, and hand the findings back to it."""

import contextlib
import hashlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pidexd.cli.client import Client
from pidexd.cli.following import follow_or_cancel
from pidexd.cli.hooks.agents_work import Work, work_since
from pidexd.cli.hooks.git_run import hook_request
from pidexd.cli.hooks.transcript import read_transcript
from pidexd.cli.project.repository import LocalRepository
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.errors import PidexdError
from pidexd.core.files import write_json
from pidexd.core.formats.documents import parse_json, read_json
from pidexd.core.redact import safe_message
from pidexd.core.text import one_line
from pidexd.findings.export.formats import render
from pidexd.findings.export.summary import caveats, headline, open_findings
from pidexd.findings.export.table import describe_state
from pidexd.findings.severity import is_serious, reaches
from pidexd.records.run import Run

MOST_HAND_BACKS = 3
_MOST_EXCLUDED = 1000


class _Record(BaseModel):
    """What the hook keeps from one stop of a session to the next."""

    # For each tree of the last stop, the task with which it was reviewed.
    tasks: dict[str, str | None] = {}
    # The trees whose findings the agent was last given, and how often it got some in this turn.
    handed_back: list[str] = []
    count: int = 0


def stop(places: Places) -> int:
    """Exits 0 whatever happens: only findings may hold the agent, never an error of pidexd's."""
    try:
        answer = _answer(parse_json(sys.stdin.buffer.read(), "the hook's input"), places)
    except (PidexdError, OSError) as error:
        answer = _tell_user(f"NOT reviewed: {safe_message(str(error))}")
    if answer:
        print(json.dumps(answer))
    return 0


def _answer(event: Any, places: Places) -> dict[str, str]:
    if not isinstance(event, dict):
        raise PidexdError("the hook's input is not a JSON object")
    repository, transcript = _repository(event), read_transcript(event.get("transcript_path"))
    works = [Work(None, [])]
    if transcript.started:
        works = work_since(repository, transcript.started)
    if not works or transcript.only_read(str(event.get("last_assistant_message") or "")):
        return {}

    session = hashlib.sha256(os.fsencode(str(event.get("session_id")))).hexdigest()[:16]
    path = Path(places.hook_sessions, f"{session}.json")
    record = _Record.model_validate(read_json(path) if path.exists() else {})
    with connect(places) as client:
        requests = [_request(client, repository, work, transcript.task, record) for work in works]
        # The runs go side by side, since the hook has one time limit for them all.
        started = [client.post("/v1/runs", request) for request in requests]
        runs = [Run.model_validate(run) for run in follow_or_cancel(client, started)]
    # The flag is false at the first stop of each of the user's turns.
    if not event.get("stop_hook_active"):
        record.count = 0
    answer = _answer_for(dict(zip((work.branch for work in works), runs, strict=True)), record)
    record.tasks = {_tree(run): asked["task"] for run, asked in zip(runs, requests, strict=True)}
    write_json(path, record.model_dump())
    return answer


def _request(
    client: Client, repository: LocalRepository, work: Work, task: str | None, record: _Record
) -> dict[str, Any]:
    request = hook_request(repository, "claude-code", by_agent=True, task=task)
    if work.branch:
        request["range"] = f"{work.base}..{work.branch}"
    else:
        request |= {"base": work.base, "exclude": _patterns(work.older_edits)}
    if any(earlier != task for earlier in record.tasks.values()):
        # A question that changed no file is no reason to pay for another review.
        subject = client.post("/v1/previews", request)["subject"] or {}
        request["task"] = record.tasks.get(subject.get("tree") or "", task)
    return request


def _answer_for(runs: dict[str | None, Run], record: _Record) -> dict[str, str]:
    """Hand each run back to the agent, or tell the user of it. `runs` are by the branch left."""
    for_agent, for_user = [], []
    for branch, run in runs.items():
        where = f"on {branch}: " if branch else ""
        if run.gate != "needs-correction":
            is_trivial = run.skipped in ("no-diff", "docs-only") and run.gate == "continue"
            if not (is_trivial or (run.reused and _tree(run) in record.tasks)):
                for_user.append(where + _summary(run))
        elif _tree(run) in record.handed_back:
            for_user.append(f"{where}the agent was told, and changed nothing. {_summary(run)}")
        elif record.count >= MOST_HAND_BACKS:
            rounds = f"{record.count} rounds with the agent"
            for_user.append(f"{where}still open after {rounds}. {_summary(run)}")
        else:
            if branch:
                for_agent.append(f"This is about your commits on {branch}, which you have left.")
            for_agent.append(render(run, "agent"))
    answer = _tell_user("\n".join(for_user)) if for_user else {}
    if for_agent:
        record.handed_back = [_tree(run) for run in runs.values() if run.gate == "needs-correction"]
        record.count += 1
        answer |= {"decision": "block", "reason": "\n\n".join(for_agent)}
    return answer


def _tree(run: Run) -> str:
    return (run.subject and run.subject.tree) or ""


def _patterns(paths: list[str]) -> list[str]:
    """Patterns that match just these files. A file that a request cannot name is reviewed."""
    named = [path for path in paths if path.isprintable()][:_MOST_EXCLUDED]
    return ["/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in named]


def _summary(run: Run) -> str:
    """The gate, and all that limits its worth, since this is all that the user sees of the run."""
    limits = caveats(run) + [
        f"[{finding.severity}] {one_line(finding.title)}: {one_line(describe_state(finding))}"
        for finding in run.findings
        if not finding.is_open and (is_serious(finding) or reaches(finding.severity, run.fail_on))
    ]
    if lesser := sum(not finding.blocking for finding in open_findings(run)):
        limits.append(f"Open, but stopping nothing: {lesser}. `pidexd findings` lists them.")
    return "\n".join([f"{headline(run)} (pidexd runs {run.run_id})", *limits])


def _tell_user(message: str) -> dict[str, str]:
    return {"systemMessage": f"pidexd: {message}"}


def _repository(event: dict[str, Any]) -> LocalRepository:
    """The work tree that the agent is in, unless it has moved to a folder of another project."""
    here = event.get("cwd") or "."
    project = LocalRepository(os.environ.get("CLAUDE_PROJECT_DIR") or here)
    with contextlib.suppress(PidexdError):
        if (current := LocalRepository(here)).common_folder() == project.common_folder():
            return current
    return project
