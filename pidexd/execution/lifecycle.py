"""The life of one lane, in any place and under any fence."""

import anyio

from pidexd.core.errors import ConfigError
from pidexd.execution.outcome import ArtifactExistsError, conclude, fence_failed
from pidexd.execution.place import Place
from pidexd.execution.supervisor import supervise
from pidexd.records.job import LaneJob
from pidexd.records.run import LaneOutcome
from pidexd.runners.registry import RUNNERS
from pidexd.source.base import WorkspaceError

_MOST_STARTS = 4


async def run_lane(place: Place, job: LaneJob) -> LaneOutcome:
    """Fence the job, run it, judge what it did, and publish its artifact."""
    attempt = place.attempt(job)
    try:
        existing = await place.existing(job, [*job.inputs, job.artifact])
        for path in job.inputs:
            if path not in existing:
                raise WorkspaceError(f"the input {path} is gone", code="expected-input-missing")
        if job.artifact in existing:
            raise ArtifactExistsError(job)

        launch = await attempt.set_up()

        # A program is started again only if it failed before any model call, which costs nothing.
        for start in range(1, _MOST_STARTS + 1):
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
            outcome = await anyio.to_thread.run_sync(conclude, job, result, content, report)
            await attempt.settle(outcome, content)
        return outcome
    except (ConfigError, WorkspaceError, OSError) as error:
        await attempt.abandon()
        return fence_failed(place.fence_name, error)
