"""Copy a container's agents.output/ and wiki/ to the host, trusting nothing that comes out."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import anyio.to_thread

from pidexd.core.clock import timestamp
from pidexd.core.redact import redact
from pidexd.core.text import count, display_path
from pidexd.execution.container import manifest
from pidexd.execution.container.workspace import ContainerWorkspace
from pidexd.execution.fence.differences import Entry
from pidexd.pidex.archive import exclusions
from pidexd.pidex.archive.deferred import kept_files
from pidexd.pidex.archive.exclusions import ARCHIVED_FOLDERS, MAX_FILE_BYTES
from pidexd.pidex.archive.lock import archive_lock
from pidexd.pidex.archive.strays import StrayWrites
from pidexd.pidex.archive.swap import replace_folder
from pidexd.source.files import read_inside

# PIDEX's own sync leaves its report under this name.
REPORT = "archive-sync-report.json"
WRITTEN_IN_VIOLATION = "written-in-violation"
_MOST_REPORTED = 1000
_MOST_NAMED = 5
# A file that is left out for its content gives its room to the next, but not for ever.
_MOST_READS = 8


@dataclass
class ArchiveFiles:
    files: dict[str, bytes] = field(default_factory=dict)
    # Each with its reason.
    left_out: dict[str, str] = field(default_factory=dict)
    size: int = 0

    def lacks_room(self, files: int, size: int) -> str | None:
        if len(self.files) + files > exclusions.MAX_FILES:
            return "too-many-files"
        return "archive-full" if self.size + size > exclusions.MAX_BYTES else None

    def offer(self, path: str, data: bytes, strays: StrayWrites) -> str | None:
        """Take the file, or say why not."""
        reason = WRITTEN_IN_VIOLATION if strays.taints(path, data) else None
        reason = reason or exclusions.excluded_content(data) or self.lacks_room(1, len(data))
        if reason is None:
            self.files[path] = data
            self.size += len(data)
        return reason

    def summary(self) -> str | None:
        if not self.left_out:
            return None
        named = [f"{_shown(path)} ({why})" for path, why in sorted(self.left_out.items())]
        more = f" and more, listed in {REPORT}" if len(named) > _MOST_NAMED else ""
        what = count(len(named), "path")
        return f"the archive left out {what}: {', '.join(named[:_MOST_NAMED])}{more}"


async def sync_archive(
    workspace: ContainerWorkspace,
    folder: Path,
    strays: StrayWrites,
    *,
    first: Collection[str],
    most_listed: int,
) -> ArchiveFiles:
    """Files named in `first` get their room before any other. `strays` is brought up to date."""
    found = await _list(workspace, most_listed)
    selection, waiting = await anyio.to_thread.run_sync(_screen, found, first)
    for _ in range(_MOST_READS):
        batch = _next_batch(selection, waiting)
        if not batch:
            break
        # Hashing many files takes one process in the container, and reading them one each.
        digests = await workspace.digests(batch)
        contents = await anyio.to_thread.run_sync(_unchanged, folder, digests)
        changed = [path for path in batch if path not in contents]
        contents |= await workspace.read(changed, MAX_FILE_BYTES + 1, "without_links")
        await anyio.to_thread.run_sync(_take, selection, batch, contents, strays)
    selection.left_out |= {
        path: selection.lacks_room(1, size) or "archive-full" for path, size in waiting.items()
    }
    strays.forget_mended({path for path, entry in found.items() if entry.is_file})
    await anyio.to_thread.run_sync(store_selection, selection, folder, strays)
    return selection


async def _list(workspace: ContainerWorkspace, most: int) -> dict[str, Entry]:
    names = [word for name in exclusions.EXCLUDED_FOLDERS for word in ("-o", "-iname", name)]
    # An excluded folder is listed, and what it holds is not.
    closed = ("(", "(", *names[1:], ")", "-prune", "-o", "-name", "*", ")")
    # `find` does not count the top folder, so this lists the first level that is too deep.
    depth = ("-maxdepth", str(exclusions.MAX_DEPTH))
    listing = await workspace.listing("list", *ARCHIVED_FOLDERS, *depth, *closed, most=most)
    return await anyio.to_thread.run_sync(manifest.entries, listing)


def _screen(
    found: Mapping[str, Entry], first: Collection[str]
) -> tuple[ArchiveFiles, dict[str, int]]:
    """Also returns the size of each file that is worth reading."""
    selection, waiting = ArchiveFiles(), {}
    for path in sorted(found, key=lambda path: (path not in first, path)):
        if reason := exclusions.excluded_entry(path, found[path]):
            selection.left_out[path] = reason
        elif found[path].is_file:
            waiting[path] = found[path].size
    return selection, waiting


def _next_batch(selection: ArchiveFiles, waiting: dict[str, int]) -> list[str]:
    batch: list[str] = []
    total = 0
    for path, size in list(waiting.items()):
        if not selection.lacks_room(len(batch) + 1, total + size):
            batch.append(path)
            total += waiting.pop(path)
    return batch


def _archived_copy(folder: Path, path: str) -> bytes | None:
    return read_inside(os.path.realpath(folder), path, MAX_FILE_BYTES + 1)


def _unchanged(folder: Path, digests: Mapping[str, str]) -> dict[str, bytes]:
    return {
        path: data
        for path, digest in digests.items()
        if (data := _archived_copy(folder, path)) is not None
        and hashlib.sha256(data).hexdigest() == digest
    }


def _take(
    selection: ArchiveFiles, batch: list[str], contents: Mapping[str, bytes], strays: StrayWrites
) -> None:
    for path in batch:
        data = contents.get(path)
        if reason := "unreadable" if data is None else selection.offer(path, data, strays):
            selection.left_out[path] = reason


def store_selection(selection: ArchiveFiles, folder: Path, strays: StrayWrites) -> None:
    with archive_lock(folder):
        _keep_earlier_copies(selection, folder, strays)
        selection.files |= kept_files(folder, selection.files)
        selection.size = sum(map(len, selection.files.values()))
        report = json.dumps(_report(selection), indent=2).encode() + b"\n"
        replace_folder(folder, {**selection.files, REPORT: report}, (*ARCHIVED_FOLDERS, REPORT))


def _keep_earlier_copies(selection: ArchiveFiles, folder: Path, strays: StrayWrites) -> None:
    # What a lane overwrote or deleted stays in the archive as it was.
    overwritten = strays.written.keys() & selection.left_out.keys()
    folders = {parent for path in selection.files for parent in _parents(path)}
    for path in sorted((overwritten | strays.deleted) - folders):
        earlier = _archived_copy(folder, path) if exclusions.is_safe_name(path) else None
        if earlier is not None and selection.files.keys().isdisjoint(_parents(path)):
            selection.offer(path, earlier, strays)


def _parents(path: str) -> list[str]:
    return list(map(str, PurePosixPath(path).parents))


def _report(selection: ArchiveFiles) -> dict[str, object]:
    left_out = sorted(selection.left_out.items())[:_MOST_REPORTED]
    return {
        "ok": True,
        "generated_at": timestamp(),
        "files_copied": len(selection.files),
        "bytes_copied": selection.size,
        "files_skipped": len(selection.left_out),
        "copied": [
            {"path": _shown(path), "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
            for path, data in sorted(selection.files.items())
        ],
        "skipped": [{"path": _shown(path), "reason": reason} for path, reason in left_out],
    }


def _shown(path: str) -> str:
    return redact(display_path(path))
