"""What the port serves: the page, its files, and those of the socket's routes that it needs."""

import anyio
from pydantic import BaseModel

from pidexd import __version__
from pidexd.core.clock import timestamp
from pidexd.core.errors import NotFoundError
from pidexd.server.api.app import SOCKET_ROUTES
from pidexd.server.api.table import ApiRoute, Call, Reply, Response, RouteTable
from pidexd.server.dashboard.artifacts import read_artifact, read_patch
from pidexd.server.dashboard.findings import fates, findings_context
from pidexd.server.dashboard.lane_health import current_health, idle_agents
from pidexd.server.dashboard.lane_list import (
    LaneChange,
    LaneEdit,
    change_lanes,
    is_editable,
    undo_lanes,
)

# None of these names a project to review or a command to run. A fix only repeats a stored review.
_SHARED_WITH_THE_SOCKET = {
    ("GET", "/v1/benches"),
    ("GET", "/v1/benches/{id}"),
    ("GET", "/v1/config"),
    ("PUT", "/v1/config"),
    ("GET", "/v1/dismissals"),
    ("POST", "/v1/dismissals"),
    ("DELETE", "/v1/dismissals/{fingerprint}"),
    ("GET", "/v1/events"),
    ("GET", "/v1/findings"),
    ("POST", "/v1/fixes"),
    ("GET", "/v1/lanes"),
    ("POST", "/v1/lanes/clear"),
    ("POST", "/v1/lanes/test"),
    ("GET", "/v1/models"),
    ("GET", "/v1/runs"),
    ("GET", "/v1/runs/{id}"),
    ("POST", "/v1/runs/{id}/cancel"),
    ("GET", "/v1/runs/{id}/logs/{key}"),
    ("GET", "/v1/status"),
}
_STATIC = anyio.Path(__file__).with_name("static")
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_MOST_UNFINISHED = 100
_REVISION = "SELECT total_changes() + data_version FROM pragma_data_version"

_own = RouteTable()


class ArtifactName(BaseModel):
    path: str


def port_routes() -> list[ApiRoute]:
    shared = (r for r in SOCKET_ROUTES if (r.method, r.path) in _SHARED_WITH_THE_SOCKET)
    return [*_own, *shared]


@_own.add("GET", "/", answer="text/html")
async def read_page(call: Call) -> Reply:
    """The page, with the token in the addresses of its files."""
    token = (call.services.dashboard_url or "").partition("?token=")[2]
    page = (await (_STATIC / "index.html").read_text("utf-8")).replace(
        "{static}", f"/static/{token}"
    )
    return Response(page.encode(), "text/html; charset=utf-8")


@_own.add("GET", r"/static/{token}/{name:[a-z-]+\.(?:js|css|svg)}")
async def read_static_file(call: Call) -> Reply:
    """A script, a style sheet or the icon."""
    path = _STATIC / call.path("name")
    try:
        body = await path.read_bytes()
    except OSError:
        raise NotFoundError(f"the page has no file {path.name}") from None
    return Response(body, f"{_MEDIA_TYPES[path.suffix]}; charset=utf-8")


@_own.add("GET", "/page/overview")
async def read_overview(call: Call) -> Reply:
    """The queue, the lanes' health, and what the page needs of the daemon's settings."""
    services, settings = call.services, await call.services.settings.refresh()
    return {
        "version": __version__,
        "now": timestamp(),
        # It changes with every write to the database, by this process or another.
        "revision": (await services.database.query(_REVISION))[0][0],
        "slots": settings.max_concurrency,
        "running_lanes": services.scheduler.running,
        "queued_lanes": services.scheduler.waiting,
        "health": await anyio.to_thread.run_sync(current_health, services.places),
        "lanes_editable": is_editable(),
        "uses_pidex": await anyio.to_thread.run_sync(services.places.uses_pidex),
        "settings_file": services.places.settings_file,
        "settings_error": services.settings.error,
        "config_notes": await anyio.to_thread.run_sync(idle_agents, services.places),
        # The oldest, which are at work but may lie beyond the first page of runs.
        "unfinished": list(services.engine.active)[:_MOST_UNFINISHED],
    }


@_own.add("GET", "/page/runs/{id}/artifact", query=ArtifactName)
async def show_artifact(call: Call) -> Reply:
    """One of the run's artifacts or patches."""
    run, path = await call.services.engine.get(call.path("id")), call.query(ArtifactName).path
    return await anyio.to_thread.run_sync(read_artifact, run, path, call.services.places)


@_own.add("GET", "/page/runs/{id}/patch", query=ArtifactName)
async def download_patch(call: Call) -> Reply:
    """A task's patch, byte for byte."""
    run, path = await call.services.engine.get(call.path("id")), call.query(ArtifactName).path
    data = await anyio.to_thread.run_sync(read_patch, run, path, call.services.places)
    return Response(data, "application/octet-stream")


@_own.add("GET", "/page/runs/{id}/findings")
async def read_findings_context(call: Call) -> Reply:
    """What the page shows beside a run's findings, or in their place."""
    return await findings_context(await call.services.engine.get(call.path("id")), call.services)


@_own.add("GET", "/page/runs/{id}/fates")
async def read_fates(call: Call) -> Reply:
    """What has become of a run's findings since."""
    return await fates(await call.services.engine.get(call.path("id")), call.services)


@_own.add("POST", "/page/lanes", body=LaneChange)
async def edit_lanes(call: Call) -> Reply:
    """Add, replace or remove one lane of the `lanes` setting."""
    change = await call.body(LaneChange)
    return await anyio.to_thread.run_sync(change_lanes, call.services.places, change)


@_own.add("POST", "/page/lanes/undo", body=LaneEdit)
async def undo_lane_edit(call: Call) -> Reply:
    """Take back an edit of the `lanes` setting, unless the setting has changed since."""
    await anyio.to_thread.run_sync(undo_lanes, call.services.places, await call.body(LaneEdit))
    return {"ok": True}
