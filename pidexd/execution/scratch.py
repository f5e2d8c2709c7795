"""Where lanes get their private folders, and the limit on what they keep there."""

import contextlib
import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.source.base import WorkspaceError, is_within


def scratch_folders(places: Places, settings: Settings) -> list[Path]:
    """In order of preference. The second serves a workspace that contains the first."""
    name = f"pidexd-{os.getuid()}-{hashlib.sha256(os.fsencode(places.state)).hexdigest()[:8]}"
    chosen = Path(settings.scratch_dir).expanduser() / name if settings.scratch_dir else None
    folders = [chosen or Path(places.private, "scratch"), Path(tempfile.gettempdir(), name)]
    # In a shared folder anyone can plant a link of that name, so it is not followed.
    return [f.parent.resolve() / name if f.name == name else f.resolve() for f in folders]


def scratch_for(workspace: str | None, places: Places, settings: Settings) -> Path:
    folders = scratch_folders(places, settings)
    outside = (f for f in folders if not (workspace and is_within(str(f), workspace)))
    folder = next(outside, None)
    if folder is None:
        raise WorkspaceError(f"every scratch folder lies inside {workspace}; set scratch_dir")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.is_symlink() or folder.lstat().st_uid != os.getuid():
            raise WorkspaceError(f"the scratch folder {folder} is a link, or another user's")
    except OSError as error:
        raise WorkspaceError(f"cannot make the scratch folder {folder}: {error.strerror}") from None
    return folder


def size_on_disk(paths: list[str]) -> int:
    return sum(_sizes(paths))


def _sizes(paths: list[str]) -> Iterator[int]:
    folders: list[str] = []

    def size(path: str) -> int:
        try:
            info = os.lstat(path)
        except OSError:
            return 0
        if stat.S_ISDIR(info.st_mode):
            folders.append(path)
        # Empty files take room too, as inodes.
        return max(info.st_blocks * 512, 1024)

    yield from map(size, paths)
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            yield from (size(entry.path) for entry in entries)
