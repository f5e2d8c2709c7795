"""The one way in for a batch: check its plan against this machine, and store it as a run."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import anyio.to_thread
from pydantic import BaseModel, Field

from pidexd.batch.plan import Plan, Task
from pidexd.batch.targets import needs_base, paths_of_target, resolve_workspace
from pidexd.batch.validation import validate
from pidexd.config.places import Places
from pidexd.config.routes import Route, known_agents, load_route
from pidexd.config.settings import Settings
from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.redact import redact
from pidexd.core.text import one_line
from pidexd.engine.engine import Engine
from pidexd.engine.jobs import lane_artifact, unique_keys
from pidexd.engine.keys import RequestKey, body_digest
from pidexd.records.request import AbsolutePath, Name, Request
from pidexd.records.run import OUTPUT_FOLDER, BatchFacts, Lane, Run, TaskFacts
from pidexd.review.subject.pinning import Pins
from pidexd.runners.registry import RUNNERS

NOT_APPROVED = "preflight-not-approved"
_MOST_ISSUES_IN_A_MESSAGE = 50


class BatchRequest(Request):
    plan: Any = Field(description="The plan, as `pidexd batch schema` describes it.")
    project: AbsolutePath | None = Field(
        None, description="The folder that a relative `workspaceRoot` starts from."
    )
    approve: list[str] = Field([], description="The ids of the tasks that a person has approved.")
    idempotency_key: Name | None = None


class AcceptedBatch(BaseModel):
    """What is stored beside the run until it has finished: each task's whole scope, by id."""

    scopes: dict[str, str]


@dataclass(frozen=True)
class BatchService:
    engine: Engine
    places: Places
    settings: Callable[[], Settings]
    pins: Pins

    async def submit(self, request: BatchRequest) -> Run:
        key = None
        if request.idempotency_key:
            body = await anyio.to_thread.run_sync(body_digest, request)
            key = RequestKey(request.idempotency_key, request.project or "", "batch", body)
        if known := await self.engine.by_key(key):
            return known
        plan = await anyio.to_thread.run_sync(_valid_plan, request)
        run = await anyio.to_thread.run_sync(self._draft, plan, request, self.settings())
        accepted = AcceptedBatch(
            scopes={task.id: redact(task.scope_summary) for task in plan.tasks}
        )
        try:
            for root in dict.fromkeys(run.root_of(lane) for lane in run.lanes if lane.unfinished):
                # The conductor tries again, and then fails the tasks of that workspace alone.
                with contextlib.suppress(PidexdError):
                    await self.pins.of_workspace(run, root)
            async with self.engine.admission:
                known = await self.engine.by_key(key)
                return known or await self.engine.accept(run, accepted, key)
        finally:
            if run.run_id not in self.engine.active:
                await self.pins.discard(run)

    def _draft(self, plan: Plan, request: BatchRequest, settings: Settings) -> Run:
        if unknown := sorted(set(request.approve) - {task.id for task in plan.tasks}):
            raise UsageError(f"approve: the plan has no task {', '.join(map(repr, unknown))}")
        routes = self._routes(plan)
        facts = [_facts(task, request) for task in plan.tasks]
        run = Run(
            kind="batch",
            project=facts[0].workspace,
            trigger="batch",
            batch=BatchFacts(max_concurrency=plan.concurrency),
        )
        keys = unique_keys([("task", task.id) for task in plan.tasks])
        for task, fact, key in zip(plan.tasks, facts, keys, strict=True):
            route = routes[task.agent_name]
            runner = RUNNERS[settings.choose_runner(route.provider, route.model).name]
            fact.tools_unenforced = runner.unenforced_tools_reason(task.allowed_tools)
            run.lanes.append(_lane(run, key, task, route, fact))
        _warn(run, plan, settings)
        return run

    def _routes(self, plan: Plan) -> dict[str, Route]:
        known = known_agents(self.places)
        wanted = dict.fromkeys(task.agent_name for task in plan.tasks)
        routes = {
            name: route
            for name in wanted
            if name in known and (route := load_route(self.places, name))
        }
        if missing := [name for name in wanted if name not in routes]:
            example = f'{{"agents": {{"{missing[0]}": {{"model": "PROVIDER/MODEL"}}}}}}'
            others = [name for name in known if name not in missing]
            raise PidexdError(
                f"{self.places.routes_file} has no route for the agent "
                + ", ".join(map(repr, missing))
                + (f"; it has {', '.join(others)}" if others else "")
                + f". An entry looks like {example}",
                code="unknown-agent",
            )
        return routes


def _valid_plan(request: BatchRequest) -> Plan:
    answer = validate(request.plan, request.project)
    if answer["ok"]:
        return Plan.model_validate(answer["value"])
    issues = [f"{issue['message']} ({issue['code']})" for issue in answer["issues"]]
    listed = "; ".join(issues[:_MOST_ISSUES_IN_A_MESSAGE])
    raise PidexdError(f"the plan is not valid: {listed}", code="invalid-plan")


def _facts(task: Task, request: BatchRequest) -> TaskFacts:
    if needs_base(task.workspace_root) and not request.project:
        raise UsageError(f"project: it is required, as task {task.id} has a relative workspaceRoot")
    workspace = resolve_workspace(task.workspace_root, request.project)
    if not os.path.isdir(workspace):
        raise PidexdError(
            f"task {task.id}: workspaceRoot {workspace} is not a folder", code="project-not-found"
        )
    named = (target for target in task.target_paths if target.strip())
    targets = list(dict.fromkeys(p for target in named for p in paths_of_target(workspace, target)))
    for target in targets if task.changing else ():
        if why := _why_unusable(workspace, target):
            raise PidexdError(f"task {task.id}: the target {target} {why}", code="invalid-plan")
    return TaskFacts(
        category=task.category,
        risk_tier=task.risk_tier,
        scope=one_line(redact(task.scope_summary)),
        workspace=workspace,
        target_paths=targets,
        changing=task.changing and bool(targets),
        approved=task.id in request.approve if task.requires_preflight else None,
        allowed_tools=task.allowed_tools,
    )


def _why_unusable(workspace: str, target: str) -> str | None:
    """A task with such a target is refused now, since it could only break its fence."""
    steps = target.split("/")
    if steps[0] == OUTPUT_FOLDER or ".git" in map(str.lower, steps):
        return f"is under .git or {OUTPUT_FOLDER}, which no task may change"
    if "*" in target and not os.path.lexists(os.path.join(workspace, target)):
        return "is a pattern; name the files, or their folder"
    return None


def _lane(run: Run, key: str, task: Task, route: Route, facts: TaskFacts) -> Lane:
    lane = Lane(
        lane_id=task.id,
        key=key,
        role="task",
        agent=task.agent_name,
        provider=route.provider,
        model=route.model,
        effort=route.effort,
        timeout_seconds=route.timeout_seconds,
        assigned_artifact=lane_artifact(run, key),
        task=facts,
    )
    if facts.approved is False:
        lane.end("skipped", "it requires preflight, and no person approved it", NOT_APPROVED)
    return lane


def _warn(run: Run, plan: Plan, settings: Settings) -> None:
    if min(plan.concurrency, len(plan.tasks)) > settings.max_concurrency:
        run.warn(
            f"maxConcurrency is {plan.concurrency}, but pidexd's own max_concurrency "
            f"allows {settings.max_concurrency} at once"
        )
    unenforced: dict[str, list[str]] = {}
    for task, lane in zip(plan.tasks, run.lanes, strict=True):
        assert lane.task
        if task.changing and not lane.task.changing:
            run.warn(f"{task.id}: it has no targetPaths, so it may change nothing")
        if lane.task.tools_unenforced and lane.unfinished:
            unenforced.setdefault(lane.task.tools_unenforced, []).append(task.id)
    for reason, ids in unenforced.items():
        run.warn(f"{', '.join(ids)}: allowedTools is not enforced as written: {reason}")
