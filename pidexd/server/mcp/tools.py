"""What each tool does."""

import os
from collections.abc import Awaitable, Callable

import anyio.to_thread

from pidexd.batch.validation import validate
from pidexd.records.request import parse_request
from pidexd.server.mcp.backend import Backend
from pidexd.server.mcp.listing import SAFETY, Json, NoArguments, RunAwaited, RunNamed, RunRead
from pidexd.server.mcp.results import run_result
from pidexd.server.mcp.waiting import Reporter, Waits

# Codex gives up on a call after 300 seconds, whatever progress it hears of.
_LONGEST_WAIT_SECONDS = 240


class Tools:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._waits = Waits(backend)
        self.by_name: dict[str, Callable[[Json, Reporter], Awaitable[Json]]] = {
            "run_parallel_batch_validate": self.validate,
            "vgxness_run_parallel_batch_validate": self.validate,
            "run_parallel_batch": self.run_batch,
            "start_review": self.start_review,
            "get_run": self.get_run,
            "wait_for_run": self.wait_for_run,
            "cancel_run": self.cancel_run,
            "lane_status": self.lane_status,
        }

    async def validate(self, plan: Json, _: Reporter) -> Json:
        validation = await anyio.to_thread.run_sync(validate, plan, os.getcwd())
        return {
            "kind": "parallel-agent-batch-validation",
            "version": 1,
            "validation": validation,
            "launchGuidance": {
                "launchSurface": "run_parallel_batch",
                "mcpExecutesSubagents": False,
                "nextStep": _next_step(validation),
            },
            "safety": SAFETY,
        }

    async def run_batch(self, plan: Json, _: Reporter) -> Json:
        # The arguments stay inside `plan`, so that none of them can approve a task.
        request = {"plan": plan, "project": os.getcwd()}
        return run_result(
            await anyio.to_thread.run_sync(self._backend.post, "/v1/batches", request)
        )

    async def start_review(self, request: Json, _: Reporter) -> Json:
        return run_result(await anyio.to_thread.run_sync(self._backend.post, "/v1/runs", request))

    async def get_run(self, arguments: Json, _: Reporter) -> Json:
        wanted = parse_request(RunRead, arguments)
        run = await anyio.to_thread.run_sync(self._backend.get, wanted.run_id)
        return run_result(run, wanted.format)

    async def wait_for_run(self, arguments: Json, report: Reporter) -> Json:
        wanted = parse_request(RunAwaited, arguments)
        seconds = min(wanted.timeout_seconds, _LONGEST_WAIT_SECONDS)
        return run_result(await self._waits.wait(wanted.run_id, seconds, report), wanted.format)

    async def cancel_run(self, arguments: Json, _: Reporter) -> Json:
        run_id = parse_request(RunNamed, arguments).run_id
        return run_result(await anyio.to_thread.run_sync(self._backend.cancel, run_id))

    async def lane_status(self, arguments: Json, _: Reporter) -> Json:
        parse_request(NoArguments, arguments)
        return await anyio.to_thread.run_sync(self._backend.status)


def _next_step(validation: Json) -> str:
    if not validation["ok"]:
        return "Mend every issue, and validate the plan again."
    if any(task["requiresPreflight"] for task in validation["value"]["tasks"]):
        return (
            "Save the plan to a file, and ask a person to run `pidexd batch run FILE`: "
            "run_parallel_batch would skip the tasks that require preflight."
        )
    return "Call run_parallel_batch with this plan, then wait_for_run."
