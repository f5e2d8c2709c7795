"""Replace a lane that failed, or is cooling down, with the one that `[fallbacks]` names."""

from pidexd.config.lane_names import LaneName
from pidexd.config.lanes import lane_id
from pidexd.config.settings import Settings
from pidexd.engine.jobs import lane_artifact, unique_keys
from pidexd.records.run import ADVISORY_ERRORS, Lane, Run
from pidexd.review import gate
from pidexd.review.lanes.linters import has_code_to_lint, is_linter


def add_fallback(run: Run, lane: Lane, settings: Settings) -> Lane | None:
    """Add the lane's replacement to the run, if it needs one and has none. Safe to repeat."""
    name = settings.fallback_for(LaneName(lane.provider, lane.model))
    if name is None or run.replay_of or not _needs_one(run, lane):
        return None
    replacement_id, cause = lane_id(lane.agent, *name), lane.warning_type or lane.status
    if any(other.lane_id == replacement_id for other in run.lanes):
        # The same model twice would count as two opinions.
        run.warn(f"{lane.lane_id} ({cause}) was not replaced: {name} is in this run already")
        return None
    if is_linter(name.provider, settings) and not has_code_to_lint(run):
        return None
    names = [(other.agent, other.provider, other.model) for other in run.lanes]
    key = unique_keys([*names, (lane.agent, *name)])[-1]
    run.lanes.append(
        Lane(
            lane_id=replacement_id,
            key=key,
            agent=lane.agent,
            provider=name.provider,
            model=name.model,
            effort=lane.effort,
            timeout_seconds=lane.timeout_seconds,
            assigned_artifact=lane_artifact(run, key),
            fallback_for=lane.lane_id,
        )
    )
    run.warn(f"{lane.lane_id} ({cause}) was replaced by {name}: {lane.message}")
    return run.lanes[-1]


def is_cooling_down(lane: Lane) -> bool:
    return lane.status == "skipped" and (lane.message or "").startswith("cooling down")


def _needs_one(run: Run, lane: Lane) -> bool:
    if lane.fallback_for or any(other.fallback_for == lane.lane_id for other in run.lanes):
        return False
    # A blocked run would only waste the call, and a merge that has begun takes no more reviews.
    if gate.blocked_by_lanes(run.lanes) or run.adjudicator:
        return False
    if lane.status == "skipped":
        return is_cooling_down(lane)
    # Asking another model would be a way around a rejection, or an answer that may be one.
    if (lane.reading and lane.reading.rejects) or (lane.is_unreadable and not lane.error):
        return False
    return lane.error in ADVISORY_ERRORS or lane.no_review is not None
