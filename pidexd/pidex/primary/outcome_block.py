"""The `pidex-review-outcome-v1` block, in which a PIDEX reviewer gives its verdict and findings."""

import re
from dataclasses import dataclass, replace
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from pidexd.core.formats.validation import describe_errors
from pidexd.core.text import one_line
from pidexd.findings.read.reader import Prose, read_findings
from pidexd.records.finding import PRIMARY_SOURCE, Finding, Severity
from pidexd.records.reading import Claim

TAG = "pidex-review-outcome-v1"
_LONGEST_BLOCK = 128 * 1024
_MISPLACED_OPENING = re.compile(rf"[\s>]*(?:`{{3,}}|~{{3,}})\s*{TAG}\s*", re.IGNORECASE)
_REJECTION = re.compile(r'"verdict"\s*:\s*"REJECTED"', re.IGNORECASE)
_SEVERITIES: dict[str, Severity] = {
    "Critical": "critical",
    "Security": "critical",
    "High": "high",
    "Medium": "medium",
    "Low": "low",
    "Info": "info",
}


class _Strict(BaseModel):
    # PIDEX refuses a review with any other key or type, so such a review approves nothing.
    model_config = ConfigDict(extra="forbid", strict=True, alias_generator=to_camel)


class BlockFinding(_Strict):
    finding_id: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,79}$")
    relation: Literal["assigned", "new", "fix_induced"]
    kind: Literal["Product", "SharedContract", "Evidence", "Process", "SideEffect"] = Field(
        alias="class"
    )
    reproduction_state: Literal["reproduced", "causal", "not_reproduced", "not_tested"]
    caused_by_correction: bool
    severity: Literal["Critical", "Security", "High", "Medium", "Low", "Info"]
    disposition: Literal["active", "tbr_immediate"]
    # Only a deferred finding, or any finding of the last round, is described.
    title: str | None = None
    short_description: str | None = None
    origin_epic: str | None = None
    review_artifact: str | None = None
    affected_identifiers: list[str] = []
    deferred_reason: str | None = None
    next_analysis_or_disconfirming_test: str | None = None

    @property
    def is_active(self) -> bool:
        return self.disposition == "active" or self.relation == "assigned"

    def is_described_by(self, finding: Finding, prose: str) -> bool:
        """Whether a line has both its id and the title, from which the reader may have cut it."""
        whole_id = rf"(?<![\w-]){re.escape(self.finding_id)}(?![\w-]|\.\w)"
        return any(finding.title in line for line in re.findall(rf"(?m)^.*{whole_id}.*", prose))

    def as_finding(self) -> Claim:
        title = self.title or f"{self.kind} finding, {self.reproduction_state.replace('_', ' ')}"
        return Claim(
            severity=_SEVERITIES[self.severity],
            title=one_line(f"{self.finding_id}: {title}", 200),
            risk=self.short_description and one_line(self.short_description),
            sources=[PRIMARY_SOURCE],
            classification="primary-only",
            disposition="accepted" if self.is_active else "deferred",
        )


class Outcome(_Strict):
    schema_version: Literal["pidex-review-outcome-v1"]
    verdict: Literal["APPROVED", "APPROVED_WITH_COMMENTS", "REJECTED"]
    contract_disposition: Literal[
        "in_contract",
        "scope_expansion",
        "architecture_expansion",
        "acceptance_expansion",
        "evidence_expansion",
        "threat_model_expansion",
    ]
    findings: list[BlockFinding] = Field(max_length=20)

    @property
    def expansion(self) -> str | None:
        return None if self.contract_disposition == "in_contract" else self.contract_disposition

    @model_validator(mode="after")
    def _check_approval(self) -> Self:
        active = [finding.finding_id for finding in self.findings if finding.is_active]
        if active and self.verdict != "REJECTED" and not self.expansion:
            raise ValueError(f"it approves although {active[0]} is active")
        return self


@dataclass(frozen=True)
class OutcomeBlock:
    """What an artifact's block came to. With neither `outcome` nor `fault`, it has none."""

    # The artifact without the block.
    prose: str
    outcome: Outcome | None = None
    fault: str | None = None
    # A faulty block can still be seen to reject.
    rejects: bool = False


def read_block(text: str) -> OutcomeBlock:
    prose, bodies, fault = _split(text)
    rejects = any(_REJECTION.search(body) for body in bodies)
    if len(bodies) > 1:
        fault = f"it has {len(bodies)} {TAG} blocks"
    if fault or not bodies:
        return OutcomeBlock(prose, fault=fault, rejects=rejects)
    if len(bodies[0].encode("utf-8", "replace")) > _LONGEST_BLOCK:
        return OutcomeBlock(prose, fault=f"its {TAG} block is over 128 KiB", rejects=rejects)
    try:
        outcome = Outcome.model_validate_json(bodies[0])
    except ValidationError as error:
        fault = f"its {TAG} block is invalid: {one_line(describe_errors(error), 200)}"
        return OutcomeBlock(prose, fault=fault, rejects=rejects)
    return OutcomeBlock(prose, outcome, rejects=outcome.verdict == "REJECTED")


def _split(text: str) -> tuple[str, list[str], str | None]:
    """The prose, each block's body, and a fault of their fences.

    PIDEX knows only fences that start a line, and a block inside another fence is a quotation.
    A Markdown parser would disagree with it about which blocks there are.
    """
    prose: list[str] = []
    blocks: list[list[str]] = []
    open_fence, misplaced = None, False
    for line in text.split("\n"):
        was_in_block = open_fence == TAG
        if open_fence is None and line.startswith("```"):
            open_fence = line[3:].strip()
            if open_fence == TAG:
                blocks.append([])
                continue
            misplaced |= bool(_MISPLACED_OPENING.fullmatch(line))
        elif line.startswith("```"):
            open_fence = None
        elif was_in_block:
            blocks[-1].append(line)
        elif open_fence is None:
            misplaced |= bool(_MISPLACED_OPENING.fullmatch(line))
        if not was_in_block:
            prose.append(line)
    fault = None
    if open_fence == TAG:
        fault = f"its {TAG} block is not closed"
    elif misplaced and not blocks:
        fault = f"its {TAG} block must open with three backticks at the start of a line"
    return "\n".join(prose), ["\n".join(lines) for lines in blocks], fault


def read_primary_findings(text: str) -> Prose:
    """The block's findings, and those of the prose, which alone has their files and quotes."""
    block = read_block(text)
    if block.outcome is None:
        return read_findings(text, PRIMARY_SOURCE)
    reading = read_findings(block.prose, PRIMARY_SOURCE)
    findings = list(reading.findings)
    for item in block.outcome.findings:
        listed = item.as_finding()
        described = [
            finding for finding in reading.findings if item.is_described_by(finding, block.prose)
        ]
        for finding in described:
            finding.severity, finding.disposition = listed.severity, listed.disposition
            if item.finding_id not in finding.title:
                finding.title = f"{item.finding_id}: {finding.title}"
        if not described:
            findings.append(listed)
    return replace(reading, findings=findings, declared_none=not findings)
