"""A finding as a run reports it: read from artifacts, checked and merged."""

from typing import Literal

from pydantic import BaseModel, Field

Severity = Literal["critical", "high", "medium", "low", "info"]
EvidenceStatus = Literal["verified", "moved", "not-found", "no-such-file", "unquoted"]
ProofStatus = Literal["proven", "not-reproduced", "inconclusive", "not-run"]
Classification = Literal[
    "confirmed-by-multiple-lanes",
    "primary-only",
    "secondary-only",
    "duplicate",
    "contradicted",
    "no-evidence",
]
Disposition = Literal[
    "accepted", "rejected-no-evidence", "duplicate", "deferred", "needs-primary-review"
]

SEVERITIES: tuple[Severity, ...] = ("critical", "high", "medium", "low", "info")
PRIMARY_SOURCE = "primary"


class Proof(BaseModel):
    script: str = Field(description="A shell script that fails because of the defect.")
    patch: str | None = Field(None, description="A patch that mends it.")
    before: str | None = Field(None, description="The end of its output on the subject.")
    after: str | None = Field(None, description="The end of its output with the patch.")
    note: str | None = Field(None, description="Why it is not proven.")


class Report(BaseModel):
    """What one reviewer said. A finding joins the reports that describe one defect."""

    source: str
    severity: Severity
    title: str
    file: str | None = None
    line: int | None = None
    risk: str | None = None
    rated: bool = Field(True, description="False if the reviewer gave no severity.")
    evidence_status: EvidenceStatus = "unquoted"
    fingerprint: str = ""
    proof_status: ProofStatus = "not-run"
    proof: Proof | None = None
    earlier: bool = Field(False, description="It is an earlier round's, and its proof still fails.")


class Finding(BaseModel):
    severity: Severity
    title: str
    file: str | None = None
    line: int | None = None
    end_line: int | None = None
    risk: str | None = None
    evidence: str | None = Field(None, description="The code that the reviewer quoted.")
    fix: str | None = None
    evidence_status: EvidenceStatus = "unquoted"
    evidence_note: str | None = Field(None, description="Why an `unquoted` one was not checked.")
    in_change: bool | None = Field(
        None, description="Whether it lies in the change under review; null when unknown."
    )
    sources: list[str] = Field([], description="Lane ids, and `primary` for the primary review.")
    reports: list[Report] = []
    proof_status: ProofStatus = "not-run"
    proof: Proof | None = Field(None, description="That of its best report.")
    blocking: bool = Field(False, description="Whether it stops the run.")
    classification: Classification = "secondary-only"
    disposition: Disposition = "accepted"
    fingerprint: str = Field("", description="Stays the same when the code moves to other lines.")
    round: Literal["new", "open", "unconfirmed"] = Field(
        "new",
        description="`open` if the previous round had it too; `unconfirmed` if only that round "
        "reported it, and its code is unchanged.",
    )
    code_digest: str | None = Field(None, description="Tells a later round if its code changed.")
    dismissed: str | None = Field(None, description="The reason given to `pidexd dismiss`.")

    @property
    def is_open(self) -> bool:
        """Whether nobody has dismissed it, refuted it or ruled it out."""
        is_ruled_out = self.disposition in ("rejected-no-evidence", "duplicate")
        return self.dismissed is None and not is_ruled_out and self.classification != "contradicted"
