"""Find a finished run that would be repeated exactly."""

from collections.abc import Callable, Iterable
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
from pidexd.findings.merge.dismissals import mark_dismissed
from pidexd.records.finding import Finding
from pidexd.records.run import Run
from pidexd.review.accepted import AcceptedReview
from pidexd.review.material import load_material
from pidexd.review.project_rules import ProjectRules
from pidexd.review.rounds import Rounds, series_of, subject_id
from pidexd.review.subject.identity import SUBJECT_FIELDS
from pidexd.source.pin.pin import Pin

# These fields name a request or its subject. Every other one is policy, and must be the same.
_NO_POLICY = SUBJECT_FIELDS | {
    *("project", "project_run_id", "pipeline_id", "plan_key", "idempotency_key", "reuse"),
    *("lanes", "primary_artifact", "await_primary", "fail_on", "parts", "format", "hook"),
    # These matter only to a run that was skipped or is stale, and such a run is not reused.
    *("allow_empty", "allow_docs_only", "require_fresh"),
}
# A fix is reviewed for whoever next asks about its code, in whatever words.
_NO_POLICY_OF_A_FIX = _NO_POLICY | {"task", "by_agent", "timeout"}


@dataclass(frozen=True)
class Reuse:
    places: Places
    settings: Callable[[], Settings]
    rounds: Rounds

    async def find(self, run: Run, accepted: AcceptedReview, pin: Pin) -> Run | None:
        """An equal finished run, unless something has been said since that contradicts it."""
        same = await self._by_key(run, accepted, pin, of_a_fix=False)
        if same is None:
            return await self._approval_of_a_fix(run, accepted, pin)
        if same.gate != "continue":
            # A reused run stores nothing, so this series must know its findings already.
            stopping = {finding.fingerprint for finding in same.findings if finding.blocking}
            known = await self.rounds.store.open_fingerprints(run, series_of(run))
            return same if stopping <= known else None
        return same if await self._still_holds(same, run, accepted, pin) else None

    async def offer(self, run: Run, accepted: AcceptedReview, pin: Pin) -> None:
        """Give a run that has reached a verdict its key, unless a second try could do better."""
        is_whole = run.lanes and all(lane.reviewed for lane in run.lanes)
        if is_whole and run.subject and not run.subject.stale:
            of_a_fix = accepted.mended is not None
            run.subject.reuse_key = await self._key(run, accepted, pin, of_a_fix=of_a_fix)

    async def _approval_of_a_fix(self, run: Run, accepted: AcceptedReview, pin: Pin) -> Run | None:
        """The review that passed a fix, if the user now has just that code.

        It read the whole change, so it also answers for the last part, such as a commit of the fix.
        """
        same = await self._by_key(run, accepted, pin, of_a_fix=True)
        if same is None or same.gate != "continue" or accepted.memory:
            return None
        if not await _starts_within(run, same, pin):
            return None
        if not await self._still_holds(same, run, accepted, pin):
            return None
        await self.rounds.store.adopt(same, series_of(run))
        return same

    async def _still_holds(
        self, approval: Run, run: Run, accepted: AcceptedReview, pin: Pin
    ) -> bool:
        earlier = await self.rounds.earlier(run, accepted, pin)
        if earlier and run.subject:
            # A dismissed finding that no lane repeated is not listed, and is still stored as open.
            rules = (await load_material(run.subject, pin)).rules
            dismissed = await self.rounds.dismissed(run, accepted, rules)
            await run_sync(mark_dismissed, earlier, dismissed, run.subject.prefix)
        standing = _rated(finding for finding in earlier if finding.dismissed is None)
        listed = _rated((*approval.findings, *approval.gone_findings, *approval.unseen_findings))
        return standing <= listed and not await self.rounds.runs.is_rejected_since(approval)

    async def _by_key(
        self, run: Run, accepted: AcceptedReview, pin: Pin, *, of_a_fix: bool
    ) -> Run | None:
        key = await self._key(run, accepted, pin, of_a_fix=of_a_fix)
        return await self.rounds.runs.by_reuse_key(run.project_key, key) if key else None

    async def _key(
        self, run: Run, accepted: AcceptedReview, pin: Pin, *, of_a_fix: bool
    ) -> str | None:
        subject, pinned, primary = run.subject, accepted.pinned, run.primary
        if not (subject and subject.tree and pinned) or (primary and primary.state == "awaited"):
            return None
        # Lanes that had to find the plan themselves read something that no pin holds.
        if subject.kind == "plan" and not subject.inputs:
            return None
        settings = self.settings()
        paths = [primary.artifact] if primary and primary.artifact else []
        review = await pin.workspace.read(paths, settings.limits.artifact_kb * 1024)
        dismissed = await self.rounds.dismissed(run, accepted, ProjectRules())
        request, no_policy = accepted.request, _NO_POLICY
        identity, rules = pinned.identity, pinned.rules
        if of_a_fix:
            identity = digest(subject.kind, subject_id(run, pin), request.path, request.exclude)
            rules, no_policy = pinned.root_rules, _NO_POLICY_OF_A_FIX

        def key() -> str | None:
            try:
                route = load_route(self.places, AGENT_FOR_TRIGGER[run.trigger])
                prompts = sorted(Path(self.places.prompts).glob("*.md"))
                overrides = [(path.name, path.read_bytes()) for path in prompts]
            except (PidexdError, OSError):
                return None
            return digest(
                (__version__, settings.model_dump(), route, overrides),
                (identity, rules, pinned.gap, run.fail_on),
                sorted(item.finding.fingerprint for item in dismissed),
                sorted((lane.lane_id, lane.effort) for lane in run.lanes),
                request.model_dump(exclude=no_policy),
                (review, primary.verdict, primary.route_to, run.corrections) if primary else None,
            )

        return await run_sync(key)


async def _starts_within(run: Run, reviewed: Run, pin: Pin) -> bool:
    """Whether the run's base is the reviewed change's, or one of that change's commits."""
    assert run.subject
    assert reviewed.subject
    base, first, last = run.subject.base, reviewed.subject.base, reviewed.subject.head
    if base in (first, last):
        return True
    if not (pin.snapshot and base and first and last):
        return False
    git = pin.snapshot.repository.git(pin.workspace)
    for older, newer in ((first, base), (base, last)):
        asked = await git.run("merge-base", "--is-ancestor", older, newer, accept=(0, 1, 128))
        if asked.exit_code:
            return False
    return True


def _rated(findings: Iterable[Finding]) -> set[tuple[str, str]]:
    return {(finding.fingerprint, finding.severity) for finding in findings}
