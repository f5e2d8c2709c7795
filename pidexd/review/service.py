"""The one way in for a review, from the socket, an event row, the CLI or MCP."""

import os
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.config.lanes import AGENT_FOR_TRIGGER, load_lane_config
from pidexd.config.places import Places
from pidexd.config.routes import load_route
from pidexd.config.settings import SettingsFile
from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.redact import redact
from pidexd.engine.active import ActiveRun
from pidexd.engine.engine import Engine
from pidexd.engine.keys import RequestKey, body_digest
from pidexd.engine.recorders import HealthRecorder
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Primary, Run
from pidexd.review import gate
from pidexd.review.accepted import AcceptedReview, Memory, Mended
from pidexd.review.lanes.planning import plan_adjudicator, skip_for_primary, triage
from pidexd.review.pipeline import Pipeline
from pidexd.review.rounds import Rounds
from pidexd.review.subject.identity import (
    add_demands,
    adds_anything,
    adopt_subject,
    may_join,
    only_supplies_primary,
)
from pidexd.review.subject.pinning import Pins
from pidexd.source.base import CONTAINER_ROOT, Workspace
from pidexd.source.host import existing_project
from pidexd.source.pin.pin import Pin


@dataclass(frozen=True)
class ReviewService:
    engine: Engine
    places: Places
    settings: SettingsFile
    health: HealthRecorder
    pipeline: Pipeline
    rounds: Rounds
    pins: Pins
    open_workspace: Callable[[Run], Awaitable[Workspace]]

    async def submit(
        self,
        request: ReviewRequest,
        *,
        from_a_row: bool = False,
        primary: Primary | None = None,
        apart_from: Collection[str] = (),
        memory: Memory | None = None,
        mended: Mended | None = None,
        fetched: str | None = None,
        target: str | None = None,
        parent: Run | None = None,
        annotate: Callable[[Run], None] | None = None,
    ) -> Run:
        """Accept a review, or answer with the run that it joins or repeats.

        The options are for callers that know more than a request can say: an event row, or one
        with a `memory` of its own, and `fetched` commits with their `target` or a `mended`
        subject. The new run ends with its `parent`, and `annotate` adds its facts to it.
        """
        engine, key = self.engine, await run_sync(_key_of, request, from_a_row)
        if known := await engine.by_key(key):
            return known
        run, accepted = await self._draft(request, primary)
        accepted.memory, accepted.mended = memory, mended
        accepted.fetched, accepted.target = fetched, target
        run.artifact_root = await self._artifact_root(run, accepted)
        run.parent_run_id = parent.run_id if parent else None
        if annotate:
            annotate(run)
        await run_sync(self._triage, run, accepted)

        def joinable() -> list[ActiveRun[AcceptedReview]]:
            found = self.unfinished(run.project_key, run.pipeline_id, run.trigger)
            return [active for active in reversed(found) if active.run.run_id not in apart_from]

        for active in joinable()[:1]:
            if only_supplies_primary(run, request, active.run):
                adopt_subject(accepted.request, active.request.request)
        may_join_a_pinned_run = any(active.request.pinned for active in joinable())
        pin = await self._pin(run, accepted, always=may_join_a_pinned_run)
        try:
            if same := await self._reusable(run, accepted, pin, key):
                return same
            if pin:
                await pin.sync()
            async with engine.admission:
                if known := await engine.by_key(key):
                    return known
                if matching := [a for a in joinable() if self._can_join(a, run, accepted)]:
                    return await self._join(matching[0], run, accepted.request, key)
                if await self._ends_at_once(run, accepted, pin):
                    return await engine.accept(self._ended(run, accepted), accepted, key)
                await engine.accept(run, accepted, key)
                pin = None
                return run
        finally:
            if pin:
                await pin.discard()

    async def preview(
        self, request: ReviewRequest, *, fetched: str | None = None, target: str | None = None
    ) -> Run:
        """The run as it would start. Nothing is stored and no lane runs."""
        run, accepted = await self._draft(request, None)
        accepted.fetched, accepted.target = fetched, target
        if run.project_mode == "project-pipeline" and run.primary:
            await self.pipeline.read_primary(run, await self.open_workspace(run))
        await run_sync(self._triage, run, accepted)
        if not (run.skipped and run.in_pipeline):
            await (await self.pins.pin(run, accepted, lasting=False)).discard()
        if accepted.pinned:
            accepted.pinned.apply_skip(run, accepted.request)
        if run.skipped:
            return self._ended(run, accepted)
        route = await run_sync(load_route, self.places, AGENT_FOR_TRIGGER[run.trigger])
        run.adjudicator = plan_adjudicator(run, route)
        return run

    async def has_lanes(self) -> bool:
        config = await run_sync(load_lane_config, self.places)
        return config.enabled and not config.errors

    async def cancel_pipeline(self, project: str, pipeline_id: str) -> None:
        for active in self.engine.of_pipeline(pipeline_id):
            run = active.run
            if project in (run.project, run.project_key):
                await self.engine.cancel(run.run_id)

    def unfinished(
        self, project: str, pipeline_id: str | None, trigger: str
    ) -> list[ActiveRun[AcceptedReview]]:
        return [
            active
            for active in (self.engine.of_pipeline(pipeline_id) if pipeline_id else ())
            if active.run.project_key == project
            and active.run.trigger == trigger
            and not active.closing
            and not active.cancelled
        ]

    def is_joinable(self, run: Run) -> bool:
        """Whether the run can still take a primary, or a stricter demand."""
        in_time = run.state in ("queued", "running", "waiting-for-primary")
        active = self.engine.active.get(run.run_id)
        return run.kind == "review" and in_time and active is not None and not active.closing

    def _can_join(
        self, active: ActiveRun[AcceptedReview], draft: Run, accepted: AcceptedReview
    ) -> bool:
        """Once a run is being adjudicated, it is too late to ask more of it."""
        run, first = active.run, active.request
        if not may_join(draft, accepted, run, first):
            return False
        return self.is_joinable(run) or not adds_anything(
            draft, accepted.request, run, first.request
        )

    async def _join(
        self,
        active: ActiveRun[AcceptedReview],
        draft: Run,
        request: ReviewRequest,
        key: RequestKey | None,
    ) -> Run:
        run = active.run
        if self.is_joinable(run):
            has_one = run.primary and run.primary.state == "ready"
            if draft.primary and not has_one:
                run.primary = draft.primary
            add_demands(active.request.request, request)
            active.updated.fire()
            await self.engine.journal.commit("run.changed", run, request=active.request)
        if key:
            await self.engine.journal.store.add_key(key.stored, run.run_id)
        return active.run

    async def _draft(
        self, request: ReviewRequest, primary: Primary | None
    ) -> tuple[Run, AcceptedReview]:
        request = request.model_copy()
        accepted = AcceptedReview(request=request)
        if request.project_mode != "project-pipeline":
            request.project = await run_sync(existing_project, request.project or "")
        await self.pipeline.complete(accepted)
        request.task = await run_sync(redact, request.task) if request.task else None
        # On the request, so that the run is neither joined to nor answered by a trusted one.
        request.untrusted |= self.settings.current().untrusted
        run = Run(
            project=request.project or CONTAINER_ROOT,
            trigger=request.trigger,
            project_mode=request.project_mode,
            pipeline_id=request.pipeline_id,
            plan_key=request.plan_key,
            project_id=request.project_id,
            project_run_id=request.project_run_id,
            task_checked=bool(request.task),
            untrusted=request.untrusted,
            primary=primary,
        )
        # What lies in a container is checked once the run has reached it.
        for path in request.inputs if run.project_mode != "project-pipeline" else ():
            if not await run_sync(os.access, os.path.join(run.project, path), os.R_OK):
                message = f"inputs: {path} does not exist or cannot be read"
                raise UsageError(message, code="expected-input-missing")
        await self.pipeline.attach(run, request)
        return run, accepted

    async def _artifact_root(self, run: Run, accepted: AcceptedReview) -> str | None:
        """A pull request is not the checkout's work, so its runs leave nothing there."""
        mended = accepted.mended
        if accepted.fetched or (mended and (await self.engine.get(mended.run_id)).artifact_root):
            return f"{self.places.artifacts}/{run.run_id}"
        return None

    async def _reusable(
        self, run: Run, accepted: AcceptedReview, pin: Pin | None, key: RequestKey | None
    ) -> Run | None:
        if not (pin and accepted.request.reuse) or run.skipped:
            return None
        same = await self.pins.reuse.find(run, accepted, pin)
        if same and key:
            await self.engine.journal.store.add_key(key.stored, same.run_id)
        return same and same.model_copy(update={"reused": True})

    async def _pin(self, run: Run, accepted: AcceptedReview, *, always: bool) -> Pin | None:
        """Pin the subject if it is needed.

        Only the caller's own mistake is refused. Any other fault blocks the run later, unless
        there can be no second try, as with fetched commits.
        """
        if not (always or await self.rounds.needs_subject(run)):
            return None
        try:
            return await self.pins.pin(run, accepted)
        except PidexdError as error:
            is_mistake = isinstance(error, UsageError) and run.project_mode != "project-pipeline"
            if is_mistake or accepted.fetched:
                raise
            return None

    def _triage(self, run: Run, accepted: AcceptedReview) -> None:
        """Give the run its lanes, or mark it as skipped if it gets none."""
        settings, request = self.settings.reload(), accepted.request
        run.config_errors = [self.settings.error] if self.settings.error else []
        config = load_lane_config(self.places, settings.lane_names(request.hook))
        spared = self.pipeline.spares_lanes(run, request)
        if skip := triage(run, request, config, settings, self.health.cooldown, spared):
            run.skipped, run.message = skip
        skip_for_primary(run)
        if run.skipped == "primary-failed":
            run.lanes = []

    async def _ends_at_once(self, run: Run, accepted: AcceptedReview, pin: Pin | None) -> bool:
        """Whether the run needs no lane, and has no primary and no finding to look at either."""
        if accepted.pinned and pin:
            accepted.pinned.apply_skip(run, accepted.request)
        if not run.skipped or self.pipeline.is_unread(run):
            return False
        if pin is None:
            # Alone, or with findings to answer for, the conductor blocks a run whose pin failed.
            return run.in_pipeline and not await self.rounds.store.has_open(run)
        has_rejected = run.primary is not None and run.primary.rejected
        earlier = await self.rounds.earlier(run, accepted, pin)
        return not (has_rejected or earlier or accepted.request.require_fresh)

    def _ended(self, run: Run, accepted: AcceptedReview) -> Run:
        request, gap = accepted.request, accepted.pinned.gap if accepted.pinned else None
        terms = self.pipeline.terms(run, request)
        decision = gate.decide(gate.Facts(run, request, terms, gap=gap))
        for warning in decision.warnings:
            run.warn(warning)
        return decision.outcome.applied_to(run)


def _key_of(request: ReviewRequest, from_a_row: bool) -> RequestKey | None:
    if not request.idempotency_key:
        return None
    project = os.path.realpath(request.project or CONTAINER_ROOT)
    if request.project_mode == "project-pipeline":
        project = request.project_id or ""
    body = "" if from_a_row else body_digest(request)
    return RequestKey(request.idempotency_key, project, request.trigger, body)
