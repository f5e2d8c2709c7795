"""Wait for a run for a bounded time, and report its progress meanwhile."""

import contextlib
from collections.abc import Awaitable, Callable

import anyio

from pidexd.cli.following import RunObject, is_being_posted, run_route
from pidexd.cli.mcp.connection import Connection
from pidexd.core.errors import PidexdError
from pidexd.core.text import one_line

Reporter = Callable[[float, float, str], Awaitable[None]]

_POLL_SECONDS = 0.25
# Some clients give up on a call unless they hear of it now and then.
_HEARTBEAT_SECONDS = 10


async def wait_with_progress(
    connection: Connection, run_id: str, seconds: float, report: Reporter
) -> RunObject:
    """Return the run once it has finished, or as it stands when the time is up."""
    progress = _Progress(report)
    run = await connection.call("GET", run_route(run_id))
    await progress.show(run)
    if run["state"] == "finished" and not is_being_posted(run):
        return run
    ending = connection.ending(run_id)
    with anyio.move_on_after(seconds):
        has_ended = False
        while not has_ended and (run["state"] != "finished" or is_being_posted(run)):
            await anyio.sleep(_POLL_SECONDS)
            if has_ended := ending.done():
                run = ending.result()
            else:
                # The daemon may be restarting. If it stays away, `ending` will say so.
                with contextlib.suppress(PidexdError):
                    run = await connection.call("GET", run_route(run_id))
            await progress.show(run)
    return run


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
        stage = run["gate"] or run["progress"] or run["state"]
        message = one_line(": ".join(filter(None, (stage, states))))
        now = anyio.current_time()
        if message == self._message and now - self._sent_at < _HEARTBEAT_SECONDS:
            return
        self._value = max(ended + (run["state"] == "finished"), round(self._value + 0.001, 3))
        self._message, self._sent_at = message, now
        await self._report(self._value, len(lanes) + 1, message)
