"""Which lanes a request gets, and the skips that need no look at the workspace."""

from collections.abc import Callable
from typing import Any

from pidexd.config.lane_names import LaneName, parse_lane_names
from pidexd.config.lanes import AGENT_FOR_TRIGGER, LaneConfig, effort_of, lane_id
from pidexd.config.routes import Route
from pidexd.config.settings import Settings
from pidexd.core.errors import UsageError
from pidexd.engine.jobs import lane_artifact, merge_artifact, unique_keys
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Lane, Run, SkipReason
from pidexd.review.lanes.fallbacks import add_fallback, is_cooling_down
from pidexd.review.lanes.linters import skip_linters
from pidexd.review.lanes.skips import asks_for_minimal_run

BUILT_IN = Route(provider="pidexd", model="built-in", effort="none", timeout_seconds=0)
# The lane that stands for a review that something else wrote.
_GIVEN_REVIEW = {"provider": "pidexd", "model": "check", "effort": "none", "timeout_seconds": 0}


def plan_lanes(
    run: Run, request: ReviewRequest, config: LaneConfig, settings: Settings
) -> list[Lane]:
    chosen: list[tuple[str, dict[str, Any]]] = []
    if request.lanes:
        agent = AGENT_FOR_TRIGGER[request.trigger]
        try:
            names = parse_lane_names(request.lanes, settings.runners)
        except ValueError as error:
            raise UsageError(f"lanes: {error}") from None
        chosen = [(agent, lane_entry(config, agent, *name)) for name in names]
    elif config.ok and config.config["enabled"]:
        chosen = [
            (agent, lane_entry(config, agent, model["provider"], model["model"]))
            for agent, entry in config.config["agents"].items()
            if entry["enabled"] and entry["trigger"] == request.trigger
            for model in entry["provider_models"]
            if model["enabled"]
        ]
    for _, entry in chosen:
        entry["effort"] = request.effort or entry["effort"]
        entry["timeout_seconds"] = request.timeout or entry["timeout_seconds"]
    return name_lanes(run, chosen)


def lane_entry(config: LaneConfig, agent: str, provider: str, model: str) -> dict[str, Any]:
    """A lane's settings, whether or not the config lists it."""
    entry = config.config["agents"][agent]
    return {
        "provider": provider,
        "model": model,
        "effort": effort_of(entry, LaneName(provider, model)),
        "timeout_seconds": entry["timeout_seconds"],
    }


def name_lanes(run: Run, chosen: list[tuple[str, dict[str, Any]]]) -> list[Lane]:
    """`chosen` holds each lane's agent and its `lane_entry`."""
    keys = unique_keys([(agent, entry["provider"], entry["model"]) for agent, entry in chosen])
    return [
        Lane(
            lane_id=lane_id(agent, entry["provider"], entry["model"]),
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
        lane_id=lane_id(agent, route.provider, route.model),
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
    run: Run,
    request: ReviewRequest,
    config: LaneConfig,
    settings: Settings,
    cooldown: Callable[[Lane], str | None],
) -> tuple[SkipReason, str] | None:
    """Give the run its lanes, or say why it gets none."""
    if request.review_text is not None:
        run.lanes = name_lanes(run, [(AGENT_FOR_TRIGGER[request.trigger], _GIVEN_REVIEW)])
        return None
    run.config_errors += config.errors
    lanes = plan_lanes(run, request, config, settings)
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
    skip_linters(run, settings)
    # The loop goes on to the fallbacks that it adds, which may be cooling down too.
    for lane in () if request.lanes else run.lanes:
        if lane.unfinished and (reason := cooldown(lane)):
            lane.end("skipped", reason)
            add_fallback(run, lane, settings)
    if not any(lane.unfinished for lane in run.lanes):
        return "no-eligible-lanes", why_all_skipped(run)
    return None


def why_all_skipped(run: Run) -> str:
    if all(is_cooling_down(lane) for lane in run.lanes):
        return "every lane is cooling down"
    return (
        f"every lane was skipped: {next(la.message for la in run.lanes if not is_cooling_down(la))}"
    )
