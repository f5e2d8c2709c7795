"""PIDEX as a review's pipeline."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import anyio
from anyio.to_thread import run_sync

from pidexd.config.places import Places
from pidexd.config.settings import Settings
from pidexd.core.errors import PidexdError, UsageError
from pidexd.engine.active import ActiveRun
from pidexd.engine.journal import Journal
from pidexd.engine.store.pipelines import Pipelines
from pidexd.pidex.primary.minimal_run import asks_for_minimal_run
from pidexd.pidex.primary.reading import primary_path, read_primary, reading_of_primary
from pidexd.pidex.primary.rulings import plan_of
from pidexd.pidex.primary.terms import corrections_since_approval, terms_of
from pidexd.records.reading import Reading
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Primary, Run
from pidexd.review.accepted import AcceptedReview
from pidexd.review.pipeline import Pipeline, Terms
from pidexd.source.base import Workspace
from pidexd.source.host import HostWorkspace

_POLL_SECONDS = 1


@dataclass(frozen=True)
class Pidex(Pipeline):
    places: Places
    settings: Callable[[], Settings]
    journal: Journal
    pipelines: Pipelines

    async def complete(self, accepted: AcceptedReview) -> None:
        request, known = accepted.request, None
        if request.project and request.pipeline_id:
            known = await self.pipelines.get(request.project, request.pipeline_id)
        if known:
            request.task = request.task or known.task
            request.plan_key = request.plan_key or known.plan_key
            if known.mode == "hardened-pipeline" and "project_mode" not in request.model_fields_set:
                request.project_mode = "hardened-pipeline"
            remembered = known.inputs.get(request.trigger)
            if remembered and not request.inputs:
                is_there = await run_sync(os.path.exists, f"{request.project}/{remembered}")
                request.inputs = [remembered] if is_there else []
            accepted.pipeline_head, accepted.pipeline_started_at = known.head, known.started_at
        if request.pipeline_id and not request.plan_key:
            project = request.project_id or request.project or ""
            request.plan_key = await run_sync(
                plan_of, self.places.states(), project, request.pipeline_id
            )

    async def attach(self, run: Run, request: ReviewRequest) -> None:
        if run.primary is None and (request.await_primary or request.primary_artifact):
            run.primary = Primary(
                state="awaited" if request.await_primary else "ready",
                artifact=request.primary_artifact,
            )
        if run.primary is None:
            return
        if run.primary.artifact:
            run.primary.artifact = await run_sync(primary_path, run, run.primary.artifact)
        if run.pipeline_id:
            previous = await self.journal.store.previous_round(run)
            run.corrections = corrections_since_approval(previous)
        # What lies in a container is read once the run has reached it.
        if run.project_mode != "project-pipeline":
            await self.read_primary(run, HostWorkspace(run.project))

    def spares_lanes(self, run: Run, request: ReviewRequest) -> str | None:
        may_be_spared = run.in_pipeline and not run.corrections and not request.lanes
        if may_be_spared and (word := asks_for_minimal_run(request.task or "")):
            return (
                f'the user asked for a proportional run: the task says "{word}", and not "hardened"'
            )
        return None

    def is_unread(self, run: Run) -> bool:
        primary = run.primary
        if primary is None:
            return False
        if primary.state == "ready":
            return bool(primary.artifact and not primary.verdict and not primary.unreadable)
        # With no lane at all, a run must not keep a pipeline waiting for what may never come.
        has_no_lanes = run.skipped in ("disabled", "no-eligible-lanes") and not run.lanes
        return bool(primary.artifact) or not has_no_lanes

    async def read_primary(self, run: Run, workspace: Workspace) -> None:
        known = run.primary
        if known is None or known.state == "awaited":
            return
        try:
            found = await read_primary(workspace, self.places, run, known)
        except UsageError:
            if known.verdict is None and known.unreadable is None:
                raise
            found = known.model_copy(update={"unreadable": "it has been removed"})
        # Another may have been handed in meanwhile.
        if run.primary is known:
            run.primary = found

    async def wait_for_primary(
        self, active: ActiveRun[AcceptedReview], workspace: Workspace
    ) -> None:
        run, patience = active.run, self.settings().primary_wait_seconds
        if run.primary and run.primary.state == "awaited" and self.is_unread(run):
            run.state = "waiting-for-primary"
            await self.journal.commit("run.changed", run)
            with anyio.move_on_after(patience):
                while not await self._has_arrived(run, workspace):
                    # Only an artifact that was named in advance can arrive unannounced.
                    with anyio.move_on_after(_POLL_SECONDS if run.primary.artifact else None):
                        await active.updated.next.wait()
            if run.primary.state == "awaited":
                message = f"the primary review did not arrive within {patience:g} s"
                raise PidexdError(f"{message} (primary_wait_seconds)", code="primary-missing")
            run.state = "running"
        await self.read_primary(run, workspace)

    async def _has_arrived(self, run: Run, workspace: Workspace) -> bool:
        """Whether it was handed in, or was named in advance and now ends in a verdict."""
        awaited = run.primary
        if awaited and awaited.state == "awaited" and awaited.artifact:
            try:
                found = await read_primary(workspace, self.places, run, awaited)
            except UsageError:
                found = awaited
            if found.verdict and run.primary is awaited:
                run.primary = found.model_copy(update={"state": "ready"})
        return run.primary is None or run.primary.state == "ready"

    def reading_of(self, run: Run, text: str) -> Reading:
        return reading_of_primary(run.primary, text) if run.primary else Reading()

    def terms(self, run: Run, request: ReviewRequest) -> Terms:
        return terms_of(run, request)
