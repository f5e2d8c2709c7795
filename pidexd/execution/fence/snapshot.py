"""A manifest of a tree from its metadata alone, and the difference between two of them."""

import contextlib
import itertools
import marshal
import operator
import os
from collections.abc import Iterator, Mapping

from pidexd.execution.fence.base import FenceSpec
from pidexd.execution.fence.differences import Difference, Entry, compare
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.git_folder import git_folders

# Each folder's entries, packed. That keeps 500,000 files small, and most folders are then
# compared with one comparison of bytes.
Manifest = dict[str, bytes]

# Later versions write equal values as different bytes, depending on reference counts.
_PACKING = 2
_UNREADABLE = "\0unreadable"
_Row = tuple[int, int, int, int, int]
_Stamp = tuple[int, int] | None
_row = operator.attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")


def watched_roots(spec: FenceSpec) -> dict[str, str]:
    """The folders to look at, by the prefix under which their paths are reported."""
    roots = {"": spec.workspace}
    folders = git_folders(spec.workspace)
    if folders and not is_within(folders[1], spec.workspace):
        # A linked work tree's hooks, config and refs lie outside it.
        roots["../.git/"] = folders[1]
    return roots


def scan(
    spec: FenceSpec, earlier: Mapping[str, bytes] | None = None
) -> Iterator[tuple[str, bytes]]:
    files = 0
    unwatched: dict[str, set[str]] = {}
    for folder, name in map(os.path.split, spec.unwatched):
        unwatched.setdefault(folder, set()).add(name)
    pending = list(watched_roots(spec).items())
    while pending:
        prefix, folder = pending.pop()
        known = earlier.get(prefix) if earlier and prefix else None
        stamp, names, rows = _list(folder, unwatched.get(folder), known)
        inner = [n for n, row in zip(names, rows, strict=True) if row[0] & 0o170000 == 0o040000]
        pending += [(f"{prefix}{name}/", f"{folder}/{name}") for name in inner]
        files += len(names)
        if files > spec.max_manifest_files:
            raise WorkspaceError(
                f"{spec.workspace} holds more than {spec.max_manifest_files:,} files "
                "(limits.manifest_files)"
            )
        if not prefix:
            names, rows = [*names, "."], [*rows, _row(os.lstat(folder))]
        yield (
            prefix,
            marshal.dumps((stamp, "/".join(names), marshal.dumps(rows, _PACKING)), _PACKING),
        )


def _list(
    folder: str, unwatched: set[str] | None, earlier: bytes | None
) -> tuple[_Stamp, list[str], list[_Row]]:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            stamp = _stamp(os.fstat(descriptor))
            old_stamp, old_names, _ = marshal.loads(earlier) if earlier else (None, "", b"")
            if stamp and stamp == old_stamp:
                # Listing is a quarter of a scan's time.
                names = old_names.split("/") if old_names else []
            else:
                names = os.listdir(descriptor)
            if unwatched:
                names = [name for name in names if name not in unwatched]
            return stamp, *_stat_all(names, descriptor)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        return None, [], []
    except PermissionError:
        return None, [_UNREADABLE], [(0, 0, 0, 0, 0)]


def _stamp(folder: os.stat_result) -> _Stamp:
    """Changes whenever a name comes or goes. Only a local disk with fine times is trusted to."""
    trusted = os.major(folder.st_dev) and folder.st_ctime_ns % 10**9
    return (folder.st_ctime_ns, folder.st_ino) if trusted else None


def _stat_all(names: list[str], folder: int) -> tuple[list[str], list[_Row]]:
    lstat = os.lstat
    try:
        # Nearly all of a snapshot's time is spent on this line.
        return names, [_row(lstat(name, dir_fd=folder)) for name in names]
    except FileNotFoundError:
        rows = {}
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                rows[name] = _row(lstat(name, dir_fd=folder))
        return list(rows), list(rows.values())


def entries_of(packed: bytes | None) -> dict[str, Entry]:
    if not packed:
        return {}
    _, names, rows = marshal.loads(packed)
    return dict(zip(names.split("/"), itertools.starmap(Entry, marshal.loads(rows)), strict=False))


def differences(before: Mapping[str, bytes], spec: FenceSpec) -> list[Difference]:
    """Scan again, and compare."""
    found: list[Difference] = []
    unseen = set(before)
    for prefix, packed in scan(spec, before):
        unseen.discard(prefix)
        if packed != before.get(prefix):
            found += _compare(prefix, entries_of(before.get(prefix)), entries_of(packed))
    for prefix in unseen:
        found += _compare(prefix, entries_of(before[prefix]), {})
    return found


def _compare(prefix: str, old: dict[str, Entry], new: dict[str, Entry]) -> Iterator[Difference]:
    for item in compare(old, new):
        path = prefix + item.path
        if item.path == _UNREADABLE:
            path = prefix.rstrip("/") or "."
        yield Difference(path, item.old, item.new)


def keep(spec: FenceSpec, value: object) -> None:
    """On disk, so that a lane cut short by a crash can still be judged after the restart."""
    draft = spec.scratch / "before.tmp"
    draft.write_bytes(marshal.dumps(value))  # type: ignore[arg-type]
    draft.rename(spec.scratch / "before")


def kept(spec: FenceSpec) -> object:
    try:
        return marshal.loads((spec.scratch / "before").read_bytes())
    except (EOFError, ValueError, TypeError):
        raise WorkspaceError("the manifest from before the lane is damaged") from None
