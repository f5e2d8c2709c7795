"""Routes that start, read and stop runs."""

import json

from pydantic import BaseModel, Field

from pidexd.pidex.primary.hand_in import hand_in
from pidexd.records.report import Format
from pidexd.records.request import LaneTestRequest, PostRequest, PrimaryRequest, ReviewRequest
from pidexd.records.run import Primary, PullRequestFacts, Run
from pidexd.server.api.reports import ReportedRun, with_report
from pidexd.server.api.table import Call, Reply, Response, RouteTable, model_response
from pidexd.server.search import Search, find_runs

routes = RouteTable()


class Waiting(BaseModel):
    wait: bool = Field(False, description="Answer only when the run has finished.")


class RunQuery(Waiting):
    format: Format | None = Field(None, description="Add the run in this format, as `report`.")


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
    if request.pipeline_id and call.services.watcher:
        # An unread row may hold the request's task and base, or start the run that it must join.
        await call.services.watcher.read_news_of(request.pipeline_id)
    if request.pr:
        run = await call.services.pull_requests.review(request)
    else:
        run = await call.services.reviews.submit(request)
    return await accepted(call, run, waiting, request.format)


@routes.add("POST", "/v1/previews", body=ReviewRequest, answer=Run)
async def preview_review(call: Call) -> Reply:
    """Show the lanes and the change that a request would get. Nothing is stored or run."""
    request = await call.body(ReviewRequest)
    if request.pr:
        return await call.services.pull_requests.review(request, preview=True)
    return await call.services.reviews.preview(request)


@routes.add("POST", "/v1/lanes/test", query=Waiting, body=LaneTestRequest, answer=Run)
async def test_lane(call: Call) -> Reply:
    """Call one lane with a tiny prompt, as a run of the kind `test`."""
    waiting = call.query(Waiting)
    run = await call.services.workers.lane_tester.submit(await call.body(LaneTestRequest))
    return await accepted(call, run, waiting)


@routes.add("GET", "/v1/runs", query=Search, answer=RunPage)
async def list_runs(call: Call) -> Reply:
    """List runs, newest first."""
    runs, cursor = await find_runs(call.services.database, call.query(Search))
    # The stored JSON is passed on as it is.
    listed = ",".join(runs)
    return Response(f'{{"runs":[{listed}],"next_cursor":{json.dumps(cursor)}}}'.encode())


@routes.add("GET", "/v1/runs/{id}", query=RunQuery, answer=ReportedRun)
async def get_run(call: Call) -> Reply:
    """Read one run."""
    engine, run_id, query = call.services.engine, call.path("id"), call.query(RunQuery)
    run = await (call.wait_for(run_id) if query.wait else engine.get(run_id))
    return await with_report(run, query.format)


@routes.add("POST", "/v1/runs/{id}/primary", body=PrimaryRequest, answer=Run)
async def hand_in_primary(call: Call) -> Reply:
    """Say that the primary review is ready."""
    await call.services.engine.get(call.path("id"))
    body = await call.body(PrimaryRequest)
    primary = Primary(state="ready", artifact=body.primary_artifact)
    reviews = call.services.reviews
    return await hand_in(reviews, call.path("id"), primary, next_phase=body.next_phase)


@routes.add("POST", "/v1/runs/{id}/post", body=PostRequest, answer=PullRequestFacts)
async def post_run(call: Call) -> Reply:
    """Publish a finished run to a pull request. Posting it again changes nothing."""
    run, body = await call.services.engine.get(call.path("id")), await call.body(PostRequest)
    return await call.services.pull_requests.post(run, body.pr)


@routes.add("POST", "/v1/runs/{id}/cancel", answer=Run)
async def cancel_run(call: Call) -> Reply:
    """Stop a run, and answer once its processes are gone. A finished run stays as it is."""
    await call.services.engine.cancel(call.path("id"))
    return await call.wait_for(call.path("id"))
