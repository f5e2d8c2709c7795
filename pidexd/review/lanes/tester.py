"""Really call one lane, with a tiny prompt, to see whether it works."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.config.lane_names import DEFAULT_MODEL, LaneName, parse_lane_name
from pidexd.config.lanes import AGENT_FOR_TRIGGER, ChosenLane, load_lane_config, split_lane_id
from pidexd.config.places import Places
from pidexd.config.routes import known_agents, load_route
from pidexd.config.settings import Settings
from pidexd.core.errors import UsageError
from pidexd.engine.active import ActiveRun, RunOutcome
from pidexd.engine.dispatcher import Dispatcher
from pidexd.engine.engine import Engine
from pidexd.engine.jobs import make_job
from pidexd.execution.place import Place
from pidexd.records.request import LaneTestRequest
from pidexd.records.run import Run
from pidexd.review import gate
from pidexd.review.lanes.planning import name_lanes
from pidexd.runners.registry import PROGRAMS
from pidexd.source.host import existing_project

_PROMPT = "This is a connection test. Use no tools, and answer with the one word OK."
_LONGEST_TEST_SECONDS = 120
_TRIGGERS = {agent: trigger for trigger, agent in AGENT_FOR_TRIGGER.items()}


@dataclass(frozen=True)
class LaneTester:
    request_type = LaneTestRequest

    places: Places
    settings: Callable[[], Settings]
    engine: Engine
    dispatcher: Dispatcher
    open_place: Callable[[Run], Awaitable[Place]]

    async def submit(self, request: LaneTestRequest) -> Run:
        run = await run_sync(self._draft, request)
        async with self.engine.admission:
            return await self.engine.accept(run, request)

    def _draft(self, request: LaneTestRequest) -> Run:
        agent, provider, model = self._identify(request.lane)
        project = existing_project(request.project) if request.project else self._empty_project()
        run = Run(kind="test", project=project, trigger=_TRIGGERS.get(agent, "batch"))
        lane = self._describe(agent, provider, model)
        timeout = min(lane.timeout_seconds, _LONGEST_TEST_SECONDS)
        run.lanes = name_lanes(run, [lane._replace(timeout_seconds=timeout)])
        return run

    async def conduct(self, active: ActiveRun[LaneTestRequest]) -> RunOutcome:
        run, lane = active.run, active.run.lanes[0]
        place = await self.open_place(run)
        await place.prepare(run)
        job = make_job(
            run, lane, self.places, self.settings(), workspace=run.project, prompt=_PROMPT
        )
        job = job.model_copy(update={"publish": False})
        await self.dispatcher.run(active, place, lane, job, heed_cooldown=False)
        await self.dispatcher.record(active, place, lane)
        if lane.status == "success":
            return RunOutcome("continue", "the lane answered")
        return gate.blocked_by_lanes([lane]) or RunOutcome(
            "blocked", lane.message or "", lane.error
        )

    def _identify(self, lane: str) -> tuple[str, str, str]:
        """A lane that is named as for `review --lane` is the code reviewer's."""
        if ":" in lane.partition("/")[0]:
            agent, provider, model = split_lane_id(lane)
            return agent, provider, "" if model == DEFAULT_MODEL and provider in PROGRAMS else model
        try:
            name = parse_lane_name(lane, self.settings().runners)
        except ValueError as error:
            raise UsageError(f"lane: {error}; a lane id is AGENT:PROVIDER:MODEL") from None
        return AGENT_FOR_TRIGGER["after-implementation"], name.provider, name.model

    def _describe(self, agent: str, provider: str, model: str) -> ChosenLane:
        if agent in _TRIGGERS:
            return load_lane_config(self.places).panels[agent].lane(LaneName(provider, model))
        # The agent of a batch's task.
        known = sorted({*_TRIGGERS, *known_agents(self.places)})
        route = load_route(self.places, agent) if agent in known else None
        if route is None:
            raise UsageError(f"lane: the agent must be one of {', '.join(known)}")
        if model == DEFAULT_MODEL and not route.model:
            model = ""
        return ChosenLane(agent, provider, model, route.effort, route.timeout_seconds)

    def _empty_project(self) -> str:
        folder = f"{self.places.state}/parallel-agents/lane-test"
        os.makedirs(folder, exist_ok=True)
        return os.path.realpath(folder)
