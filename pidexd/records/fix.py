"""The patch that mends a run's findings, and a fixing lane's tries at one."""

from typing import Literal

from pydantic import BaseModel, Field

PassOrFail = Literal["passes", "fails"]
Stage = Literal["editing", "checking", "reviewing", "passed", "failed"]


class LeftOut(BaseModel):
    fingerprint: str
    title: str
    reason: str


class Fix(BaseModel):
    patch: str = Field("", description="For `git apply`, with paths from the project's root.")
    findings: list[str] = Field([], description="The fingerprints of those that it mends.")
    left_out: list[LeftOut] = []
    files: dict[str, str | None] = Field(
        {}, description="A digest of each changed file as it was reviewed; null for a new one."
    )


class Fault(BaseModel):
    """One reason why a try failed. The lane is told of it in the next."""

    reason: str
    output: str | None = Field(None, description="The end of what the failing command printed.")


class WeakenedTest(BaseModel):
    path: str
    change: Literal["deleted", "skipped", "weakened", "restored"]
    detail: str


class NewTest(BaseModel):
    command: str = Field(description="As the lane named it, or else `test_command`.")
    with_fix: PassOrFail
    without_fix: PassOrFail | None = Field(
        description="Null if it cannot be told apart from the fix."
    )


class Try(BaseModel):
    """One call of the fixing lane, and what pidexd made of it. The run's `lanes` has the call."""

    number: int
    stage: Stage = "editing"
    report: str | None = Field(None, description="What the lane said of its work.")
    tree: str | None = Field(None, description="The git tree of the mended subject.")
    patch: str = Field("", description="From the subject to that tree.")
    is_exact: bool = Field(
        True,
        description="False if `patch` has marks for a secret or for text that is not UTF-8. The "
        "run's `fix.patch` is then empty, and only `pidexd fix --apply` can apply the fix.",
    )
    left_out: list[str] = Field([], description="Files whose edits a fix may not hold.")
    proofs: dict[str, PassOrFail] = Field({}, description="The stored proofs, by fingerprint.")
    tests: PassOrFail | None = Field(None, description="What `test_command` does, if there is one.")
    weakened_tests: list[WeakenedTest] = []
    new_tests: list[NewTest] = []
    review_run_id: str | None = Field(None, description="The review of the mended subject.")
    faults: list[Fault] = []


class Fixing(BaseModel):
    """What a run of the kind `fix` is to mend, and how far it has come."""

    run_id: str = Field(description="The review whose findings it mends.")
    lane: str = Field(description="The fixing lane, as PROVIDER/MODEL.")
    rounds: int = Field(description="The most tries that it makes.")
    fixed: list[str] = Field([], description="Fingerprints. Empty until a try has passed.")
    open: list[str] = Field([], description="Those that are still to be mended.")
    last_review_id: str = Field(description="The last review of a try, or else `run_id`.")
    tries: list[Try] = []
