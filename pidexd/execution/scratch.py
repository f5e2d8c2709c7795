"""Where lanes get their private folders."""

import hashlib
import os
import tempfile
from pathlib import Path

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.execution.fence.overlay.mounts import can_hold_overlay
from pidexd.source.base import WorkspaceError, is_within
from pidexd.source.work_tree import work_tree


def scratch_folders(places: Places, settings: Settings, workspace: str | None = None) -> list[Path]:
    """The folders that may serve, in order of preference.

    The second serves a workspace that contains the first. The third lies beside the workspace's
    repository, which in a container is often the only place that is not on an overlay itself.
    """
    name = f"pidexd-{os.getuid()}-{hashlib.sha256(os.fsencode(places.state)).hexdigest()[:8]}"
    chosen = Path(settings.scratch_dir).expanduser() / name if settings.scratch_dir else None
    folders = [chosen or Path(places.private, "scratch"), Path(tempfile.gettempdir(), name)]
    if workspace:
        beside = Path(work_tree(workspace) or workspace).parent
        if os.access(beside, os.W_OK):
            folders.append(beside / name)
    # In a shared folder anyone can plant a link of that name, so it is not followed.
    return [f.parent.resolve() / name if f.name == name else f.resolve() for f in folders]


def scratch_for(workspace: str | None, places: Places, settings: Settings) -> Path:
    """Make the first folder that lies outside the workspace and can hold an overlay, if any can."""
    folders = scratch_folders(places, settings, workspace)
    outside = [f for f in folders if not (workspace and is_within(str(f), workspace))]
    if not outside:
        raise WorkspaceError(f"every scratch folder lies inside {workspace}; set scratch_dir")
    folder = outside[0]
    if not settings.scratch_dir:
        folder = next(filter(can_hold_overlay, outside), folder)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.is_symlink() or folder.lstat().st_uid != os.getuid():
            raise WorkspaceError(f"the scratch folder {folder} is a link, or another user's")
    except OSError as error:
        raise WorkspaceError(f"cannot make the scratch folder {folder}: {error.strerror}") from None
    return folder
