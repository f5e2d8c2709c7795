"""Claude Code's Stop hook: review the agent's work, and hand the findings back to it."""

import contextlib
import hashlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from pidexd.cli.following import start_run
from pidexd.cli.hooks.agents_work import work_since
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
    request = hook_request(repository, "claude-code", by_agent=True, task=transcript.task)
    whereabouts = ""
    if transcript.started:
        work = work_since(repository, transcript.started)
        final_message = str(event.get("last_assistant_message") or "")
        if work.is_empty or transcript.only_read(final_message):
            return {}
        if work.branch:
            request["range"] = f"{work.base}..{work.branch}"
            whereabouts = f"This is about your commits on {work.branch}, which you have left.\n\n"
        else:
            request |= {"base": work.base, "exclude": _patterns(work.older_edits)}

    session = hashlib.sha256(os.fsencode(str(event.get("session_id")))).hexdigest()[:16]
    record = Path(places.hook_sessions, f"{session}.json")
    last = read_json(record) if record.exists() else {}
    with connect(places) as client:
        if last.get("task", transcript.task) != transcript.task:
            # A question that changed no file is no reason to pay for another review.
            subject = client.post("/v1/previews", request)["subject"] or {}
            if subject.get("tree") == last["tree"]:
                request["task"] = last["task"]
        run = Run.model_validate(start_run(client, "/v1/runs", request))
    if run.skipped in ("no-diff", "docs-only") and run.gate == "continue":
        return {}

    tree = run.subject.tree if run.subject else None
    # The flag is false at the first stop of each of the user's turns.
    count = last.get("count", 0) if event.get("stop_hook_active") else 0
    told = last.get("told")
    is_handed_back = run.gate == "needs-correction" and tree != told and count < MOST_HAND_BACKS
    if is_handed_back:
        told, count = tree, count + 1
    write_json(record, {"tree": tree, "task": request["task"], "told": told, "count": count})
    if is_handed_back:
        return {"decision": "block", "reason": whereabouts + render(run, "agent")}
    if run.gate != "needs-correction":
        return {} if run.reused and tree == last.get("tree") else _tell_user(_summary(run))
    if tree == told:
        return _tell_user(f"the agent was told, and changed nothing. {_summary(run)}")
    return _tell_user(f"still open after {count} rounds with the agent. {_summary(run)}")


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
