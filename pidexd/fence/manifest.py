"""The manifest fence: it compares the workspace before and after. It prevents and reverts nothing.

The tree is never hashed. Metadata shows which files were touched; git's index already knows the
content of tracked ones, and a bounded number of the others is hashed beforehand.
"""

import hashlib
import itertools
import os
import re
import stat
from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

import anyio
import anyio.to_thread

from pidexd.fence import keeper, snapshot
from pidexd.fence.base import Cell
from pidexd.fence.policy import Change, GitFacts, is_cache, judge
from pidexd.records.run import OUTPUT_FOLDER, FenceReport
from pidexd.workspace import files
from pidexd.workspace.base import WorkspaceError, is_within
from pidexd.workspace.git import Git, NotARepositoryError, split_names
from pidexd.workspace.host import HostWorkspace

_MOST_HASHED_FILES = 5000
_MOST_HASHED_BYTES = 32 * 1024 * 1024
_INDEX_ROW = re.compile(rb"(\w) \d+ (\w+) \d\t([^\0]*)\0")
_LIST_INDEX = ("ls-files", "-z", "--stage", "-v")


class Baseline(NamedTuple):
    manifest: snapshot.Manifest
    # What `git ls-files` printed, or None outside a repository. Parsed only if something changed.
    index_listing: bytes | None
    # For files whose content the index does not know; empty where there was no time to hash.
    digests: dict[str, str]
    program_files: dict[str, tuple[int, int]]


class ManifestFence:
    name = "manifest"
    prevents = False
    private_view = False
    wrapper_generations = 0

    async def before(self, cell: Cell) -> None:
        manifest: snapshot.Manifest = {}
        failure: list[WorkspaceError | OSError] = []

        def scan() -> None:
            try:
                manifest.update(snapshot.scan(cell))
            except (WorkspaceError, OSError) as error:
                failure.append(error)

        async with anyio.create_task_group() as group:
            group.start_soon(anyio.to_thread.run_sync, scan)
            try:
                index, dirty, untracked = await _ask_index(cell)
            except WorkspaceError as error:
                failure.append(error)
        if failure:
            raise failure[0]

        def keep() -> None:
            others = _all_files(manifest) if index is None else _git_files(manifest) + untracked
            digests = dict.fromkeys(dirty, "") | _hash_some(cell, dirty + others)
            snapshot.keep(cell, tuple(Baseline(manifest, index, digests, _program_files(cell))))

        await anyio.to_thread.run_sync(keep)
        with files.open_folder(cell.workspace, os.path.dirname(cell.rules.artifact), create=True):
            pass

    def wrap(self, cell: Cell, argv: Sequence[str]) -> list[str]:
        locked = [cell.login.file] if cell.login and cell.login.locked else []
        return keeper.command({"login": locked}, list(argv))

    def written_root(self, cell: Cell) -> str:
        return cell.workspace

    async def after(self, cell: Cell, *, interrupted: bool = False) -> FenceReport:
        baseline = Baseline._make(cast(tuple[object, ...], snapshot.kept(cell)))
        found = await anyio.to_thread.run_sync(snapshot.differences, baseline.manifest, cell)
        if interrupted:
            found = [item for item in found if not is_within(item.path, OUTPUT_FOLDER)]
        found = [item for item in found if item.path != cell.rules.artifact]
        changes, facts = await anyio.to_thread.run_sync(_examine, found, baseline, cell)
        judgement = judge(changes, cell.rules, facts)
        index = next((item.path for item in found if item.path.endswith("/index")), None)
        if index and not judgement.violations and await _staging_changed(cell, baseline):
            judgement.violations.append(Change(index, "modified"))
        old, new = baseline.program_files, _program_files(cell)
        judgement.violations += [
            Change(path, "modified" if path in old else "created")
            for path in sorted(new)
            if new[path] != old.get(path)
        ]
        return judgement.report(self.name)


async def _ask_index(cell: Cell) -> tuple[bytes | None, list[str], list[str]]:
    """The index, the files that may differ from it, and those that are not in it."""
    git = Git(HostWorkspace(cell.workspace))
    try:
        index = await git.run(*_LIST_INDEX)
    except NotARepositoryError:
        return None, [], []
    dirty = await git.run(
        "diff-files", "-z", "--name-only", "--relative", "--ignore-submodules", reads_files=True
    )
    untracked = await git.run("ls-files", "-z", "--others")
    return index.stdout, split_names(dirty.stdout), split_names(untracked.stdout)


async def _staging_changed(cell: Cell, baseline: Baseline) -> bool:
    """A refresh rewrites the index too, but leaves what it lists alone."""
    if baseline.index_listing is None:
        return False
    listing = await Git(HostWorkspace(cell.workspace)).run(*_LIST_INDEX)
    return listing.stdout != baseline.index_listing


def _all_files(manifest: snapshot.Manifest) -> list[str]:
    folders = sorted(manifest, key=lambda prefix: prefix.count("/"))
    paths = (prefix + name for prefix in folders for name in snapshot.entries_of(manifest[prefix]))
    return list(itertools.islice(paths, 2 * _MOST_HASHED_FILES))


def _git_files(manifest: snapshot.Manifest) -> list[str]:
    return [
        f".git/{name}" for name in snapshot.entries_of(manifest.get(".git/")) if name != "index"
    ]


def _hash_some(cell: Cell, paths: Iterable[str]) -> dict[str, str]:
    """Nearest the root first: those are the files that a tool is likely to rewrite."""
    digests: dict[str, str] = {}
    room = _MOST_HASHED_BYTES
    for path in sorted(paths, key=lambda path: path.count("/"))[:_MOST_HASHED_FILES]:
        try:
            size = os.lstat(f"{cell.workspace}/{path}").st_size
        except (OSError, ValueError):
            continue
        if size <= room and (digest := _blob_id(f"{cell.workspace}/{path}", "sha1")):
            digests[path] = digest
            room -= size
    return digests


def _blob_id(path: str, algorithm: str) -> str | None:
    """The id that git would give the content."""
    try:
        info = os.lstat(path)
        digest = hashlib.new(algorithm, b"blob %d\0" % info.st_size)
        if stat.S_ISLNK(info.st_mode):
            digest.update(os.fsencode(os.readlink(path)))
        elif stat.S_ISREG(info.st_mode):
            with open(path, "rb") as file:
                hashlib.file_digest(file, lambda: digest)
        else:
            return None
    except OSError:
        return None
    return digest.hexdigest()


def _examine(
    found: Sequence[snapshot.Difference], baseline: Baseline, cell: Cell
) -> tuple[list[Change], GitFacts]:
    if not found:
        return [], GitFacts()
    touched = {os.fsencode(item.path) for item in found}
    # A tag other than H marks a file that git was told not to look at.
    indexed = {
        os.fsdecode(row[3]): row[2].decode() if row[1] == b"H" else ""
        for row in _INDEX_ROW.finditer(baseline.index_listing or b"")
        if row[3] in touched
    }
    changes = []
    for item in found:
        if item.path not in indexed and is_cache(item.path, cell.rules.cache_paths):
            continue
        known = baseline.digests.get(item.path, indexed.get(item.path, ""))
        if change := _as_change(item, known, cell.workspace):
            changes.append(change)
    return changes, GitFacts(tracked=indexed)


def _as_change(item: snapshot.Difference, old_digest: str, workspace: str) -> Change | None:
    path, old, new = item.path, item.old, item.new
    if old is None or new is None:
        entry = old or new
        return Change(path, "deleted" if old else "created", entry.size if entry else None)
    if stat.S_ISDIR(old.mode):
        return Change(path, "mode-changed")
    algorithm = "sha256" if len(old_digest) == 64 else "sha1"
    same = (
        bool(old_digest)
        and old.size == new.size
        and _blob_id(f"{workspace}/{path}", algorithm) == old_digest
    )
    if not same:
        return Change(path, "modified")
    return Change(path, "mode-changed") if old.mode != new.mode else None


def _program_files(cell: Cell) -> dict[str, tuple[int, int]]:
    """The agent program's extensions and settings, which this fence can only watch."""
    found = {}
    for top in cell.program_files:
        below = (f"{folder}/{name}" for folder, _, names in os.walk(top) for name in names)
        for path in itertools.islice([top] if os.path.isfile(top) else below, _MOST_HASHED_FILES):
            try:
                info = os.lstat(path)
            except OSError:
                continue
            found[path] = info.st_size, info.st_ctime_ns
    return found
