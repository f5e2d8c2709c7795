"""Routes that look at the daemon's own environment: its models and its set-up."""

import anyio
from pydantic import BaseModel, Field

from pidexd.records.check import Diagnosis, problem
from pidexd.server.api.table import Call, Reply, RouteTable
from pidexd.server.doctor.examine import examine
from pidexd.server.models import models_answer

routes = RouteTable()

# Callers that arrive together ask each program once; the others find its answer in the cache.
_asking = anyio.Lock()


class ModelsQuery(BaseModel):
    refresh: bool = Field(False, description="Ask the agent programs again, whatever is cached.")


@routes.add("GET", "/v1/models", query=ModelsQuery)
async def read_models(call: Call) -> Reply:
    """What `pidexd models` prints."""
    services, refresh = call.services, call.query(ModelsQuery).refresh
    async with _asking:
        return await models_answer(
            services.places, await services.settings.refresh(), refresh=refresh
        )


@routes.add("GET", "/v1/doctor", answer=Diagnosis)
async def read_doctor(call: Call) -> Reply:
    """The checks of `pidexd doctor` that are made in the daemon's environment."""
    services = call.services
    # So that the next run takes the fence that is reported here, and not one found long ago.
    services.workers.fences.forget()
    diagnosis = await examine(
        services.places, await services.settings.refresh(), services.settings.error
    )
    if services.dashboard_error:
        message, _, fix = services.dashboard_error.partition("; ")
        diagnosis.checks.append(problem("dashboard", message, fix or "Restart it.", fatal=False))
    return diagnosis
