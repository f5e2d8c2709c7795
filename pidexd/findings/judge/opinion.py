"""What one reviewer's verdict and words come to."""

from dataclasses import dataclass

from pidexd.findings.claim import as_claim
from pidexd.findings.read.reader import Reading
from pidexd.findings.severity import is_serious, reaches
from pidexd.records.finding import PRIMARY_SOURCE, Severity

_APPROVALS = ("APPROVED", "APPROVED_WITH_COMMENTS")


@dataclass(frozen=True)
class Opinion:
    source: str
    # A review with no ROUTING block has COMPLETE, so there its words decide.
    verdict: str | None
    reading: Reading

    @property
    def rejects(self) -> bool:
        reading = self.reading
        if self.verdict != "COMPLETE":
            return self.verdict not in _APPROVALS
        is_clean = reading.declared_none or reading.approves_in_words
        # With no finding rated grave or at all, the serious thing may be any of them, or none.
        is_placed = any(map(is_serious, reading.findings)) or (
            reading.findings and all(as_claim(finding).rated for finding in reading.findings)
        )
        is_unread = reading.sounds_serious and not is_placed and not is_clean
        return reading.rejects_in_words or is_unread

    def objects(self, fail_on: Severity) -> bool:
        """Whether it rejects, or is a lane's that gives no verdict but reports something grave."""
        if self.rejects:
            return True
        is_undecided = self.verdict == "COMPLETE" and not self.reading.approves_in_words
        is_grave = any(reaches(claim.severity, fail_on) for claim in self.reading.findings)
        return is_undecided and is_grave and self.source != PRIMARY_SOURCE

    @property
    def why_no_review(self) -> str | None:
        reading = self.reading
        if reading.is_excuse:
            return "it says that it could not read the change"
        has_verdict = self.verdict != "COMPLETE" or reading.approves_in_words or self.rejects
        if reading.findings or reading.declared_none or has_verdict:
            return None
        return "it has neither NO_FINDINGS nor a readable finding or verdict"
