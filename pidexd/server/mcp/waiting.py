"""Wait for a run for a bounded time, and report its progress meanwhile."""

import contextlib
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

import anyio
import anyio.to_thread

from pidexd.core.errors import PidexdError
from pidexd.core.text import one_line
from pidexd.server.mcp.backend import Backend, RunObject

Reporter = Callable[[float, float, str], Awaitable[None]]

_POLL_SECONDS = 0.25
# Some clients give up on a call unless they hear of it now and then.
_HEARTBEAT_SECONDS = 10


class Waits:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._endings: dict[str, Future[RunObject]] = {}

    async def wait(self, run_id: str, seconds: float, report: Reporter) -> RunObject:
        """The run once it has finished, or as it stands when the time is up."""
        progress = _Progress(report)
        run = await anyio.to_thread.run_sync(self._backend.get, run_id)
        await progress.show(run)
        if run["state"] == "finished":
            return run
        ending = self._ending(run_id)
        with anyio.move_on_after(seconds):
            while run["state"] != "finished":
                await anyio.sleep(_POLL_SECONDS)
                if ending.done():
                    run = ending.result()
                else:
                    # The daemon may be restarting. If it stays away, `ending` will say so.
                    with contextlib.suppress(PidexdError):
                        run = await anyio.to_thread.run_sync(self._backend.get, run_id)
                await progress.show(run)
        return run

    def _ending(self, run_id: str) -> Future[RunObject]:
        """Only a real wait finds out that nobody is carrying a run out any more.

        It cannot be broken off, so all the calls for one run share it.
        """
        self._endings = {key: item for key, item in self._endings.items() if not item.done()}
        if run_id not in self._endings:
            ending = self._endings[run_id] = Future[RunObject]()
            threading.Thread(target=self._settle, args=(run_id, ending), daemon=True).start()
        return self._endings[run_id]

    def _settle(self, run_id: str, ending: Future[RunObject]) -> None:
        try:
            ending.set_result(self._backend.wait(run_id))
        except Exception as error:
            ending.set_exception(error)


class _Progress:
    """One step for each lane, and one for the gate. The protocol wants every value to be higher."""

    def __init__(self, report: Reporter) -> None:
        self._report = report
        self._value = -1.0
        self._message = ""
        self._sent_at = 0.0

    async def show(self, run: RunObject) -> None:
        lanes = run["lanes"]
        ended = sum(lane["status"] not in ("queued", "running") for lane in lanes)
        states = ", ".join(f"{lane['lane_id']} {lane['status']}" for lane in lanes)
        message = one_line(": ".join(filter(None, (run["gate"] or run["state"], states))))
        now = anyio.current_time()
        if message == self._message and now - self._sent_at < _HEARTBEAT_SECONDS:
            return
        self._value = max(ended + (run["state"] == "finished"), round(self._value + 0.001, 3))
        self._message, self._sent_at = message, now
        await self._report(self._value, len(lanes) + 1, message)
