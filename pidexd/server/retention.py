"""Prune old runs and logs, and what crashes left in the scratch folders."""

import contextlib
import json
import os
import time
from pathlib import Path

import anyio
import structlog
from anyio.to_thread import run_sync

from pidexd.core.clock import parse_timestamp
from pidexd.core.errors import StorageError
from pidexd.core.files import remove_tree
from pidexd.engine.store.event_files import EventFiles
from pidexd.engine.store.findings import FindingStore
from pidexd.engine.store.lane_records import prune_lane_records
from pidexd.engine.store.pipelines import Pipelines
from pidexd.execution.scratch import scratch_folders
from pidexd.server.services import Services

_PAUSE_SECONDS = 3600
_ABANDONED_PROBE_SECONDS = 600
# What keeps a row or an alert from acting twice outlasts a short retention.
_SHORTEST_MEMORY_SECONDS = 30 * 86400

log = structlog.get_logger()


async def prune_forever(services: Services, *, finishes_each_pass: bool = False) -> None:
    while True:
        try:
            with anyio.CancelScope(shield=finishes_each_pass):
                await prune(services)
        except StorageError as error:
            log.error("retention.failed", message=error.message)
        days = services.settings.current().retention_days
        await anyio.sleep(max(1, min(_PAUSE_SECONDS, days * 86400)))


async def prune(services: Services) -> None:
    before = time.time() - (await services.settings.refresh()).retention_days * 86400
    places, database, pins = services.places, services.database, services.reviews.pins
    while pruned := await services.engine.journal.store.prune(before):
        await _remove([Path(places.transcripts, run_id) for run_id in pruned])
        await _remove([Path(places.replays, run_id) for run_id in pruned])
        await _remove([Path(places.artifacts, run_id) for run_id in pruned])
        await _remove([pins.storage.folder(run_id) for run_id in pruned])
        log.info("retention.pruned", runs=len(pruned))
    await pins.prune()
    await run_sync(_prune_log, places.log_file, before)
    long_ago = min(before, time.time() - _SHORTEST_MEMORY_SECONDS)
    await run_sync(_prune_files, places.hook_sessions, long_ago)
    await run_sync(_prune_files, places.linter_results, before)
    await services.alerts.prune(long_ago)
    await Pipelines(database).prune(long_ago)
    await EventFiles(database).prune(long_ago)
    await FindingStore(database).prune(long_ago)
    await prune_lane_records(database)
    # Folders are listed before runs are, so that a run accepted in between is not taken for gone.
    folders = await run_sync(_scratch_entries, services)
    unfinished = tuple(await services.engine.journal.store.unfinished_ids())
    await _remove([path for path in folders if not path.name.startswith(unfinished)])


def _prune_log(path: str, before: float) -> None:
    """Rotate a log that starts with an old line, so that the old lines can expire on their own."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError), open(path, "rb") as file:
        if (parse_timestamp(json.loads(file.readline())["timestamp"]) or before) < before:
            os.replace(path, f"{path}.1")
    for name in (path, f"{path}.1"):
        with contextlib.suppress(OSError):
            if os.path.getmtime(name) < before:
                os.unlink(name)


def _prune_files(folder: str, before: float) -> None:
    with contextlib.suppress(OSError):
        for path in Path(folder).iterdir():
            if path.stat().st_mtime < before:
                path.unlink()


def _scratch_entries(services: Services) -> list[Path]:
    folders = filter(_is_ours, scratch_folders(services.places, services.settings.current()))
    return [path for folder in folders for path in folder.iterdir() if not _probing(path)]


def _is_ours(folder: Path) -> bool:
    return folder.is_dir() and folder.stat().st_uid == os.getuid()


def _probing(path: Path) -> bool:
    with contextlib.suppress(OSError):
        is_fresh = path.lstat().st_mtime > time.time() - _ABANDONED_PROBE_SECONDS
        return path.name.startswith("probe-") and is_fresh
    return True


async def _remove(folders: list[Path]) -> None:
    for folder in folders:
        await run_sync(remove_tree, folder)
