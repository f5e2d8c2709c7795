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
from pidexd.engine.store.pipelines import Pipelines
from pidexd.records.request import ReviewRequest, parse_request
from pidexd.records.run import Primary, Run
from pidexd.review import gate
from pidexd.review.accepted import AcceptedReview
from pidexd.review.lanes.planning import plan_adjudicator, triage
from pidexd.review.primary import authority
from pidexd.review.primary.reading import read_primary
from pidexd.review.primary.rulings import plan_of
from pidexd.review.project_rules import has_project_file
from pidexd.review.subject.identity import (
    add_demands,
    adds_anything,
    adopt_subject,
    may_join,
    only_supplies_primary,
)
from pidexd.review.subject.pinning import Pins
from pidexd.source.base import CONTAINER_ROOT, Workspace, artifact_path
from pidexd.source.host import HostWorkspace, existing_project
from pidexd.source.pin.pin import Pin

_SHARED_WITH_A_FOLLOW_UP = {
    *("project", "trigger", "project_mode", "project_id", "project_run_id"),
    *("pipeline_id", "plan_key"),
}


class TooLateError(PidexdError):
    code = "primary-too-late"
    status = 409


@dataclass(frozen=True)
class ReviewService:
    engine: Engine
    places: Places
    settings: SettingsFile
    health: HealthRecorder
    pipelines: Pipelines
    pins: Pins
    open_workspace: Callable[[Run], Awaitable[Workspace]]

    async def submit(
        self,
        request: ReviewRequest,
        *,
        from_a_row: bool = False,
        primary: Primary | None = None,
        warning: str | None = None,
        apart_from: Collection[str] = (),
    ) -> Run:
        """The options are for event rows, which can tell more than a request can."""
        engine, key = self.engine, await run_sync(_key_of, request, from_a_row)
        if known := await engine.by_key(key):
            return known
        draft, accepted = await self._draft(request, primary)
        if warning:
            draft.warn(warning)
        run = await run_sync(self._triaged, draft, accepted)

        def joinable() -> list[ActiveRun[AcceptedReview]]:
            found = self.unfinished(run.project_key, run.pipeline_id, run.trigger)
            return [active for active in reversed(found) if active.run.run_id not in apart_from]

        for active in joinable()[:1]:
            if only_supplies_primary(draft, request, active.run):
                adopt_subject(accepted.request, active.request.request)
        # With nothing eligible no process may start, not even git.
        needs_pin = not run.skipped or any(active.request.pinned for active in joinable())
        # Only a project's own file is worth that, since it may require lanes.
        needs_rules = run.state == "finished" and await run_sync(has_project_file, run)
        pin = await self._pin(draft, accepted) if needs_pin or needs_rules else None
        if needs_rules:
            run = await run_sync(self._triaged, draft, accepted)
        try:
            if same := await self._reusable(run, accepted, pin, key):
                return same
            async with engine.admission:
                if known := await engine.by_key(key):
                    return known
                for active in joinable():
                    if self._can_join(active, draft, accepted):
                        return await self._join(active, draft, accepted.request, key)
                await engine.accept(run, accepted, key)
                pin = None if run is draft else pin
                return run
        finally:
            if pin:
                await pin.discard()

    async def preview(self, request: ReviewRequest) -> Run:
        """The run as it would start. Nothing is stored and no lane runs."""
        run, accepted = await self._draft(request, None)
        run = await run_sync(self._triaged, run, accepted)
        if run.state == "finished":
            return run
        if run.skipped:
            return authority.skipped(run, accepted.request, run.skipped, run.message or "")
        workspace = await self.open_workspace(run)
        if run.primary and run.primary.state == "ready":
            run.primary = await read_primary(workspace, self.places, run, run.primary)
            run = await run_sync(self._triaged, run, accepted)
            if run.state == "finished":
                return run
        await (await self.pins.pin(run, accepted, lasting=False)).discard()
        if accepted.pinned and accepted.pinned.skip:
            return authority.skipped(run, accepted.request, *accepted.pinned.skip)
        route = await run_sync(load_route, self.places, AGENT_FOR_TRIGGER[run.trigger])
        run.adjudicator = plan_adjudicator(run, route)
        return run

    async def hand_in(
        self,
        run_id: str,
        primary: Primary,
        warning: str | None = None,
        next_phase: str | None = None,
    ) -> Run:
        run = await self.engine.get(run_id)
        if primary.artifact:
            primary.artifact = await run_sync(_primary_path, run, primary.artifact)
        if (
            run.primary
            and run.primary.state == "ready"
            and run.primary.artifact == primary.artifact
        ):
            return run
        if run.gate == "continue" and run.primary and run.primary.state == "awaited":
            return await self._follow_up(run, primary)
        if self._takes_a_primary(run):
            try:
                primary = await read_primary(
                    await self.open_workspace(run), self.places, run, primary
                )
            except PidexdError as error:
                # The run meets the same fault and is blocked, rather than left waiting.
                if error.code != "sandbox-unavailable":
                    raise
        # The run is looked up again, since reading the artifact gave it time to move on.
        run = await self.engine.get(run_id)
        if not self._takes_a_primary(run):
            raise TooLateError(f"run {run_id} is {run.state} and can no longer take a primary")
        run.primary = primary
        if warning:
            run.warn(warning)
        active = self.engine.active[run_id]
        request = active.request.request
        request.next_phase = request.next_phase or next_phase
        active.updated.fire()
        await self.engine.journal.commit("run.changed", run, request=active.request)
        return run

    async def _follow_up(self, run: Run, primary: Primary) -> Run:
        """A run without lanes ended before its primary. An objection gets a run of its own."""
        primary = await read_primary(await self.open_workspace(run), self.places, run, primary)
        if not authority.objects(primary):
            return run
        shared = run.model_dump(include=_SHARED_WITH_A_FOLLOW_UP)
        return await self.submit(parse_request(ReviewRequest, shared), primary=primary)

    async def has_lanes(self) -> bool:
        config = await run_sync(load_lane_config, self.places)
        return bool(config.ok and config.config["enabled"])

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

    def _takes_a_primary(self, run: Run) -> bool:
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
        return self._takes_a_primary(run) or not adds_anything(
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
        if self._takes_a_primary(run):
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
        accepted = await self._with_pipeline(request)
        request = accepted.request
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
        if primary is None and (request.await_primary or request.primary_artifact):
            run.primary = Primary(
                state="awaited" if request.await_primary else "ready",
                artifact=request.primary_artifact,
            )
        if run.primary and run.primary.artifact:
            run.primary.artifact = await run_sync(_primary_path, run, run.primary.artifact)
        if run.primary and run.pipeline_id:
            previous = await self.engine.journal.store.previous_round(run)
            run.corrections = authority.corrections_since_approval(previous)
        # What lies in a container is checked once the run has reached it.
        if run.project_mode != "project-pipeline":
            await self._check_on_host(run, request)
        return run, accepted

    async def _with_pipeline(self, request: ReviewRequest) -> AcceptedReview:
        """Fill in what the request leaves out and its pipeline's rows have told."""
        request = request.model_copy()
        accepted = AcceptedReview(request=request)
        if request.project_mode != "project-pipeline":
            request.project = await run_sync(existing_project, request.project or "")
        known = None
        if request.project and request.pipeline_id:
            known = await self.pipelines.get(request.project, request.pipeline_id)
        if known:
            request.task = request.task or known.task
            request.plan_key = request.plan_key or known.plan_key
            if known.mode == "hardened-pipeline" and "project_mode" not in request.model_fields_set:
                request.project_mode = "hardened-pipeline"
            remembered = known.inputs.get(request.trigger)
            if (
                remembered
                and not request.inputs
                and await run_sync(os.path.exists, f"{request.project}/{remembered}")
            ):
                request.inputs = [remembered]
            accepted.pipeline_head, accepted.pipeline_started_at = known.head, known.started_at
        if request.pipeline_id and not request.plan_key:
            project = request.project_id or request.project or ""
            request.plan_key = await run_sync(
                plan_of, self.places.states(), project, request.pipeline_id
            )
        request.task = await run_sync(redact, request.task) if request.task else None
        return accepted

    async def _check_on_host(self, run: Run, request: ReviewRequest) -> None:
        workspace = HostWorkspace(run.project)
        for path in request.inputs:
            if not await run_sync(os.access, os.path.join(run.project, path), os.R_OK):
                raise UsageError(
                    f"inputs: {path} does not exist or cannot be read",
                    code="expected-input-missing",
                )
        if run.primary and run.primary.state == "ready":
            run.primary = await read_primary(workspace, self.places, run, run.primary)

    async def _reusable(
        self, run: Run, accepted: AcceptedReview, pin: Pin | None, key: RequestKey | None
    ) -> Run | None:
        if not (pin and accepted.request.reuse) or run.skipped:
            return None
        same = await self.pins.reuse.find(run, accepted, pin.workspace)
        if same and key:
            await self.engine.journal.store.add_key(key.stored, same.run_id)
        return same

    async def _pin(self, run: Run, accepted: AcceptedReview) -> Pin | None:
        """Only the caller's own mistake is refused. Any other fault blocks the run later."""
        try:
            return await self.pins.pin(run, accepted)
        except PidexdError as error:
            if isinstance(error, UsageError) and run.project_mode != "project-pipeline":
                raise
            return None

    def _triaged(self, run: Run, accepted: AcceptedReview) -> Run:
        """Give the run its lanes, or return it finished if it gets none."""
        settings = self.settings.reload()
        run.config_errors = [self.settings.error] if self.settings.error else []
        config = load_lane_config(self.places, settings.lane_names())
        skip = triage(run, accepted.request, config, settings, self.health.cooldown)
        if not skip and run.primary and run.primary.rejected:
            run.lanes, skip = [], ("primary-failed", gate.PRIMARY_REJECTED)
        if skip and not authority.skip_awaits_primary(run, skip[0]):
            return authority.skipped(run, accepted.request, *skip)
        if skip:
            run.skipped, run.message = skip
        return run


def _primary_path(run: Run, path: str) -> str:
    if run.project_mode == "project-pipeline":
        return artifact_path(CONTAINER_ROOT, path, "primary_artifact")
    # The caller may know the project by a path that goes through a link.
    if os.path.isabs(path):
        path = os.path.realpath(path)
    return artifact_path(run.project, path, "primary_artifact")


def _key_of(request: ReviewRequest, from_a_row: bool) -> RequestKey | None:
    if not request.idempotency_key:
        return None
    project = os.path.realpath(request.project or CONTAINER_ROOT)
    if request.project_mode == "project-pipeline":
        project = request.project_id or ""
    body = "" if from_a_row else body_digest(request)
    return RequestKey(request.idempotency_key, project, request.trigger, body)
