"""What one reviewer said, before anything is checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pidexd.core.text import one_line, printable
from pidexd.records.finding import Finding, Proof

TITLE_LIMIT = 200
TEXT_LIMIT = 1000
QUOTE_LIMIT = 3000
PATH_LIMIT = 500
MOST_QUOTES = 6
MOST_FINDINGS = 300

QuoteRole = Literal["source", "other", "mention"]


@dataclass(frozen=True)
class Quote:
    text: str
    # Only `source` claims to stand in a file, so only its absence refutes a finding. `other` is
    # shown as evidence, but may be a command, an output or a proposal. A `mention` is code in
    # running text.
    role: QuoteRole = "source"


class Claim(Finding):
    quotes: tuple[Quote, ...] = ()
    rated: bool = True
    file_is_guess: bool = False
    # The first of these that exists is meant, rather than `file`.
    fuller_names: tuple[str, ...] = ()
    # Files that it names besides `file`. A part of its quote may come from them.
    other_files: tuple[str, ...] = ()
    reported_proof: Proof | None = None
    located_by_tool: bool = False
    rule: str | None = None

    @property
    def cites_few_lines(self) -> bool:
        return self.line is not None and (self.end_line or 0) - self.line <= 30


def as_claim(finding: Finding) -> Claim:
    if isinstance(finding, Claim):
        return finding
    quotes = (Quote(finding.evidence),) if finding.evidence else ()
    return Claim(**dict(finding), quotes=quotes)


def brief(text: str | None, limit: int = TEXT_LIMIT) -> str | None:
    return one_line((text or "")[: limit * 4], limit) or None


def clip_quote(text: str) -> str:
    """Cut between lines or words, so that what is left can still be found."""
    if len(text) > QUOTE_LIMIT:
        text = text[:QUOTE_LIMIT]
        cut = text.rfind("\n")
        text = text[:cut] if cut > QUOTE_LIMIT // 2 else text[:-1] + "…"
    return printable(text).strip("\n").rstrip()


def first_evidence(quotes: Sequence[Quote]) -> str | None:
    return next((quote.text for quote in quotes if quote.role == "source"), None)


def is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[\w.:#$-]+(?:\(\))?", text))
