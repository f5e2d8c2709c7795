"""Tell a lane what pidexd will make of its draft, with the code that will judge its answer.

It changes nothing in the run. Its proofs run one at a time in the slot that the lane holds, since
the lane only waits meanwhile.
"""

from collections import defaultdict
from collections.abc import Sequence

import anyio
from anyio.to_thread import run_sync

from pidexd.core.redact import redact
from pidexd.core.text import count, one_line
from pidexd.execution.checking import Remarks
from pidexd.execution.outcome import ArtifactContent, conclude
from pidexd.execution.supervisor import ProcessResult
from pidexd.findings.answer.claims import claims_of
from pidexd.findings.assess import assess
from pidexd.findings.check.verify import has_evidence, is_refuted
from pidexd.findings.export.table import place_of
from pidexd.records.finding import Finding, Proof
from pidexd.records.job import LaneJob
from pidexd.records.reading import Reading
from pidexd.records.run import FenceReport
from pidexd.review.active import ActiveReview
from pidexd.review.material import Material
from pidexd.review.merging.evidence import load_texts
from pidexd.review.proofs.hunks import PatchError
from pidexd.review.proofs.judge import Verdict, judge, locate_patch
from pidexd.review.proofs.patching import Target
from pidexd.review.proofs.sandbox import PinnedSandbox
from pidexd.runners.base import Answer

# Agent programs give up on a command after two minutes.
_LONGEST_SECONDS = 90
_MOST_FAULTS = 10
_OUTPUT_LINES = 10
_PROBLEM = "PROBLEM:"


class DraftChecker:
    def __init__(self, review: ActiveReview, asked: Sequence[Finding]) -> None:
        """`asked` holds the findings that the lane is to answer for."""
        self._review = review
        self._asked = asked
        # The project's tests may take longer than the lane has, so they are left to the real check.
        self._sandbox = PinnedSandbox(
            review.run.run_id, review.pin, review.view, review.settings, test_command=None
        )
        self._verdicts: dict[tuple[Target, str, str | None], Verdict] = {}
        # The seconds that checks have taken, by artifact: each part of a change has its own time.
        self._spent: dict[str, float] = defaultdict(float)
        self._deadline = 0.0
        self._proofs_left = 0

    async def __call__(self, job: LaneJob, draft: ArtifactContent) -> Remarks:
        """Check one draft. However often it is asked, its proofs leave the lane half its time."""
        began, left = anyio.current_time(), job.timeout_seconds / 2 - self._spent[job.artifact]
        self._deadline = began + min(_LONGEST_SECONDS, left / 2)
        self._proofs_left = self._review.settings.proofs.max_per_run
        remarks = await self._check(job, draft)
        self._spent[job.artifact] += anyio.current_time() - began
        return remarks

    async def cited_files(self, reading: Reading) -> list[str]:
        texts = await load_texts(reading.claims, [], await self._review.material())
        return list(texts.sources.files.values())

    async def _check(self, job: LaneJob, draft: ArtifactContent) -> Remarks:
        ended = ProcessResult(0, Answer())
        outcome = await run_sync(conclude, job, ended, draft, FenceReport())
        if outcome.status != "success" or outcome.reading is None:
            return Remarks(f"{_PROBLEM} Your lane would fail: {outcome.message}.")

        reading = outcome.reading
        material = await self._review.material()
        findings = await self._assess(reading, material)
        lines = [f"pidexd reads {count(len(findings), 'finding')} in your review."]
        lines += self._about_the_whole(reading, findings)
        if outcome.verdict == "COMPLETE":
            lines.append("It has no ROUTING block. Add one at its end.")
        for finding in findings:
            lines += ["", f"[{finding.severity}] {one_line(finding.title)}"]
            lines += [_about_the_quote(finding), *await self._about_the_proof(finding)]
        if material.rules.file.test_command and any(finding.proof for finding in findings):
            lines += ["", "pidexd will also run the project's tests with each patch."]
        problems = sum(line.startswith(_PROBLEM) for line in lines)
        ending = "All is in order."
        if problems:
            ending = f"{count(problems, 'problem')}. Mend what you can, and check again."
        return Remarks(await run_sync(redact, "\n".join([*lines, "", ending])), not problems)

    async def _assess(self, reading: Reading, material: Material) -> list[Finding]:
        texts = await load_texts(reading.claims, [], material)
        return await run_sync(lambda: assess(reading.claims, texts, earlier=self._asked))

    def _about_the_whole(self, reading: Reading, findings: Sequence[Finding]) -> list[str]:
        asked = {old.fingerprint: old for old in self._asked}
        problems = [f"It is not in the asked form: {f}." for f in reading.faults[:_MOST_FAULTS]]
        if reading.no_review:
            problems.append(f"It counts as no review: {reading.no_review}.")
        if len(claims_of(reading, "", "", asked)) > len(reading.claims):
            problems.append("It sends the work back for a reason that no finding gives.")
        for name in list(reading.answers.keys() - asked.keys())[:_MOST_FAULTS]:
            problems.append(f"You were not asked about {name}, so that answer counts for nothing.")
        for name, old in asked.items():
            is_repeated = any(new.repeats == name or new.title == old.title for new in findings)
            if name not in reading.answers and not is_repeated:
                problems.append(f"{name} has no answer, or is withdrawn without a reason.")
        return [f"{_PROBLEM} {problem}" for problem in problems]

    async def _about_the_proof(self, finding: Finding) -> list[str]:
        target = Target(self._sandbox.root, finding.file, finding.line)
        obstacle = self._review.why_no_proofs
        if finding.proof and not obstacle:
            return await self._try_proof(finding.proof, target)
        lines = []
        if finding.proof:
            lines.append(f"Its proof will not be run: {obstacle}.")
        subject = self._review.run.subject
        if finding.patch and subject and subject.kind != "patch" and self._review.pin.snapshot:
            try:
                await locate_patch(finding.patch, target, self._sandbox)
                lines.append("Its patch applies.")
            except PatchError as error:
                lines.append(f"{_PROBLEM} Its patch {error}.")
        return lines

    async def _try_proof(self, proof: Proof, target: Target) -> list[str]:
        self._proofs_left -= 1
        if self._proofs_left < 0:
            return ["Its proof will not be run: a run tries only so many, the gravest first."]
        key = (target, proof.script, proof.patch)
        if key not in self._verdicts:
            with anyio.CancelScope(deadline=self._deadline):
                self._verdicts[key] = await judge(proof, target, self._sandbox)
        if key not in self._verdicts:
            return ["Its proof was not tried to the end, for lack of time. pidexd will try it."]
        return _about_the_verdict(self._verdicts[key])


def _about_the_quote(finding: Finding) -> str:
    if has_evidence(finding):
        return f"Its quote was found at {place_of(finding)}."
    if finding.evidence_status == "no-such-file":
        return f"{_PROBLEM} There is no file {finding.file}."
    if is_refuted(finding):
        return f"{_PROBLEM} Its quote is not in {finding.file or 'the material'}."
    return f"Its quote was not checked: {finding.evidence_note or 'it has none'}."


def _about_the_verdict(verdict: Verdict) -> list[str]:
    proof = verdict.proof
    lines = [f"{_PROBLEM} Its proof shows nothing: {proof.note}."]
    if verdict.status == "proven":
        lines = [
            "Its patch applies, and it is proven: the script fails, and passes with the patch."
        ]
    if proof.on_base == "passes":
        lines.append("Before the change, the script passes: the change broke this.")
    if proof.on_base == "fails":
        lines.append("Before the change, the script fails too, as it may for new code.")
    for when, output in (("Without", proof.before), ("With", proof.after)):
        if output and output.strip():
            lines.append(f"{when} the patch, its output ends:")
            lines += [f"    {line}" for line in output.splitlines()[-_OUTPUT_LINES:]]
    return lines
