"""Run a lane once for each part of a large change, and join its answers into one review."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from pidexd.core.files import write_atomically
from pidexd.core.tasks import shielded
from pidexd.core.text import decode
from pidexd.execution.outcome import failed
from pidexd.findings.judge.opinion import Opinion
from pidexd.findings.read.reader import Reading, read_findings
from pidexd.records.job import LaneJob
from pidexd.records.routing import REJECTING, render_routing
from pidexd.records.run import Lane, LaneOutcome
from pidexd.review.subject.view import View

_DIVIDER = re.compile(r"^<!-- part \d+ of \d+ -->$", re.MULTILINE)
# The verdict of the whole is the first of these that any part gave.
_VERDICTS = ("BLOCKED", "REJECTED", "COMPLETE", "APPROVED_WITH_COMMENTS", "APPROVED")


@dataclass(frozen=True)
class PartedLane:
    view: View
    lane: Lane
    # Each part's outcome is kept here, so that a restart pays for no finished part again.
    folder: Path
    parts: int
    prompt_for: Callable[[Lane, int], Awaitable[str]]

    async def run(self, job: LaneJob) -> LaneOutcome:
        if self.parts == 1:
            prompt = await self.prompt_for(self.lane, 0)
            return await self.view.run(job.model_copy(update={"prompt": prompt}))
        outcomes, texts = [], []
        for part in range(self.parts):
            outcome = await self._run_part(job, part)
            text = await self._answer(outcome, job)
            if outcome.status == "success" and (
                why := await run_sync(_why_no_review, outcome, text)
            ):
                outcome = failed("expected-output-missing", f"its answer is no review: {why}")
            outcomes.append(outcome)
            texts.append(text)
            if outcome.status != "success":
                break
        whole = _joined(outcomes, self.parts)
        if any(texts):
            whole.artifact = job.artifact
            document = await run_sync(_document, texts, self.parts, whole)
            await self.view.publish(job.artifact, document.encode("utf-8", "replace"))
        return whole

    async def _run_part(self, whole: LaneJob, part: int) -> LaneOutcome:
        path, place = self.folder / f"part-{part}-{self.lane.key}.json", self.view.place
        if await run_sync(path.exists):
            return LaneOutcome.model_validate_json(await run_sync(path.read_bytes))
        artifact = f"{whole.artifact.removesuffix('.md')}.part-{part + 1}.md"
        lane = self.lane.model_copy(update={"assigned_artifact": artifact})
        job = whole.model_copy(
            update={
                "name": f"{whole.name}p{part}",
                "artifact": artifact,
                "environment": whole.environment | {"PIDEX_LANE_ARTIFACT": artifact},
            }
        )
        outcome = None
        try:
            if self.lane.attempts > 1:
                outcome = await place.recover(job, place.fence_name)
            if outcome is None:
                job = job.model_copy(update={"prompt": await self.prompt_for(lane, part)})
                outcome = await self.view.run(job)
            return outcome
        finally:
            # What a stopped part did to the workspace still counts when its lane runs again.
            outcome = outcome or await shielded(place.recover(job, place.fence_name))
            if outcome:
                await shielded(run_sync(write_atomically, path, outcome.model_dump_json().encode()))
            await shielded(place.release(job))

    async def _answer(self, outcome: LaneOutcome, job: LaneJob) -> str:
        paths = [outcome.artifact] if outcome.artifact else []
        found = await self.view.project.workspace.read(paths, job.max_artifact_bytes)
        return await run_sync(decode, b"".join(found.values()))


def read_parts(text: str, source: str, parts: int) -> Reading:
    """Each part is read alone, so that one's NO_FINDINGS says nothing about another."""
    sections = [section for section in _DIVIDER.split(text) if section.strip()]
    if parts == 1 or len(sections) < 2:
        return read_findings(_DIVIDER.sub("", text), source)
    readings = [read_findings(section, source) for section in sections]
    return Reading(
        findings=[finding for reading in readings for finding in reading.findings],
        declared_none=all(reading.declared_none for reading in readings),
        omitted=sum(reading.omitted for reading in readings),
        sounds_serious=any(reading.sounds_serious for reading in readings),
        rejects_in_words=any(reading.rejects_in_words for reading in readings),
        # A lane whose part was no review has failed, so these all gave a verdict of some kind.
        approves_in_words=not any(reading.findings for reading in readings),
    )


def _why_no_review(outcome: LaneOutcome, text: str) -> str | None:
    """A part that rejects in words alone is marked so, since the joined text may not show it."""
    opinion = Opinion("", outcome.verdict, read_findings(text, ""))
    if opinion.rejects and outcome.verdict not in REJECTING:
        outcome.verdict = "REJECTED"
    return None if opinion.rejects else opinion.why_no_review


def _joined(outcomes: Sequence[LaneOutcome], parts: int) -> LaneOutcome:
    whole = outcomes[-1].model_copy(deep=True)
    whole.artifact = None
    if whole.status != "success":
        whole.message = f"part {len(outcomes)} of {parts}: {whole.message}"
    if judged := [outcome for outcome in outcomes if outcome.verdict in _VERDICTS]:
        worst = min(judged, key=lambda outcome: _VERDICTS.index(outcome.verdict or ""))
        if whole.status == "success" or worst.verdict in REJECTING:
            whole.verdict, whole.routing_reason = worst.verdict, worst.routing_reason
    whole.fence.warnings = [text for outcome in outcomes for text in outcome.fence.warnings]
    return whole


def _document(texts: Sequence[str], parts: int, whole: LaneOutcome) -> str:
    sections = [
        f"<!-- part {number} of {parts} -->\n\n{_DIVIDER.sub('', text).strip()}\n"
        for number, text in enumerate(texts, 1)
    ]
    # After a crash, an artifact is judged by its last block. One that lacks parts must not pass.
    verdict = whole.verdict if whole.status == "success" else None
    reason, path = whole.routing_reason or whole.message or "", whole.artifact or ""
    return "\n".join(
        [*sections, render_routing(verdict or "INCOMPLETE", "orchestrator", reason, path)]
    )
