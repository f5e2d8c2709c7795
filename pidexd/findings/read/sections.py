"""What a heading announces about the entries under it."""

import re
from dataclasses import dataclass
from typing import Literal

from pidexd.findings.read.labels import words_of
from pidexd.findings.read.status import is_a_passed_check, is_marked_resolved
from pidexd.findings.severity import EVERYDAY, WORDS, emoji_in
from pidexd.records.finding import Severity

SectionKind = Literal["plain", "findings", "summary", "praise", "earlier", "resolved"]

_FINDING = (
    r"(?:finding|issue|problem|bug|defect|concern|comment|item|observation|risk|improvement"
    r"|vulnerabilitie|weaknesse|gap|flaw|mistake|inconsistencie|omission)"
)
_KINDS: dict[SectionKind, str] = {
    "resolved": r"(?:previously |already |now |verified )?(?:resolved|fixed|addressed|closed"
    r"|withdrawn|dismissed|ruled out|false positives?|non issues)(?: findings| issues| items)?"
    r"(?: (?:since|in|from|this|positives) ?.*)?|fixes (?:applied|verified|made)"
    r"|.*(?:findings|issues|bugs) (?:now )?(?:resolved|fixed|addressed)",
    "earlier": r"(?:.* )?(?:previous(?:ly)?|prior|earlier|last|original|round \d+) (?:\w+ ){0,2}"
    rf"(?:round|review|{_FINDING}s|blockers?)\b.*|revision history|changelog"
    r"|(?:fix|finding|blocker|\w+ \d+|[a-z]\d+)\w* (?:verification|closure|resolution|recheck)"
    r"|verification of .*(?:fix|finding|\d).*",
    "praise": r"positives?(?: \w+)?|(?:\w+ )?strengths|praise|highlights|strong points"
    r"|(?:the )?good(?: \w+)?|what .*(?:good|well|right|checked|verified)|checked|verified"
    r"|(?:things |areas )?(?:checked|reviewed|done well)|(?:checks|validation) (?:performed|run)",
    "summary": r"(?:\w+ ){0,3}(?:summary|overview|verdict|conclusion|assessment|checklist|legend"
    r"|(?<!s )(?<!s and )recommendations?|action (?:items|plan)|priorities|roadmap|matrix)"
    r"|(?:summary of|verdict|recommended) .*|next (?:steps?|actions?)|(?:\w+ )?order(?: of .*)?"
    r"|rationale|files reviewed|routing|scope|tl dr|overall|tdd compliance.*"
    r"|severity (?:scale|levels|definitions|counts)",
    "findings": rf"(?:\w+ ){{0,3}}{_FINDING}s(?: found| identified| by \w+"
    r"| and \w+| recommendations)?"
    rf"|{_FINDING}|areas? (?:for|of) \w+|requested changes"
    r"|changes requested",
    "plain": r"(?:\w+ )?(?:review|critique|audit)(?: report| of .*| \d+)?|notes?",
}
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _KINDS.items()}
_FILLER = re.compile(
    rf"{_FINDING}s?|severity|priority|level|impact|found|and|or|fix|fixes|before|merg\w+|ship\w*"
    r"|security|changes|open|new|remaining|\d+"
)
# Words that rate a whole section, though they would be everyday words in a title.
_SECTION_RATINGS: dict[str, Severity] = {
    "required": "high",
    "fix-before": "high",
    "optional": "low",
    "polish": "low",
}
_COMPOUND = re.compile(
    r"\b(?:(?:non|not|must|should|nice to) (?:blocking|critical|fix|haves?)|fix before)\b"
)
_NUMBER = re.compile(r"^\W*(?:\d+(?:\.\d+)*|[A-Z]|[IVX]+)[.)] ")
_ASIDE = re.compile(r"( \(| [-–—]{1,2} |: )")
_LONGEST_REMARK = 6
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Section:
    kind: SectionKind = "plain"
    severity: Severity | None = None
    file: str | None = None

    def holding(self, inner: "Section") -> "Section":
        """What applies inside `inner`, which lies in this section."""
        kind, severity = inner.kind, inner.severity
        is_subdivision = kind == "plain" or (kind == "findings" and severity is not None)
        if is_subdivision and self.kind != "plain":
            kind = self.kind
        if inner.kind in ("plain", "findings"):
            severity = severity or self.severity
        return Section(kind, severity, inner.file or self.file)


def read_section(text: str) -> Section | None:
    """None if the text may be a finding's title."""
    if len(text) > _LONGEST_NAME:
        return None
    if is_a_passed_check(text):
        return Section("praise")
    name, divider, aside = [*_ASIDE.split(_NUMBER.sub("", text), maxsplit=1), "", ""][:3]
    words = re.sub(r"(?: \d+)+$", "", words_of(name))
    # In "High: the loop never ends", what follows the name is a title, and no remark on a section.
    is_remark = aside.rstrip("*: ").endswith(")") if divider == " (" else words.endswith("s")
    is_remark = is_remark and len(aside.split()) <= _LONGEST_REMARK and "`" not in aside
    has_title = bool(words_of(aside)) and not is_remark and not _rating(words_of(aside))
    if severity := _rating(words):
        kind: SectionKind = "resolved" if is_marked_resolved(text) else "findings"
        return None if has_title else Section(kind, severity)
    for kind, pattern in _PATTERNS.items():
        if not pattern.fullmatch(words):
            continue
        if kind != "findings":
            return Section(kind)
        if has_title:
            return None
        if is_marked_resolved(text):
            return Section("resolved")
        return Section(kind, _rating(words_of(aside)) or _rating_within(words) or emoji_in(text))
    return None


def _rated_words(words: str) -> list[tuple[str, Severity | None]]:
    joined = _COMPOUND.sub(lambda found: found[0].replace(" ", "-"), words)
    ratings = WORDS | _SECTION_RATINGS
    return [(word, ratings.get(word) or ratings.get(word.rstrip("s"))) for word in joined.split()]


def _rating(words: str) -> Severity | None:
    """The severity of a name that says nothing else, as "Major issues" and "Style nits" do."""
    rated = _rated_words(words)
    if words in ("note", "notes"):
        return None
    if 1 < len(rated) <= 3 and rated[-1][0] in ("nits", "nitpicks", "suggestions", "blockers"):
        return next(severity for _, severity in rated if severity)
    if all(severity or _FILLER.fullmatch(word) for word, severity in rated):
        return next((severity for _, severity in rated if severity), None)
    return None


def _rating_within(words: str) -> Severity | None:
    everyday = EVERYDAY | {"errors"}
    named = (severity for word, severity in _rated_words(words) if word not in everyday)
    return next(filter(None, named), None)
