"""Routes for the daemon's health, the lane config and lane status."""

import os
from typing import Any

from anyio.to_thread import run_sync
from pydantic import BaseModel, Field

from pidexd import __version__
from pidexd.config.lane_file import load_lane_file, save_lane_file
from pidexd.health.answers import config_answer, eligible_answer, show_answer
from pidexd.health.classify import classify
from pidexd.records.request import Name, Request
from pidexd.server.api.table import Call, Reply, RouteTable

routes = RouteTable()


class Health(BaseModel):
    ok: bool
    version: str
    pid: int
    unfinished_runs: int
    running_lanes: int
    queued_lanes: int


class LaneFilter(BaseModel):
    agent: str | None = None
    trigger: str | None = None


class ConfigChange(Request):
    config: Any = Field(description="The whole lane config, in PIDEX's format.")
    revision: str | None = Field(
        None, description="From GET /v1/config. If the file has changed since, the answer is 409."
    )


class LaneNamed(Request):
    lane: Name


class LaneSuccess(LaneNamed):
    message: str = "success"


class LaneWarning(LaneNamed):
    message: str
    type: str | None = None
    telegram: bool = True


@routes.add("GET", "/v1/health", answer=Health)
async def read_health(call: Call) -> Reply:
    """Answers once the daemon accepts requests and watches events."""
    services = call.services
    return Health(
        ok=True,
        version=__version__,
        pid=os.getpid(),
        unfinished_runs=len(services.engine.active),
        running_lanes=services.scheduler.running,
        queued_lanes=services.scheduler.waiting,
    )


@routes.add("GET", "/v1/eligible", query=LaneFilter)
async def read_eligible(call: Call) -> Reply:
    """What `pidexd eligible` prints."""
    await call.services.health.notice_new_logins()
    places, wanted = call.services.places, call.query(LaneFilter)
    settings = await call.services.settings.refresh()
    runners, listed = settings.runners, settings.lane_names()
    return await run_sync(eligible_answer, places, runners, wanted.agent, wanted.trigger, listed)


@routes.add("GET", "/v1/status")
async def read_status(call: Call) -> Reply:
    """What `pidexd show` prints."""
    await call.services.health.notice_new_logins()
    places, settings = call.services.places, await call.services.settings.refresh()
    return await run_sync(show_answer, places, settings.lane_names())


@routes.add("GET", "/v1/config")
async def read_config(call: Call) -> Reply:
    """What `pidexd config` prints, and the `revision` to save against."""
    # The revision is read first, so that an edit in between makes a save fail and not pass.
    revision = (await run_sync(load_lane_file, call.services.places)).revision
    return {**await run_sync(config_answer, call.services.places), "revision": revision}


@routes.add("PUT", "/v1/config", body=ConfigChange)
async def save_config(call: Call) -> Reply:
    """Save the lane config to the local file, as `pidexd save-config` does."""
    change = await call.body(ConfigChange)
    path = await run_sync(
        lambda: save_lane_file(call.services.places, change.config, revision=change.revision)
    )
    return {"ok": True, "config_path": path}


@routes.add("POST", "/v1/lanes/warn", body=LaneWarning)
async def warn_lane(call: Call) -> Reply:
    """Set a warning on a lane, as `pidexd warn` does."""
    services, body = call.services, await call.body(LaneWarning)
    kind = body.type or await run_sync(lambda: classify(body.message))
    await services.health.change(
        lambda h: h.record_failure(body.lane, body.message, kind, cool=False)
    )
    if body.telegram:
        await services.alerts.lane_failed(
            lane_id=body.lane, warning_type=kind, message=body.message, project=None
        )
    return {
        "ok": True,
        "state_path": services.places.status_file,
        "telegram_configured": await services.alerts.is_configured(),
    }


@routes.add("POST", "/v1/lanes/success", body=LaneSuccess)
async def mark_lane_successful(call: Call) -> Reply:
    """Record a success, as `pidexd success` does."""
    body = await call.body(LaneSuccess)
    await call.services.health.change(lambda h: h.record_success(body.lane, body.message))
    return {"ok": True}


@routes.add("POST", "/v1/lanes/clear", body=LaneNamed)
async def clear_lane(call: Call) -> Reply:
    """Drop a lane's warnings and end its cooldown, as `pidexd clear` does."""
    body = await call.body(LaneNamed)
    await call.services.health.change(lambda health: health.clear(body.lane))
    return {"ok": True}
