"""The files that a lane finds when it starts, read from the layers that they are mounted from."""

import contextlib
import os
import stat
from collections.abc import Sequence
from pathlib import PurePosixPath

from pidexd.records.job import Mount
from pidexd.source.base import WorkspaceError, is_within


def usable_mounts(workspace: str, mounts: Sequence[Mount]) -> tuple[Mount, ...]:
    """Outermost first, less the layers that have gone. Without a frozen one, the live workspace."""
    layers = {workspace: [workspace]}
    for mount in mounts:
        present = [layer for layer in mount.layers if os.path.exists(layer)]
        if mount.path == workspace and len(present) < len(mount.layers):
            raise WorkspaceError(f"the pinned files of {workspace} are gone")
        if present:
            layers[mount.path] = present
    return tuple(Mount(path=path, layers=layers[path]) for path in sorted(layers))


def is_file_mount(mount: Mount) -> bool:
    return not os.path.isdir(mount.layers[-1])


def is_whiteout(info: os.stat_result) -> bool:
    """An overlay records a deletion as this device."""
    return stat.S_ISCHR(info.st_mode) and info.st_rdev == 0


def lstat(path: str | None) -> os.stat_result | None:
    try:
        return os.lstat(path) if path else None
    except (FileNotFoundError, NotADirectoryError):
        return None


class Layers:
    """Paths are relative to the workspace, or absolute. No link is followed."""

    def __init__(self, workspace: str, mounts: Sequence[Mount]) -> None:
        self._workspace = workspace
        # For each path, the real paths that show there, the topmost first.
        self._sources = {mount.path: mount.layers[::-1] for mount in mounts}
        self._mounts = list(self._sources)

    def covers(self, path: str) -> bool:
        return any(is_within(path, mount) for mount in self._mounts)

    def find(self, path: str) -> str | None:
        """The real path of what the lane sees there."""
        return next(iter(self._resolve(path)), None)

    def stat(self, path: str) -> os.stat_result | None:
        return lstat(self.find(path))

    def has_room_for(self, path: str) -> bool:
        """Whether nothing is at the absolute path, and no link above it would lead elsewhere."""
        above = filter(None, map(self.stat, map(str, PurePosixPath(path).parents)))
        return not self.find(path) and all(stat.S_ISDIR(info.st_mode) for info in above)

    def names(self, folder: str) -> list[str]:
        names: set[str] = set()
        for source in self._resolve(folder):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                names.update(os.listdir(source))
        return [name for name in names if self.find(os.path.join(folder, name))]

    def _resolve(self, path: str) -> list[str]:
        path = os.path.normpath(os.path.join(self._workspace, path))
        # A loop rather than recursion, because a lane can nest folders without limit.
        below: list[str] = []
        while path not in self._sources:
            if path == "/":
                return []
            path, name = os.path.split(path)
            below.append(name)
        sources = self._sources[path]
        while below:
            name = below.pop()
            path = f"{path}/{name}"
            sources, is_folder = _merge(sources, name)
            if is_folder:
                self._sources[path] = sources
            elif below:
                return []
        return sources


def _merge(folders: list[str], name: str) -> tuple[list[str], bool]:
    """Folders of one name show together. Anything else hides the layers below it."""
    found: list[str] = []
    for path in (f"{folder}/{name}" for folder in folders):
        info = lstat(path)
        if info is None:
            continue
        if stat.S_ISDIR(info.st_mode):
            found.append(path)
        elif found or is_whiteout(info):
            break
        else:
            return [path], False
    return found, bool(found)
