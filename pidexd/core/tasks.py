"""Two ways to await: past a cancellation, and past another process's lock."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from pidexd.core.files import LockedError

T = TypeVar("T")

_RETRY_SECONDS = 0.01


async def shielded(work: Awaitable[T]) -> T:
    """Finish the work even if the caller is cancelled meanwhile."""
    with anyio.CancelScope(shield=True):
        result = await work
    return result  # noqa: RET504


async def retry_while_locked(attempt: Callable[[], Awaitable[T]], timeout: float) -> T:
    """Repeat `attempt` while it raises LockedError. The wait ties up no thread."""
    deadline = anyio.current_time() + timeout
    while True:
        try:
            return await attempt()
        except LockedError:
            if anyio.current_time() >= deadline:
                raise
        await anyio.sleep(_RETRY_SECONDS)
