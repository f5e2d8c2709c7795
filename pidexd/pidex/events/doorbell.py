"""Hear of a write the moment that it happens.

watchfiles looks for its notifications on a timer, so a delay of 4 ms costs an idle daemon more
than 1% of a core. Waiting on an inotify descriptor costs nothing. This is only a short cut:
whatever it misses, watchfiles or a scan finds.
"""

import ctypes
import os
import struct

import anyio

_MODIFY, _MOVED_TO, _CREATE, _IGNORED = 0x2, 0x80, 0x100, 0x8000
_EVENT = struct.Struct("iIII")
_READ_BYTES = 64 * 1024


class Doorbell:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        # -1 when the user's inotify instances are used up.
        self._descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._folders: dict[int, str] = {}

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def fit(self, folder: str) -> None:
        """Ring for what is written directly in this folder."""
        mask = _MODIFY | _MOVED_TO | _CREATE
        watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), mask)
        if watch >= 0:
            self._folders[watch] = folder

    async def rung(self) -> set[str]:
        """Waits, and gives the paths that were written."""
        if self._descriptor < 0:
            await anyio.sleep_forever()
        await anyio.wait_readable(self._descriptor)
        try:
            data = os.read(self._descriptor, _READ_BYTES)
        except BlockingIOError:
            return set()
        paths, end = set(), 0
        while end < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, end)
            end += _EVENT.size + length
            if mask & _IGNORED:
                self._folders.pop(watch, None)
            elif folder := self._folders.get(watch):
                name = data[end - length : end].rstrip(b"\0")
                paths.add(f"{folder}/{os.fsdecode(name)}")
        return paths
