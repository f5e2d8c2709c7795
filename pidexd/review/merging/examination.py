"""Turn what the reviewers said into a run's findings: checked, merged, proven and carried on."""

from anyio.to_thread import run_sync

from pidexd.core.text import decode
from pidexd.findings.answer.claims import claims_of, is_understood
from pidexd.findings.assess import assess
from pidexd.findings.check.texts import LONGEST_FILE
from pidexd.findings.merge.rounds import Reviewer, Round, carry, sighting_of
from pidexd.findings.merge.tracking import was_read
from pidexd.findings.redaction import redacted
from pidexd.records.finding import PRIMARY_SOURCE
from pidexd.records.reading import Claim, Reading
from pidexd.records.run import Lane
from pidexd.review.active import ActiveReview
from pidexd.review.lanes.linters import is_linter
from pidexd.review.material import Material
from pidexd.review.merging.evidence import load_texts, read_artifacts
from pidexd.review.rounds import subject_id


class Examination:
    def __init__(self, review: ActiveReview) -> None:
        self._review = review
        self._run = review.run
        # For each earlier finding whose proofs have run again, whether they pass.
        self._proofs_pass: dict[str, bool] | None = None

    async def examine(self) -> None:
        """Set the run's findings, and those that are gone or unseen. It can be repeated."""
        review, run = self._review, self._run
        subject = subject_id(run, review.pin)
        claims, reviewers = await self._hear_reviewers(subject)
        if not (claims or review.earlier):
            run.findings = []
            return
        material = await review.material()
        dismissed = await review.heed_dismissals(review.earlier)
        texts = await load_texts(claims, review.earlier, material)
        findings = await run_sync(
            lambda: assess(claims, texts, dismissed=dismissed, earlier=review.earlier)
        )
        if any(report.proof for finding in findings for report in finding.reports):
            await (await review.prover()).prove(findings)
        now = Round(
            texts,
            subject,
            _changed_files(material, review),
            reviewers,
            await self._run_stored_proofs(),
            await self._live_files(),
            base=material.subject.base,
            omitted={file.path for file in material.texts.files if file.omitted},
        )
        carried = await run_sync(carry, findings, review.earlier, now)
        seen = {secret for claim in claims for secret in claim.secrets_seen}
        sources = texts.sources.files.values()
        run.findings = await run_sync(redacted, carried.findings, sources, seen)
        run.gone_findings = await run_sync(redacted, carried.fixed)
        run.unseen_findings = carried.unseen

    async def admit_additions(self) -> None:
        """Place the findings that the adjudicator added, so that later rounds can follow them."""
        review, run = self._review, self._run
        added = [found for found in run.findings if found.round == "new" and not found.sighting]
        if not added:
            return
        material = await review.material()
        texts = await load_texts([], added, material)
        now = Round(texts, subject_id(run, review.pin), _changed_files(material, review))
        for finding in added:
            if finding.file and (cited := texts.cited_as(finding.file)):
                finding.file = cited[0].path
            finding.sighting = await run_sync(sighting_of, finding, now)
        await review.heed_dismissals(added)

    def warn(self) -> None:
        """Add the warnings that go with the findings. Call it after the last `examine`."""
        for lane in self._run.lanes:
            self._warn_of(lane)
        for old in self._run.unseen_findings:
            self._run.warn(
                f'"{old.title}" [{old.fingerprint}] is not in what was reviewed, '
                "but is still in your working tree"
            )

    async def join_patches(self) -> None:
        """Give the run one patch for its open, proven findings."""
        run = self._run
        if any(finding.is_open and finding.proof_status == "proven" for finding in run.findings):
            await (await self._review.prover()).join()

    async def _hear_reviewers(self, subject: str) -> tuple[list[Claim], dict[str, Reviewer]]:
        review, run = self._review, self._run
        claims, reviewers = [], {}
        if primary := await self._read_primary():
            claims += claims_of(primary, PRIMARY_SOURCE, subject)
            # The primary keeps its own list, so its silence is about all that it reported.
            reviewers[PRIMARY_SOURCE] = Reviewer([old.fingerprint for old in review.earlier])
        for lane in run.lanes:
            if lane.reading and lane.is_heard:
                claims += claims_of(lane.reading, lane.lane_id, subject, lane.asked)
            if lane.reading and lane.reviewed:
                reviewers[lane.lane_id] = Reviewer(
                    lane.asked,
                    lane.reading.answers,
                    is_understood=is_understood(lane.reading, lane.asked, run.fail_on),
                    is_linter=is_linter(lane.provider, review.settings),
                )
            elif lane.reading:
                # A lane that gave no review clears nothing, but what it upheld stands.
                answers = lane.reading.answers
                upheld = {name: said for name, said in answers.items() if said.word == "open"}
                reviewers[lane.lane_id] = Reviewer(answers=upheld, is_understood=False)
        return claims, reviewers

    async def _read_primary(self) -> Reading | None:
        review, primary = self._review, self._run.primary
        if primary is None or primary.state == "awaited":
            return None
        if self._run.skipped and not (primary.rejected and primary.artifact):
            return None
        if not (primary.artifact or primary.verdict):
            return None
        text = "".join((await read_artifacts(review, [primary.artifact])).values())
        return await run_sync(review.parts.pipeline.reading_of, self._run, text)

    def _warn_of(self, lane: Lane) -> None:
        run, reading = self._run, lane.reading
        if lane.no_review and lane.status == "success":
            where = f"; read {run.shown_path(lane.artifact)}" if lane.artifact else ""
            run.warn(f"{lane.lane_id}: its answer is no review: {lane.no_review}{where}")
        if reading and reading.omitted:
            run.warn(f"{lane.lane_id}: {reading.omitted:,} lesser findings were left out")
        if lane.status == "failed" and lane.is_heard:
            run.warn(f"{lane.lane_id}: it failed, but what it had reported was judged")
        elif lane.status == "failed" and lane.artifact:
            path = run.shown_path(lane.artifact)
            run.warn(f"{lane.lane_id}: its review was not merged; read {path}")

    async def _run_stored_proofs(self) -> dict[str, bool]:
        proven = [
            old
            for old in self._review.earlier
            if old.dismissed is None and old.proof_status == "proven"
        ]
        if proven and self._proofs_pass is None:
            self._proofs_pass = await (await self._review.prover()).run_again(proven)
        return self._proofs_pass or {}

    async def _live_files(self) -> dict[str, str]:
        """The working tree's copies of the earlier findings' files, if it is not the subject."""
        review, subject = self._review, self._run.subject
        is_elsewhere = subject and subject.source in ("staged", "commit", "range")
        # A pull request's findings are not about the user's working tree.
        if not is_elsewhere or review.active.request.memory or not _is_of_the_checkout(review):
            return {}
        paths = {old.file for old in review.earlier if old.file and was_read(old)}
        found = await review.pin.workspace.read(paths, LONGEST_FILE) if paths else {}
        return await run_sync(lambda: {path: decode(data) for path, data in found.items()})


def _is_of_the_checkout(review: ActiveReview) -> bool:
    return bool(review.pin.snapshot and review.pin.snapshot.revisions.is_checked_out)


def _changed_files(material: Material, review: ActiveReview) -> set[str] | None:
    """The paths that the change touches, or None if all of the project is under review."""
    subject = material.subject
    if subject.kind == "workspace" or (subject.kind == "plan" and not subject.inputs):
        return None
    if subject.kind == "plan":
        return set(subject.inputs)
    files, memory = material.texts.files, review.active.request.memory
    if not (memory and memory.with_excluded_files):
        files = [file for file in files if file.omitted != "excluded"]
    return {path for file in files for path in (file.path, file.old_path)}
