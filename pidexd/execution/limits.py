"""Watch what a running job uses, and say when it is over a limit."""

import contextlib
import os
from collections.abc import Callable

import anyio
import anyio.to_thread

from pidexd.execution.scratch import size_on_disk


async def watch(check: Callable[[], str | None], seconds: float) -> str:
    """Returns the first reason to stop that `check` gives."""
    while True:
        await anyio.sleep(seconds)
        began = anyio.current_time()
        if reason := await anyio.to_thread.run_sync(check, abandon_on_cancel=True):
            return reason
        # A lane with a large build folder must not cost the daemon a core.
        await anyio.sleep(min(20 * seconds, 10 * (anyio.current_time() - began)))


def check_space(paths: list[str], in_memory: str | None, limit: int) -> str | None:
    """`in_memory` leads to an overlay that keeps its writes in memory. All such share one store."""
    used = size_on_disk(paths)
    if in_memory:
        with contextlib.suppress(OSError):
            store = os.statvfs(in_memory)
            used += (store.f_blocks - store.f_bfree) * store.f_frsize
    if used > limit:
        return f"the lane filled its {limit >> 20:,} MiB of scratch space (limits.scratch_mb)"
    return None
