"""Which lanes a request gets, and the skips that need no look at the workspace."""

from collections.abc import Callable

from pidexd.config.lane_names import parse_lane_names
from pidexd.config.lanes import AGENT_FOR_TRIGGER, ChosenLane, LaneConfig, lane_id
from pidexd.config.routes import Route
from pidexd.config.settings import Settings
from pidexd.core.errors import UsageError
from pidexd.engine.jobs import lane_artifact, merge_artifact, unique_keys
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Lane, Run, SkipReason
from pidexd.review.lanes.fallbacks import add_fallback, is_cooling_down
from pidexd.review.lanes.linters import skip_linters

BUILT_IN = Route(provider="pidexd", model="built-in", effort="none", timeout_seconds=0)


def plan_lanes(
    run: Run, request: ReviewRequest, config: LaneConfig, settings: Settings
) -> list[Lane]:
    chosen = config.active_lanes(request.trigger)
    if request.lanes:
        try:
            names = parse_lane_names(request.lanes, settings.runners)
        except ValueError as error:
            raise UsageError(f"lanes: {error}") from None
        panel = config.panels[AGENT_FOR_TRIGGER[request.trigger]]
        chosen = [panel.lane(name) for name in names]
    lanes = name_lanes(run, chosen)
    for lane in lanes:
        lane.effort = request.effort or lane.effort
        lane.timeout_seconds = request.timeout or lane.timeout_seconds
    return lanes


def name_lanes(run: Run, chosen: list[ChosenLane]) -> list[Lane]:
    """Make the chosen lanes the run's, each with a key and an artifact of its own."""
    keys = unique_keys([(lane.agent, lane.provider, lane.model) for lane in chosen])
    return [
        Lane(
            lane_id=lane.lane_id,
            key=key,
            agent=lane.agent,
            provider=lane.provider,
            model=lane.model,
            effort=lane.effort,
            timeout_seconds=lane.timeout_seconds,
            assigned_artifact=lane_artifact(run, key),
        )
        for lane, key in zip(chosen, keys, strict=True)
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
    spared: str | None = None,
) -> tuple[SkipReason, str] | None:
    """Give the run its lanes, or say why it gets none. `spared` is its pipeline's reason."""
    if request.review_text is not None:
        # This lane stands for a review that something else wrote.
        given = ChosenLane(AGENT_FOR_TRIGGER[request.trigger], "pidexd", "check", "none", 0)
        run.lanes = name_lanes(run, [given])
        return None
    run.config_errors += config.errors
    lanes = plan_lanes(run, request, config, settings)
    if not lanes and config.errors:
        return "no-eligible-lanes", f"the lane config has errors: {config.errors[0]}"
    if not lanes and not config.enabled:
        return "disabled", "no reviewer is chosen"
    if not lanes:
        return "no-eligible-lanes", f"no lane is enabled for {request.trigger}"
    if spared:
        return "minimal-run", spared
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


def skip_for_primary(run: Run) -> None:
    """Spare the lanes if the primary has rejected before any of them started."""
    has_begun = any(lane.attempts or lane.status == "success" for lane in run.lanes)
    if run.primary and run.primary.rejected and not (run.skipped or has_begun):
        run.skipped, run.message = "primary-failed", "the primary has already rejected"


def why_all_skipped(run: Run) -> str:
    if all(is_cooling_down(lane) for lane in run.lanes):
        return "every lane is cooling down"
    return (
        f"every lane was skipped: {next(la.message for la in run.lanes if not is_cooling_down(la))}"
    )
