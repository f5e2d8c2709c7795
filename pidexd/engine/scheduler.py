"""The daemon-wide bound on lane processes, shared fairly between runs."""

import contextlib
from collections import Counter, deque
from collections.abc import AsyncIterator

import anyio
import anyio.lowlevel


class Scheduler:
    """Not a semaphore, which serves in order of arrival and lets one wide run delay all others."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._running: Counter[str] = Counter()
        # The run that has waited longest for a slot comes first.
        self._waiting: dict[str, deque[anyio.Event]] = {}
        self._starting = anyio.Lock(fast_acquire=True)
        self._paused = False
        self._idle: anyio.Event | None = None

    @property
    def running(self) -> int:
        return self._running.total()

    @property
    def waiting(self) -> int:
        return sum(map(len, self._waiting.values()))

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
    async def slot(self, run_id: str) -> AsyncIterator[None]:
        ticket = anyio.Event()
        self._waiting.setdefault(run_id, deque()).append(ticket)
        self._grant()
        try:
            await ticket.wait()
            # Lanes start one at a time, so that the socket is served between a hundred starts.
            async with self._starting:
                await anyio.lowlevel.checkpoint()
            yield
        finally:
            if ticket.is_set():
                self._release(run_id)
            else:
                self._waiting[run_id].remove(ticket)
                if not self._waiting[run_id]:
                    del self._waiting[run_id]

    def _release(self, run_id: str) -> None:
        self._running -= Counter([run_id])
        if run_id in self._waiting:
            self._waiting[run_id] = self._waiting.pop(run_id)
        self._grant()
        if self._idle and not self.running:
            self._idle.set()

    def _grant(self) -> None:
        while self._waiting and self.running < self._limit and not self._paused:
            run_id = min(self._waiting, key=self._running.__getitem__)
            tickets = self._waiting.pop(run_id)
            tickets.popleft().set()
            self._running[run_id] += 1
            if tickets:
                self._waiting[run_id] = tickets
