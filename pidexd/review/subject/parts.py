"""Run a lane once for each part of a large change, and join its answers into one review."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from anyio.to_thread import run_sync

from pidexd.core.errors import PidexdError
from pidexd.core.files import write_atomically
from pidexd.core.tasks import shielded
from pidexd.core.text import decode
from pidexd.execution.checking import Checker
from pidexd.execution.outcome import failed
from pidexd.findings.answer.reading import joined, read_answer
from pidexd.records.job import LaneJob
from pidexd.records.reading import Reading
from pidexd.records.routing import REJECTING, render_routing
from pidexd.records.run import Lane, LaneOutcome
from pidexd.review.gate import ADJUDICATION_FAILED
from pidexd.review.subject.view import View
from pidexd.source.base import Workspace

_MOST_PARTS = 100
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
    checker: Checker

    async def run(self, job: LaneJob) -> LaneOutcome:
        if self.parts == 1:
            prompt = await self.prompt_for(self.lane, 0)
            return await self.view.run(job.model_copy(update={"prompt": prompt}), self.checker)
        outcomes, texts = [], []
        for part in range(self.parts):
            outcome = await self._run_part(job, part)
            await restore_reading(outcome, self.view.project.workspace, job)
            if outcome.status == "success" and outcome.no_review and not outcome.is_unreadable:
                why = f"its answer is no review: {outcome.no_review}"
                outcome = failed("expected-output-missing", why)
            outcomes.append(outcome)
            texts.append(await _text_of(outcome, self.view.project.workspace, job))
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
                outcome = await self.view.run(job, self.checker)
            return outcome
        finally:
            # What a stopped part did to the workspace still counts when its lane runs again.
            outcome = outcome or await shielded(place.recover(job, place.fence_name))
            if outcome:
                await shielded(run_sync(write_atomically, path, outcome.model_dump_json().encode()))
            await shielded(place.release(job))


async def restore_reading(outcome: LaneOutcome, workspace: Workspace, job: LaneJob) -> None:
    """Read the answer of a lane that ended before a restart, since a reading is not stored."""
    if outcome.reading or not (outcome.artifact or outcome.verdict):
        return
    text = await _text_of(outcome, workspace, job)

    def read() -> Reading:
        sections = [section for section in _DIVIDER.split(text) if section.strip()]
        said = outcome.verdict if len(sections) < 2 else None
        return joined(
            [read_answer(part, said, job.instructions, job.asked) for part in sections or [""]]
        )

    reading = await run_sync(read)
    if outcome.status != "success":
        # A part that failed left an empty section, which is no unreadable answer.
        reading.no_review = outcome.no_review
    outcome.take_reading(reading)


async def _text_of(outcome: LaneOutcome, workspace: Workspace, job: LaneJob) -> str:
    if not outcome.artifact:
        return ""
    found = await workspace.read([outcome.artifact], job.max_artifact_bytes * _MOST_PARTS)
    if outcome.artifact not in found:
        message = f"{outcome.artifact} was removed before it could be merged"
        raise PidexdError(message, code=ADJUDICATION_FAILED)
    return await run_sync(decode, found[outcome.artifact])


def _joined(outcomes: Sequence[LaneOutcome], parts: int) -> LaneOutcome:
    whole = outcomes[-1].model_copy(deep=True)
    whole.artifact = None
    if whole.status != "success":
        whole.message = f"part {len(outcomes)} of {parts}: {whole.message}"
    if judged := [outcome for outcome in outcomes if outcome.verdict in _VERDICTS]:
        worst = min(judged, key=lambda outcome: _VERDICTS.index(outcome.verdict or ""))
        if whole.status == "success" or worst.verdict in REJECTING:
            whole.verdict, whole.routing_reason = worst.verdict, worst.routing_reason
    if readings := [outcome.reading for outcome in outcomes if outcome.reading]:
        whole.take_reading(joined(readings))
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
