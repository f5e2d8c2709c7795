"""The checker's mailbox for a lane on this machine. It follows no link that the lane makes."""

from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from pidexd.source import files
from pidexd.source.base import WorkspaceError

_FOLDER = ".pidexd"
_POLL_SECONDS = 0.25
_MOST_CALLS = 4096


class HostMailbox:
    def __init__(self, tmp: Path) -> None:
        """`tmp` is the lane's TMPDIR, which has the same path inside every fence."""
        self._tmp = str(tmp)
        self.program = f"{tmp}/{_FOLDER}/check"

    async def install(self, program: bytes) -> None:
        await run_sync(self._install, program)

    async def wait(self, seen: int) -> int:
        while True:
            await anyio.sleep(_POLL_SECONDS)
            asked = len(await run_sync(self._read, "asked", _MOST_CALLS))
            if asked > seen:
                return asked

    async def read_draft(self, limit: int) -> bytes:
        return await run_sync(self._read, "draft", limit)

    async def answer(self, data: bytes) -> None:
        await run_sync(lambda: files.publish(self._tmp, f"{_FOLDER}/answer", data, replace=True))

    def _install(self, program: bytes) -> None:
        path = Path(self.program)
        try:
            path.parent.mkdir()
        except FileExistsError:
            # It is from an earlier start, since which the lane may have put links there.
            return
        path.write_bytes(program)
        path.chmod(0o700)

    def _read(self, name: str, limit: int) -> bytes:
        try:
            with files.open_folder(self._tmp, _FOLDER) as folder:
                return files.read_regular(name, limit, folder=folder)
        except (OSError, WorkspaceError, files.NotRegularError):
            return b""
