"""Read an overlay's upper folder as a list of changes to the workspace below it."""

import difflib
import os
import stat
from collections.abc import Iterator, Sequence

from pidexd.core.redact import redact
from pidexd.core.text import display_path, printable, shorten
from pidexd.fence.base import Cell
from pidexd.fence.policy import Change
from pidexd.workspace.base import WorkspaceError
from pidexd.workspace.files import read_inside
from pidexd.workspace.patches import as_text

_OPAQUE_MARKS = ("user.overlay.opaque", "trusted.overlay.opaque")
_PREVIEWED_FILES = 5
_PREVIEWED_BYTES = 64 * 1024
_PREVIEW_LENGTH = 8000


def read_changes(upper: str, cell: Cell) -> list[Change]:
    changes: list[Change] = []
    for change in _Layers(upper, cell).changes():
        changes.append(change)
        if len(changes) > cell.max_manifest_files:
            raise WorkspaceError(
                f"the lane changed more than {cell.max_manifest_files:,} files "
                "(limits.manifest_files)"
            )
    return changes


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


class _Layers:
    def __init__(self, upper: str, cell: Cell) -> None:
        self._upper = upper
        self._lower = cell.workspace
        self._artifact = cell.rules.artifact
        self._began = os.stat(cell.scratch).st_mtime_ns

    def changes(self) -> Iterator[Change]:
        # Each is a folder, whether a folder lies below it, and whether it hides that one's content.
        pending = [("", True, False)]
        while pending:
            folder, has_lower, opaque = pending.pop()
            path = f"{self._upper}/{folder}"
            mode = os.lstat(path).st_mode
            if mode & 0o500 != 0o500:
                os.chmod(path, mode | 0o500)
            names = os.listdir(path)
            opaque = opaque or _is_opaque(path)
            if has_lower and opaque:
                for name in set(os.listdir(f"{self._lower}/{folder}")) - set(names):
                    yield from self._deleted(folder + name)
            for relative in (folder + name for name in names):
                new = os.lstat(f"{self._upper}/{relative}")
                old = _lstat(f"{self._lower}/{relative}") if has_lower else None
                yield from self._compare(relative, old, new)
                if stat.S_ISDIR(new.st_mode) and relative != self._artifact:
                    pending.append((f"{relative}/", _is_folder(old), opaque))

    def _compare(
        self, path: str, old: os.stat_result | None, new: os.stat_result
    ) -> Iterator[Change]:
        if stat.S_ISCHR(new.st_mode) and new.st_rdev == 0:
            yield from self._deleted(path)
        elif stat.S_ISDIR(new.st_mode):
            if old and not _is_folder(old):
                yield Change(path, "deleted", old.st_size)
            elif old and old.st_mode != new.st_mode and not self._artifact.startswith(f"{path}/"):
                yield Change(path, "mode-changed")
        elif old is None or _is_folder(old):
            yield from self._deleted(path) if old else ()
            yield Change(path, "created", new.st_size)
        elif new.st_mtime_ns < self._began <= old.st_ctime_ns:
            # The lane opened it but never wrote, and someone else has since edited the real one.
            return
        elif not self._same_content(path, old, new):
            yield Change(path, "modified")
        elif old.st_mode != new.st_mode:
            yield Change(path, "mode-changed")

    def _deleted(self, path: str) -> Iterator[Change]:
        """A deleted folder counts as its files, so that each is judged by what it is."""
        pending = [path]
        while pending:
            path = pending.pop()
            old = _lstat(f"{self._lower}/{path}")
            if _is_folder(old):
                pending += [f"{path}/{name}" for name in os.listdir(f"{self._lower}/{path}")]
            elif old:
                yield Change(path, "deleted", old.st_size)

    def _same_content(self, path: str, old: os.stat_result, new: os.stat_result) -> bool:
        lower, upper = f"{self._lower}/{path}", f"{self._upper}/{path}"
        if stat.S_IFMT(old.st_mode) != stat.S_IFMT(new.st_mode) or old.st_size != new.st_size:
            return False
        if stat.S_ISLNK(new.st_mode):
            return os.readlink(lower) == os.readlink(upper)
        if not stat.S_ISREG(new.st_mode):
            return True
        try:
            with open(lower, "rb") as before, open(upper, "rb") as after:
                while chunk := before.read(1 << 18):
                    if chunk != after.read(1 << 18):
                        return False
        except PermissionError:
            return False
        return True


def _is_folder(info: os.stat_result | None) -> bool:
    return info is not None and stat.S_ISDIR(info.st_mode)


def _is_opaque(folder: str) -> bool:
    try:
        marks = set(os.listxattr(folder)).intersection(_OPAQUE_MARKS)
    except OSError:
        return False
    return any(os.getxattr(folder, mark) == b"y" for mark in marks)


def preview(upper: str, lower: str, changes: Sequence[Change]) -> str | None:
    """A short diff of what the lane tried to do."""
    lines: list[str] = []
    for change in changes[:_PREVIEWED_FILES]:
        old, new = (
            as_text(read_inside(root, change.path, _PREVIEWED_BYTES) or b"") or ""
            for root in (lower, upper)
        )
        name = display_path(change.path)
        lines += difflib.unified_diff(
            old.splitlines(), new.splitlines(), f"a/{name}", f"b/{name}", lineterm="", n=2
        )
    return shorten(printable(redact("\n".join(lines))), _PREVIEW_LENGTH) or None
