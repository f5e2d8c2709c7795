"""Find the paths at which a working tree, or an index, may differ from HEAD."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import anyio.to_thread

from pidexd.core.errors import UsageError
from pidexd.source.base import WorkspaceError
from pidexd.source.command import together
from pidexd.source.git import Git, split_names
from pidexd.source.pin.objects import ABSENT, SUBMODULE, Entry, parse_differences, run_script
from pidexd.source.pin.scanning.listings import IndexRow, list_untracked, special_rows, walk_twice
from pidexd.source.repository import Repository, find_repository

_STATUS = ("status", "--porcelain=v2", "-z", "--no-renames", "--ignore-submodules=dirty")
# A file can be written twice within one tick of the clock that stamps it.
_CLOCK_TICK_NS = 20_000_000
_MOST_NEW_FILES_BESIDE_THE_PROJECT = 1000
# For a submodule's folder that holds files, but no repository that could say what was edited.
_UNKNOWN = "unknown"
_LIST_FOLDER = 'ls -A "$1" | head -n 1'

# Whether a path from the top, which may be untracked (the second argument), is no part of a change.
LeftOut = Callable[[str, bool], bool]


@dataclass
class Scan:
    """Paths start at the top of the work tree."""

    head: str | None
    # Where the index differs from HEAD; None for a deletion.
    staged: dict[str, Entry | None] = field(default_factory=dict)
    # The files that must be read from disk, each with its entry in the index, if it has one.
    dirty: dict[str, Entry | None] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)
    # Those of the dirty files that the index lacks. A nested repository ends in a slash.
    untracked: list[str] = field(default_factory=list)
    # Files of a sparse checkout, whose absence from the disk is no deletion.
    sparse: set[str] = field(default_factory=set)
    submodules: list[str] = field(default_factory=list)
    # Each nested repository or submodule that has edits of its own, with a digest of them.
    nested_edits: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    # The state of the dirty files, where the daemon can see them.
    stats: dict[str, os.stat_result] = field(default_factory=dict)
    # Equal for two scans only if nothing changed between them. None if that cannot be told.
    digest: str | None = None


async def scan_index(git: Git, head: str | None, empty_tree: str) -> Scan:
    done = await git.run(
        *("diff-index", "--cached", "--raw", "-z", "--no-renames", "--ita-invisible-in-index"),
        *("--ignore-submodules=none", head or empty_tree),
    )
    scan = Scan(head, digest=_digest(head, done.stdout))
    if b" U\0" in done.stdout and (await git.run("ls-files", "--unmerged")).stdout:
        raise UsageError("staged: the index has unmerged paths; resolve the conflicts first")
    for item in parse_differences(done.stdout):
        scan.staged[item.path] = None if item.new.mode == ABSENT else item.new
    return scan


async def scan_working_tree(
    git: Git, repository: Repository, left_out: LeftOut, *, on_host: bool
) -> Scan:
    """Three commands side by side take less time than one `git status` that lists new files."""
    status, untracked, rows = await together(
        git.run(*_STATUS, "--untracked-files=no", "--branch", "--no-ahead-behind"),
        list_untracked(git, repository) if on_host else walk_twice(git, repository),
        special_rows(git, repository, on_host=on_host),
    )

    scan = await anyio.to_thread.run_sync(_read_status, status.stdout, rows, left_out)
    if on_host and await anyio.to_thread.run_sync(_has_a_file_turned_folder, git.directory, scan):
        untracked = await walk_twice(git, repository)

    def add_new_files() -> list[str]:
        scan.ignored = untracked.ignored
        new = [path for path in untracked.new if not left_out(path, True)]
        inside = [path for path in new if path.startswith(repository.prefix)]
        # Such as the rest of a home folder that is a repository.
        if len(new) - len(inside) > _MOST_NEW_FILES_BESIDE_THE_PROJECT:
            new = inside
        scan.untracked = new
        scan.dirty |= {path.removesuffix("/"): None for path in new}
        if on_host:
            scan.stats = _stats(git.directory, scan.dirty)
            for path in scan.sparse - scan.stats.keys():
                del scan.dirty[path]
        return [path[:-1] for path in new if path.endswith("/")]

    new_repositories = await anyio.to_thread.run_sync(add_new_files)
    for path in (*scan.submodules, *new_repositories):
        if edits := await _nested_edits(git, path, on_host=on_host):
            scan.nested_edits[path] = edits
    scan.submodules += new_repositories
    recent = time.time_ns() - _CLOCK_TICK_NS
    if on_host and all(info.st_ctime_ns < recent for info in scan.stats.values()):
        scan.digest = await anyio.to_thread.run_sync(_state_digest, scan)
    return scan


def _read_status(listing: bytes, rows: list[IndexRow], left_out: LeftOut) -> Scan:
    scan = Scan(None)
    for row in split_names(listing):
        if row.startswith("# branch.oid ") and not row.endswith("(initial)"):
            scan.head = row.rpartition(" ")[2]
        elif row.startswith("u "):
            _, _, _, _, mode, _, disk_mode, _, name, _, path = row.split(" ", 10)
            if disk_mode == ABSENT:
                scan.deleted.append(path)
            else:
                # Git takes a conflicted file's line ends and mode from our side.
                scan.dirty[path] = None if mode == ABSENT else Entry(mode, name)
        elif row.startswith("1 "):
            _, states, _, _, mode, _, _, name, path = row.split(" ", 8)
            if left_out(path, False):
                continue
            in_index, on_disk = states[0], states[1]
            entry = None if mode == ABSENT else Entry(mode, name)
            if in_index != ".":
                scan.staged[path] = entry
            if on_disk == "D":
                scan.deleted.append(path)
            elif on_disk != ".":
                scan.dirty[path] = entry
    _add_unwatched(scan, rows)
    return scan


def _has_a_file_turned_folder(top: str, scan: Scan) -> bool:
    paths = {*scan.deleted, *scan.dirty}.difference(scan.submodules)
    return any(os.path.isdir(f"{top}/{path}") for path in paths)


def _add_unwatched(scan: Scan, rows: list[IndexRow]) -> None:
    """Git reports no edit to a file that is marked assume-unchanged or skip-worktree."""
    for tag, mode, name, path in rows:
        if mode == SUBMODULE:
            scan.submodules.append(path)
        if tag != "H":
            scan.dirty[path] = Entry(mode, name)
        if tag in "Ss":
            scan.sparse.add(path)


async def _nested_edits(outer: Git, path: str, *, on_host: bool) -> str | None:
    """It is scanned apart, because git would run its filters while looking into it."""
    top = f"{outer.directory}/{path}"
    if on_host and not await anyio.Path(top, ".git").exists():
        return _UNKNOWN if await anyio.to_thread.run_sync(_holds_anything, top) else None
    try:
        repository = await find_repository(Git(outer.workspace, top))
        if repository.top != top:
            return _UNKNOWN if await run_script(outer.workspace, _LIST_FOLDER, top) else None
        git = repository.git(outer.workspace)
        scan = await scan_working_tree(git, repository, _nothing_left_out, on_host=on_host)
    except WorkspaceError:
        return _UNKNOWN
    if scan.staged or scan.dirty or scan.deleted or scan.nested_edits:
        return _state_digest(scan)
    return None


def _holds_anything(folder: str) -> bool:
    try:
        return not os.path.islink(folder) and bool(os.listdir(folder))
    except OSError:
        return False


def _nothing_left_out(path: str, is_untracked: bool) -> bool:
    return False


def _stats(top: str, paths: Collection[str]) -> dict[str, os.stat_result]:
    stats = {}
    for path in paths:
        with contextlib.suppress(OSError):
            stats[path] = os.lstat(f"{top}/{path}")
    return stats


def _state_digest(scan: Scan) -> str:
    stamps = [(p, s.st_ino, s.st_size, s.st_ctime_ns, s.st_mtime_ns) for p, s in scan.stats.items()]
    return _digest(scan.head, scan.staged, scan.dirty, scan.deleted, scan.nested_edits, stamps)


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
