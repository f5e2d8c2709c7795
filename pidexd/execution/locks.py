"""One holder at a time for a workspace or container, across tasks and pidexd processes."""

import contextlib
import fcntl
import os
import weakref
from collections.abc import AsyncIterator

import anyio
from anyio.to_thread import run_sync

_POLL_SECONDS = 0.05


class WorkspaceLocks:
    def __init__(self) -> None:
        self._locks: weakref.WeakValueDictionary[str, anyio.Lock] = weakref.WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def hold(self, path: str) -> AsyncIterator[None]:
        """`path` is an existing file or folder that stands for the place. It is not changed."""
        async with self._locks.setdefault(path, anyio.Lock(fast_acquire=True)):
            descriptor = await run_sync(os.open, path, os.O_RDONLY)
            try:
                while not await run_sync(_try_lock, descriptor):
                    await anyio.sleep(_POLL_SECONDS)
                yield
            finally:
                os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Some network file systems cannot lock a folder. This process's own lock still holds.
        return not isinstance(error, BlockingIOError)
    return True
