"""Find a finished run that would be repeated exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from pidexd import __version__
from pidexd.config.lanes import AGENT_FOR_TRIGGER
from pidexd.config.places import Places
from pidexd.config.routes import load_route
from pidexd.config.settings import Settings
from pidexd.core.errors import PidexdError
from pidexd.engine.keys import digest
from pidexd.engine.store.dismissals import Dismissals
from pidexd.engine.store.runs import RunStore
from pidexd.records.run import Run
from pidexd.review.accepted import AcceptedReview
from pidexd.review.subject.identity import SUBJECT_FIELDS
from pidexd.source.base import Workspace

# These fields name a request or its subject. Every other one is policy, and must be the same.
_NO_POLICY = SUBJECT_FIELDS | {
    *("project", "project_run_id", "pipeline_id", "plan_key", "idempotency_key", "reuse"),
    *("lanes", "primary_artifact", "await_primary", "fail_on", "parts", "format"),
    # These matter only to a run that was skipped or is stale, and such a run is not reused.
    *("allow_empty", "allow_docs_only", "require_fresh"),
}


@dataclass(frozen=True)
class Reuse:
    places: Places
    settings: Callable[[], Settings]
    store: RunStore
    dismissals: Dismissals

    async def find(self, run: Run, accepted: AcceptedReview, workspace: Workspace) -> Run | None:
        key = await self._key(run, accepted, workspace)
        return await self.store.by_reuse_key(run.project_key, key) if key else None

    async def offer(self, run: Run, accepted: AcceptedReview, workspace: Workspace) -> None:
        """Give a run that has reached a verdict its key, unless a second try could do better."""
        is_whole = run.lanes and all(lane.reviewed for lane in run.lanes)
        if is_whole and run.subject and not run.subject.stale:
            run.subject.reuse_key = await self._key(run, accepted, workspace)

    async def _key(self, run: Run, accepted: AcceptedReview, workspace: Workspace) -> str | None:
        subject, pinned, primary = run.subject, accepted.pinned, run.primary
        if not (subject and subject.tree and pinned) or (primary and primary.state == "awaited"):
            return None
        # Lanes that had to find the plan themselves read something that no pin holds.
        if subject.kind == "plan" and not subject.inputs:
            return None
        settings = self.settings()
        paths = [primary.artifact] if primary and primary.artifact else []
        review = await workspace.read(paths, settings.limits.artifact_kb * 1024)
        dismissed = sorted(d.fingerprint for d in await self.dismissals.listed(run.project_key))

        def key() -> str | None:
            try:
                route = load_route(self.places, AGENT_FOR_TRIGGER[run.trigger])
                prompts = sorted(Path(self.places.prompts).glob("*.md"))
                overrides = [(path.name, path.read_bytes()) for path in prompts]
            except (PidexdError, OSError):
                return None
            return digest(
                (__version__, settings.model_dump(), route, overrides),
                (pinned.identity, pinned.rules, pinned.gap, run.fail_on, dismissed),
                sorted((lane.lane_id, lane.effort) for lane in run.lanes),
                accepted.request.model_dump(exclude=_NO_POLICY),
                (review, primary.verdict, primary.route_to, run.corrections) if primary else None,
            )

        return await run_sync(key)
