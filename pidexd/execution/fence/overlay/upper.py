"""Read an overlay's upper folder as a list of changes to the workspace below it."""

import difflib
import os
import stat
from collections.abc import Iterator, Sequence

from pidexd.core.redact import redact
from pidexd.core.text import display_path, printable, shorten
from pidexd.execution.fence.base import FenceSpec
from pidexd.execution.fence.policy import Change, is_cache
from pidexd.source.base import WorkspaceError
from pidexd.source.files import read_inside
from pidexd.source.patches import as_text

_CHANGES_KEPT_UNSORTED = 5000
_PREVIEWED_FILES = 5
_PREVIEWED_BYTES = 64 * 1024
_PREVIEW_LENGTH = 8000


def read_changes(spec: FenceSpec) -> list[Change]:
    changes: list[Change] = []
    rules = spec.rules
    for seen, change in enumerate(_Layers(spec).changes(), 1):
        # A new file in a cache matters only if git tracks it although the user had deleted it.
        # That is not worth the memory that a large build would take.
        is_bulk = seen > _CHANGES_KEPT_UNSORTED and change.kind == "created" and not rules.targets
        if not (is_bulk and is_cache(change.path, rules.cache_paths)):
            changes.append(change)
        if seen > spec.max_manifest_files:
            raise WorkspaceError(
                f"the lane changed more than {spec.max_manifest_files:,} files "
                "(limits.manifest_files)"
            )
    return changes


def _lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


class _Layers:
    """The lower layer is the live workspace, where others may have been at work all along."""

    def __init__(self, spec: FenceSpec) -> None:
        self._upper = spec.written_root
        self._lower = spec.workspace
        self._rules = spec.rules
        self._began = os.stat(spec.scratch).st_mtime_ns

    def changes(self) -> Iterator[Change]:
        yield from self._compare_folder(".", os.lstat(self._lower), os.lstat(self._upper))
        # Each is a folder, whether a folder lies below it, and whether it hides that one's content.
        pending = [("", True, False)]
        while pending:
            folder, has_lower, opaque = pending.pop()
            path = f"{self._upper}/{folder}"
            mode = os.lstat(path).st_mode
            if mode & 0o500 != 0o500:
                os.chmod(path, mode | 0o500)
            names = os.listdir(path)
            opaque = has_lower and (opaque or _is_opaque(path))
            if opaque:
                hidden = set(_names_in(f"{self._lower}/{folder}")) - set(names)
                yield from self._swept_away([folder + name for name in hidden])
            for relative in (folder + name for name in names):
                if relative == self._rules.artifact:
                    continue
                new = os.lstat(f"{self._upper}/{relative}")
                old = _lstat(f"{self._lower}/{relative}") if has_lower else None
                if old or not (has_lower and self._was_deleted_by_another(relative, new)):
                    yield from self._compare(relative, old, new)
                if stat.S_ISDIR(new.st_mode):
                    pending.append((f"{relative}/", _is_folder(old), opaque))

    def _is_made_by_the_fence(self, path: str) -> bool:
        return path == "." or self._rules.artifact.startswith(f"{path}/")

    def _is_contested(self, old: os.stat_result) -> bool:
        return old.st_ctime_ns > self._began

    def _was_never_written(self, new: os.stat_result) -> bool:
        """A copy keeps its time. So does a moved file, which a changing task's patch needs."""
        return new.st_mtime_ns <= self._began and not self._rules.targets

    def _was_deleted_by_another(self, path: str, new: os.stat_result) -> bool:
        """The lane only opened it, which made a copy, and the real one has gone since."""
        if not (stat.S_ISREG(new.st_mode) and new.st_nlink == 1 and self._was_never_written(new)):
            return False
        folder = _lstat(os.path.dirname(f"{self._lower}/{path}"))
        is_a_copy = _marks(f"{self._upper}/{path}", "origin")
        return bool(is_a_copy and folder and self._is_contested(folder))

    def _compare(
        self, path: str, old: os.stat_result | None, new: os.stat_result
    ) -> Iterator[Change]:
        is_whiteout = stat.S_ISCHR(new.st_mode) and new.st_rdev == 0
        if old and _is_folder(old) and _is_folder(new):
            yield from self._compare_folder(path, old, new)
        elif old and not (is_whiteout or _is_folder(old) or _is_folder(new)):
            yield from self._compare_file(path, old, new)
        else:
            if _is_folder(old):
                yield from self._swept_away([path])
            elif old and not (_is_folder(new) and self._is_made_by_the_fence(path)):
                yield Change(path, "deleted", _stamp(old), self._is_contested(old))
            if not is_whiteout and not _is_folder(new):
                yield Change(path, "created", _stamp(new))

    def _compare_folder(
        self, path: str, old: os.stat_result, new: os.stat_result
    ) -> Iterator[Change]:
        mode = old.st_mode | (stat.S_IRWXU if self._is_made_by_the_fence(path) else 0)
        if (mode ^ new.st_mode) & 0o777 and not self._is_contested(old):
            yield Change(path, "mode-changed")

    def _compare_file(
        self, path: str, old: os.stat_result, new: os.stat_result
    ) -> Iterator[Change]:
        contested = self._is_contested(old)
        if contested and self._was_never_written(new):
            return
        if not self._same_content(path, old, new):
            yield Change(path, "modified", contested=contested)
        elif old.st_mode != new.st_mode and not contested:
            yield Change(path, "mode-changed")

    def _swept_away(self, pending: list[str]) -> Iterator[Change]:
        """A deleted folder counts as its files, less those that the lane may never have seen."""
        while pending:
            path = pending.pop()
            old = _lstat(f"{self._lower}/{path}")
            if _is_folder(old):
                pending += [f"{path}/{name}" for name in _names_in(f"{self._lower}/{path}")]
            elif old and not self._is_contested(old):
                yield Change(path, "deleted", _stamp(old))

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
        except (PermissionError, FileNotFoundError):
            return False
        return True


def _is_folder(info: os.stat_result | None) -> bool:
    return info is not None and stat.S_ISDIR(info.st_mode)


def _stamp(info: os.stat_result) -> tuple[int, int]:
    return info.st_size, info.st_mtime_ns


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _marks(path: str, name: str) -> list[bytes]:
    """The values of one of the overlay's own attributes."""
    try:
        present = {f"user.overlay.{name}", f"trusted.overlay.{name}"} & set(os.listxattr(path))
        return [os.getxattr(path, mark) for mark in present]
    except OSError:
        return []


def _is_opaque(folder: str) -> bool:
    return b"y" in _marks(folder, "opaque")


def _text(root: str, path: str) -> str:
    """Nothing for a link: a tracked one may lead to an ignored file, such as .env."""
    if os.path.realpath(f"{root}/{path}") != f"{root}/{path}":
        return ""
    return as_text(read_inside(root, path, _PREVIEWED_BYTES) or b"") or ""


def preview(spec: FenceSpec, changes: Sequence[Change]) -> str | None:
    """A short diff of what the lane tried to do."""
    lines: list[str] = []
    for change in changes[:_PREVIEWED_FILES]:
        old, new = _text(spec.workspace, change.path), _text(spec.written_root, change.path)
        name = display_path(change.path)
        lines += difflib.unified_diff(
            old.splitlines(), new.splitlines(), f"a/{name}", f"b/{name}", lineterm="", n=2
        )
    return shorten(printable(redact("\n".join(lines))), _PREVIEW_LENGTH) or None
