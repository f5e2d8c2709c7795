"""A review as the built-in reviewer's model gives it, and its text in the asked form."""

import os
import subprocess
from typing import Literal

from pydantic import BaseModel, Field

from pidexd.core.formats.templates import fence_for
from pidexd.core.text import decode, one_line
from pidexd.records.routing import render_routing
from pidexd.runners.launching import CHECKER_VARIABLE

_LONGEST_FIELD = 4000


class GivenFinding(BaseModel):
    severity: Literal["critical", "high", "medium", "low"]
    title: str = Field(description="One line that says what is wrong.")
    file: str = Field(description="The path from the project's root.")
    line: int
    risk: str = Field(description="The input or events that set it off, and what then happens.")
    evidence: str = Field(description="The lines at fault, copied exactly, with no marks around.")
    fix: str = Field(description="The smallest change that mends it.")
    proof: str = Field("", description="A shell script that fails because of the defect.")
    patch: str = Field("", description="A unified diff that mends it.")


class GivenAnswer(BaseModel):
    id: str = Field(description="The id of a finding that you were asked about.")
    answer: Literal["open", "fixed", "withdrawn"]
    reason: str


class Review(BaseModel):
    """Your whole review."""

    findings: list[GivenFinding]
    answers: list[GivenAnswer] = []
    notes: str = Field("", description="What you checked, and remarks that are no findings.")
    verdict: Literal["APPROVED", "APPROVED_WITH_COMMENTS", "REJECTED", "BLOCKED"]
    reason: str = Field(description="One line on the verdict.")


def check_review(review: Review) -> str:
    """Say what pidexd will make of a draft: it looks for the quotes, and runs the proofs."""
    draft = as_text(review).encode("utf-8", "replace")
    argv = [os.environ[CHECKER_VARIABLE], "-"]
    return decode(subprocess.run(argv, input=draft, capture_output=True, check=False).stdout)


def as_text(review: Review) -> str:
    """The review in the asked form, which is then read and stored as any lane's is."""
    parts = [_finding(finding) for finding in review.findings] or ["NO_FINDINGS"]
    if review.answers:
        answers = (one_line(f"- {a.id}: {a.answer}: {a.reason}") for a in review.answers)
        parts.append("\n".join(["## Answers", *answers]))
    if review.notes.strip():
        # A heading at the start of a line would end the section.
        parts.append(f"## Notes\n{review.notes.strip()}".replace("\n#", "\n #"))
    artifact = os.environ.get("PIDEX_LANE_ARTIFACT", "")
    parts.append(render_routing(review.verdict, "orchestrator", review.reason, artifact))
    return "\n\n".join(parts)


def _finding(finding: GivenFinding) -> str:
    lines = [f"### [{finding.severity}] {one_line(finding.title)}"]
    for name in ("file", "line", "risk", "fix"):
        lines.append(f"- {name}: {one_line(str(getattr(finding, name)), _LONGEST_FIELD)}")
    for name, language in (("evidence", ""), ("proof", "sh"), ("patch", "diff")):
        code = getattr(finding, name).strip("\n")
        if code.strip():
            fence = fence_for(code)
            lines.append(f"- {name}:\n{fence}{language}\n{code}\n{fence}".replace("\n", "\n  "))
    return "\n".join(lines)
