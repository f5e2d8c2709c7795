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
from pidexd.source.index import LIST_INDEX, special_rows
from pidexd.source.pin.objects import ABSENT, SUBMODULE, TreeEntry, parse_differences, run_script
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
    staged: dict[str, TreeEntry | None] = field(default_factory=dict)
    # The files that must be read from disk, each with its entry in the index, if it has one.
    dirty: dict[str, TreeEntry | None] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)
    # Those of the dirty files that the index lacks. A nested repository ends in a slash.
    untracked: list[str] = field(default_factory=list)
    # Files of a sparse checkout, whose absence from the disk is no deletion.
    sparse: set[str] = field(default_factory=set)
    submodules: list[str] = field(default_factory=list)
    # Each nested repository or submodule that has edits of its own, with a digest of them.
    nested_edits: dict[str, str] = field(default_factory=dict)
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
    """Find what is staged, edited, deleted and new, with git's commands side by side."""
    status, index, untracked = await together(
        git.run(*_STATUS, "--untracked-files=no", "--branch", "--no-ahead-behind"),
        git.run(*repository.ls_files, *LIST_INDEX),
        git.run(*repository.ls_files, "--others", "--exclude-standard"),
    )
    scan = await anyio.to_thread.run_sync(_read_status, status.stdout, left_out)
    await anyio.to_thread.run_sync(_add_unwatched, scan, index.stdout)

    def add_new_files() -> list[str]:
        new = [path for path in split_names(untracked.stdout) if not left_out(path, True)]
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
        if edits := await _nested_edits(git, path, left_out, on_host=on_host):
            scan.nested_edits[path] = edits
    scan.submodules += new_repositories
    recent = time.time_ns() - _CLOCK_TICK_NS
    if on_host and all(info.st_ctime_ns < recent for info in scan.stats.values()):
        scan.digest = await anyio.to_thread.run_sync(_state_digest, scan)
    return scan


async def list_ignored(git: Git, repository: Repository) -> list[str]:
    """List the ignored paths. A folder that is ignored whole ends in a slash."""
    options = "--others", "--ignored", "--exclude-standard", "--directory"
    return split_names((await git.run(*repository.ls_files, *options)).stdout)


def _read_status(listing: bytes, left_out: LeftOut) -> Scan:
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
                scan.dirty[path] = None if mode == ABSENT else TreeEntry(mode, name)
        elif row.startswith("1 "):
            _, states, _, _, mode, _, _, name, path = row.split(" ", 8)
            if left_out(path, False):
                continue
            in_index, on_disk = states[0], states[1]
            entry = None if mode == ABSENT else TreeEntry(mode, name)
            if in_index != ".":
                scan.staged[path] = entry
            if on_disk == "D":
                scan.deleted.append(path)
            elif on_disk != ".":
                scan.dirty[path] = entry
    return scan


def _add_unwatched(scan: Scan, index_listing: bytes) -> None:
    """Note the submodules, and the files marked assume-unchanged or skip-worktree.

    Git reports no edit to those files, so they are read from disk.
    """
    for tag, mode, name, path in special_rows(index_listing):
        if tag == "M":
            continue
        if mode == SUBMODULE:
            scan.submodules.append(path)
        if tag != "H":
            scan.dirty[path] = TreeEntry(mode, name)
        if tag in "Ss":
            scan.sparse.add(path)


async def is_checked_out(
    outer: Git, path: str, commit: str, left_out: LeftOut, *, on_host: bool
) -> bool:
    """Whether the submodule's files on disk are those of this commit."""
    try:
        head = await Git(outer.workspace, f"{outer.directory}/{path}").commit("HEAD")
    except WorkspaceError:
        return False
    return head == commit and not await _nested_edits(outer, path, left_out, on_host=on_host)


async def _nested_edits(outer: Git, path: str, left_out: LeftOut, *, on_host: bool) -> str | None:
    """It is scanned apart, because git would run its filters while looking into it."""
    top = f"{outer.directory}/{path}"

    def is_a_cache(inner: str, is_untracked: bool) -> bool:
        return is_untracked and left_out(f"{path}/{inner}", is_untracked)

    if on_host and not await anyio.Path(top, ".git").exists():
        return _UNKNOWN if await anyio.to_thread.run_sync(_holds_anything, top) else None
    try:
        repository = await find_repository(Git(outer.workspace, top))
        if repository.top != top:
            return _UNKNOWN if await run_script(outer.workspace, _LIST_FOLDER, top) else None
        git = repository.git(outer.workspace)
        scan = await scan_working_tree(git, repository, is_a_cache, on_host=on_host)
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
