"""The mounts around an overlay: those that stand in its way, and its own."""

import contextlib
import os
import re
import threading
from pathlib import Path
from typing import IO

from pidexd.core.processes import first_child

# As many as lanes can end at once.
_unmounts_under_way = threading.BoundedSemaphore(256)
# The kernel keeps no overlay's upper folder on these file systems. A container's root is the first.
_HOLD_NO_OVERLAY = ("overlay", "nfs", "cifs", "smb", "9p", "ecryptfs", "fuse")


def _file_systems() -> dict[str, str]:
    """The type of the file system at each mount point."""
    try:
        with open("/proc/self/mounts", "rb") as table:
            rows = [row.split(b" ")[1:3] for row in table]
    except OSError:
        return {}
    found = {}
    for point, kind in rows:
        path = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point)
        found[os.fsdecode(path)] = os.fsdecode(kind)
    return found


def mount_inside(folder: str) -> str | None:
    """A mount point below the folder. An overlay would show what it covers, not what it holds."""
    return next((point for point in _file_systems() if point.startswith(f"{folder}/")), None)


def can_hold_overlay(folder: Path) -> bool:
    """Whether an overlay can keep its writes in the folder, which need not exist yet."""
    kinds = _file_systems()
    points = (str(path) for path in (folder, *folder.parents) if str(path) in kinds)
    return not kinds.get(next(points, "/"), "").startswith(_HOLD_NO_OVERLAY)


class HeldMounts:
    """Keeps a lane's mount namespace alive after the lane has ended.

    Unmounting an overlay syncs the whole file system that holds its upper folder, and bubblewrap
    cannot mount one as `volatile`. Whoever lets go last waits for that, so it must not be the
    lane. By then the lane's own files are deleted, and are never written to disk.
    """

    def __init__(self) -> None:
        self._namespace: IO[bytes] | None = None

    def hold(self, wrapper: int) -> None:
        # Failing costs only time.
        with contextlib.suppress(OSError):
            if inside := first_child(wrapper):
                self._namespace = open(f"/proc/{inside}/ns/mnt", "rb", buffering=0)  # noqa: SIM115

    def unmount(self) -> None:
        if self._namespace:
            self._namespace.close()

    def unmount_in_background(self) -> None:
        """Blocks only while many others are still under way."""

        def unmount() -> None:
            try:
                self.unmount()
            finally:
                _unmounts_under_way.release()

        if self._namespace:
            _unmounts_under_way.acquire()
            threading.Thread(target=unmount, name="unmount", daemon=True).start()
