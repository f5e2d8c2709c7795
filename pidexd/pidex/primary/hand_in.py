"""Hand a primary review to a run that has been accepted already."""

from anyio.to_thread import run_sync

from pidexd.core.errors import PidexdError
from pidexd.pidex.primary.reading import primary_path, read_primary
from pidexd.pidex.primary.terms import objects
from pidexd.records.request import ReviewRequest, parse_request
from pidexd.records.run import Primary, Run
from pidexd.review.service import ReviewService

_SHARED_WITH_A_LATE_PRIMARY = {
    *("project", "trigger", "project_mode", "project_id", "project_run_id"),
    *("pipeline_id", "plan_key"),
}


class TooLateError(PidexdError):
    code = "primary-too-late"
    status = 409


async def hand_in(
    reviews: ReviewService,
    run_id: str,
    primary: Primary,
    warning: str | None = None,
    next_phase: str | None = None,
) -> Run:
    """Give the run its primary, and wake it. Handing in the same artifact again does nothing."""
    engine = reviews.engine
    run = await engine.get(run_id)
    if primary.artifact:
        primary.artifact = await run_sync(primary_path, run, primary.artifact)
    if run.primary and run.primary.state == "ready" and run.primary.artifact == primary.artifact:
        return run
    if run.gate == "continue" and run.primary and run.primary.state == "awaited":
        return await _after_the_gate(reviews, run, primary)
    if reviews.is_joinable(run):
        try:
            workspace = await reviews.open_workspace(run)
            primary = await read_primary(workspace, reviews.places, run, primary)
        except PidexdError as error:
            # The run meets the same fault and is blocked, rather than left waiting.
            if error.code != "sandbox-unavailable":
                raise
    # The run is looked up again, since reading the artifact gave it time to move on.
    run = await engine.get(run_id)
    if not reviews.is_joinable(run):
        raise TooLateError(f"run {run_id} is {run.state} and can no longer take a primary")
    run.primary = primary
    if warning:
        run.warn(warning)
    active = engine.active[run_id]
    request = active.request.request
    request.next_phase = request.next_phase or next_phase
    active.updated.fire()
    await engine.journal.commit("run.changed", run, request=active.request)
    return run


async def _after_the_gate(reviews: ReviewService, run: Run, primary: Primary) -> Run:
    """A run without lanes ended before its primary. An objection gets a run of its own."""
    primary = await read_primary(await reviews.open_workspace(run), reviews.places, run, primary)
    if not objects(primary):
        return run
    shared = run.model_dump(include=_SHARED_WITH_A_LATE_PRIMARY)
    return await reviews.submit(parse_request(ReviewRequest, shared), primary=primary)
