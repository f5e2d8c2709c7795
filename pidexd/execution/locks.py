"""One at a time per workspace or container, across tasks and across pidexd processes."""

import contextlib
import fcntl
import os
import weakref
from collections.abc import AsyncIterator

import anyio

_POLL_SECONDS = 0.05


class WorkspaceLocks:
    def __init__(self) -> None:
        self._locks: weakref.WeakValueDictionary[str, _Queue] = weakref.WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def hold(self, path: str) -> AsyncIterator[None]:
        """`path` is an existing file or folder that stands for the place. It is not changed."""
        queue = self._locks.setdefault(path, _Queue())
        async with queue.lock:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                while not _try_lock(descriptor):
                    await anyio.sleep(_POLL_SECONDS)
                yield
            finally:
                os.close(descriptor)


class _Queue:
    def __init__(self) -> None:
        self.lock = anyio.Lock(fast_acquire=True)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        # Some network file systems cannot lock a folder. This process still takes turns.
        return True
    return True
