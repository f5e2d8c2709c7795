"""Remove the artifacts of old reviews from a project, as its `prune_artifacts` asks."""

import contextlib
import os
import re
from collections.abc import Collection

import anyio.to_thread

from pidexd.core.errors import PidexdError
from pidexd.records.run import ARTIFACT_FOLDER
from pidexd.source.base import Workspace
from pidexd.source.git import Git

# Only the names that pidexd gives. A batch's patches may not have been applied yet, so they stay.
_ARTIFACT = re.compile(
    r"(?P<run>\d{8}-\d{6}-[0-9a-f]{8})-"
    r"(?:[a-z0-9_.-]+\.after-(?:plan|implementation)|after-(?:plan|implementation)-merge)"
    r"(?:\.part-\d+|\.follow-up)?\.md"
)


async def prune_artifacts(workspace: Workspace, keep: int, unfinished: Collection[str]) -> None:
    """Keeps those of the newest `keep` runs and of unfinished runs, and any that git tracks."""
    old = await anyio.to_thread.run_sync(_old_paths, workspace.root, keep, unfinished)
    # The gate must not fail for this. If git cannot say what it tracks, everything stays.
    with contextlib.suppress(PidexdError):
        tracked = await Git(workspace).tracked(old)
        await anyio.to_thread.run_sync(_remove, workspace.root, set(old) - tracked)


def _old_paths(root: str, keep: int, unfinished: Collection[str]) -> list[str]:
    folder = f"{root}/{ARTIFACT_FOLDER}"
    if os.path.realpath(folder) != folder:
        return []
    files = []
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if (match := _ARTIFACT.fullmatch(entry.name)) and entry.is_file(follow_symlinks=False):
                # A run's id gives only the second in which it started.
                files.append((match["run"][:15], entry.stat().st_mtime, match["run"], entry.name))
    newest_first = list(dict.fromkeys(run_id for _, _, run_id, _ in sorted(files, reverse=True)))
    old = set(newest_first[keep:]).difference(unfinished)
    return [f"{ARTIFACT_FOLDER}/{name}" for _, _, run_id, name in files if run_id in old]


def _remove(root: str, paths: Collection[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError):
            os.unlink(f"{root}/{path}")
