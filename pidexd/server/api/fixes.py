"""Routes that have a lane mend a review's findings."""

from pidexd.records.request import FixRequest
from pidexd.records.run import Run
from pidexd.server.api.runs import Waiting, accepted
from pidexd.server.api.table import Call, Reply, RouteTable

routes = RouteTable()


@routes.add("POST", "/v1/fixes", query=Waiting, body=FixRequest, answer=Run)
async def start_fix(call: Call) -> Reply:
    """Have a lane mend a review's stopping findings, as a run of the kind `fix`. Answer 202."""
    waiting = call.query(Waiting)
    run = await call.services.workers.fixes.submit(await call.body(FixRequest))
    return await accepted(call, run, waiting)


@routes.add("POST", "/v1/fixes/{id}/applied", answer=Run)
async def note_applied_fix(call: Call) -> Reply:
    """Close the findings that a passed fix mends. The project's files must hold its patch."""
    return await call.services.workers.fixes.note_applied(call.path("id"))
