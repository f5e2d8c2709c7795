"""Run the proofs that a review's reports bring, and those stored from earlier rounds."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

import anyio

from pidexd.config.settings import ProofSettings
from pidexd.core.redact import was_redacted
from pidexd.core.text import count
from pidexd.engine.dispatcher import Dispatcher
from pidexd.findings.merge.groups import summarise
from pidexd.findings.severity import rank
from pidexd.records.finding import Finding, Proof, ProofStatus, Report
from pidexd.records.run import Run
from pidexd.review.proofs.hunks import PatchError
from pidexd.review.proofs.joining import join_patches
from pidexd.review.proofs.judge import judge
from pidexd.review.proofs.patching import Target
from pidexd.review.proofs.sandbox import PinnedSandbox
from pidexd.source.base import WorkspaceError

_Key = tuple[str | None, int | None, str, str | None]


@dataclass(frozen=True)
class Prover:
    run: Run
    sandbox: PinnedSandbox
    settings: ProofSettings
    dispatcher: Dispatcher
    # Why no proof can run. None if they can.
    obstacle: str | None
    # A proof that a follow-up repeats is not judged again.
    _judged: dict[_Key, tuple[ProofStatus, Proof]] = field(default_factory=dict)

    async def prove(self, findings: Sequence[Finding]) -> None:
        """Set the status of each report's proof, the gravest first, as far as the limit allows."""
        tried = [f for f in findings if f.dismissed is None]
        proofs = [(r, r.proof) for finding in tried for r in finding.reports if r.proof]
        proofs.sort(key=lambda pair: rank(pair[0].severity))
        limit = 0 if self.obstacle else self.settings.max_per_run
        for _, proof in proofs[limit:]:
            proof.note = self.obstacle or f"a run tries {limit} proofs (proofs.max_per_run)"
        if proofs[limit:] and not self.obstacle:
            self.run.warn(
                f"{count(len(proofs) - limit, 'proof')} over proofs.max_per_run did not run"
            )
        async with self._showing(len(proofs[:limit])), anyio.create_task_group() as tasks:
            for report, proof in proofs[:limit]:
                tasks.start_soon(self._prove, report, proof)
        for finding in tried:
            summarise(finding)

    async def run_again(self, proven: Sequence[Finding]) -> dict[str, bool]:
        """Run earlier findings' proofs on this subject. For each finding, whether they all pass."""
        for finding in proven:
            _set_aside_redacted_scripts(finding)
        proven = [finding for finding in proven if finding.proof_status == "proven"]
        stored = [(f, r) for f in proven for r in f.reports if r.proof_status == "proven"]
        if self.obstacle:
            self.run.warn(f"{count(len(proven), 'stored proof')} did not run: {self.obstacle}")
            # With proofs switched off for good, nothing would ever settle such a finding.
            for finding, report in () if self.settings.enabled else stored:
                finding.proof_status = report.proof_status = "not-run"
            return {}
        passes = {finding.fingerprint: True for finding in proven}
        passed: list[tuple[Finding, Report]] = []

        async def run_one(finding: Finding, report: Report) -> None:
            assert report.proof
            async with self._slot():
                failing = await self._if_it_still_fails(finding, report.proof)
            if failing:
                report.proof, passes[finding.fingerprint] = failing, False
            else:
                passed.append((finding, report))

        async with self._showing(len(stored)), anyio.create_task_group() as tasks:
            for finding, report in stored:
                tasks.start_soon(run_one, finding, report)
        for finding, report in passed:
            # A fixed finding keeps its proofs, which must run again if its code comes back.
            if not passes[finding.fingerprint]:
                report.proof_status = "not-reproduced"
        return passes

    async def join(self) -> None:
        """Set the run's `fix`: the patches of its proven findings, tried together."""
        if self.obstacle:
            return
        async with self._slot():
            try:
                self.run.fix = await join_patches(self.run.findings, self.sandbox)
            except (WorkspaceError, PatchError) as error:
                self.run.warn(f"the proven patches could not be tried together: {error}")
        if self.sandbox.tests_already_fail:
            self.run.warn("test_command fails in the fence without any patch, so it checked none")

    async def _prove(self, report: Report, proof: Proof) -> None:
        key = (report.file, report.line, proof.script, proof.patch)
        if key not in self._judged:
            target = Target(self.sandbox.root, report.file, report.line)
            try:
                async with self._slot():
                    verdict = await judge(proof, target, self.sandbox)
            except WorkspaceError as error:
                proof.note = error.message
                self.run.warn(f"a proof could not be fenced, so it was not run: {error.message}")
                return
            self._judged[key] = verdict.status, verdict.proof
        report.proof_status, report.proof = self._judged[key]

    async def _if_it_still_fails(self, finding: Finding, stored: Proof) -> Proof | None:
        """A run that could not finish counts as a failure, since it shows no fix."""
        try:
            result = await self.sandbox.run(stored.script, {})
            if result.exit_code == 0:
                return None
            if "\n+++ b/../" in (stored.patch or ""):
                # Its patch leads out of the project, so it is kept for the folder that can try it.
                return stored
            target = Target(self.sandbox.root, finding.file, finding.line)
            verdict = await judge(stored, target, self.sandbox)
        except WorkspaceError as error:
            return Proof(script=stored.script, note=f"it could not be run again: {error.message}")
        if verdict.status == "proven":
            return verdict.proof
        note = f"it still fails, and the earlier patch is dropped: {verdict.proof.note}"
        on_base = verdict.proof.on_base
        return Proof(script=stored.script, before=result.output, note=note, on_base=on_base)

    def _slot(self) -> AbstractAsyncContextManager[None]:
        return self.dispatcher.scheduler.slot(self.run.run_id, self.run.project_key)

    @contextlib.asynccontextmanager
    async def _showing(self, number: int) -> AsyncIterator[None]:
        if number:
            self.run.progress = f"running {count(number, 'proof')}"
            await self.dispatcher.journal.commit("run.changed", self.run)
        try:
            yield
        finally:
            self.run.progress = None


def _set_aside_redacted_scripts(finding: Finding) -> None:
    """A script that was stored without its secret may pass or fail for that reason alone."""
    for report in finding.reports:
        if report.proof and report.proof_status == "proven" and was_redacted(report.proof.script):
            report.proof_status = "not-run"
            report.proof.note = "it held a secret, so it cannot be run again"
            summarise(finding)
