"""Run a short helper program, such as git, with bounded time and output."""

import asyncio
import contextlib
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any

import anyio
from anyio.abc import Process

from pidexd.core.capture import Tail
from pidexd.core.text import decode
from pidexd.source.base import Completed, WorkspaceError

HELPER_TIMEOUT_SECONDS = 120


async def run_helper(
    argv: Sequence[str],
    *,
    cwd: str | None,
    environment: Mapping[str, str],
    stdin: bytes = b"",
    limit: int,
    timeout: float = HELPER_TIMEOUT_SECONDS,
) -> Completed:
    try:
        process = await anyio.open_process(argv, cwd=cwd, env=environment, start_new_session=True)
    except OSError as error:
        raise WorkspaceError(f"cannot run {argv[0]}: {error.strerror}: {error.filename}") from None
    stdout, stderr = bytearray(), Tail(4096)
    async with process:
        with anyio.move_on_after(timeout) as deadline:
            async with anyio.create_task_group() as group:
                group.start_soon(send_input, process, stdin)
                group.start_soon(_keep_output, process, stdout, limit)
                assert process.stderr
                async for chunk in process.stderr:
                    stderr.add(chunk)
            await process.wait()
        if deadline.cancelled_caught:
            _kill(process)
            raise WorkspaceError(f"{argv[0]} did not finish within {timeout:g} s")
    truncated = len(stdout) > limit
    exit_code = 0 if truncated else process.returncode or 0
    return Completed(exit_code, bytes(stdout[:limit]), decode(stderr.value()).strip(), truncated)


async def together(*calls: Awaitable[Any]) -> list[Any]:
    """Their results in order. All of them end before the first error is raised, ungrouped."""
    results = await asyncio.gather(*calls, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results


async def send_input(process: Process, data: bytes, *, close: bool = True) -> None:
    """A program need not read its input."""
    assert process.stdin
    with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
        if data:
            await process.stdin.send(data)
        if close:
            await process.stdin.aclose()


async def _keep_output(process: Process, kept: bytearray, limit: int) -> None:
    assert process.stdout
    async for chunk in process.stdout:
        if len(kept) <= limit:
            kept += chunk
            if len(kept) > limit:
                _kill(process)


def _kill(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.kill()
