"""Run the proofs that a review's reports bring, and those stored from the last round."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

import anyio

from pidexd.core.text import count, one_line
from pidexd.findings.judge.proofs import take_best_proof
from pidexd.findings.severity import rank, reaches
from pidexd.records.finding import Finding, Proof, ProofStatus, Report
from pidexd.records.run import Run
from pidexd.review.proofs.hunks import PatchError
from pidexd.review.proofs.joining import join_patches
from pidexd.review.proofs.judge import judge
from pidexd.review.proofs.patching import Target
from pidexd.review.proofs.sandbox import PinnedSandbox
from pidexd.source.base import WorkspaceError

_Key = tuple[str, str, str | None, str]
Judged = dict[_Key, tuple[ProofStatus, Proof]]


def _key(report: Report, proof: Proof) -> _Key:
    return report.source, report.title, report.file, proof.script


def judged_so_far(run: Run) -> Judged:
    """The results that were stored before a restart, which need not be had again."""
    return {
        _key(report, report.proof): (report.proof_status, report.proof)
        for finding in run.findings
        for report in finding.reports
        if report.proof and report.proof_status != "not-run" and not report.earlier
    }


def untried(run: Run) -> list[Report]:
    """Reports that could stop the run, and whose proof did not get to run."""
    return [
        report
        for report in _with_proofs(run)
        if report.proof_status == "not-run" and reaches(report.severity, run.fail_on)
    ]


def leave_untried(run: Run, why: str) -> None:
    for report in _with_proofs(run):
        if report.proof:
            report.proof.note = why
    for finding in run.findings:
        take_best_proof(finding)


def is_stored(report: Report) -> bool:
    """Whether it was proven, in its own round or before one that could run no proofs."""
    is_carried = report.earlier and report.proof_status == "not-run"
    return report.proof is not None and (report.proof_status == "proven" or is_carried)


def carry_over(run: Run, earlier: Sequence[Finding], why: str) -> None:
    """Keep stored proofs through a round that cannot run them, so that the next one does."""
    for old in earlier:
        name = old.fingerprint
        if repeated := next((f for f in run.findings if _is_repeat(f, old)), None):
            repeated.reports += [
                report.model_copy(
                    update={
                        "proof": report.proof.model_copy(update={"note": why}),
                        "proof_status": "not-run",
                        "earlier": True,
                    }
                )
                for report in old.reports
                if report.proof and is_stored(report)
            ]
        elif all(finding.fingerprint != name for finding in (*run.findings, *run.unseen_findings)):
            run.gone_findings = [f for f in run.gone_findings if f.fingerprint != name]
            run.findings.append(old.model_copy(update={"round": "unconfirmed", "blocking": False}))


def _with_proofs(run: Run) -> list[Report]:
    return [
        report
        for finding in run.findings
        if finding.dismissed is None and finding.round != "unconfirmed"
        for report in finding.reports
        if report.proof and not report.earlier
    ]


@dataclass(frozen=True)
class Prover:
    run: Run
    sandbox: PinnedSandbox
    max_per_run: int
    slot: Callable[[], AbstractAsyncContextManager[None]]
    store: Callable[[], Awaitable[None]]

    async def prove(self, earlier: Sequence[Finding], judged: Judged) -> None:
        """`earlier` holds the last round's proven findings that nobody has dismissed."""
        run = self.run
        reports = sorted(_with_proofs(run), key=lambda report: rank(report.severity))
        if not reports and not earlier:
            return
        number = min(len(reports), self.max_per_run) + len(earlier)
        run.progress = f"running {count(number, 'proof')}"
        await self.store()
        try:
            async with anyio.create_task_group() as tasks:
                for report in reports[: self.max_per_run]:
                    tasks.start_soon(self._judge_report, report, judged)
            # The new proofs come first, so that one which a lane repeats is known by then.
            async with anyio.create_task_group() as tasks:
                for old in earlier:
                    tasks.start_soon(self._run_again, old)
            for report in reports[self.max_per_run :]:
                assert report.proof
                report.proof.note = f"a run tries {self.max_per_run} proofs (proofs.max_per_run)"
            for finding in run.findings:
                take_best_proof(finding)
            run.findings.sort(key=lambda f: (f.round == "unconfirmed", rank(f.severity)))
            await self._join()
        finally:
            run.progress = None
        self._warn(reports)

    async def _judge_report(self, report: Report, judged: Judged) -> None:
        assert report.proof
        if result := judged.get(_key(report, report.proof)):
            report.proof_status, report.proof = result
            return
        target = Target(self.sandbox.root, report.file, report.line)
        async with self.slot():
            try:
                verdict = await judge(report.proof, target, self.sandbox)
            except WorkspaceError as error:
                report.proof.note = error.message
                self.run.warn(f"a proof could not be fenced, so it was not run: {error.message}")
                return
        report.proof_status, report.proof = verdict.status, verdict.proof
        await self.store()

    async def _run_again(self, old: Finding) -> None:
        """The finding is gone once all of its proofs pass, and open until then."""
        run, name, failing = self.run, old.fingerprint, []
        is_unseen = any(finding.fingerprint == name for finding in run.unseen_findings)
        for report in old.reports:
            if report.proof and is_stored(report):
                async with self.slot():
                    proof = await self._if_it_still_fails(report, report.proof)
                # After a revert, or while its code is not staged, a script fails for lack of that
                # code. There it counts only if its patch still makes it pass.
                if proof and (proof.patch or not (run.skipped or is_unseen)):
                    update = {"proof": proof, "proof_status": "proven", "earlier": True}
                    failing.append(report.model_copy(update=update))

        repeated = next((f for f in run.findings if _is_repeat(f, old)), None)
        if is_unseen and not failing and not repeated:
            return
        run.unseen_findings = [f for f in run.unseen_findings if f.fingerprint != name]
        run.findings = [
            f for f in run.findings if f.fingerprint != name or f.round != "unconfirmed"
        ]
        run.gone_findings = [f for f in run.gone_findings if f.fingerprint != name]
        # The proof has settled what the warning about an unconfirmed finding leaves in doubt.
        run.warnings = [warning for warning in run.warnings if f"[{name}]" not in warning]
        if repeated:
            added = [r for r in failing if not any(_replaces(new, r) for new in repeated.reports)]
            repeated.reports += added
            repeated.severity = min([repeated.severity, *(r.severity for r in added)], key=rank)
        elif failing:
            run.findings.append(old.model_copy(update={"round": "open", "reports": failing}))
        else:
            run.gone_findings.append(old.model_copy(update={"blocking": False}))

    async def _if_it_still_fails(self, report: Report, stored: Proof) -> Proof | None:
        """A run that could not finish counts as a failure, since it shows no fix."""
        try:
            result = await self.sandbox.run(stored.script, {})
            if result.exit_code == 0:
                return None
            target = Target(self.sandbox.root, report.file, report.line)
            verdict = await judge(stored, target, self.sandbox)
        except WorkspaceError as error:
            return Proof(script=stored.script, note=f"it could not be run again: {error.message}")
        if verdict.status == "proven":
            return verdict.proof
        note = f"it still fails, and the earlier patch is dropped: {verdict.proof.note}"
        return Proof(script=stored.script, before=result.output, note=note)

    async def _join(self) -> None:
        if any(finding.proof_status == "proven" for finding in self.run.findings):
            async with self.slot():
                try:
                    self.run.fix = await join_patches(self.run.findings, self.sandbox)
                except (WorkspaceError, PatchError) as error:
                    self.run.warn(f"the proven patches could not be tried together: {error}")

    def _warn(self, reports: Sequence[Report]) -> None:
        for report in reports:
            if report.proof_status == "not-reproduced":
                title = one_line(report.title, 120)
                self.run.warn(
                    f'{report.source}: "{title}" is overruled, since its own proof passes'
                )
        if over := len(reports[self.max_per_run :]):
            self.run.warn(f"{count(over, 'proof')} over proofs.max_per_run did not run")
        if self.sandbox.tests_already_fail:
            self.run.warn("test_command fails in the fence without any patch, so it checked none")


def _replaces(new: Report, old: Report) -> bool:
    """A lane cannot talk a proven finding down by repeating it with a lower severity."""
    return _script(new) == _script(old) and reaches(new.severity, old.severity)


def _script(report: Report) -> str | None:
    return report.proof.script if report.proof and report.proof_status == "proven" else None


def _is_repeat(finding: Finding, old: Finding) -> bool:
    """Whether a reviewer reported the earlier finding again in this round."""
    own = [report.fingerprint for report in finding.reports if not report.earlier]
    if finding.round == "unconfirmed" or not own:
        return False
    return finding.fingerprint == old.fingerprint or any(r.fingerprint in own for r in old.reports)
