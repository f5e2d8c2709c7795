"""The life of one lane or proof, in any place and under any fence."""

import functools
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from pidexd.core.errors import ConfigError
from pidexd.execution.checking import Checker, program_for, serve
from pidexd.execution.host import go_cache
from pidexd.execution.isolation.sandbox import sandbox_for
from pidexd.execution.isolation.secrets import redact_answer, without
from pidexd.execution.limits import first_of
from pidexd.execution.outcome import ArtifactExistsError, conclude, fence_failed
from pidexd.execution.place import Place, require_isolation
from pidexd.execution.script import ScriptReader, as_lane_job
from pidexd.execution.supervisor import Launch, Watchdog, supervise
from pidexd.records.job import IsolatedJob, IsolatedResult, LaneJob
from pidexd.records.run import LaneOutcome
from pidexd.runners.launching import CHECKER_VARIABLE
from pidexd.runners.registry import RUNNERS
from pidexd.source.base import WorkspaceError

_MOST_STARTS = 4


async def run_lane(place: Place, job: LaneJob, checker: Checker | None = None) -> LaneOutcome:
    """Fence the job, run it, judge what it did, and publish its artifact.

    With a `checker`, the job can have its drafts checked while it runs.
    """
    mailbox = None
    if checker:
        mailbox = await place.mailbox(job)
    if mailbox:
        environment = job.environment | {CHECKER_VARIABLE: mailbox.program}
        job = job.model_copy(update={"environment": environment})
    job = RUNNERS[job.runner].prepare(job)
    attempt = place.attempt(job)
    try:
        await _require_conditions(place, job)
        launch = await attempt.set_up()
        if checker and mailbox:
            launch = _with_watchdog(launch, functools.partial(serve, mailbox, job, checker))

        # A program is started again only if it failed before any model call, which costs nothing.
        for start in range(1, _MOST_STARTS + 1):
            if mailbox:
                await mailbox.install(program_for(job))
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
            result, content = await run_sync(without, attempt.secrets, result, content)
            outcome = await run_sync(conclude, job, result, content, report)
            if outcome.reading and outcome.reading.includes_message:
                limit = job.max_artifact_bytes
                content = await run_sync(content.followed_by, result.answer.response, limit)
            cited = []
            if checker and outcome.reading and outcome.reading.claims:
                cited = await checker.cited_files(outcome.reading)
            seen = result.secrets_seen
            content = await run_sync(redact_answer, job, outcome, content, seen, cited)
            await attempt.settle(outcome, content)
        return outcome
    except (ConfigError, WorkspaceError, OSError) as error:
        await attempt.abandon()
        return fence_failed(place.fence_name, error)


async def _require_conditions(place: Place, job: LaneJob) -> None:
    """Raise unless the job can be isolated as it must, has its inputs, and has no artifact yet."""
    if sandbox_for(job).is_strict:
        await require_isolation(place)
    existing = await place.existing(job, [*job.inputs, job.artifact])
    for path in job.inputs:
        if path not in existing:
            raise WorkspaceError(f"the input {path} is gone", code="expected-input-missing")
    if job.artifact in existing:
        raise ArtifactExistsError(job)


def _with_watchdog(launch: Launch, watchdog: Watchdog) -> Launch:
    if launch.watchdog:
        watchdog = functools.partial(first_of, watchdog, launch.watchdog)
    return replace(launch, watchdog=watchdog)


async def run_isolated(place: Place, script: IsolatedJob) -> IsolatedResult:
    """Run a proof as a lane is run, but judge and keep nothing that it writes.

    Raises WorkspaceError if it cannot be fenced. It is never run bare.
    """
    if reason := await place.why_no_isolation():
        raise WorkspaceError(reason)
    job, reader = as_lane_job(script), ScriptReader()
    launch, result, compiled = None, None, 0
    try:
        launch = await place.attempt(job).set_up()
        result = await supervise(launch, job, reader)
    except OSError as error:
        raise WorkspaceError(f"the fence could not be set up: {error}") from None
    finally:
        with anyio.CancelScope(shield=True):
            if launch and script.build_cache:
                tmp = Path(launch.environment["TMPDIR"])
                has_ended = bool(result and not result.answer.failure)
                compiled = await run_sync(go_cache.take_back, script.build_cache, tmp, has_ended)
            await place.release(job)
    limit = result.answer.failure
    return IsolatedResult(
        exit_code=None if limit else result.exit_code,
        output=reader.output,
        limit=limit,
        compiled_mb=compiled if result.answer.warning_type == "timeout" else 0,
    )
