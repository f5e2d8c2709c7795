"""The tools. Each function's name and docstring are what a model is told of it."""

import os
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from anyio.to_thread import run_sync
from mcp.types import Tool, ToolAnnotations
from pydantic import Field

from pidexd.batch.plan import plan_schema
from pidexd.batch.validation import validate
from pidexd.cli.following import run_route
from pidexd.cli.mcp.connection import Connection
from pidexd.cli.mcp.results import run_result
from pidexd.cli.mcp.schemas import PLAN_OUTLINE, RUN, STATUS, VALIDATION, Json, compact
from pidexd.cli.mcp.waiting import Reporter, wait_with_progress
from pidexd.records.report import Format
from pidexd.records.request import FixRequest, Name, Request, ReviewRequest, parse_request

# Codex gives up on a call after 300 seconds, whatever progress it hears of.
_LONGEST_WAIT_SECONDS = 240
_READS = ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)
# It adds artifacts and changes no file of the user's, but each call pays a model provider.
_STARTS = ToolAnnotations(
    read_only_hint=False, destructive_hint=False, idempotent_hint=False, open_world_hint=True
)
_STOPS = ToolAnnotations(
    read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=False
)


class ToolCall(NamedTuple):
    arguments: Json
    connection: Connection
    report_progress: Reporter


Handler = Callable[[ToolCall], Awaitable[Json]]
TOOLS: dict[str, tuple[Tool, Handler]] = {}


class RunNamed(Request):
    run_id: Name


class RunRead(RunNamed):
    format: Format | None = Field(None, description="Add the run in this format, as `report`.")
    full: bool = Field(False, description="Do not shorten a long result.")


class RunAwaited(RunRead):
    # The default is below the minute after which most clients give up on a call.
    timeout_seconds: float = Field(50, ge=0, le=3600)


def _tool(
    title: str, takes: Json, gives: Json, hints: ToolAnnotations
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        listed = Tool(
            name=handler.__name__,
            title=title,
            description=" ".join(str(handler.__doc__).split()),
            input_schema=compact(takes),
            output_schema=gives,
            annotations=hints,
        )
        TOOLS[listed.name] = listed, handler
        return handler

    return register


@_tool("Validate a batch", PLAN_OUTLINE, VALIDATION, _READS)
async def run_parallel_batch_validate(call: ToolCall) -> Json:
    """Check a plan of independent tasks, and report every issue at once.

    It starts nothing. The arguments are the plan, as run_parallel_batch takes it.
    """
    validation = await run_sync(validate, call.arguments, os.getcwd())
    return {
        "kind": "parallel-agent-batch-validation",
        "version": 1,
        "validation": validation,
        "launchGuidance": {
            "launchSurface": "run_parallel_batch",
            "mcpExecutesSubagents": False,
            "nextStep": _next_step(validation),
        },
        "safety": {
            "readOnly": True,
            "validatesOnly": True,
            "launchesSubagents": False,
            "invokesProvider": False,
            "writesProviderConfig": False,
            "mutatesRunState": False,
            "mutatesSddArtifacts": False,
        },
    }


@_tool("Validate a batch (VGXNESS's name)", PLAN_OUTLINE, VALIDATION, _READS)
async def vgxness_run_parallel_batch_validate(call: ToolCall) -> Json:
    """The same as run_parallel_batch_validate."""
    return await run_parallel_batch_validate(call)


@_tool("Run a batch", plan_schema(), RUN, _STARTS)
async def run_parallel_batch(call: ToolCall) -> Json:
    """Start a plan's tasks in parallel, each a paid agent behind a write fence.

    It returns the run at once; then call wait_for_run. The arguments are the plan. A task with
    requiresPreflight is skipped: only a person can approve it, with `pidexd batch run`. The
    finished run's merge_artifact is the synthesis.
    """
    # The arguments stay inside `plan`, so that none of them can approve a task.
    request = {"plan": call.arguments, "project": os.getcwd()}
    return run_result(await call.connection.call("POST", "/v1/batches", request))


@_tool("Start a review", ReviewRequest.model_json_schema(), RUN, _STARTS)
async def start_review(call: ToolCall) -> Json:
    """Have other models review a project's change or a plan, behind a write fence.

    The trigger is after-implementation for the change, or after-plan for a plan named in inputs.
    `project` is an absolute path. It returns the run at once; then call wait_for_run.
    """
    return run_result(await call.connection.call("POST", "/v1/runs", call.arguments))


@_tool("Start a fix", FixRequest.model_json_schema(), RUN, _STARTS)
async def start_fix(call: ToolCall) -> Json:
    """Have another model mend a review's stopping findings in a private copy, and check its work.

    It returns the run at once; then call wait_for_run. No file changes. If the gate is `continue`,
    the shell command `pidexd fix RUN_ID --apply` applies the fix.
    """
    return run_result(await call.connection.call("POST", "/v1/fixes", call.arguments))


@_tool("Read a run", RunRead.model_json_schema(), RUN, _READS)
async def get_run(call: ToolCall) -> Json:
    """A review, a fix or a batch as it stands now."""
    wanted = parse_request(RunRead, call.arguments)
    return run_result(await call.connection.call("GET", run_route(wanted.run_id)), wanted.format)


@_tool("Wait for a run", RunAwaited.model_json_schema(), RUN, _READS)
async def wait_for_run(call: ToolCall) -> Json:
    """Wait until a run has finished or timeout_seconds have passed, and return it.

    If its state is not yet `finished`, call again. Go on only if `gate` is `continue`; if
    `reviewed` is false, no lane gave an answer.
    """
    wanted = parse_request(RunAwaited, call.arguments)
    seconds = min(wanted.timeout_seconds, _LONGEST_WAIT_SECONDS)
    run = await wait_with_progress(call.connection, wanted.run_id, seconds, call.report_progress)
    return run_result(run, wanted.format)


@_tool("Cancel a run", RunNamed.model_json_schema(), RUN, _STOPS)
async def cancel_run(call: ToolCall) -> Json:
    """Stop a run. The work of lanes that have not finished is lost."""
    route = run_route(parse_request(RunNamed, call.arguments).run_id)
    return run_result(await call.connection.call("POST", f"{route}/cancel"))


@_tool("Read lane status", Request.model_json_schema(), STATUS, _READS)
async def lane_status(call: ToolCall) -> Json:
    """The configured review lanes, each with its last outcome and any warning."""
    parse_request(Request, call.arguments)
    return await call.connection.call("GET", "/v1/status")


def _next_step(validation: Json) -> str:
    if not validation["ok"]:
        return "Mend every issue, and validate the plan again."
    if any(task["requiresPreflight"] for task in validation["value"]["tasks"]):
        return (
            "Save the plan to a file, and ask a person to run `pidexd batch run FILE`: "
            "run_parallel_batch would skip the tasks that require preflight."
        )
    return "Call run_parallel_batch with this plan, then wait_for_run."
