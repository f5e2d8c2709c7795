"""A finding's raw fields, whichever form they came in, and the claim that they amount to."""

import re
from dataclasses import dataclass, field
from typing import Literal

from pidexd.findings import places
from pidexd.findings.claim import (
    MOST_QUOTES,
    QUOTE_LIMIT,
    TITLE_LIMIT,
    brief,
    clip_quote,
    first_evidence,
)
from pidexd.findings.read.evidence import evidence_quotes, marked_texts
from pidexd.findings.read.proofs import LabelledCode, read_patch, read_proof
from pidexd.findings.read.status import is_a_passed_check, is_resolved, says_nothing
from pidexd.findings.severity import SERIOUS, WORDS, read_headline, severity_in
from pidexd.records.finding import Severity
from pidexd.records.reading import Claim, Quote, QuoteRole

_FIELD_LIMIT = QUOTE_LIMIT + 1000
_ORNAMENT = re.compile(r"^[\s*:—–|\u2600-\u27bf\ufe0f\U0001f300-\U0001faff-]+")
_EMPHASIS = re.compile(r"(`[^`]*`)|\*\*")


@dataclass
class Draft:
    title: str = ""
    stated: Severity | None = None
    implied: Severity | None = None
    default_file: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
    blocks: list[Quote] = field(default_factory=list)
    listings: list[LabelledCode] = field(default_factory=list)
    # A row with no quote, and a line of a summary, may only repeat a fuller entry.
    origin: Literal["entry", "row", "summary"] = "entry"

    def add(self, name: str, text: str) -> None:
        held = self.fields.get(name, "")
        if len(held) < _FIELD_LIMIT:
            self.fields[name] = (f"{held}\n{text}" if held else text)[:_FIELD_LIMIT]

    def add_block(self, text: str, role: QuoteRole) -> None:
        if len(self.blocks) < MOST_QUOTES and text.strip(" \n.…"):
            self.blocks.append(Quote(clip_quote(text), role))

    def get(self, *names: str) -> str:
        return next((self.fields[name] for name in names if self.fields.get(name)), "")

    @property
    def own_severity(self) -> Severity | None:
        return severity_in(self.get("severity")) or self.stated

    @property
    def severity(self) -> Severity | None:
        as_risk = WORDS.get(self.get("risk")[:20].strip("*. ").lower())
        return self.own_severity or self.implied or as_risk

    @property
    def is_serious(self) -> bool:
        return self.severity in SERIOUS

    @property
    def is_placed(self) -> bool:
        place, guessed = self.place()
        return place.file is not None and not guessed

    @property
    def wording(self) -> str:
        title = self.get("title") or self.title
        if not title.strip("*:—–-. ") or places.is_only_a_place(title):
            return self.get("issue", "description", "body", "risk").strip().partition("\n")[0]
        return title

    @property
    def prose(self) -> str:
        return "\n".join([self.title, *map(self.get, ("issue", "body", "description"))])

    @property
    def is_resolved(self) -> bool:
        return is_resolved(self.wording, self.get("status"), self.get("body"))

    def is_void(self) -> bool:
        """True for "Critical: none", counts, passed checks and what has been resolved."""
        if self.is_resolved:
            return True
        if is_a_passed_check(self.wording) and not self.get("fix", "risk"):
            return True
        told = (self.get(name) for name in ("evidence", "fix"))
        return says_nothing(self.wording) and not self.blocks and all(map(says_nothing, told))

    def place(self) -> tuple[places.Citation, bool]:
        """Where it is, and whether that is only a guess from running text."""
        place = places.read_place(self.get("file").strip().partition("\n")[0])
        prose = self.prose
        labelled = place.file is not None
        if not labelled:
            found = places.find_place(prose)
            if found.line is None:
                cited = places.find_place(self.get("evidence"))
                found = cited if cited.line or not found.file else found
            if found.line or not self.default_file:
                place = found if found.line else places.Citation(found.file, place.line)
            else:
                place, labelled = places.Citation(self.default_file, place.line), True
        lines = places.read_lines(self.get("line"))
        if lines.line is None:
            lines = place if place.line else places.lines_in_prose(prose)
        last = places.read_lines(self.get("end_line")).line or lines.end_line
        end_line = last if last and lines.line and last > lines.line else None
        return places.Citation(place.file, lines.line, end_line), not labelled and not place.line

    def quotes(self) -> tuple[Quote, ...]:
        quotes = [*self.blocks, *evidence_quotes(self.get("evidence"))]
        if not any(quote.role == "source" for quote in quotes):
            names = ("issue", "body", "description", "risk", "file", "line")
            mentioned = marked_texts("\n".join([self.title, *map(self.get, names)]))
            quotes += [Quote(text, "mention") for text in sorted(mentioned, key=len, reverse=True)]
        return tuple(quotes[:MOST_QUOTES])

    def claim(self, source: str) -> Claim:
        place, guessed = self.place()
        quotes = self.quotes()
        title, rest = _split_title(self.wording)
        told = (self.get(name) for name in ("risk", "description", "issue", "body"))
        risk = next((t for t in told if t and t != self.wording and t.lower() not in WORDS), rest)
        citing = "\n".join([self.get("file"), self.prose, self.get("evidence")])
        return Claim(
            severity=self.severity or "medium",
            title=brief(title, TITLE_LIMIT) or "Untitled finding",
            file=brief(place.file),
            line=place.line,
            end_line=place.end_line,
            risk=brief(risk),
            evidence=first_evidence(quotes),
            fix=brief(self.get("fix")),
            patch=read_patch(self.listings),
            sources=[source],
            quotes=quotes,
            rated=self.severity is not None,
            file_is_guess=guessed,
            fuller_names=places.fuller_names(place.file, self.get("file"), citing),
            other_files=places.files_named("\n".join([citing, *(q.text for q in self.blocks)])),
            reported_proof=read_proof(self.listings, self.get("proof")),
        )


def draft_from_fields(fields: dict[str, str]) -> Draft:
    """A table's row or a JSON object."""
    draft = Draft()
    for name, value in fields.items():
        if name in ("proof", "patch"):
            draft.listings.append(LabelledCode.unfenced(name, value))
        else:
            draft.add(name, value)
    headline = read_headline(draft.wording)
    if headline.severity:
        draft.fields["title"], draft.stated = headline.title, headline.severity
    draft.title = draft.wording
    draft.implied = read_headline(draft.get("other")).hint
    return draft


def _split_title(text: str) -> tuple[str, str]:
    """A bold opening or a first sentence is the title; the rest explains it."""
    text = places.without_leading_place(_ORNAMENT.sub("", text))
    title, rest = text, ""
    for end in re.finditer(r"\*\*|(?<=[a-z`)])\. (?=[A-Z`])", text[: TITLE_LIMIT * 2]):
        closes = end[0] != "**" or text[end.start() - 1 : end.start()].strip()
        if end.start() >= 12 and text.count("`", 0, end.start()) % 2 == 0:
            if closes:
                title, rest = text[: end.start()], text[end.end() :]
            break
    if rest and places.is_only_a_place(title):
        title, rest = rest, ""
    title = _EMPHASIS.sub(lambda found: found[1] or "", title)
    for aside in re.finditer(r" (?:\(|[—-] )", title[: TITLE_LIMIT * 2]):
        if places.is_only_a_place(title[aside.end() :].rstrip(".) ")):
            title = title[: aside.start()]
            break
    return title.strip(":—–-|. "), rest.strip(":—–-|*. ")
