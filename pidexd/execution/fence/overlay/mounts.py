"""The mounts around an overlay: those that stand in its way, and its own."""

import contextlib
import os
import re
import threading
from typing import IO

from pidexd.core.processes import first_child

# As many as lanes can end at once.
_unmounts_under_way = threading.BoundedSemaphore(256)


def mount_inside(folder: str) -> str | None:
    """A mount point below the folder. An overlay would show what it covers, not what it holds."""
    try:
        with open("/proc/self/mountinfo", "rb") as table:
            points = [row.split(b" ")[4] for row in table]
    except OSError:
        return None
    for point in points:
        path = os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point))
        if path.startswith(f"{folder}/"):
            return path
    return None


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
