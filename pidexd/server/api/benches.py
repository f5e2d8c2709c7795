"""Routes that plan, start and read benches."""

from pydantic import BaseModel

from pidexd.records.bench import Bench, BenchRequest
from pidexd.records.run import Run
from pidexd.server.api.findings import InProject
from pidexd.server.api.runs import Waiting, accepted
from pidexd.server.api.table import Call, Reply, RouteTable

routes = RouteTable()


class BenchList(BaseModel):
    benches: list[Bench]


@routes.add("POST", "/v1/benches/preview", body=BenchRequest, answer=Bench)
async def preview_bench(call: Call) -> Reply:
    """Show the cases and the calls that a bench would take. Nothing is stored or run."""
    return await call.services.workers.benches.plan(await call.body(BenchRequest))


@routes.add("POST", "/v1/benches", query=Waiting, body=BenchRequest, answer=Run)
async def start_bench(call: Call) -> Reply:
    """Store a bench and answer 202 with its run, whose id is the bench's too."""
    waiting = call.query(Waiting)
    run = await call.services.workers.benches.submit(await call.body(BenchRequest))
    return await accepted(call, run, waiting)


@routes.add("GET", "/v1/benches", query=InProject, answer=BenchList)
async def list_benches(call: Call) -> Reply:
    """List benches, newest first."""
    project = call.query(InProject).project
    return BenchList(benches=await call.services.workers.benches.store.listed(project))


@routes.add("GET", "/v1/benches/{id}", answer=Bench)
async def read_bench(call: Call) -> Reply:
    """Read one bench, with its scores so far."""
    return await call.services.workers.benches.store.get(call.path("id"))
