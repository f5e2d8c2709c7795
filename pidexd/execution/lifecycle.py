"""The life of one lane or proof, in any place and under any fence."""

import anyio

from pidexd.core.errors import ConfigError
from pidexd.execution.isolation.secrets import without
from pidexd.execution.outcome import ArtifactExistsError, conclude, fence_failed
from pidexd.execution.place import Place, require_isolation
from pidexd.execution.script import ScriptReader, as_lane_job
from pidexd.execution.supervisor import supervise
from pidexd.records.job import IsolatedJob, IsolatedResult, LaneJob
from pidexd.records.run import LaneOutcome
from pidexd.runners.registry import RUNNERS
from pidexd.source.base import WorkspaceError

_MOST_STARTS = 4


async def run_lane(place: Place, job: LaneJob) -> LaneOutcome:
    """Fence the job, run it, judge what it did, and publish its artifact."""
    job = RUNNERS[job.runner].prepare(job)
    attempt = place.attempt(job)
    try:
        if job.untrusted:
            await require_isolation(place)
        existing = await place.existing(job, [*job.inputs, job.artifact])
        for path in job.inputs:
            if path not in existing:
                raise WorkspaceError(f"the input {path} is gone", code="expected-input-missing")
        if job.artifact in existing:
            raise ArtifactExistsError(job)

        launch = await attempt.set_up()

        # A program is started again only if it failed before any model call, which costs nothing.
        for start in range(1, _MOST_STARTS + 1):
            async with launch.around():
                result = await supervise(launch, job, RUNNERS[job.runner].reader(job))
            if not result.answer.worth_retrying or start == _MOST_STARTS:
                break
            if not await attempt.reset():
                break
            await anyio.sleep(start * 0.5)

        # The model has been paid by now, so a cancellation waits for its work to be kept.
        with anyio.CancelScope(shield=True):
            report = await attempt.compare()
            content = await attempt.read_artifact(result.answer)
            result, content = await anyio.to_thread.run_sync(
                without, attempt.secrets, result, content
            )
            outcome = await anyio.to_thread.run_sync(conclude, job, result, content, report)
            await attempt.settle(outcome, content)
        return outcome
    except (ConfigError, WorkspaceError, OSError) as error:
        await attempt.abandon()
        return fence_failed(place.fence_name, error)


async def run_isolated(place: Place, script: IsolatedJob) -> IsolatedResult:
    """Run a proof as a lane is run, but judge and keep nothing that it writes.

    Raises WorkspaceError if it cannot be fenced. It is never run bare.
    """
    if reason := await place.why_no_isolation():
        raise WorkspaceError(reason)
    job, reader = as_lane_job(script), ScriptReader()
    try:
        result = await supervise(await place.attempt(job).set_up(), job, reader)
    except OSError as error:
        raise WorkspaceError(f"the fence could not be set up: {error}") from None
    finally:
        with anyio.CancelScope(shield=True):
            await place.release(job)
    limit = result.answer.failure
    return IsolatedResult(
        exit_code=None if limit else result.exit_code, output=reader.output, limit=limit
    )
