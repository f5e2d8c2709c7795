"""Read an overlay's upper folder as a list of changes to the workspace below it."""

import difflib
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from pidexd.core.redact import redact_code
from pidexd.core.text import display_path, printable, shorten
from pidexd.execution.fence.base import FenceSpec
from pidexd.execution.fence.overlay.layout import writable_mounts
from pidexd.execution.fence.overlay.view import Layers, is_whiteout
from pidexd.execution.fence.policy import Change, is_cache
from pidexd.records.job import Mount
from pidexd.source import files
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.patches import as_text

_CHANGES_KEPT_UNSORTED = 5000
_PREVIEWED_FILES = 5
_PREVIEWED_BYTES = 64 * 1024
_PREVIEW_LENGTH = 8000


def make_uppers(spec: FenceSpec) -> None:
    """With the folders on the way to the artifact and to each mount point already in them.

    An ordinary user cannot copy up a folder that someone else owns.
    """
    view = Layers(spec.workspace, spec.mounts)
    uppers = {}
    for mount, upper, work in writable_mounts(spec):
        os.makedirs(work)
        uppers[mount.path] = upper
    for folder in sorted(_made_by_the_fence(spec), key=lambda path: (path != ".", path)):
        path = os.path.normpath(f"{spec.workspace}/{folder}")
        old = view.stat(path)
        for mount_path, upper in uppers.items():
            if is_within(path, mount_path):
                made = upper + path[len(mount_path) :]
                os.mkdir(made)
                if old and _is_folder(old):
                    os.chmod(made, old.st_mode & 0o777 | stat.S_IRWXU)


def _made_by_the_fence(spec: FenceSpec) -> set[str]:
    ends = [os.path.relpath(mount.path, spec.workspace) for mount, _, _ in writable_mounts(spec)]
    paths = map(PurePosixPath, [os.path.dirname(spec.rules.artifact), *ends])
    return {str(folder) for path in paths for folder in (path, *path.parents)}


def join_uppers(spec: FenceSpec) -> None:
    """Move each inner mount's upper folder to its place in the workspace's, to make one tree."""
    for mount, upper, _ in writable_mounts(spec):
        if mount.path != spec.workspace:
            parent, name = os.path.split(os.path.relpath(mount.path, spec.workspace))
            with files.open_folder(spec.written_root, parent) as folder:
                # The mount covered what is there, so only the fence has put anything in it.
                shutil.rmtree(name, dir_fd=folder)
                os.rename(upper, name, dst_dir_fd=folder)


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


class _Layers:
    """A lower layer may be live, so that others may have been at work in it all along."""

    def __init__(self, spec: FenceSpec) -> None:
        self._upper = spec.written_root
        self._lower = Layers(spec.workspace, spec.mounts)
        self._made = _made_by_the_fence(spec)
        self._rules = spec.rules
        self._began = os.stat(spec.scratch).st_mtime_ns

    def changes(self) -> Iterator[Change]:
        yield from self._compare(".", self._lower.stat("."), os.lstat(self._upper))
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
                hidden = set(self._lower.names(folder)) - set(names)
                yield from self._swept_away([folder + name for name in hidden])
            for relative in (folder + name for name in names):
                if relative == self._rules.artifact:
                    continue
                new = os.lstat(f"{self._upper}/{relative}")
                old = self._lower.stat(relative) if has_lower else None
                if old or not (has_lower and self._was_deleted_by_another(relative, new)):
                    yield from self._compare(relative, old, new)
                if stat.S_ISDIR(new.st_mode):
                    is_merged = _is_folder(old) or relative in self._made
                    pending.append((f"{relative}/", is_merged, opaque))

    def _is_contested(self, old: os.stat_result) -> bool:
        return old.st_ctime_ns > self._began

    def _was_never_written(self, new: os.stat_result) -> bool:
        """A copy keeps its time. So does a moved file, which a changing task's patch needs."""
        return new.st_mtime_ns <= self._began and not self._rules.targets

    def _was_deleted_by_another(self, path: str, new: os.stat_result) -> bool:
        """The lane only opened it, which made a copy, and the real one has gone since."""
        if not (stat.S_ISREG(new.st_mode) and new.st_nlink == 1 and self._was_never_written(new)):
            return False
        folder = self._lower.stat(os.path.dirname(path))
        is_a_copy = _marks(f"{self._upper}/{path}", "origin")
        return bool(is_a_copy and folder and self._is_contested(folder))

    def _compare(
        self, path: str, old: os.stat_result | None, new: os.stat_result
    ) -> Iterator[Change]:
        if old and _is_folder(old) and _is_folder(new):
            yield from self._compare_folder(path, old, new)
        elif old and not (is_whiteout(new) or _is_folder(old) or _is_folder(new)):
            yield from self._compare_file(path, old, new)
        else:
            if _is_folder(old):
                yield from self._swept_away([path])
            elif old and not (_is_folder(new) and path in self._made):
                yield Change(path, "deleted", _stamp(old), self._is_contested(old))
            if not is_whiteout(new) and not _is_folder(new):
                yield Change(path, "created", _stamp(new))

    def _compare_folder(
        self, path: str, old: os.stat_result, new: os.stat_result
    ) -> Iterator[Change]:
        mode = old.st_mode | (stat.S_IRWXU if path in self._made else 0)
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
            old = self._lower.stat(path)
            if _is_folder(old):
                pending += [f"{path}/{name}" for name in self._lower.names(path)]
            elif old and not self._is_contested(old):
                yield Change(path, "deleted", _stamp(old))

    def _same_content(self, path: str, old: os.stat_result, new: os.stat_result) -> bool:
        lower, upper = self._lower.find(path) or "", f"{self._upper}/{path}"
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


def _marks(path: str, name: str) -> list[bytes]:
    """The values of one of the overlay's own attributes."""
    try:
        present = {f"user.overlay.{name}", f"trusted.overlay.{name}"} & set(os.listxattr(path))
        return [os.getxattr(path, mark) for mark in present]
    except OSError:
        return []


def _is_opaque(folder: str) -> bool:
    return b"y" in _marks(folder, "opaque")


def _text(path: str | None) -> str:
    """Nothing for a link, because a tracked one may lead to an ignored file, such as .env."""
    try:
        return as_text(files.read_regular(path or "", _PREVIEWED_BYTES)) or ""
    except (OSError, files.NotRegularError):
        return ""


def preview(spec: FenceSpec, changes: Sequence[Change]) -> str | None:
    """A short diff of what the lane tried to do."""
    lines: list[str] = []
    before = Layers(spec.workspace, spec.mounts)
    after = Layers(spec.workspace, [Mount(path=spec.workspace, layers=[spec.written_root])])
    for change in changes[:_PREVIEWED_FILES]:
        old, new = _text(before.find(change.path)), _text(after.find(change.path))
        name = display_path(change.path)
        lines += difflib.unified_diff(
            old.splitlines(), new.splitlines(), f"a/{name}", f"b/{name}", lineterm="", n=2
        )
    return shorten(printable(redact_code("\n".join(lines))), _PREVIEW_LENGTH) or None
