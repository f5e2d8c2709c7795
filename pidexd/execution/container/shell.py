"""One shell in a container that answers a burst of questions.

An `exec` costs tens to hundreds of milliseconds, and a run asks dozens of questions.
"""

import asyncio
import contextlib
import math
import os
import secrets
from collections.abc import Sequence
from pathlib import Path

import anyio
from anyio.abc import Process

from pidexd.core.capture import Tail
from pidexd.core.environment import child_environment
from pidexd.core.text import decode
from pidexd.source.base import Completed, WorkspaceError
from pidexd.source.command import HELPER_TIMEOUT_SECONDS, send_input

_IDLE_SECONDS = 0.25
_EXIT_SECONDS = 3
_COMPLAINT_BYTES = 4096
_LONGEST_ENDING = 16 * 1024 * 1024

_SCRIPTS = Path(__file__).parent / "scripts"
_SHARED = (_SCRIPTS / "processes.sh").read_text()
_HELPERS = _SHARED + (_SCRIPTS / "helpers.sh").read_text()
LANE_SCRIPT = _SHARED + (_SCRIPTS / "lane.sh").read_text()

# The event loop holds its tasks only weakly.
_session_tasks: set[asyncio.Task[None]] = set()


class ShellLostError(Exception):
    """Its text is what the engine said."""


def _quote(word: bytes) -> bytes:
    return b"'" + word.replace(b"'", b"'\\''") + b"'"


class Shell:
    """Calls the functions of helpers.sh. It starts on demand, and leaves when it is idle."""

    def __init__(self, argv: Sequence[str]) -> None:
        self._argv = argv
        self._boundary = secrets.token_hex(16).encode()
        self._lock = anyio.Lock(fast_acquire=True)
        self._session: _Session | None = None

    async def call(self, words: Sequence[str], stdin: bytes, limit: int) -> Completed:
        escaped = stdin.replace(b"\\", b"\\\\").replace(b"\0", b"\\0000")
        line = b" ".join([b"answer", *map(_quote, [escaped, *map(os.fsencode, words)])]) + b"\n"
        async with self._lock:
            if self._session is None or self._session.lifetime.cancel_called:
                self._session = await _Session.start(self._argv)
                line = b"boundary=%s\n%s%s" % (self._boundary, _HELPERS.encode(), line)
            session, done = self._session, None
            session.lifetime.deadline = math.inf
            try:
                with anyio.move_on_after(HELPER_TIMEOUT_SECONDS):
                    done = await self._exchange(session, line, limit)
            finally:
                # The rest of an unfinished answer would be taken for the next one.
                if done is None or done.truncated:
                    session.lifetime.cancel()
                session.lifetime.deadline = anyio.current_time() + _IDLE_SECONDS
        if done is None:
            raise WorkspaceError(f"the container gave no answer within {HELPER_TIMEOUT_SECONDS} s")
        return done

    def sections(self, output: bytes) -> list[bytes]:
        """The whole sections of an answer."""
        return output.split(self._boundary + b"-")[:-1]

    def dismiss(self) -> None:
        if self._session and not self._lock.locked():
            self._session.lifetime.cancel()

    async def _exchange(self, session: "_Session", line: bytes, limit: int) -> Completed:
        assert session.process.stdout
        await send_input(session.process, line, close=False)
        opening, closing = self._boundary + b"=", self._boundary + b"."
        received, end = bytearray(), -1
        with contextlib.suppress(anyio.ClosedResourceError):
            async for chunk in session.process.stdout:
                searched = max(0, len(received) - len(opening))
                received += chunk
                end = end if end >= 0 else received.find(opening, searched)
                if end > limit or (end < 0 and len(received) > limit + len(opening)):
                    return Completed(0, bytes(received[:limit]), "", truncated=True)
                if end >= 0 and received.endswith(closing):
                    ending = received[end + len(opening) : -len(closing)]
                    status, _, complaints = ending.partition(b" ")
                    said = decode(bytes(complaints[-_COMPLAINT_BYTES:])).strip()
                    code = int(status) if status.isdigit() else 1
                    return Completed(code, bytes(received[:end]), said)
                if end >= 0 and len(received) - end > _LONGEST_ENDING:
                    raise WorkspaceError("a helper in the container wrote errors without end")
        session.lifetime.cancel()
        await session.gone.wait()
        # Docker reports a program that cannot start on stdout.
        on_stdout = bytes(received[:_COMPLAINT_BYTES]) if received.startswith(b"OCI ") else b""
        raise ShellLostError(decode(session.stderr.value() or on_stdout).strip())


class _Session:
    def __init__(self, process: Process) -> None:
        self.process = process
        self.stderr = Tail(_COMPLAINT_BYTES)
        self.lifetime = anyio.CancelScope()
        self.gone = anyio.Event()

    @classmethod
    async def start(cls, argv: Sequence[str]) -> "_Session":
        try:
            process = await anyio.open_process(
                argv, env=child_environment(), start_new_session=True
            )
        except OSError as error:
            raise ShellLostError(f"cannot run {argv[0]}: {error.strerror}") from None
        session = cls(process)
        # It is in no task group, because the task that asked first may end while another asks.
        task = asyncio.create_task(session._live(), name="container shell")
        _session_tasks.add(task)
        task.add_done_callback(_session_tasks.discard)
        return session

    async def _live(self) -> None:
        try:
            with self.lifetime:
                await self._read_stderr()
                await anyio.sleep_forever()
        finally:
            await self._leave()

    async def _leave(self) -> None:
        try:
            with anyio.move_on_after(_EXIT_SECONDS):
                await send_input(self.process, b"")
                await self._read_stderr()
                await self.process.wait()
        finally:
            # Also reached when the event loop closes, which cancels this task.
            self.gone.set()
            with contextlib.suppress(ProcessLookupError):
                self.process.kill()
            await self.process.aclose()

    async def _read_stderr(self) -> None:
        assert self.process.stderr
        async for chunk in self.process.stderr:
            self.stderr.add(chunk)
