"""Routes that validate and run parallel batches."""

import anyio.to_thread
from pydantic import BaseModel, Field

from pidexd.batch.plan import Plan
from pidexd.batch.service import BatchRequest
from pidexd.batch.validation import validate
from pidexd.records.request import AbsolutePath
from pidexd.records.run import Run
from pidexd.server.api.runs import Waiting, accepted
from pidexd.server.api.table import Call, Reply, RouteTable

routes = RouteTable()


class BaseFolder(BaseModel):
    project: AbsolutePath | None = Field(
        None, description="The folder that a relative `workspaceRoot` starts from."
    )


@routes.add("POST", "/v1/batches/validate", query=BaseFolder, body=Plan)
async def validate_batch(call: Call) -> Reply:
    """What `pidexd batch validate` prints. A plan with issues is answered with 200 too."""
    base = call.query(BaseFolder).project
    return await anyio.to_thread.run_sync(validate, await call.json(), base)


@routes.add("POST", "/v1/batches", query=Waiting, body=BatchRequest, answer=Run)
async def start_batch(call: Call) -> Reply:
    """Store a batch and answer 202 with its run."""
    waiting = call.query(Waiting)
    run = await call.services.workers.batches.submit(await call.body(BatchRequest))
    return await accepted(call, run, waiting)
