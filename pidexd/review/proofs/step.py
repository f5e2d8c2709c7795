"""The place of proofs in a review: whether they can run, and what they mean for its gate."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from pidexd.config.settings import Settings
from pidexd.core.text import count
from pidexd.engine.active import RunOutcome
from pidexd.engine.dispatcher import Dispatcher
from pidexd.engine.store.dismissals import Dismissals
from pidexd.findings.judge.proofs import is_proven_at, take_best_proof
from pidexd.records.finding import Finding
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Lane, Run
from pidexd.review import gate
from pidexd.review.material import Material
from pidexd.review.proofs.prover import (
    Judged,
    Prover,
    carry_over,
    is_stored,
    judged_so_far,
    leave_untried,
    untried,
)
from pidexd.review.proofs.sandbox import PinnedSandbox
from pidexd.review.rounds import previous_round
from pidexd.review.subject.view import View
from pidexd.source.pin.pin import Pin

UNAVAILABLE = "proofs-unavailable"


def may_need_proofs(request: ReviewRequest, previous: Run | None) -> bool:
    """For a review that is handed in, which needs no fence unless there is a proof to run."""
    has_proof = "proof" in (request.review_text or "").lower() and not request.no_proofs
    return request.proven_only or has_proof or bool(proven_in(previous))


def proven_in(run: Run | None) -> list[Finding]:
    return [f for f in run.findings if any(map(is_stored, f.reports))] if run else []


def _is_dismissed(finding: Finding, dismissed: set[str]) -> bool:
    """A private dismissal names the finding, and a shared one each of its reports."""
    return finding.fingerprint in dismissed or {r.fingerprint for r in finding.reports} <= dismissed


@dataclass
class ProofStep:
    run: Run
    request: ReviewRequest
    settings: Settings
    dispatcher: Dispatcher
    pin: Pin
    view: View
    # Why no proof can run. None if they can.
    obstacle: str | None = None
    _judged: Judged = field(default_factory=dict)

    async def prepare(self) -> RunOutcome | None:
        """Called before any lane is paid for, since the gate may be unable to use its work."""
        self._judged = judged_so_far(self.run)
        self.obstacle = await self._find_obstacle()
        if self.obstacle and self.request.proven_only:
            return RunOutcome(
                "blocked", f"--proven-only needs proofs: {self.obstacle}", UNAVAILABLE
            )
        return None

    async def _find_obstacle(self) -> str | None:
        if self.request.no_proofs:
            return "--no-proofs was given"
        if not self.settings.proofs.enabled:
            return "proofs.enabled is false"
        if self.run.subject is None or self.run.subject.kind in ("plan", "patch"):
            return "a plan, or a patch that is not applied, cannot be run"
        if not self.pin.snapshot:
            return "the project's files are not pinned"
        return await self.view.place.why_no_isolation()

    @property
    def seconds(self) -> float | None:
        """A proof's time limit, or None if lanes should not be asked for proofs."""
        return None if self.obstacle else self.settings.proofs.timeout_seconds

    async def prove(
        self, material: Callable[[], Awaitable[Material]], dismissals: Dismissals
    ) -> RunOutcome | None:
        """Set the status of each report in the run's findings, and bring back those still open."""
        run, journal = self.run, self.dispatcher.journal
        previous = await previous_round(run, journal.store)
        earlier = proven_in(previous)
        if not earlier and not any(r.proof for finding in run.findings for r in finding.reports):
            return None
        rules = (await material()).rules.file
        dismissed = {i.fingerprint for i in await dismissals.listed(run.project_key)}
        dismissed |= {entry.fingerprint for entry in rules.dismissed}
        earlier = [old for old in earlier if old.is_open and not _is_dismissed(old, dismissed)]
        if self.obstacle:
            # With proofs switched off for good, nothing would ever settle the finding.
            if self.settings.proofs.enabled:
                carry_over(run, earlier, self.obstacle)
            leave_untried(run, self.obstacle)
            if earlier:
                run.warn(f"{count(len(earlier), 'stored proof')} did not run: {self.obstacle}")
            return None
        if previous and earlier:
            run.previous_run_id = previous.run_id
        prover = Prover(
            run,
            PinnedSandbox(run.run_id, self.pin, self.view, self.settings, rules.test_command),
            self.settings.proofs.max_per_run,
            slot=functools.partial(self.dispatcher.scheduler.slot, run.run_id),
            store=functools.partial(journal.commit, "run.changed", run),
        )
        await prover.prove(earlier, self._judged)
        if self.request.proven_only and not self._stopping() and (left := untried(run)):
            why = left[0].proof.note if left[0].proof else ""
            message = f"{count(len(left), 'proof')} that could stop the run did not run: {why}"
            return RunOutcome("blocked", message, UNAVAILABLE)
        return None

    def hold_merge(self, adjudicator: Lane) -> None:
        """A model's opinion does not outweigh a proof, so its approval becomes a rejection."""
        if self._stopping() and gate.from_merge(adjudicator, self.request).gate == "continue":
            self.run.warn(f"the adjudicator approved, but {self._reason()}")
            adjudicator.verdict, adjudicator.routing_reason = "REJECTED", self._reason()
            adjudicator.route_to = gate.route_on_rejection(self.request, self.run.primary)

    def hold(self, outcome: RunOutcome) -> RunOutcome:
        """Give proven findings the last word, after rulings or when no lane reviewed at all."""
        for finding in self.run.findings:
            if finding.proof_status == "proven":
                take_best_proof(finding)
        for finding in self._stopping():
            finding.blocking = True
        if outcome.gate != "continue" or not self._stopping():
            return outcome
        route = gate.route_on_rejection(self.request, self.run.primary)
        return replace(outcome, gate="needs-correction", message=self._reason(), route_to=route)

    def _stopping(self) -> list[Finding]:
        return [f for f in self.run.findings if is_proven_at(f, self.run.fail_on)]

    def _reason(self) -> str:
        return f"the proof of {count(len(self._stopping()), 'finding')} fails on this code"
