"""Routes for what grows over time: events, lane logs and metrics."""

import contextlib
from collections.abc import AsyncIterator

import anyio
from anyio.to_thread import run_sync
from pydantic import BaseModel, Field

from pidexd.core.errors import NotFoundError
from pidexd.engine.engine import Engine
from pidexd.execution.transcript import LIVE_END_SUFFIX
from pidexd.records.request import parse_request
from pidexd.server.api.table import Call, EventStream, Reply, Response, RouteTable

routes = RouteTable()
_HEARTBEAT_SECONDS = 15
_LOG_PAGE_BYTES = 1024 * 1024


class EventCursor(BaseModel):
    after: int | None = Field(
        None, ge=0, lt=2**63, description="An event id; the Last-Event-ID header does the same."
    )


class LogCursor(BaseModel):
    offset: int = Field(0, ge=0, lt=2**62)


class LogPage(BaseModel):
    text: str
    offset: int = Field(description="Where the next page starts.")
    tail: str | None = Field(
        None,
        description="The latest output of a lane that is running past the log's cap.",
        exclude_if=lambda tail: tail is None,
    )


@routes.add("GET", "/v1/events", query=EventCursor, answer="text/event-stream")
async def stream_events(call: Call) -> Reply:
    """Server-sent events for each step of each run, from now or from an event id."""
    engine = call.services.engine
    header = call.headers.get("Last-Event-ID")
    after = (
        parse_request(EventCursor, {"after": header}) if header else call.query(EventCursor)
    ).after
    newest = await engine.journal.store.last_event_id()
    return EventStream(_events(engine, newest if after is None else min(after, newest)))


async def _events(engine: Engine, last: int) -> AsyncIterator[bytes]:
    yield b": connected\n\n"
    while not engine.stopping:
        published = engine.journal.published.next
        if events := await engine.journal.store.events_after(last):
            last = events[-1][0]
            yield "".join(f"id: {n}\ndata: {event}\n\n" for n, event in events).encode()
            continue
        with anyio.move_on_after(_HEARTBEAT_SECONDS) as quiet:
            await published.wait()
        if quiet.cancelled_caught:
            yield b": alive\n\n"


@routes.add("GET", "/v1/runs/{id}/logs/{key}", query=LogCursor, answer=LogPage)
async def read_lane_log(call: Call) -> Reply:
    """Read a lane's redacted transcript, by the lane's `key`."""
    run, key = await call.services.engine.get(call.path("id")), call.path("key")
    if key not in (lane.key for lane in run.all_lanes):
        raise NotFoundError(f"run {run.run_id} has no lane with the key {key}")
    path = call.services.places.transcript(run.run_id, key)
    return await run_sync(_log_page, path, call.query(LogCursor).offset)


def _log_page(path: str, offset: int) -> LogPage:
    data = b""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(offset)
        data = file.read(_LOG_PAGE_BYTES)
    page = LogPage(text=data.decode("utf-8", "replace"), offset=offset + len(data))
    with contextlib.suppress(OSError), open(path + LIVE_END_SUFFIX, "rb") as file:
        page.tail = file.read(_LOG_PAGE_BYTES).decode("utf-8", "replace")
    return page


@routes.add("GET", "/metrics", answer="text/plain")
async def read_metrics(call: Call) -> Reply:
    """Prometheus metrics."""
    return Response(
        call.services.workers.metrics.render(), "text/plain; version=0.0.4; charset=utf-8"
    )
