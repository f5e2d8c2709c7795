"""Claude Code's Stop hook: review the agent's work, and hand the findings back to it."""

import contextlib
import hashlib
import itertools
import json
import os
import sys
from pathlib import Path
from typing import Any

from pidexd.cli.following import start_run
from pidexd.cli.hooks.git_run import hook_request
from pidexd.cli.project.repository import Repository
from pidexd.cli.session import connect
from pidexd.config.places import Places
from pidexd.core.clock import parse_timestamp
from pidexd.core.errors import PidexdError
from pidexd.core.files import write_json
from pidexd.core.formats.documents import parse_json, read_json
from pidexd.core.redact import safe_message
from pidexd.findings.export.formats import render
from pidexd.findings.export.summary import headline
from pidexd.records.run import Run

MOST_HAND_BACKS = 3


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
    repository = _repository(event)
    if _predates_session(repository, event.get("transcript_path")):
        return {}
    with connect(places) as client:
        request = hook_request(repository, by_agent=True)
        run = Run.model_validate(start_run(client, "/v1/runs", request))
    if run.skipped in ("no-diff", "docs-only"):
        return {}
    summary = f"{headline(run)} (pidexd runs {run.run_id})"
    if run.gate != "needs-correction":
        return _tell_user(summary)

    session = hashlib.sha256(os.fsencode(str(event.get("session_id")))).hexdigest()[:16]
    record = Path(places.hook_sessions, f"{session}.json")
    last = read_json(record) if record.exists() else {}
    # The flag is false at the first stop of each of the user's turns.
    count = last.get("count", 0) if event.get("stop_hook_active") else 0
    tree = run.subject.tree if run.subject else None
    if last and tree == last["tree"]:
        return _tell_user(f"the agent was told, and changed nothing. {summary}")
    if count >= MOST_HAND_BACKS:
        return _tell_user(f"still open after {count} rounds with the agent. {summary}")
    write_json(record, {"tree": tree, "count": count + 1})
    return {"decision": "block", "reason": render(run, "agent")}


def _tell_user(message: str) -> dict[str, str]:
    return {"systemMessage": f"pidexd: {message}"}


def _repository(event: dict[str, Any]) -> Repository:
    """The work tree that the agent is in, unless it has moved to a folder of another project."""
    here = event.get("cwd") or "."
    project = Repository(os.environ.get("CLAUDE_PROJECT_DIR") or here)
    with contextlib.suppress(PidexdError):
        if (current := Repository(here)).common_folder() == project.common_folder():
            return current
    return project


def _predates_session(repository: Repository, transcript: str | None) -> bool:
    """With nothing uncommitted, a review would fall back on commits that are not the agent's."""
    started = _session_start(transcript)
    if started is None or not repository.resolve("HEAD"):
        return False
    if int(repository.ask("log", "-1", "--no-show-signature", "--format=%ct") or 0) >= int(started):
        return False
    return not repository.ask("--no-optional-locks", "status", "--porcelain", "-unormal")


def _session_start(transcript: str | None) -> float | None:
    with contextlib.suppress(OSError, ValueError), open(transcript or "", "rb") as file:
        for line in itertools.islice(file, 20):
            if started := parse_timestamp(json.loads(line).get("timestamp")):
                return started
    return None
