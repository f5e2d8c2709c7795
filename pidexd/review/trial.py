"""Really call one lane, with a tiny prompt, to see whether it works."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pidexd.config.lanes import AGENT_FOR_TRIGGER, load_lane_config, split_lane_id
from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import UsageError
from pidexd.lanes.site import Site
from pidexd.records.request import LaneTestRequest, ReviewRequest
from pidexd.records.run import Run
from pidexd.review import gate
from pidexd.review.planning import plan_lanes
from pidexd.runs.active import ActiveRun, Ending
from pidexd.runs.dispatcher import Dispatcher
from pidexd.runs.engine import Engine
from pidexd.runs.jobs import make_job
from pidexd.workspace.host import existing_project

_PROMPT = "This is a connection test. Use no tools, and answer with the one word OK."
_LONGEST_TRIAL_SECONDS = 120


@dataclass(frozen=True)
class LaneTrials:
    places: Places
    settings: Callable[[], Settings]
    engine: Engine
    dispatcher: Dispatcher
    open_site: Callable[[Run], Awaitable[Site]]

    async def submit(self, request: LaneTestRequest) -> Run:
        triggers = {agent: trigger for trigger, agent in AGENT_FOR_TRIGGER.items()}
        agent, provider, model = split_lane_id(request.lane)
        if agent not in triggers:
            raise UsageError(f"lane: the agent must be one of {', '.join(sorted(triggers))}")
        project = existing_project(request.project) if request.project else self._empty_project()
        run = Run(kind="test", project=project, trigger=triggers[agent])
        as_review = ReviewRequest.model_validate(
            {"project": project, "trigger": run.trigger, "lanes": [f"{provider}/{model}"]}
        )
        run.lanes = plan_lanes(run, as_review, load_lane_config(self.places))
        run.lanes[0].timeout_seconds = min(run.lanes[0].timeout_seconds, _LONGEST_TRIAL_SECONDS)
        return await self.engine.accept(run, request.model_dump_json())

    async def conduct(self, active: ActiveRun) -> Ending:
        run, lane = active.run, active.run.lanes[0]
        site = await self.open_site(run)
        await site.prepare(run)
        job = make_job(
            run, lane, self.places, self.settings(), workspace=run.project, prompt=_PROMPT
        )
        job = job.model_copy(update={"publish": False})
        await self.dispatcher.run(active, site, lane, job, heed_cooldown=False)
        await self.dispatcher.record(active, site, lane)
        if lane.status == "success":
            return Ending("continue", "the lane answered")
        return gate.blocked_by_lanes([lane]) or Ending("blocked", lane.message or "", lane.error)

    def _empty_project(self) -> str:
        folder = f"{self.places.state}/parallel-agents/lane-test"
        os.makedirs(folder, exist_ok=True)
        return os.path.realpath(folder)
