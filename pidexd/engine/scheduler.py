"""The daemon-wide bound on lane processes, shared fairly between projects and runs."""

import contextlib
from collections import Counter, deque
from collections.abc import AsyncIterator

import anyio
import anyio.lowlevel


class Scheduler:
    """Not a semaphore, which serves in order of arrival and lets one wide run delay all others."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._by_project: Counter[str] = Counter()
        self._by_run: Counter[str] = Counter()
        # By project, then by run. At both levels, whichever has waited longest comes first.
        self._waiting: dict[str, dict[str, deque[anyio.Event]]] = {}
        self._starting = anyio.Lock(fast_acquire=True)
        self._paused = False
        self._idle: anyio.Event | None = None

    @property
    def running(self) -> int:
        return self._by_project.total()

    @property
    def waiting(self) -> int:
        return sum(len(tickets) for runs in self._waiting.values() for tickets in runs.values())

    def resize(self, limit: int) -> None:
        self._limit = limit
        self._grant()

    async def drain(self) -> None:
        """Start nothing more, and wait for what is running."""
        self._paused = True
        self._idle = anyio.Event()
        if self.running:
            await self._idle.wait()

    @contextlib.asynccontextmanager
    async def slot(self, run_id: str, project: str = "") -> AsyncIterator[None]:
        ticket = anyio.Event()
        self._waiting.setdefault(project, {}).setdefault(run_id, deque()).append(ticket)
        self._grant()
        try:
            await ticket.wait()
            # Lanes start one at a time, so that the socket is served between a hundred starts.
            async with self._starting:
                await anyio.lowlevel.checkpoint()
            yield
        finally:
            if ticket.is_set():
                self._release(project, run_id)
            else:
                self._waiting[project][run_id].remove(ticket)
                if not self._waiting[project][run_id]:
                    self._send_to_the_back(project, run_id)

    def _release(self, project: str, run_id: str) -> None:
        self._by_project -= Counter([project])
        self._by_run -= Counter([run_id])
        self._send_to_the_back(project, run_id)
        self._grant()
        if self._idle and not self.running:
            self._idle.set()

    def _grant(self) -> None:
        """A slot goes to the project that holds fewest, and there to the run that holds fewest."""
        while self._waiting and self.running < self._limit and not self._paused:
            project = min(self._waiting, key=self._by_project.__getitem__)
            run_id = min(self._waiting[project], key=self._by_run.__getitem__)
            self._waiting[project][run_id].popleft().set()
            self._by_project[project] += 1
            self._by_run[run_id] += 1
            self._send_to_the_back(project, run_id)

    def _send_to_the_back(self, project: str, run_id: str) -> None:
        """A run or a project with no lane left waiting leaves the queue."""
        runs = self._waiting.pop(project, {})
        if tickets := runs.pop(run_id, None):
            runs[run_id] = tickets
        if runs:
            self._waiting[project] = runs
