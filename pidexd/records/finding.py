"""A finding as a run reports it: read from artifacts, checked and merged."""

from typing import Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

Severity = Literal["critical", "high", "medium", "low", "info"]
State = Literal["open", "withdrawn", "overruled", "dismissed", "fixed"]
EvidenceStatus = Literal["verified", "moved", "not-found", "no-such-file", "unquoted"]
ProofStatus = Literal["proven", "not-reproduced", "inconclusive", "not-run"]
Weight = Literal["rated", "rejected", "approved"]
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
ADJUDICATOR_SOURCE = "adjudicator"
PROVEN_ONLY = "--proven-only"


class Proof(BaseModel):
    script: str = Field(description="A shell script that fails because of the defect.")
    patch: str | None = Field(None, description="A patch that mends it.")
    before: str | None = Field(None, description="The end of its output on the subject.")
    after: str | None = Field(None, description="The end of its output with the patch.")
    note: str | None = Field(None, description="Why it is not proven.")
    on_base: Literal["passes", "fails"] | None = Field(
        None, description="What the script does on the base; null when there is none."
    )


class Report(BaseModel):
    """What one reviewer said. A finding joins the reports that describe one defect."""

    source: str
    severity: Severity
    title: str
    file: str | None = None
    line: int | None = None
    risk: str | None = None
    fix: str | None = None
    rated: bool = Field(True, description="False if the reviewer gave no severity.")
    weight: Weight = Field(
        "rated",
        description="`rated` if its severity alone counts. For a review that is not in the asked "
        "form, `rejected` or `approved` gives that review's verdict, which counts too.",
    )
    evidence_status: EvidenceStatus = "unquoted"
    fingerprint: str = ""
    proof_status: ProofStatus = "not-run"
    proof: Proof | None = None
    earlier: bool = Field(False, description="It was made in an earlier round.")
    withdrawn: str | None = Field(None, description="Why its reviewer took it back.")
    passed_over: bool = Field(
        False, description="Its reviewer has since read the changed file, and did not repeat it."
    )
    # It is of a lane's first answer, and the lane's follow-up did not repeat it.
    left_out: SkipJsonSchema[bool] = Field(False, exclude=True)


class Sighting(BaseModel):
    """The subject on which a reviewer last said that a finding holds."""

    subject: str = Field(description="Equal for two subjects with the same code and inputs.")
    base: str | None = Field(None, description="The commit at which that change started.")
    file_digest: str | None = Field(None, description="Of the finding's file, if it was read.")
    fixed_in_file: bool = Field(False, description="That file had changed when it was found fixed.")
    quote_gone: bool = Field(False, description="That file then lacked the finding's quoted code.")
    changed: list[str] = Field(
        [], description="The files of that change, if the finding's own was not among them."
    )


class Finding(BaseModel):
    severity: Severity
    title: str
    file: str | None = None
    line: int | None = None
    end_line: int | None = None
    removal_line: int | None = Field(
        None,
        description="Set if it quotes removed code, so that `line` counts in the old file. It is "
        "the line of the new file at which that code stood.",
    )
    risk: str | None = None
    evidence: str | None = Field(None, description="The code that the reviewer quoted.")
    fix: str | None = None
    patch: str | None = Field(None, description="A lane's patch. Only a proof's has been tried.")
    state: State = Field("open", description="What became of it.")
    cleared_by: str | None = Field(None, description="Who said so, unless it is `open`.")
    cleared_because: str | None = Field(None, description="The reason that they gave.")
    blocking: bool = Field(False, description="Whether it stops the run.")
    evidence_status: EvidenceStatus = "unquoted"
    evidence_note: str | None = Field(None, description="Why an `unquoted` one was not checked.")
    in_change: bool | None = Field(
        None, description="Whether it lies in the change under review; null when unknown."
    )
    sources: list[str] = Field([], description="Lane ids, `primary` or `adjudicator`.")
    reports: list[Report] = []
    proof_status: ProofStatus = "not-run"
    proof: Proof | None = Field(None, description="That of its best report.")
    classification: Classification = "secondary-only"
    disposition: Disposition = "accepted"
    ruling: str | None = Field(None, description="What a configured adjudicator said of it.")
    fingerprint: str = Field("", description="Stays the same when the code moves to other lines.")
    aliases: dict[str, str] = Field(
        {}, description="Its fingerprints in reviews of the repository's other folders, by prefix."
    )
    round: Literal["new", "open", "unconfirmed"] = Field(
        "new",
        description="`open` if an earlier round had it, and a lane or its proof says that it "
        "still holds; `unconfirmed` if only an earlier round had it.",
    )
    repeats: str | None = Field(None, description="Its fingerprint in the earlier round.")
    elsewhere: bool = Field(
        False, description="It is an earlier round's, and this change does not touch its file."
    )
    sighting: Sighting | None = None
    code_digest: str | None = Field(None, description="Tells a later round if its code changed.")
    dismissed: str | None = Field(None, description="The reason given to `pidexd dismiss`.")

    @property
    def is_open(self) -> bool:
        return self.state == "open"

    def names(self, prefix: str) -> set[tuple[str, str]]:
        """Each folder that knows it, with its fingerprint there. `prefix` is its own folder."""
        return {(prefix, self.fingerprint), *self.aliases.items()}

    def clear(self, state: State, by: str, because: str) -> None:
        self.state, self.cleared_by, self.cleared_because = state, by, because


class ListedFinding(Finding):
    """A finding in its latest state, as `pidexd findings` lists it."""

    project: str
    branch: str | None = Field(description="Null in a pipeline, and on a detached HEAD.")
    pipeline_id: str | None
    run_id: str = Field(description="The last run that listed it. It may have been pruned since.")
    updated_at: str
