"""Where lanes get their private folders, and the limit on what they keep there."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import anyio
import anyio.to_thread

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.workspace.base import WorkspaceError, is_within

_CHECK_SECONDS = 0.5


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


async def watch_size(paths: list[str], limit: int) -> str:
    """Returns once the paths together hold more than `limit` bytes."""
    while True:
        await anyio.sleep(_CHECK_SECONDS)
        began = anyio.current_time()
        if await anyio.to_thread.run_sync(_disk_use, paths, abandon_on_cancel=True) > limit:
            return f"the lane filled its {limit >> 20:,} MiB of scratch space (limits.scratch_mb)"
        # A lane with a large build folder must not cost the daemon a core.
        await anyio.sleep(min(10, 10 * (anyio.current_time() - began)))


def _disk_use(paths: list[str]) -> int:
    total, pending = 0, list(paths)
    while pending:
        path = pending.pop()
        with contextlib.suppress(OSError):
            info = os.lstat(path)
            # Empty files take room too, as inodes.
            total += max(info.st_blocks * 512, 1024)
            if info.st_mode & 0o170000 == 0o040000:
                pending += [f"{path}/{name}" for name in os.listdir(path)]
    return total
