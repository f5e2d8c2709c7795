"""Do what a row means: remember something, start a run, hand in a primary, or cancel."""

import functools
import math
import re
import time
from collections.abc import Callable

import anyio.to_thread
import structlog

from pidexd.config.lanes import AGENT_FOR_TRIGGER
from pidexd.core.clock import timestamp
from pidexd.core.errors import NotFoundError
from pidexd.core.redact import redact
from pidexd.engine.store.pipelines import PipelineRecord, Pipelines, Stage
from pidexd.pidex.events import rows
from pidexd.pidex.events.rows import AUTHORS, Row
from pidexd.pidex.events.stage_artifact import artifact_with_digest, named_artifact, newest_artifact
from pidexd.pidex.primary.hand_in import TooLateError, hand_in
from pidexd.pidex.primary.rulings import RULINGS
from pidexd.records.request import ReviewRequest, parse_request
from pidexd.records.routing import read_route, read_verdict
from pidexd.records.run import Primary, Ruling, Run
from pidexd.review.service import ReviewService
from pidexd.source.git_folder import read_head

_REVIEWERS = {agent: trigger for trigger, agent in AGENT_FOR_TRIGGER.items()}
# What stock PIDEX writes in place of the user's words.
_FIXED_MESSAGE = re.compile(r"(?:started .{0,40}pipeline|.{0,40}pipeline started)\.?", re.I)
_REJECTION_IN_PROSE = re.compile(r"(?<!not )\b(REJECTED|BLOCKED)\b")
_NO_PRIMARY_ARTIFACT = "the primary's stage completed, but its artifact could not be found"
# A stage whose start has no row gets this bound, so that an old review is not taken for its own.
_LONGEST_STAGE_SECONDS = 6 * 3600
# A row's time may be cut to whole seconds.
_ROUNDING_SECONDS = 1

Span = tuple[float, float]

log = structlog.get_logger()


class Interpreter:
    def __init__(
        self, reviews: ReviewService, pipelines: Pipelines, stage_events: Callable[[], bool]
    ) -> None:
        self._reviews = reviews
        self._pipelines = pipelines
        self._stage_events = stage_events

    async def act(self, row: Row, *, key: str, late: bool, alive: bool) -> PipelineRecord | None:
        """Returns what to remember. Repeating it with the same `key` starts no second run.

        A `late` row was written a while ago. Only a pipeline that is `alive` gets new runs.
        """
        if row.type == rows.TRIGGER:
            if alive:
                await self._reviews.submit(_trigger_request(row, key), from_a_row=True)
            return None
        blank = PipelineRecord(project=row.project, pipeline_id=row.pipeline_id)
        if row.type in rows.ENDINGS:
            await self._reviews.cancel_pipeline(*row.pipeline)
            return blank
        pipeline = await self._pipelines.get(*row.pipeline) or blank
        pipeline.mode = row.mode or pipeline.mode
        pipeline.plan_key = row.plan_key or pipeline.plan_key
        may_start = alive and await anyio.to_thread.run_sync(self._stage_events)
        moment = min(row.time or time.time() - 1, time.time())
        span = _span(pipeline, row, moment, late) if alive else None
        if row.type == rows.STARTED:
            await anyio.to_thread.run_sync(_remember_start, pipeline, row, moment, late)
        elif row.type == rows.RECEIPT:
            pipeline.receipts[row.actor] = row.said("artifactdigest") or ""
        elif row.type == rows.OUTCOME:
            await self._take_ruling(pipeline, row, span)
        elif row.type == rows.STAGE_STARTED:
            _forget_a_ruled_stage(pipeline, row.actor)
            stage = pipeline.stages.get(row.actor) or Stage(began_at=moment)
            # The whole record is stored after each row, so it keeps only the stages that matter.
            if row.actor in _REVIEWERS or row.actor in AUTHORS:
                pipeline.stages[row.actor] = stage
            if row.actor in _REVIEWERS and stage.run_id is None and may_start:
                stage.run_id = (await self._start(pipeline, row, key, None)).run_id
            pipeline.last_actor = row.actor
        else:
            await self._complete_stage(pipeline, row, key, span, may_start)
            pipeline.stages.pop(row.actor, None)
            pipeline.quiet_since, pipeline.last_actor = moment, row.actor
        return pipeline

    async def _complete_stage(
        self, pipeline: PipelineRecord, row: Row, key: str, span: Span | None, may_start: bool
    ) -> None:
        if row.actor in AUTHORS:
            pipeline.inputs.pop(AUTHORS[row.actor], None)
            if artifact := await self._artifact(pipeline, row, span):
                pipeline.inputs[AUTHORS[row.actor]] = artifact
        elif row.actor in _REVIEWERS:
            artifact = await self._artifact(pipeline, row, span)
            if ruling := pipeline.rulings.pop(row.actor, None):
                artifact = artifact or pipeline.reviews.get(row.actor)
            await self._hand_in(pipeline, row, key, _primary(row, artifact, ruling), may_start)

    async def _take_ruling(self, pipeline: PipelineRecord, row: Row, span: Span | None) -> None:
        """Hand the primary to a run that waits for it. Only a stage's own rows start one."""
        _forget_a_ruled_stage(pipeline, row.actor)
        ruling = RULINGS.get(row.said("outcome") or "")
        digest = pipeline.receipts.pop(row.actor, None)
        if ruling is None:
            return
        artifact = None
        if digest and span and await self._reviews.has_lanes():
            artifact = await anyio.to_thread.run_sync(artifact_with_digest, row.project, digest)
        artifact = artifact or await self._artifact(pipeline, row, span)
        pipeline.reviews.pop(row.actor, None)
        pipeline.rulings[row.actor] = ruling
        if run_id := await self._hand_in(pipeline, row, "", _primary(row, artifact, ruling), False):
            # The completion row that follows must find this run, and not start another.
            stage = pipeline.stages.setdefault(row.actor, Stage(began_at=pipeline.quiet_since))
            stage.run_id = run_id

    async def _hand_in(
        self, pipeline: PipelineRecord, row: Row, key: str, primary: Primary, may_start: bool
    ) -> str | None:
        """Returns the id of the run that it was for."""
        if primary.artifact:
            pipeline.reviews[row.actor] = primary.artifact
        stage = pipeline.stages.get(row.actor)
        awaiting = [
            active.run.run_id
            for active in self._reviews.unfinished(*row.pipeline, _REVIEWERS[row.actor])
            if active.run.primary and active.run.primary.state == "awaited"
        ]
        run_id = (stage and stage.run_id) or next(reversed(awaiting), None)
        if run_id:
            try:
                run_id = (await hand_in(self._reviews, run_id, primary, _warning(primary))).run_id
            except (TooLateError, NotFoundError):
                log.debug("primary.not-needed", run_id=run_id)
        elif may_start:
            run_id = (await self._start(pipeline, row, key, primary)).run_id
        pipeline.closed_runs = [*pipeline.closed_runs[-9:], *filter(None, [run_id])]
        return run_id

    async def _start(
        self, pipeline: PipelineRecord, row: Row, key: str, primary: Primary | None
    ) -> Run:
        fields = {
            "project": row.project,
            "project_id": row.said("project_id"),
            "trigger": _REVIEWERS[row.actor],
            "project_mode": pipeline.mode,
            "pipeline_id": row.pipeline_id,
            "plan_key": pipeline.plan_key,
            "await_primary": primary is None,
            "idempotency_key": key,
        }
        # A completion that is merely repeated joins its run. Any other is a new round.
        repeated = primary and pipeline.last_actor == row.actor
        warning = _warning(primary) if primary else None
        return await self._reviews.submit(
            parse_request(ReviewRequest, fields),
            from_a_row=True,
            primary=primary,
            annotate=(lambda run: run.warn(warning)) if warning else None,
            apart_from=() if repeated else pipeline.closed_runs,
        )

    async def _artifact(self, pipeline: PipelineRecord, row: Row, span: Span | None) -> str | None:
        others = [p for trigger, p in pipeline.inputs.items() if trigger != AUTHORS.get(row.actor)]
        others += [path for actor, path in pipeline.reviews.items() if actor != row.actor]
        search = functools.partial(named_artifact, row, apart_from=others)
        if named := await anyio.to_thread.run_sync(search):
            return named
        # With nothing eligible, nothing in the workspace is scanned.
        if span is None or not await self._reviews.has_lanes():
            return None
        search = functools.partial(newest_artifact, row.project, *span, apart_from=others)
        return await anyio.to_thread.run_sync(search)


def _forget_a_ruled_stage(pipeline: PipelineRecord, actor: str) -> None:
    """A stage that PIDEX has ruled on is over, even if nobody wrote its completion row."""
    if pipeline.rulings.pop(actor, None):
        pipeline.stages.pop(actor, None)


def _span(pipeline: PipelineRecord, row: Row, moment: float, late: bool) -> Span:
    """When a completed stage can have written its artifact."""
    stage = pipeline.stages.get(row.actor)
    since = stage.began_at if stage else max(pipeline.quiet_since, moment - _LONGEST_STAGE_SECONDS)
    # By the time that a late row is read, later stages have written theirs.
    return since, moment + _ROUNDING_SECONDS if late and row.time else math.inf


def _remember_start(pipeline: PipelineRecord, row: Row, moment: float, late: bool) -> None:
    message = row.message if row.message and not _FIXED_MESSAGE.fullmatch(row.message) else None
    task = row.said("task") or message
    pipeline.task = redact(task) if task else pipeline.task
    pipeline.mode = pipeline.mode or row.said("project_mode")
    if pipeline.started_at is None:
        # HEAD may have moved since a row that is read late; its time stands in.
        pipeline.head = None if late else read_head(row.project)
        pipeline.started_at, pipeline.quiet_since = timestamp(moment), moment


def _trigger_request(row: Row, key: str) -> ReviewRequest:
    defaults = {
        "project": row.project or None,
        "pipeline_id": row.pipeline_id,
        "plan_key": row.plan_key,
        "project_mode": row.mode,
        "idempotency_key": key,
    }
    # Unknown fields are passed over, as everywhere in PIDEX's files.
    given = {
        name: value
        for name, value in row.metadata.items()
        if name in ReviewRequest.model_fields and value is not None
    }
    return parse_request(ReviewRequest, defaults | given)


def _primary(row: Row, artifact: str | None, ruling: Ruling | None) -> Primary:
    verdict = read_verdict(row.said("verdict") or "")
    if not verdict and not artifact and (prose := _REJECTION_IN_PROSE.search(row.message or "")):
        verdict = prose[1]
    route = read_route(row.said("route_to") or "")
    return Primary(
        state="ready", artifact=artifact, reported_verdict=verdict, route_to=route, ruling=ruling
    )


def _warning(primary: Primary) -> str | None:
    return None if primary.artifact else _NO_PRIMARY_ARTIFACT
