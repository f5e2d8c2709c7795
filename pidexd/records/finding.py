"""A finding as a run reports it: read from artifacts, checked and merged."""

from typing import Literal

from pydantic import BaseModel, Field

Severity = Literal["critical", "high", "medium", "low", "info"]
EvidenceStatus = Literal["verified", "moved", "not-found", "no-such-file", "unquoted"]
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
    in_change: bool | None = Field(
        None, description="Whether it lies in the change under review; null when unknown."
    )
    sources: list[str] = Field([], description="Lane ids, and `primary` for the primary review.")
    classification: Classification = "secondary-only"
    disposition: Disposition = "accepted"
    fingerprint: str = Field("", description="Stays the same when the code moves to other lines.")
    round: Literal["new", "open"] = Field(
        "new", description="`open` if the pipeline's previous round had it too."
    )
    dismissed: str | None = Field(None, description="The reason given to `pidexd dismiss`.")
