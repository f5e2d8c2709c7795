"""Grade reviews against the real fix, by its lines and by running their proofs around it."""

import contextlib
import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.bench.replay import Replay
from pidexd.core.tasks import shielded
from pidexd.records.bench import Case, ProofResult
from pidexd.records.finding import Finding
from pidexd.records.request import ReviewRequest
from pidexd.records.run import Run
from pidexd.review.accepted import AcceptedReview
from pidexd.review.active import ReviewParts
from pidexd.review.proofs.sandbox import PinnedSandbox


def is_located(finding: Finding, case: Case) -> bool:
    if not (finding.blocking and finding.file and finding.line):
        return False
    last = finding.end_line or finding.line
    return any(finding.line <= line <= last for line in case.lines.get(finding.file, ()))


@dataclass(frozen=True)
class Grader:
    """Runs scripts on one case's fix, and on the commit before it."""

    sandbox: PinnedSandbox

    async def try_proofs(self, findings: Sequence[Finding]) -> ProofResult:
        outcome: ProofResult = "none"
        for report in (report for found in findings if found.is_open for report in found.reports):
            if report.proof is None:
                continue
            script = report.proof.script
            passes = (await self.sandbox.run(script, {})).exit_code == 0
            # A script that passed on the reviewed commit has shown no defect in it.
            is_shown = report.proof_status != "not-reproduced"
            if passes and is_shown and await self._is_mended(script):
                return "confirmed"
            has_passed = report.proof_status == "proven" or report.proof.on_base == "passes"
            if passes or has_passed or not is_shown:
                outcome = "unconfirmed"
            elif outcome == "none":
                outcome = "never-passed"
        return outcome

    async def is_confirmable(self, case: Case, test_command: str | None, today: str) -> bool:
        """False if scripts were tried on the old code, and not one of them ever passed.

        The project's tests count as tried only if they pass on the commit `today`.
        """
        proofs = {result.proof for result in case.results}
        if proofs & {"confirmed", "unconfirmed"}:
            return True
        if await self._passes(test_command, case.fix_commit):
            return True
        if "never-passed" in proofs:
            return False
        return not await self._passes(test_command, today)

    async def _passes(self, test_command: str | None, commit: str | None) -> bool:
        if not (test_command and commit):
            return False
        return (await self.sandbox.run_tests(test_command, commit)).exit_code == 0

    async def _is_mended(self, script: str) -> bool:
        """Whether it fails before the fix. Both runs are repeated, to rule out most luck."""
        for _ in range(2):
            before = await self.sandbox.run_on_base(script)
            if before is None or before.exit_code == 0:
                return False
        return (await self.sandbox.run(script, {})).exit_code == 0


@contextlib.asynccontextmanager
async def open_grader(
    parts: ReviewParts, bench: Run, replay: Replay, case: Case
) -> AsyncIterator[Grader]:
    """The fix is shown at the path where the lanes worked, so their scripts find what they did."""
    await run_sync(replay.add_the_future)
    request = ReviewRequest(
        project=replay.project, trigger="after-implementation", commit=case.fix_commit
    )
    # Under the bench's id, the pin and the scratch folders are safe from pruning.
    name = f"{bench.run_id}-{secrets.token_hex(2)}"
    run = Run(run_id=name, project=replay.project, trigger=request.trigger, replay_of=bench.project)
    pin = await parts.pins.pin(run, AcceptedReview(request=request))
    try:
        place = await parts.open_place(run)
        await place.prepare(run)
        view = await parts.pins.views.open(run, pin, place)
        async with parts.dispatcher.scheduler.slot(bench.run_id, bench.project):
            yield Grader(PinnedSandbox(name, pin, view, parts.settings(), test_command=None))
    finally:
        await shielded(run_sync(parts.pins.views.remove, run))
        await pin.discard()
