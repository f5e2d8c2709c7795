"""A reviewer's answer as it was read, before anything in it is checked."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from pidexd.records.finding import Finding, Proof, Weight

Form = Literal["asked", "other"]
QuoteRole = Literal["source", "other", "mention"]

# Of the reasons why an answer is no review, this one alone leaves open that it holds an objection.
UNREADABLE = "it has neither NO_FINDINGS nor a readable finding or verdict"


@dataclass(frozen=True)
class Quote:
    text: str
    # Only `source` claims to stand in a file. `other` is shown as evidence, but may be a command,
    # an output or a proposal. A `mention` is code in running text.
    role: QuoteRole = "source"


class Claim(Finding):
    """One finding as one reviewer wrote it."""

    quotes: tuple[Quote, ...] = ()
    rated: bool = True
    weight: Weight = "rated"
    left_out: bool = False
    file_is_guess: bool = False
    # The first of these that exists is meant, rather than `file`.
    fuller_names: tuple[str, ...] = ()
    # Files that it names besides `file`. A part of its quote may come from them.
    other_files: tuple[str, ...] = ()
    reported_proof: Proof | None = None
    located_by_tool: bool = False
    rule: str | None = None
    # The hard-coded secrets that its reviewer has met, and may repeat without their names.
    secrets_seen: frozenset[str] = frozenset()

    @property
    def cites_few_lines(self) -> bool:
        return self.line is not None and (self.end_line or 0) - self.line <= 30


@dataclass(frozen=True)
class Statement:
    """What a lane says of a finding that it was asked about."""

    word: Literal["open", "fixed", "withdrawn"]
    reason: str = ""


class Reading(BaseModel):
    """All that pidexd takes from one answer. Nothing reads the answer's text again."""

    form: Form = "other"
    claims: list[Claim] = []
    # By fingerprint. Only the asked form clears a finding, but `open` counts in any.
    answers: dict[str, Statement] = {}
    notes: str | None = None
    # It sends the change back. Findings may stop a run whether or not it does.
    rejects: bool = False
    # It sends the change back for a reason that none of its findings gives.
    is_unexplained: bool = False
    # Why it counts as no review.
    no_review: str | None = None
    # How many findings, none more severe than those kept, were over the limit.
    omitted: int = 0
    # What keeps it from being in the asked form.
    faults: list[str] = []
    # It may speak of an earlier finding in words that are no answer.
    has_stray_answer: bool = False
    # Some of its claims are from the lane's last message, and are not in its artifact.
    includes_message: bool = False

    @property
    def objects(self) -> bool:
        return self.rejects or bool(self.claims)
