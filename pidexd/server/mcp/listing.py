"""What each tool says of itself."""

from typing import Any, get_args

from mcp import types
from pydantic import Field

from pidexd.batch.plan import plan_schema
from pidexd.records.report import Format
from pidexd.records.request import Name, Request, ReviewRequest
from pidexd.records.run import Gate
from pidexd.server.mcp.schemas import compact

Json = dict[str, Any]

# Of the tool that validates.
SAFETY = {
    "readOnly": True,
    "validatesOnly": True,
    "launchesSubagents": False,
    "invokesProvider": False,
    "writesProviderConfig": False,
    "mutatesRunState": False,
    "mutatesSddArtifacts": False,
}
_READS = types.ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)
# It adds artifacts and changes no file of the user's, but each call pays a model provider.
_STARTS = types.ToolAnnotations(
    read_only_hint=False, destructive_hint=False, idempotent_hint=False, open_world_hint=True
)
_STOPS = types.ToolAnnotations(
    read_only_hint=False, destructive_hint=True, idempotent_hint=True, open_world_hint=False
)


class NoArguments(Request):
    pass


class RunNamed(Request):
    run_id: Name


class RunRead(RunNamed):
    format: Format | None = Field(None, description="Add the run in this format, as `report`.")
    full: bool = Field(False, description="Do not shorten a long result.")


class RunAwaited(RunRead):
    # The default is below the minute after which most clients give up on a call.
    timeout_seconds: float = Field(50, ge=0, le=3600)


def _object(optional: tuple[str, ...] = (), **properties: Json) -> Json:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}


_TEXT, _FLAG, _ANY_OBJECT = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
_VALIDATION = _object(
    kind=_TEXT,
    version={"type": "integer"},
    validation=_object(("issues",), ok=_FLAG, issues=_list(_ANY_OBJECT)),
    launchGuidance=_ANY_OBJECT,
    safety=_ANY_OBJECT,
)
_STATUS = _object(
    ok=_FLAG,
    errors=_list(_TEXT),
    enabled=_FLAG,
    agents=_list(_ANY_OBJECT),
    warnings=_list(_ANY_OBJECT),
)
_PLAN = plan_schema()
# Three tools take a plan, and one copy of its schema is enough for a model.
_PLAN_OUTLINE = _object(tasks=_list(_ANY_OBJECT), synthesis=_ANY_OBJECT)
# The whole run is described in the socket's OpenAPI document.
_RUN = _object(
    gate={"enum": [*get_args(Gate), None]},
    state=_TEXT,
    reviewed=_FLAG,
    run_id=_TEXT,
    summary=_TEXT,
    findings=_list(_ANY_OBJECT),
)


def _tool(
    name: str, title: str, description: str, takes: Json, gives: Json, hints: types.ToolAnnotations
) -> types.Tool:
    return types.Tool(
        name=name,
        title=title,
        description=description,
        input_schema=compact(takes),
        output_schema=gives,
        annotations=hints,
    )


TOOLS = [
    _tool(
        "run_parallel_batch_validate",
        "Validate a batch",
        "Check a plan of independent tasks, and report every issue at once. "
        "It starts nothing. The arguments are the plan, as run_parallel_batch takes it.",
        _PLAN_OUTLINE,
        _VALIDATION,
        _READS,
    ),
    _tool(
        "vgxness_run_parallel_batch_validate",
        "Validate a batch (VGXNESS's name)",
        "The same as run_parallel_batch_validate.",
        _PLAN_OUTLINE,
        _VALIDATION,
        _READS,
    ),
    _tool(
        "run_parallel_batch",
        "Run a batch",
        "Start a plan's tasks in parallel, each a paid agent behind a write fence, and "
        "return the run at once; then call wait_for_run. The arguments are the plan. "
        "A task with requiresPreflight is skipped: only a person can approve it, with "
        "`pidexd batch run`. The finished run's merge_artifact is the synthesis.",
        _PLAN,
        _RUN,
        _STARTS,
    ),
    _tool(
        "start_review",
        "Start a review",
        "Have other models review a project's change (trigger after-implementation) or a "
        "plan named in inputs (after-plan), behind a write fence. `project` is an absolute "
        "path. It returns the run at once; then call wait_for_run.",
        ReviewRequest.model_json_schema(),
        _RUN,
        _STARTS,
    ),
    _tool(
        "get_run",
        "Read a run",
        "A review or a batch as it stands now.",
        RunRead.model_json_schema(),
        _RUN,
        _READS,
    ),
    _tool(
        "wait_for_run",
        "Wait for a run",
        "Wait until a run has finished or timeout_seconds have passed, and return it. "
        "If its state is not yet `finished`, call again. Go on only if `gate` is "
        "`continue`; if `reviewed` is false, no lane gave an answer.",
        RunAwaited.model_json_schema(),
        _RUN,
        _READS,
    ),
    _tool(
        "cancel_run",
        "Cancel a run",
        "Stop a run. The work of lanes that have not finished is lost.",
        RunNamed.model_json_schema(),
        _RUN,
        _STOPS,
    ),
    _tool(
        "lane_status",
        "Read lane status",
        "The configured review lanes, each with its last outcome and any warning.",
        NoArguments.model_json_schema(),
        _STATUS,
        _READS,
    ),
]
