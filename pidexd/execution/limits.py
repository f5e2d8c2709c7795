"""Watch what a running job uses, and say when it is over a limit."""

import contextlib
import os
import re
import resource
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio
import anyio.to_thread

from pidexd.core.files import size_on_disk
from pidexd.records.job import IsolatedJob

_MEMORY = re.compile(rb"\n(?:RssAnon|RssShmem|VmSwap):\s*(\d+)")


async def watch(check: Callable[[], str | None], seconds: float) -> str:
    """Returns the first reason to stop that `check` gives."""
    while True:
        await anyio.sleep(seconds)
        began = anyio.current_time()
        if reason := await anyio.to_thread.run_sync(check, abandon_on_cancel=True):
            return reason
        # A lane with a large build folder must not cost the daemon a core.
        await anyio.sleep(min(20 * seconds, 10 * (anyio.current_time() - began)))


async def first_of(*watchers: Callable[[], Awaitable[str]]) -> str:
    reasons = []

    async def run(watcher: Callable[[], Awaitable[str]]) -> None:
        reasons.append(await watcher())
        group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        for watcher in watchers:
            group.start_soon(run, watcher)
    return reasons[0]


def restrict(pid: int, job: IsolatedJob) -> None:
    """Have the kernel hold the process and its children back between two checks.

    Memory is only watched, because Node, Go and Java reserve far more of it than they use.
    """
    ceilings = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: 2 * job.scratch_mb << 20}
    # Earlier kernels count all of the user's processes. This counts threads, and exempts root.
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 14):
        ceilings[resource.RLIMIT_NPROC] = max(1024, 4 * job.processes)
    for kind, ceiling in ceilings.items():
        # The user's own limit may be lower still, and cannot be raised.
        with contextlib.suppress(PermissionError):
            resource.prlimit(pid, kind, (ceiling, ceiling))
    with contextlib.suppress(OSError):
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


def check_processes(first_process: int, job: IsolatedJob) -> str | None:
    """The job's own /proc lists its processes and no others."""
    folder = f"/proc/{first_process}/root/proc"
    try:
        pids = [name for name in os.listdir(folder) if name.isdigit()]
    except OSError:
        return None
    if len(pids) > job.processes:
        return f"ran more than {job.processes:,} processes"
    used_kb = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            used_kb += sum(map(int, _MEMORY.findall(Path(folder, pid, "status").read_bytes())))
    if used_kb > job.memory_mb << 10:
        return f"used more than {job.memory_mb:,} MiB of memory"
    return None


def check_space(paths: list[str], in_memory: list[str], limit: int) -> str | None:
    """`in_memory` leads to folders that are kept in memory, which may all share one store."""
    sizes = [0]
    for path in in_memory:
        with contextlib.suppress(OSError):
            store = os.statvfs(path)
            sizes.append((store.f_blocks - store.f_bfree) * store.f_frsize)
    used = size_on_disk(*paths) + max(sizes)
    if used > limit:
        return f"the lane filled its {limit >> 20:,} MiB of scratch space (limits.scratch_mb)"
    return None
