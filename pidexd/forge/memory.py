"""The memory of a pull request: what was found on it, hidden in pidexd's summary comment."""

import base64
import hashlib
import re
import zlib
from collections.abc import Sequence

from pydantic import BaseModel

from pidexd.engine.keys import digest
from pidexd.forge.base import LONGEST_COMMENT, Comment, ForgeError
from pidexd.records.finding import PROVEN_ONLY, Finding
from pidexd.records.run import Run
from pidexd.records.subject import Subject

# A marker counts only as a comment's very first text, which no lane and no echo can supply.
MARKER = "<!-- pidexd "
SUMMARY = f"{MARKER}summary -->"
PART = f"{MARKER}part -->"

_PART_NOTE = "<sub>pidexd keeps findings here that do not fit into its summary.</sub>"
_DATA_IN_A_PART = 60_000
_LONGEST_MEMORY = 64 << 20


class PostedMemory(BaseModel):
    """Pull requests keep this between releases, so fields are only ever added."""

    # The runs that were posted, oldest first, and the commit that the last one reviewed.
    runs: list[str] = []
    head: str = ""
    findings: list[Finding] = []
    # Each dismissal, with its finding as it then was. A fingerprint can pass to another defect.
    dismissals: dict[str, Finding] = {}
    # A digest of the last run's change, and the positions of that change's files which passed
    # their latest review. Jobs that each review a part add up here.
    change: str = ""
    passed: list[int] = []

    @property
    def last_run(self) -> str | None:
        return self.runs[-1] if self.runs else None

    def unnamed_by(self, run: Run) -> list[Finding]:
        names = _names((*run.findings, *run.gone_findings))
        return [old for old in self.findings if old.fingerprint not in names]

    def after(self, run: Run, head: str, dismissals: dict[str, Finding]) -> "PostedMemory":
        """The memory once the run is posted. What it does not speak of stays as it was."""
        if run.run_id == self.last_run:
            return self
        # `--proven-only` speaks for its own run, so it leaves an earlier finding open for the next.
        judged = [
            finding
            for finding in (*run.findings, *run.gone_findings)
            if not (finding.cleared_by == PROVEN_ONLY and finding.repeats)
        ]
        names = _names(judged)
        memory = self.model_copy(deep=True)
        if run.gate != "blocked" and self.is_known_to(run):
            # A run drops a finding that it has recalled only if that is dismissed.
            reasons = {found.fingerprint: found.dismissed for found in dismissals.values()}
            for old in filter(lambda old: old.is_open, memory.unnamed_by(run)):
                old.dismissed, old.blocking = reasons.get(old.fingerprint) or "", False
                old.clear("dismissed", "a person", old.dismissed)
        memory.findings = judged + [old for old in memory.findings if old.fingerprint not in names]
        memory.dismissals = {key: found for key, found in dismissals.items() if found.title}
        memory.runs, memory.head = [*self.runs, run.run_id], head
        subject = run.subject or Subject(kind="diff")
        memory.change = digest(subject.base, head, subject.files, subject.file_count)
        reviewed = set(range(subject.file_count)).difference(subject.outside_part or ())
        passed = self.passed_of(memory)
        memory.passed = sorted(passed | reviewed if run.gate == "continue" else passed - reviewed)
        return memory

    def passed_of(self, other: "PostedMemory") -> set[int]:
        """What has passed here, if that is of the other memory's change too."""
        return set(self.passed) if self.change == other.change else set()

    def is_known_to(self, run: Run) -> bool:
        """Whether the run started from this very memory."""
        return run.pull_request is not None and run.pull_request.follows == self.last_run


def _names(findings: Sequence[Finding]) -> set[str | None]:
    return {name for finding in findings for name in (finding.fingerprint, finding.repeats)}


def write_memory(memory: PostedMemory, text: str) -> tuple[str, list[str]]:
    """The summary comment with this text, and the further comments that a long memory needs."""
    data = base64.b64encode(zlib.compress(memory.model_dump_json().encode(), 9)).decode()
    summary = f"{SUMMARY}\n{text}\n\n{_hidden(data)}"
    if len(summary) <= LONGEST_COMMENT:
        return summary, []
    starts = range(0, len(data), _DATA_IN_A_PART)
    parts = [data[start : start + _DATA_IN_A_PART] for start in starts]
    summary = f"{SUMMARY}\n{text}\n\n{_hidden(','.join(map(_reference, parts)))}"
    return summary, [f"{PART}\n{_PART_NOTE}\n\n{_hidden(part)}" for part in parts]


def read_memory(summaries: Sequence[Comment], comments: Sequence[Comment]) -> PostedMemory:
    """Join the summaries' memories. There are several only if two jobs each made the first."""
    # A part is named by its content, so it does not matter who wrote it.
    held = [_data(comment) for comment in comments if comment.body.startswith(PART)]
    parts = {_reference(data): data for data in held}
    joined = PostedMemory()
    for summary in summaries:
        data = "".join(parts.get(word, word) for word in _data(summary).split(","))
        try:
            unpacker = zlib.decompressobj()
            text = unpacker.decompress(base64.b64decode(data, validate=True), _LONGEST_MEMORY)
            memory = PostedMemory.model_validate_json(text)
        except (ValueError, zlib.error):
            raise ForgeError(
                "pidexd's summary comment has lost its memory of the findings, or a later version "
                "wrote it; restore that comment and its parts, or delete it and pidexd's threads "
                "to start afresh"
            ) from None
        if joined.last_run not in memory.runs:
            names = _names(memory.findings)
            memory.findings += [old for old in joined.findings if old.fingerprint not in names]
            memory.runs[:0] = joined.runs
            memory.passed = sorted(joined.passed_of(memory).union(memory.passed))
        joined = memory
    return joined


def _hidden(data: str) -> str:
    return f"{MARKER}memory {data} -->"


def _data(comment: Comment) -> str:
    """A lane's words start no line of a summary or a part."""
    found = re.search(rf"^{MARKER}memory ([!-~]+) -->", comment.body, re.MULTILINE)
    return found[1] if found else ""


def _reference(data: str) -> str:
    return f"part:{hashlib.sha256(data.encode()).hexdigest()[:32]}"
