"""The checker's mailbox for a lane in a container. The lane's wrapper removes it."""

import os
import secrets

import anyio

from pidexd.execution.container.container import Container
from pidexd.source.base import WorkspaceError

_PAUSE_SECONDS = 0.1


class ContainerMailbox:
    def __init__(self, container: Container, folder: str) -> None:
        # It has a shell of its own, since that waits for as long as the lane runs.
        self._container = Container(container.engine, container.name)
        self._folder = folder
        self.program = f"{folder}/check"

    @classmethod
    async def find(cls, container: Container) -> "ContainerMailbox | None":
        """None if the container has no spare folder from which a program may be run."""
        name = f"pidexd-check-{secrets.token_hex(8)}"
        try:
            done = await container.ask("folder_for_programs", name)
        except WorkspaceError:
            return None
        return cls(container, os.fsdecode(done.stdout))

    async def install(self, program: bytes) -> None:
        await self._container.ask("install_checker", self._folder, os.fsdecode(program))

    async def wait(self, seen: int) -> int:
        while True:
            done = await self._container.ask("wait_for_call", self._folder, str(seen))
            asked = len(done.stdout)
            # A lane that floods its mailbox must not keep the daemon busy.
            await anyio.sleep(_PAUSE_SECONDS)
            if asked > seen:
                return asked

    async def read_draft(self, limit: int) -> bytes:
        done = await self._container.ask("read_draft", self._folder, str(limit), limit=limit)
        return done.stdout

    async def answer(self, data: bytes) -> None:
        await self._container.call("answer_call", self._folder, stdin=data)
