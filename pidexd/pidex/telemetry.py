"""Metric rows in PIDEX's format: one for each lane, and one for each merge."""

import contextlib
import errno
import fcntl
import json
import os
import re
import stat
from collections.abc import Callable, Container
from pathlib import Path
from typing import BinaryIO, cast

from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.clock import timestamp
from pidexd.core.errors import DiskFullError, StorageError
from pidexd.core.files import LockedError
from pidexd.core.tasks import retry_while_locked
from pidexd.pidex.registry import host_folder
from pidexd.records.run import Lane, Run
from pidexd.runners.registry import runner_route

_LOCK_SECONDS = 2


def slug(text: str, otherwise: str) -> str:
    cleaned = re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("-")[:80].rstrip("-")
    return cleaned if cleaned.strip(".") else otherwise


def metric_row(
    run: Run, lane: Lane, project: str, command_runners: Container[str]
) -> dict[str, object]:
    return {
        "timestamp": lane.finished_at or timestamp(),
        "project": project,
        "plan": _plan(run),
        "project_mode": run.project_mode,
        "pipeline_id": run.pipeline_id,
        "project_id": run.project_id,
        "project_run_id": run.project_run_id,
        "parallel_lane_id": lane.lane_id,
        "parallel_trigger": run.trigger,
        "parallel_role": "merge" if lane.role == "merge" else "secondary",
        "agent": lane.agent,
        **_runner(lane, command_runners),
        "duration_ms": lane.duration_ms or 0,
        # An agent program may exit 0 on a failure, and PIDEX's reports go by this field.
        "exit_code": lane.exit_code or int(lane.status != "success"),
        "context_file": lane.artifact,
        "archive_context_file": lane.archive_context_file,
        "archive_sync_status": lane.archive_sync_status,
        "agent_verdict": lane.verdict,
        "route_to": lane.route_to,
        "routing_reason": lane.routing_reason,
        "source": "parallel_agents_merge" if lane.role == "merge" else "parallel_agents",
        "error": lane.error,
        **_identity(run, lane),
    }


def _plan(run: Run) -> str:
    if run.project_mode == "project-pipeline":
        return run.plan_key or "project-pipeline"
    return run.plan_key or "unknown-plan"


def _runner(lane: Lane, command_runners: Container[str]) -> dict[str, str]:
    """PIDEX gives the runner as the provider. Its dashboard drops a row that says openrouter."""
    runner, model = lane.provider, lane.model
    if runner != "pidexd":
        runner, model = runner_route(runner, model, command_runners)
    return {"provider": runner, "model": model}


def _identity(run: Run, lane: Lane) -> dict[str, str]:
    return {"run_id": run.run_id, "lane_key": lane.key}


def _encode(row: object) -> bytes:
    return json.dumps(row, separators=(",", ":")).encode()


def _open_regular(path: Path, mode: str) -> BinaryIO:
    """Opening a pipe, or using it, could wait for ever."""
    with contextlib.suppress(FileNotFoundError):
        if stat.S_ISFIFO(path.stat().st_mode):
            raise OSError(errno.EINVAL, "it is a pipe, not a file")
    return cast(BinaryIO, path.open(mode))


class Telemetry:
    def __init__(self, places: Places, settings: Callable[[], Settings]) -> None:
        self._places = places
        self._settings = settings

    async def append(self, run: Run, lane: Lane) -> None:
        if run.kind != "test":
            await retry_while_locked(lambda: run_sync(self._append, run, lane), _LOCK_SECONDS)

    async def has_row(self, run: Run, lane: Lane) -> bool:
        return await run_sync(self._has_row, run, lane)

    def _append(self, run: Run, lane: Lane) -> None:
        path = self._file(run, lane)
        row = metric_row(run, lane, self._project(run, lane), self._settings().runners)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with _open_regular(path, "a+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                size = os.fstat(file.fileno()).st_size
                torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
                line = b"\n" * torn + _encode(row) + b"\n"
                if os.write(file.fileno(), line) < len(line):
                    file.truncate(size)
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except BlockingIOError:
            raise LockedError(f"another process holds a lock on {path}") from None
        except OSError as error:
            kind = DiskFullError if error.errno in (errno.ENOSPC, errno.EDQUOT) else StorageError
            raise kind(f"cannot write {path}: {error.strerror}") from None

    def _has_row(self, run: Run, lane: Lane) -> bool:
        ending = _encode(_identity(run, lane))[1:] + b"\n"
        try:
            with _open_regular(self._file(run, lane), "rb") as file:
                return any(line.endswith(ending) for line in file)
        except OSError:
            return False

    def _project(self, run: Run, lane: Lane) -> str:
        if run.project_mode == "project-pipeline":
            return host_folder(self._places, run.project_id or "")
        return run.root_of(lane)

    def _file(self, run: Run, lane: Lane) -> Path:
        project = slug(self._project(run, lane), "unknown-project")
        plan = slug(_plan(run), "unknown-plan")
        return Path(self._places.state, "metrics", project, f"{plan}.jsonl")
