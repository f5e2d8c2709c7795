"""Run one wrapped lane process to its end: prompt in, output out, and a deadline."""

import contextlib
import functools
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

import anyio
import anyio.to_thread
from anyio.abc import Process

from pidexd.core.capture import Tail
from pidexd.core.processes import signal_descendants
from pidexd.core.tasks import shielded
from pidexd.core.text import decode
from pidexd.execution.transcript import TranscriptWriter
from pidexd.health.cooldown import passes_soon
from pidexd.records.job import LaneJob
from pidexd.runners.base import Answer, OutputReader
from pidexd.source.base import WorkspaceError
from pidexd.source.command import send_input

_STDERR_BYTES = 8192
_SETUP_SECONDS = 60
_LOG_END_SECONDS = 1
# A wrapper may be tidying a lock once its lane is dead.
_WRAPPER_EXIT_SECONDS = 5

# Sends a signal to the lane's own processes, and not to its wrapper.
Signaller = Callable[[Process, signal.Signals], Awaitable[None]]
# Returns only when the lane must be stopped, with the reason.
Watchdog = Callable[[], Awaitable[str]]


@dataclass(frozen=True)
class Launch:
    """A command that keeps the promises of `Fence.wrap`."""

    argv: Sequence[str]
    cwd: str | None
    environment: Mapping[str, str]
    signaller: Signaller
    watchdog: Watchdog | None = None
    # For a wrapper that takes the end of its input to mean that the daemon is gone.
    hold_stdin: bool = False
    # Given the wrapper's pid once the fence is set up, before the lane starts.
    on_ready: Callable[[int], Awaitable[None]] | None = None
    # Ends what is left of the lane, should its wrapper be killed.
    kill_leftovers: Callable[[], None] | None = None
    # Entered before each start of the program, and left once its processes are gone.
    around: Callable[[], AbstractAsyncContextManager[None]] = contextlib.nullcontext


@dataclass(frozen=True)
class ProcessResult:
    exit_code: int
    answer: Answer
    # The hard-coded secrets that its output showed.
    secrets_seen: frozenset[str] = frozenset()


def local_signaller(wrapper_generations: int) -> Signaller:
    async def send(process: Process, number: signal.Signals) -> None:
        await anyio.to_thread.run_sync(
            functools.partial(
                signal_descendants, process.pid, number, spared_generations=wrapper_generations
            )
        )

    return send


async def supervise(launch: Launch, job: LaneJob, reader: OutputReader) -> ProcessResult:
    """Raises WorkspaceError if the fence is never set up. No process outlives this call."""
    try:
        process = await anyio.open_process(
            launch.argv, cwd=launch.cwd, env=launch.environment, start_new_session=True
        )
    except (OSError, ValueError) as error:
        raise WorkspaceError(f"cannot start the fence: {error}") from None
    return await _Supervision(process, launch, job, reader).run()


class _Supervision:
    def __init__(self, process: Process, launch: Launch, job: LaneJob, reader: OutputReader):
        self._process = process
        self._launch = launch
        self._job = job
        self._reader = reader
        self._transcript = TranscriptWriter(job.transcript, job.max_transcript_bytes, job.prompt)
        # One thread at a time writes the transcript, and none of those that other work waits for.
        self._writer = anyio.CapacityLimiter(1)
        self._stderr = Tail(_STDERR_BYTES)
        self._running = anyio.CancelScope(deadline=anyio.current_time() + _SETUP_SECONDS)
        # Output is read while the lane is being stopped, or a full pipe would hold it up.
        self._readers = (anyio.CancelScope(shield=True), anyio.CancelScope(shield=True))
        self._fence_is_ready = False
        self._setup_failure: str | None = None
        self._stopped_because: Answer | None = None

    async def run(self) -> ProcessResult:
        try:
            async with anyio.create_task_group() as readers:
                readers.start_soon(self._read_stdout)
                readers.start_soon(self._read_stderr)
                try:
                    await self._wait()
                finally:
                    with anyio.CancelScope(shield=True):
                        await self._stop()
                    # Only a process that escaped its wrapper can still hold the pipes.
                    for reader in self._readers:
                        reader.deadline = anyio.current_time() + 2
        finally:
            with anyio.CancelScope(shield=True):
                await self._process.aclose()
                await anyio.to_thread.run_sync(self._transcript.close, limiter=self._writer)
        return await shielded(anyio.to_thread.run_sync(self._ended))

    async def _wait(self) -> None:
        with self._running:
            async with anyio.create_task_group() as side:
                if self._launch.watchdog:
                    side.start_soon(self._watch, self._launch.watchdog)
                side.start_soon(self._show_log_end)
                await self._process.wait()
                side.cancel_scope.cancel()

    async def _show_log_end(self) -> None:
        while True:
            await anyio.sleep(_LOG_END_SECONDS)
            if self._transcript.has_unshown_end:
                await anyio.to_thread.run_sync(self._transcript.show_end, limiter=self._writer)

    async def _watch(self, watchdog: Watchdog) -> None:
        self._abort(await watchdog())

    def _abort(self, reason: str | Answer) -> None:
        if isinstance(reason, str):
            reason = Answer(failure=reason, warning_type="tooling-error")
        self._stopped_because = self._stopped_because or reason
        self._running.cancel()

    async def _stop(self) -> None:
        steps = ((signal.SIGTERM, self._job.grace_seconds), (signal.SIGKILL, _WRAPPER_EXIT_SECONDS))
        for number, patience in steps:
            if self._process.returncode is None:
                await self._launch.signaller(self._process, number)
                with anyio.move_on_after(patience):
                    await self._process.wait()
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
        returncode = self._process.returncode
        if self._launch.kill_leftovers and (returncode is None or returncode < 0):
            await anyio.to_thread.run_sync(self._launch.kill_leftovers)

    async def _read_stdout(self) -> None:
        assert self._process.stdout
        with self._readers[0]:
            async with anyio.create_task_group() as writer:
                async for chunk in self._process.stdout:
                    if not self._fence_is_ready:
                        self._fence_is_ready, chunk = True, chunk[1:]
                        self._running.deadline = anyio.current_time() + self._job.timeout_seconds
                        writer.start_soon(self._release_lane)
                    await self._log(
                        "stdout", await shielded(anyio.to_thread.run_sync(self._reader.feed, chunk))
                    )
                    await self._heed_reader()

    async def _heed_reader(self) -> None:
        fatal = self._reader.fatal
        if fatal is None:
            return
        if fatal.retried_call:
            was_served = fatal.retried_call == "later"
            if await anyio.to_thread.run_sync(passes_soon, fatal.failure or "", was_served):
                self._reader.fatal = None
                return
        self._abort(fatal)

    async def _release_lane(self) -> None:
        try:
            if self._launch.on_ready:
                await self._launch.on_ready(self._process.pid)
        except (WorkspaceError, OSError) as error:
            self._setup_failure = str(error)
            self._abort(self._setup_failure)
            # Without its first line of input, the wrapper ends and never starts the lane.
            await send_input(self._process, b"")
            return
        prompt = self._job.prompt.encode("utf-8", "replace")
        await send_input(self._process, b"\n" + prompt, close=not self._launch.hold_stdin)

    async def _read_stderr(self) -> None:
        assert self._process.stderr
        with self._readers[1]:
            async for chunk in self._process.stderr:
                self._stderr.add(chunk)
                await self._log("stderr", chunk)

    async def _log(self, stream: str, chunk: bytes) -> None:
        if chunk:
            write, seen = self._transcript.write, self._reader.secrets_seen
            await anyio.to_thread.run_sync(write, stream, chunk, seen, limiter=self._writer)

    def _ended(self) -> ProcessResult:
        stderr = decode(self._stderr.value()).strip()
        exit_code = self._process.returncode or 0
        if self._setup_failure:
            raise WorkspaceError(self._setup_failure)
        if not self._fence_is_ready:
            raise WorkspaceError(f"the fence could not be set up: {stderr or 'it never started'}")
        if self._stopped_because:
            answer = self._stopped_because
        elif self._running.cancelled_caught:
            failure = f"timed out after {self._job.timeout_seconds:g} s"
            # A rejection that it printed counts, although it never ended.
            said = self._reader.finish(exit_code or 1, stderr)
            answer = Answer(
                response=said.response, is_cut=said.is_cut, failure=failure, warning_type="timeout"
            )
        else:
            answer = self._reader.finish(exit_code, stderr)
        return ProcessResult(exit_code, answer, self._transcript.seen)
