"""A manifest of a tree from its metadata alone, and the difference between two of them."""

import marshal
import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pidexd.fence.base import Cell
from pidexd.workspace.base import WorkspaceError, is_within
from pidexd.workspace.git_folder import git_folders

# Each folder's entries, packed. That keeps 500,000 files small, and most folders are then
# compared with one comparison of bytes.
Manifest = dict[str, bytes]

# Later versions write equal values as different bytes, depending on reference counts.
_PACKING = 2
_UNREADABLE = "\0unreadable"


class Entry(NamedTuple):
    mode: int
    size: int
    modified: int
    # No program can set this one, so a write cannot be hidden by restoring the others.
    changed: int
    inode: int


@dataclass(frozen=True)
class Difference:
    path: str
    old: Entry | None
    new: Entry | None


def watched_roots(cell: Cell) -> dict[str, str]:
    """The folders to look at, by the prefix under which their paths are reported."""
    roots = {"": cell.workspace}
    folders = git_folders(cell.workspace)
    if folders and not is_within(folders[1], cell.workspace):
        # A linked work tree's hooks, config and refs lie outside it.
        roots["../.git/"] = folders[1]
    return roots


def scan(cell: Cell) -> Iterator[tuple[str, bytes]]:
    files = 0
    pending = list(watched_roots(cell).items())
    while pending:
        prefix, folder = pending.pop()
        entries = _list(folder, cell.unwatched)
        files += len(entries)
        if files > cell.max_manifest_files:
            raise WorkspaceError(
                f"{cell.workspace} holds more than {cell.max_manifest_files:,} files "
                "(limits.manifest_files)"
            )
        # A folder is the one entry with no inode.
        pending += [(f"{prefix}{n}/", f"{folder}/{n}") for n, e in entries.items() if not e[4]]
        yield prefix, marshal.dumps(entries, _PACKING)


def _list(folder: str, unwatched: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    entries: dict[str, tuple[int, ...]] = {}
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError):
        return entries
    except PermissionError:
        return {_UNREADABLE: (0, 0, 0, 0, 1)}
    try:
        for name in os.listdir(descriptor):
            try:
                info = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            except PermissionError:
                return {_UNREADABLE: (0, 0, 0, 0, 1)}
            mode = info.st_mode
            if mode & 0o170000 != stat.S_IFDIR:
                entries[name] = mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino
            else:
                entries[name] = mode, 0, 0, 0, 0
    finally:
        os.close(descriptor)
    for path in unwatched:
        if os.path.dirname(path) == folder:
            entries.pop(os.path.basename(path), None)
    return entries


def entries_of(packed: bytes | None) -> dict[str, Entry]:
    return {name: Entry(*row) for name, row in marshal.loads(packed).items()} if packed else {}


def differences(before: Mapping[str, bytes], cell: Cell) -> list[Difference]:
    """Scan again. A folder that merely came or went is no difference; its files are."""
    found: list[Difference] = []
    unseen = set(before)
    for prefix, packed in scan(cell):
        unseen.discard(prefix)
        if packed != before.get(prefix):
            found += _compare(prefix, entries_of(before.get(prefix)), entries_of(packed))
    for prefix in unseen:
        found += _compare(prefix, entries_of(before[prefix]), {})
    return found


def _compare(prefix: str, old: dict[str, Entry], new: dict[str, Entry]) -> Iterator[Difference]:
    for name in old.keys() | new.keys():
        was, now = old.get(name), new.get(name)
        if not (was and now and stat.S_ISDIR(was.mode) and stat.S_ISDIR(now.mode)):
            was, now = (e if e and not stat.S_ISDIR(e.mode) else None for e in (was, now))
        if was != now:
            yield Difference(prefix.rstrip("/") if name == _UNREADABLE else prefix + name, was, now)


def keep(cell: Cell, value: object) -> None:
    """On disk, so that a lane cut short by a crash can still be judged after the restart."""
    draft = cell.scratch / "before.tmp"
    draft.write_bytes(marshal.dumps(value))  # type: ignore[arg-type]
    draft.rename(cell.scratch / "before")


def kept(cell: Cell) -> object:
    try:
        return marshal.loads((cell.scratch / "before").read_bytes())
    except (EOFError, ValueError, TypeError):
        raise WorkspaceError("the manifest from before the lane is damaged") from None
