"""The one way in for a fix: work out what it is to mend, and store it as a run."""

from dataclasses import dataclass

import anyio
from anyio.to_thread import run_sync

from pidexd.config.lane_names import LaneName
from pidexd.config.lanes import load_lane_config
from pidexd.core.errors import PidexdError, UsageError
from pidexd.core.text import decode
from pidexd.engine.active import RunOutcome
from pidexd.engine.keys import RequestKey, body_digest
from pidexd.findings.merge.dismissals import mark_dismissed
from pidexd.records.finding import Finding
from pidexd.records.fix import Fix, Fixing
from pidexd.records.request import FixRequest, ReviewRequest
from pidexd.records.run import Lane, Run
from pidexd.review.accepted import AcceptedReview, Memory, Mended
from pidexd.review.fixing.patches import exact_patch
from pidexd.review.lanes.linters import is_linter
from pidexd.review.lanes.planning import plan_lanes
from pidexd.review.material import load_material
from pidexd.review.project_rules import ProjectRules
from pidexd.review.service import ReviewService
from pidexd.source.applied import is_applied
from pidexd.source.host import HostWorkspace
from pidexd.source.pin.storage import REQUEST_FILE
from pidexd.source.work_tree import work_tree

CANNOT_FIX = "cannot-fix"
# A fix that runs out of time must not put the reviewer of the same model into a cooldown.
_AGENT = "pidexd-fixer"
# What ties a request to a pipeline or to one call. A mended subject is reviewed without these.
_NOT_REPEATED = {
    *("project_id", "project_run_id", "project_mode", "pipeline_id", "plan_key", "next_phase"),
    *("primary_artifact", "await_primary", "idempotency_key", "reuse", "review_text"),
    *("require_fresh", "index_file"),
}


class AcceptedFix(AcceptedReview):
    """Its `request` reviews each try, and its `memory` holds what that review must answer for."""

    memory: Memory
    # Each try calls a copy of it.
    fixer: Lane
    # The proven patches, with which the first try starts.
    start: Fix = Fix()


@dataclass(frozen=True)
class FixService:
    reviews: ReviewService

    async def submit(self, request: FixRequest) -> Run:
        engine, key = self.reviews.engine, None
        if request.idempotency_key:
            key = RequestKey(request.idempotency_key, request.run_id, "fix", body_digest(request))
        if known := await engine.by_key(key):
            return known
        review = await self._review_to_mend(request.run_id)
        run = Run(kind="fix", project=review.project, trigger=review.trigger)
        if review.artifact_root:
            run.artifact_root = f"{self.reviews.places.artifacts}/{run.run_id}"
        run.fixing = fixing = Fixing(
            run_id=review.run_id,
            lane=request.lane,
            rounds=request.rounds,
            last_review_id=review.run_id,
        )
        fixer = await run_sync(self._plan_fixer, run, request)
        try:
            accepted = None
            if any(finding.blocking for finding in review.findings):
                accepted = await self._prepare(run, review, fixer)
            if not fixing.open:
                run = _with_nothing_to_mend(review).applied_to(run)
            async with engine.admission:
                known = await engine.by_key(key)
                return known or await engine.accept(run, accepted or request, key)
        finally:
            if run.run_id not in engine.active:
                with anyio.CancelScope(shield=True):
                    await run_sync(self.reviews.pins.storage.remove, run.run_id)

    async def note_applied(self, run_id: str) -> Run:
        """Make the review that passed a fix a round of the series that it mends."""
        engine = self.reviews.engine
        run = await engine.get(run_id)
        if not (run.fixing and run.fix and run.gate == "continue"):
            raise UsageError(f"run {run_id} is no fix that has passed")
        top = await run_sync(work_tree, run.project) or run.project
        patch = await exact_patch(self.reviews.places, run)
        if not await is_applied(decode(patch), HostWorkspace(top)):
            raise PidexdError("the files do not hold the patch", code="not-applied", status=409)
        if series := (await engine.get(run.fixing.run_id)).series:
            review = await engine.get(run.fixing.last_review_id)
            await self.reviews.rounds.store.adopt(review, series)
        return run

    async def _review_to_mend(self, run_id: str) -> Run:
        """An earlier fix, or the review of one of its tries, stands for the review behind it."""
        engine = self.reviews.engine
        run = await engine.get(run_id)
        if run.subject and run.subject.fix_run_id:
            run = await engine.get(run.subject.fix_run_id)
        if run.fixing:
            run = await engine.get(run.fixing.run_id)
        if run.kind != "review":
            raise UsageError(f"run {run_id} is a {run.kind}, and no review", code=CANNOT_FIX)
        if run.replay_of:
            message = f"run {run_id} replays an old commit for a bench, and is not your change"
            raise PidexdError(message, code=CANNOT_FIX, status=409)
        if run.state != "finished":
            message = f"the run is not finished; wait with `pidexd wait {run.run_id}`"
            raise PidexdError(message, code=CANNOT_FIX, status=409)
        # Its pin is tidied just after its gate is stored.
        return await engine.wait(run.run_id)

    def _plan_fixer(self, run: Run, request: FixRequest) -> Lane:
        named = ReviewRequest(
            project=run.project,
            trigger="after-implementation",
            lanes=[request.lane],
            timeout=request.timeout,
            effort=request.effort,
        )
        [lane] = self._plan_lanes(run, named)
        if is_linter(lane.provider, self.reviews.settings.current()):
            raise UsageError(f"lane: {request.lane} is a linter, which cannot mend findings")
        return lane.model_copy(update={"role": "fix", "agent": _AGENT})

    def _plan_lanes(self, run: Run, request: ReviewRequest) -> list[Lane]:
        settings = self.reviews.settings.reload()
        config = load_lane_config(self.reviews.places, settings.lane_names())
        return plan_lanes(run, request, config, settings)

    async def _prepare(self, run: Run, review: Run, fixer: Lane) -> AcceptedFix:
        """Give the run a pin of its own, and the findings that it is to mend."""
        assert run.fixing
        assert review.subject
        first = await self._first_request(review)
        request = _repeated(first.request, review)
        request.untrusted |= self.reviews.settings.current().untrusted
        run.untrusted = request.untrusted
        if not await run_sync(self._plan_lanes, run, request):
            message = "no reviewer is chosen to judge the fix; `pidexd init` chooses some"
            raise PidexdError(message, code=CANNOT_FIX, status=409)
        standing = [f for f in review.findings if f.state in ("open", "dismissed")]
        memory = Memory(with_own_dismissals=first.memory is None)
        memory.findings = [finding.model_copy(deep=True) for finding in standing]
        aliases = await self.reviews.rounds.dismissals.aliases(review.project_key)
        for finding in memory.findings:
            finding.aliases |= aliases.get(finding.fingerprint, {})
        memory.dismissed = first.memory.dismissed if first.memory else []
        subject = Mended(run_id=review.run_id, tree=review.subject.tree or "")
        accepted = AcceptedFix(request=request, memory=memory, mended=subject, fixer=fixer)

        pin = await self.reviews.pins.pin(run, accepted)
        run.subject = review.subject.model_copy(update={"reuse_key": None, "stale": False})
        run.warnings = []
        rules = (await load_material(run.subject, pin)).rules
        if not (request.by_agent or request.untrusted):
            memory.dismissed += await self._shared_since(run, rules, pin.prefix, memory.findings)
        dismissed = await self.reviews.rounds.dismissed(run, accepted, rules)
        await run_sync(mark_dismissed, memory.findings, dismissed, pin.prefix)
        silenced = {f.fingerprint for f in memory.findings if f.dismissed is not None}
        if review.fix and silenced.isdisjoint(review.fix.findings):
            accepted.start = review.fix
        run.findings = [f for f in memory.findings if f.blocking and f.dismissed is None]
        run.fixing.open = [finding.fingerprint for finding in run.findings]
        await pin.sync()
        return accepted

    async def _shared_since(
        self, run: Run, rules: ProjectRules, prefix: str, findings: list[Finding]
    ) -> list[Finding]:
        """The dismissals that the user has added to the project file since the review."""
        known = {entry.fingerprint for entry in rules.file.dismissed}
        in_force = await self.reviews.rounds.dismissals.in_force_now(run.project, prefix)
        own = {name: old.fingerprint for old in findings for name in old.aliases.items()}
        added = []
        for item in in_force:
            name = item.finding.fingerprint
            here = name if item.prefix == prefix else own.get((item.prefix, name))
            # Only a shared dismissal has no title.
            if here and not item.finding.title and name not in known:
                added.append(item.finding.model_copy(update={"fingerprint": here}))
        return added

    async def _first_request(self, review: Run) -> AcceptedReview:
        subject = review.subject
        is_pinned = subject and subject.kind in ("diff", "workspace") and subject.tree
        if not is_pinned or review.project_mode == "project-pipeline":
            why = "a plan, an unapplied patch, a Project Sandbox and an unpinned folder"
            raise PidexdError(f"{why} cannot be mended by a lane", code=CANNOT_FIX, status=409)
        path = self.reviews.pins.storage.folder(review.run_id) / REQUEST_FILE
        try:
            return AcceptedReview.model_validate_json(await anyio.Path(path).read_bytes())
        except (OSError, ValueError):
            message = f"what run {review.run_id} reviewed is no longer kept; review again"
            raise PidexdError(message, code=CANNOT_FIX, status=409) from None


def _repeated(first: ReviewRequest, review: Run) -> ReviewRequest:
    """The request that has the review's own lanes judge a mended subject, by the same rules."""
    request = ReviewRequest(**first.model_dump(exclude=_NOT_REPEATED))
    if first.review_text is None:
        lanes = (lane for lane in review.lanes if not lane.fallback_for)
        request.lanes = [str(LaneName(lane.provider, lane.model)) for lane in lanes]
    request.by_agent |= review.in_pipeline or review.project_mode != "host-direct"
    # A pipeline may pass with no review, but a fix may not.
    if request.require_lanes == 0:
        request.require_lanes = 1
    # Only its proof can show a proven finding to be fixed.
    if any(finding.blocking and finding.proof_status == "proven" for finding in review.findings):
        request.no_proofs = False
    return request


def _with_nothing_to_mend(review: Run) -> RunOutcome:
    if review.gate == "continue":
        return RunOutcome("continue", "nothing stops the run, so there is nothing to mend")
    if review.gate == "needs-correction" and any(f.blocking for f in review.findings):
        return RunOutcome("continue", "every stopping finding has been dismissed since")
    return RunOutcome("blocked", f"the review has no finding to mend: {review.message}", CANNOT_FIX)
