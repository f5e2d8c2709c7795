"""Which lanes a request gets, and the skips that need no look at the workspace."""

from collections.abc import Callable
from typing import Any

from pidexd.config.lanes import AGENT_FOR_TRIGGER, LaneConfig, lane_id
from pidexd.config.routes import Route
from pidexd.engine.jobs import lane_artifact, merge_artifact, unique_keys
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Lane, Run, SkipReason
from pidexd.review.skips import asks_for_minimal_run

BUILT_IN = Route(provider="pidexd", model="built-in", effort="none", timeout_seconds=0)
# The lane that stands for a review that something else wrote.
_GIVEN_REVIEW = {"provider": "pidexd", "model": "check", "effort": "none", "timeout_seconds": 0}


def plan_lanes(run: Run, request: ReviewRequest, config: LaneConfig) -> list[Lane]:
    chosen: list[tuple[str, dict[str, Any]]] = []
    if request.lanes:
        agent = AGENT_FOR_TRIGGER[request.trigger]
        chosen = [(agent, lane_entry(config, agent, *name.split("/", 1))) for name in request.lanes]
    elif config.ok and config.config["enabled"]:
        chosen = [
            (agent, lane_entry(config, agent, model["provider"], model["model"]))
            for agent, entry in config.config["agents"].items()
            if entry["enabled"] and entry["trigger"] == request.trigger
            for model in entry["provider_models"]
            if model["enabled"]
        ]
    return name_lanes(run, chosen)


def lane_entry(config: LaneConfig, agent: str, provider: str, model: str) -> dict[str, Any]:
    """A lane's settings, whether or not the config lists it."""
    entry = config.config["agents"][agent]
    efforts = {
        (item["provider"], item["model"]): item["effort"] for item in entry["provider_models"]
    }
    return {
        "provider": provider,
        "model": model,
        "effort": efforts.get((provider, model), "medium"),
        "timeout_seconds": entry["timeout_seconds"],
    }


def name_lanes(run: Run, chosen: list[tuple[str, dict[str, Any]]]) -> list[Lane]:
    """`chosen` holds each lane's agent and its `lane_entry`."""
    keys = unique_keys([(agent, entry["provider"], entry["model"]) for agent, entry in chosen])
    return [
        Lane(
            lane_id=lane_id(agent, entry["provider"], entry["model"] or "default"),
            key=key,
            agent=agent,
            assigned_artifact=lane_artifact(run, key),
            **entry,
        )
        for (agent, entry), key in zip(chosen, keys, strict=True)
    ]


def plan_adjudicator(run: Run, route: Route | None) -> Lane:
    agent, route = AGENT_FOR_TRIGGER[run.trigger], route or BUILT_IN
    return Lane(
        lane_id=lane_id(agent, route.provider, route.model or "default"),
        key="merge",
        role="merge",
        agent=agent,
        provider=route.provider,
        model=route.model,
        effort=route.effort,
        timeout_seconds=route.timeout_seconds,
        assigned_artifact=merge_artifact(run),
    )


def triage(
    run: Run, request: ReviewRequest, config: LaneConfig, cooldown: Callable[[Lane], str | None]
) -> tuple[SkipReason, str] | None:
    """Give the run its lanes, or say why it gets none."""
    if request.review_text is not None:
        run.lanes = name_lanes(run, [(AGENT_FOR_TRIGGER[request.trigger], _GIVEN_REVIEW)])
        return None
    run.config_errors += config.errors
    lanes = plan_lanes(run, request, config)
    if not lanes and config.errors:
        return "no-eligible-lanes", f"the lane config has errors: {config.errors[0]}"
    if not lanes and not config.config["enabled"]:
        return "disabled", "parallel lanes are switched off"
    if not lanes:
        return "no-eligible-lanes", f"no lane is enabled for {request.trigger}"
    may_be_spared = not run.corrections and not request.lanes
    if may_be_spared and (word := asks_for_minimal_run(request.task or "")):
        why = f'the user asked for a proportional run: the task says "{word}", and not "hardened"'
        return "minimal-run", why
    run.lanes = lanes
    for lane in () if request.lanes else lanes:
        if reason := cooldown(lane):
            lane.end("skipped", reason)
    if not any(lane.unfinished for lane in lanes):
        return "no-eligible-lanes", "every lane is cooling down"
    return None
