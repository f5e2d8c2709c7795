"""Take a fix through its tries. Each try's stage is stored, so a restart goes on from there."""

import contextlib
from dataclasses import dataclass

from anyio.to_thread import run_sync

from pidexd.core.errors import PidexdError
from pidexd.core.redact import hide_values, redact
from pidexd.core.text import count, decode, one_line, shorten
from pidexd.engine.active import ActiveRun, RunOutcome
from pidexd.engine.jobs import lane_artifact
from pidexd.execution.fence.overlay.patch import MAX_PATCH_BYTES
from pidexd.findings.export.tries import warnings_of
from pidexd.records.fix import Fault, Fix, Stage, Try
from pidexd.records.run import Lane, Run
from pidexd.review.accepted import Mended
from pidexd.review.active import ActiveReview, ReviewParts
from pidexd.review.fixing import patches, prompting
from pidexd.review.fixing.checks import Checks
from pidexd.review.fixing.service import CANNOT_FIX, AcceptedFix
from pidexd.review.proofs.hunks import PatchError
from pidexd.review.service import ReviewService
from pidexd.runners.tools import FILE_AND_SHELL_TOOLS
from pidexd.source import files

NOT_MENDED = "not-mended"
_LONGEST_REPORT = 8000
_NOT_EXACT = (
    "the patch is shown with marks for a secret or for text that is not UTF-8, "
    "so only `pidexd fix --apply` can apply it"
)


@dataclass(frozen=True)
class FixConductor:
    request_type = AcceptedFix

    parts: ReviewParts
    reviews: ReviewService

    async def conduct(self, active: ActiveRun[AcceptedFix]) -> RunOutcome:
        place = await self.parts.open_place(active.run)
        subject = ActiveReview(self.parts, active, place)
        subject.pin = await self.parts.pins.reopen(active.run, place.workspace)
        await subject.prepare()
        if reason := await place.why_no_isolation():
            raise PidexdError(f"a fix needs the overlay fence: {reason}", code=CANNOT_FIX)
        sandbox = (await subject.prover()).sandbox
        test_command = (await subject.material()).rules.file.test_command
        checks = Checks(subject.pin, sandbox, test_command, runs_proofs=not subject.why_no_proofs)
        fix = _Fix(subject, active.request, checks, self.reviews)
        async with self.reviews.engine.as_parent(active, fix.remove_lanes_patch):
            return await fix.conduct()


class _Fix:
    def __init__(
        self, subject: ActiveReview, accepted: AcceptedFix, checks: Checks, reviews: ReviewService
    ) -> None:
        assert subject.run.fixing
        assert subject.pin.snapshot
        self._subject = subject
        self._accepted = accepted
        self._checks = checks
        self._reviews = reviews
        self._run = subject.run
        self._fixing = subject.run.fixing
        self._pin = subject.pin
        self._unmended = subject.pin.snapshot.tree
        self._dispatcher = subject.parts.dispatcher

    async def conduct(self) -> RunOutcome:
        fixing, tries = self._fixing, self._fixing.tries
        while not tries or tries[-1].stage != "passed":
            if not tries or tries[-1].stage == "failed":
                if len(tries) == fixing.rounds:
                    why = "; ".join(fault.reason for fault in tries[-1].faults)
                    message = f"not mended by try {len(tries)} of {fixing.rounds}: {why}"
                    return RunOutcome("needs-correction", message, NOT_MENDED)
                self._add_try()
            attempt = tries[-1]
            steps = {"editing": self._edit, "checking": self._check, "reviewing": self._review}
            self._run.progress = f"try {attempt.number} of {fixing.rounds}: {attempt.stage}"
            await self._subject.commit()
            attempt.stage = await steps[attempt.stage](attempt)
            await self._dispatcher.journal.commit("run.changed", self._run, request=self._accepted)
            await self.remove_lanes_patch()
        mended = count(len(fixing.fixed), "finding")
        return RunOutcome("continue", f"try {len(tries)} mended {mended}, and nothing stops it")

    def _add_try(self) -> None:
        number = len(self._fixing.tries) + 1
        name = f"try-{number}"
        lane = self._accepted.fixer.model_copy(update={"lane_id": name, "key": name})
        lane.assigned_artifact = lane_artifact(self._run, name)
        lane.asked = [finding.fingerprint for finding in self._run.findings if finding.blocking]
        self._run.lanes.append(lane)
        self._fixing.tries.append(Try(number=number))

    async def _edit(self, attempt: Try) -> Stage:
        """Call the lane on the edits so far, and take its own into the pin."""
        pin, lane, tries = self._pin, self._run.lanes[-1], self._fixing.tries
        rules = (await self._subject.material()).rules
        last = tries[-2] if len(tries) > 1 else None
        if last and last.tree:
            start, refused = last.tree, list[str]()
        else:
            proven = self._accepted.start.patch.encode()
            start, refused = await patches.take_edits(
                pin, rules, self._unmended, proven, pin.prefix
            )
        await self._call(lane, start, last)
        if lane.status != "success":
            message = f"{self._fixing.lane} failed in try {attempt.number}: {lane.message}"
            raise PidexdError(message, code=lane.error or CANNOT_FIX)

        written = await pin.workspace.read(
            list(filter(None, (lane.assigned_artifact, lane.patch))), MAX_PATCH_BYTES
        )
        if lane.patch and lane.patch not in written:
            raise PidexdError(f"{lane.patch} was removed before it was read", code=CANNOT_FIX)
        tree, left_out = await patches.take_edits(
            pin, rules, start, written.get(lane.patch or "", b"")
        )
        await pin.sync()
        report = await run_sync(decode, written.get(lane.assigned_artifact, b""))
        secrets = await patches.hard_coded_in(pin, tree)
        said = await run_sync(lambda: hide_values(redact(report), secrets))
        if said != report:
            await self._subject.publish(lane.assigned_artifact, said)
        attempt.report = shorten(said, _LONGEST_REPORT)
        attempt.tree, attempt.left_out = tree, sorted({*refused, *left_out})
        return "checking"

    async def _call(self, lane: Lane, tree: str, last: Try | None) -> None:
        subject, so_far = self._subject, ""
        with contextlib.suppress(PatchError):
            so_far, _ = await patches.shown_patch(self._pin, tree)
        stopping = [finding for finding in self._run.findings if finding.blocking]
        findings = prompting.describe_findings(stopping, self._accepted.start.findings)
        progress = prompting.describe_progress(so_far, last)
        prompt = await run_sync((await subject.prompts()).for_fixer, lane, findings, progress)
        job = subject.job(lane, prompt, subject.request.inputs).model_copy(
            update={
                "view": await (await subject.prover()).sandbox.mounts(tree),
                "tools": list(FILE_AND_SHELL_TOOLS),
                "target_paths": ["."],
                "patch": f"{lane.assigned_artifact.removesuffix('.md')}.patch",
            }
        )
        await self._dispatcher.run(subject.active, subject.place, lane, job, heed_cooldown=False)
        await self._dispatcher.record(subject.active, subject.place, lane)

    async def remove_lanes_patch(self) -> None:
        """It is unchecked and only a part of the fix, so nobody should find it and apply it."""
        lane = self._run.lanes[-1]
        if lane.patch:
            await run_sync(files.withdraw, self._run.artifact_root or self._run.project, lane.patch)
            lane.patch = None

    async def _check(self, attempt: Try) -> Stage:
        assert attempt.tree
        run, tries = self._run, self._fixing.tries
        if attempt.tree == self._unmended:
            attempt.faults = [Fault(reason="nothing was edited")]
            return "failed"
        try:
            attempt.patch, attempt.is_exact = await patches.shown_patch(self._pin, attempt.tree)
        except PatchError as error:
            attempt.faults = [Fault(reason=f"the patch {error}")]
            return "failed"
        run.fix = Fix(files=await patches.digests_before(self._pin, attempt.tree))
        if attempt.is_exact:
            run.fix.patch = attempt.patch
        to_mend = [f for f in self._accepted.memory.findings if f.blocking and f.dismissed is None]
        async with self._dispatcher.scheduler.slot(run.run_id, run.project_key):
            await self._checks.check(tries, to_mend)
        # The warnings are about the patch, so those of an earlier try go with it.
        outdated = [_NOT_EXACT, *(text for other in tries[:-1] for text in warnings_of(other))]
        run.warnings = [warning for warning in run.warnings if warning not in outdated]
        for warning in warnings_of(attempt):
            run.warn(warning)
        if not attempt.is_exact:
            run.warn(_NOT_EXACT)
        # Asking again is no way past a finding, and would cost another review.
        if any(other.tree == attempt.tree and other.review_run_id for other in tries[:-1]):
            attempt.faults.append(Fault(reason="the reviewers have already stopped this very code"))
        return "failed" if attempt.faults else "reviewing"

    async def _review(self, attempt: Try) -> Stage:
        fixing, run = self._fixing, self._run
        review = await self._wait_for_review(attempt)
        if review.gate not in ("continue", "needs-correction"):
            message = f"try {attempt.number} was not reviewed ({review.run_id}): {review.message}"
            raise PidexdError(message, code=review.error or CANNOT_FIX)
        # A finding keeps the name by which the user knows it, wherever the fix has moved its code.
        standing = {
            name: finding.model_copy(update={"fingerprint": name})
            for finding in review.findings
            if finding.is_open and (name := finding.repeats or finding.fingerprint)
        }
        memory = self._accepted.memory
        remembered = {finding.fingerprint: finding for finding in memory.findings}
        memory.findings = list((remembered | standing).values())
        run.findings, run.gone_findings = list(standing.values()), review.gone_findings
        if review.gate == "needs-correction":
            stopping = [name for name, finding in standing.items() if finding.blocking]
            fixing.open = list(dict.fromkeys([*fixing.open, *stopping]))
            titles = (f"{name} ({one_line(standing[name].title, 100)})" for name in stopping)
            why = ", ".join(titles) or review.message
            attempt.faults = [Fault(reason=f"the reviewers stop it for {why}")]
            return "failed"
        assert run.fix
        asked = dict.fromkeys([*run.lanes[0].asked, *self._accepted.start.findings])
        gone = {finding.fingerprint for finding in review.gone_findings}
        fixing.fixed = run.fix.findings = [name for name in asked if name in gone]
        fixing.open = [name for name in fixing.open if name in standing]
        return "passed"

    async def _wait_for_review(self, attempt: Try) -> Run:
        """The review is a run of its own. After a restart, its key finds it again."""
        assert attempt.tree
        accepted, reviews, run_id = self._accepted, self._reviews, self._run.run_id
        request = accepted.request.model_copy()
        request.idempotency_key = f"{run_id}-try-{attempt.number}"
        severity = "critical" if self._run.fail_on == "critical" else "high"
        mended = Mended(
            run_id=run_id,
            tree=attempt.tree,
            remarks=prompting.remarks_for_reviewers(attempt, severity),
            warnings=warnings_of(attempt),
        )
        review = await reviews.submit(
            request, memory=accepted.memory, mended=mended, parent=self._run
        )
        attempt.review_run_id = self._fixing.last_review_id = review.run_id
        await self._subject.commit()
        return await reviews.engine.wait(review.run_id)
