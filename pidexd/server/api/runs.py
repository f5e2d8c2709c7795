"""Routes that start, read and stop runs."""

import json

from aiohttp import web
from pydantic import BaseModel, Field

from pidexd.records.report import Format
from pidexd.records.request import LaneTestRequest, PrimaryRequest, ReviewRequest
from pidexd.records.run import Primary, Run
from pidexd.server.api.reports import ReportedRun, with_report
from pidexd.server.api.table import Call, Reply, RouteTable, model_response

routes = RouteTable()
_LONGEST_PAGE = 1000


class Waiting(BaseModel):
    wait: bool = Field(False, description="Answer only when the run has finished.")


class Reading(Waiting):
    format: Format | None = Field(None, description="Add the run in this format, as `report`.")


class Paging(BaseModel):
    limit: int = Field(50, ge=1, description=f"A page holds at most {_LONGEST_PAGE}.")
    cursor: int | None = Field(None, ge=0, lt=2**63, description="The last page's `next_cursor`.")
    project: str | None = None


class RunPage(BaseModel):
    runs: list[Run]
    next_cursor: str | None


async def accepted(call: Call, run: Run, waiting: Waiting, form: Format | None = None) -> Reply:
    if waiting.wait and run.state != "finished":
        run = await call.wait_for(run.run_id)
    return model_response(await with_report(run, form), 200 if waiting.wait else 202)


@routes.add("POST", "/v1/runs", query=Waiting, body=ReviewRequest, answer=ReportedRun)
async def start_review(call: Call) -> Reply:
    """Store a review request and answer 202 with its run."""
    waiting, request = call.query(Waiting), await call.body(ReviewRequest)
    run = await call.services.reviews.submit(request)
    return await accepted(call, run, waiting, request.format)


@routes.add("POST", "/v1/previews", body=ReviewRequest, answer=Run)
async def preview_review(call: Call) -> Reply:
    """Show the lanes and the change that a request would get. Nothing is stored or run."""
    return await call.services.reviews.preview(await call.body(ReviewRequest))


@routes.add("POST", "/v1/lanes/test", query=Waiting, body=LaneTestRequest, answer=Run)
async def test_lane(call: Call) -> Reply:
    """Call one lane with a tiny prompt, as a run of the kind `test`."""
    waiting = call.query(Waiting)
    run = await call.services.lane_tester.submit(await call.body(LaneTestRequest))
    return await accepted(call, run, waiting)


@routes.add("GET", "/v1/runs", query=Paging, answer=RunPage)
async def list_runs(call: Call) -> Reply:
    """List runs, newest first."""
    paging = call.query(Paging)
    limit = min(paging.limit, _LONGEST_PAGE)
    rows = await call.services.engine.journal.store.page(limit + 1, paging.cursor, paging.project)
    cursor = str(rows[limit - 1][0]) if len(rows) > limit else None
    # The stored JSON is passed on as it is.
    listed = ",".join(run for _, run in rows[:limit])
    return web.json_response(text=f'{{"runs":[{listed}],"next_cursor":{json.dumps(cursor)}}}')


@routes.add("GET", "/v1/runs/{id}", query=Reading, answer=ReportedRun)
async def get_run(call: Call) -> Reply:
    """Read one run."""
    engine, run_id, reading = call.services.engine, call.path("id"), call.query(Reading)
    run = await (call.wait_for(run_id) if reading.wait else engine.get(run_id))
    return await with_report(run, reading.format)


@routes.add("POST", "/v1/runs/{id}/primary", body=PrimaryRequest, answer=Run)
async def hand_in_primary(call: Call) -> Reply:
    """Say that the primary review is ready."""
    await call.services.engine.get(call.path("id"))
    body = await call.body(PrimaryRequest)
    primary = Primary(state="ready", artifact=body.primary_artifact)
    reviews = call.services.reviews
    return await reviews.hand_in(call.path("id"), primary, next_phase=body.next_phase)


@routes.add("POST", "/v1/runs/{id}/cancel", answer=Run)
async def cancel_run(call: Call) -> Reply:
    """Stop a run, and answer once its processes are gone. A finished run stays as it is."""
    await call.services.engine.cancel(call.path("id"))
    return await call.wait_for(call.path("id"))
