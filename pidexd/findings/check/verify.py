"""Check one claim against the files, the diff and the documents.

A quote is `not-found` only if its place was read. That describes a claim, and clears nothing.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pidexd.findings.check.quotes import Match, spellings, tokens
from pidexd.findings.check.scopes import enclosing_function
from pidexd.findings.check.texts import Text, Texts
from pidexd.findings.claim import clip_quote, first_evidence, is_name
from pidexd.findings.places import files_named, may_be_a_symbol, relative_path
from pidexd.records.finding import Finding, Report
from pidexd.records.reading import Claim, Quote

NEAR_LINES = 3
_TELLING_LETTERS = 12
_MOST_TOOL_LINES = 10
_MOST_EXCERPTS = 8
_COMMENT_LINE = re.compile(r"\s*(?:#|//|--|/\*|<!--)")


@dataclass(frozen=True)
class Checked:
    claim: Claim
    # The lines that hold the quote, and the numbered text that they are part of.
    span: tuple[int, int] | None = None
    lines: Mapping[int, str] | None = None


class Hit(NamedTuple):
    text: Text
    match: Match


def has_evidence(finding: Finding | Report) -> bool:
    return finding.evidence_status in ("verified", "moved")


def is_refuted(finding: Finding | Report) -> bool:
    return finding.evidence_status in ("not-found", "no-such-file")


class Verifier:
    def __init__(self, texts: Texts) -> None:
        self.texts = texts
        self._root = texts.sources.root
        self._is_plan_review = not texts.sources.diff.strip()

    def check(self, claim: Claim) -> Checked:
        claim = self._with_real_name(claim)
        cited = self.texts.cited_as(claim.file) if claim.file else []
        if claim.file and not cited and self._is_no_file(claim.file, claim.file_is_guess):
            claim = claim.model_copy(update={"file": None})
        if claim.located_by_tool and cited and (checked := self._at_tool_location(claim, cited[0])):
            return checked
        is_too_short = False
        for quote in _deciding_quotes(claim):
            hits = self._search(quote, claim, cited)
            convincing = [hit for hit in hits if _convinces(hit, quote, claim, len(hits) == 1)]
            if convincing:
                return self._found(claim, quote, self._best(convincing, claim), cited)
            is_too_short = is_too_short or (bool(hits) and quote.role == "source")
        return self._missing(claim, cited, is_too_short)

    def _is_no_file(self, name: str, is_guess: bool) -> bool:
        is_symbol = may_be_a_symbol(name) and not self.texts.names.namesakes(name)
        return (is_guess or is_symbol) and not self.texts.why_unread(name)

    def _with_real_name(self, claim: Claim) -> Claim:
        name = next(filter(self.texts.cited_as, claim.fuller_names), claim.file)
        if name is None:
            return claim
        # The reader took a place that it could not make out for a quote.
        is_place = re.compile(rf"{re.escape(name)}(?:[:#][\dL:-]+)?").fullmatch
        quotes = tuple(quote for quote in claim.quotes if not is_place(quote.text))
        if (name, quotes) == (claim.file, claim.quotes):
            return claim
        update = {"file": name, "quotes": quotes, "evidence": first_evidence(quotes)}
        return claim.model_copy(update=update)

    def _search(self, quote: Quote, claim: Claim, cited: list[Text]) -> list[Hit]:
        texts = self.texts
        near = cited or texts.at(texts.names.namesakes(claim.file) if claim.file else ())
        if quote.role == "mention" and is_name(quote.text):
            return find_hits(quote.text, near, claim.line)
        if claim.file is None or claim.file_is_guess:
            near = [*near, *texts.documents, *texts.at(texts.changes)]
        elif self._is_plan_review and relative_path(claim.file, self._root):
            # A plan's reviewer cites the file that the plan is about, and quotes the plan.
            near = [*near, *texts.documents]
        hits = find_hits(quote.text, near, claim.line)
        if hits or quote.role == "mention":
            return hits
        named = [text for file in claim.other_files for text in texts.cited_as(file)]
        return find_hits(quote.text, named, None) or self._in_excerpts(quote, claim, near, named)

    def _in_excerpts(
        self, quote: Quote, claim: Claim, near: list[Text], named: list[Text]
    ) -> list[Hit]:
        """Find a quote that joins excerpts of several places. Every one of them must be real."""
        excerpts = _excerpts(quote.text)
        if not excerpts or excerpts == [quote.text] or len(excerpts) > _MOST_EXCERPTS:
            return []
        own = [find_hits(excerpt, near, claim.line) for excerpt in excerpts]
        elsewhere = [*named, *self.texts.at(self.texts.changes)] if any(own) else named
        found = [h or find_hits(e, elsewhere, None) for e, h in zip(excerpts, own, strict=True)]
        if not all(found):
            return []
        telling = [hit for hits in own for hit in hits if _convinces(hit, quote, claim, False)]
        return telling or [hit for hits in found for hit in hits]

    def _best(self, hits: list[Hit], claim: Claim) -> Hit:
        """The hit in the function that the claim names, else the nearest."""
        if len(hits) == 1:
            return hits[0]
        distances = [_distance(hit.match, claim) for hit in hits]
        is_on_a_hit = claim.line is not None and min(distances) == 0

        def order(pair: tuple[Hit, int]) -> tuple[int, bool, int]:
            (text, match), distance = pair
            function = enclosing_function(text.lines, match.first)
            naming = _naming(claim, function.name, is_on_a_hit) if function else 0
            # A line that was removed counts only if no present one fits.
            fits = distance <= NEAR_LINES or self.texts.in_change(text, match.first, match.last)
            return -naming, text.kind == "old" or not fits, distance

        return min(zip(hits, distances, strict=True), key=order)[0]

    def _at_tool_location(self, claim: Claim, text: Text) -> Checked | None:
        first = claim.line
        if first is None or first not in text.lines:
            return None
        last = min(claim.end_line or first, first + _MOST_TOOL_LINES - 1)
        if claim.evidence:
            hits = find_hits(claim.evidence, [text], first)
            if not any(hit.match.distance(first, last) == 0 for hit in hits):
                return None
        shown = "\n".join(text.lines.get(number, "") for number in range(first, last + 1))
        update = {
            "file": text.path,
            "evidence": clip_quote(shown) or None,
            "evidence_status": "verified",
            "in_change": self.texts.in_change(text, first, claim.end_line),
        }
        return Checked(claim.model_copy(update=update), (first, last), text.lines)

    def _found(self, claim: Claim, quote: Quote, hit: Hit, cited: list[Text]) -> Checked:
        text, match = hit
        distance = _distance(match, claim)
        is_in_file = text in cited or claim.file is None or claim.file_is_guess
        in_place = distance <= NEAR_LINES and is_in_file
        update: dict[str, Any] = {
            "file": text.path,
            "evidence": quote.text,
            "evidence_status": "verified" if in_place else "moved",
            "in_change": self.texts.in_change(text, match.first, match.last),
            "removal_line": self.texts.removal_line(text, match.first),
        }
        stays = in_place and claim.cites_few_lines and (not distance or is_name(quote.text))
        if not stays:
            update["line"] = match.first
            update["end_line"] = match.last if match.last > match.first else None
        return Checked(claim.model_copy(update=update), (match.first, match.last), text.lines)

    def _missing(self, claim: Claim, cited: list[Text], is_too_short: bool) -> Checked:
        note = self._why_undecided(claim, cited, is_too_short)
        update: dict[str, Any] = {"evidence_status": "unquoted", "evidence_note": note}
        if not note:
            update["evidence_status"] = "no-such-file" if claim.file and not cited else "not-found"
        if cited:
            update["file"] = cited[0].path
            if note:
                update["in_change"] = self.texts.in_change(cited[0], claim.line, claim.end_line)
        elif claim.file:
            update["file"] = relative_path(claim.file, self._root) or claim.file
        return Checked(claim.model_copy(update=update))

    def _why_undecided(self, claim: Claim, cited: list[Text], is_too_short: bool) -> str | None:
        """None if the claim is refuted."""
        if claim.file and (reason := self.texts.why_unread(claim.file)):
            return reason
        if claim.evidence is None:
            if any(quote.role == "other" for quote in claim.quotes):
                return "it shows a command, an output, a proposal or a remark, not source"
            is_absent = claim.file and not cited
            return (
                "it quotes nothing, and its file is not there" if is_absent else "it quotes nothing"
            )
        if is_too_short:
            return "the quote is too short to prove anything"
        if claim.file is None and not (self._is_plan_review and self.texts.documents):
            return "it names no file, and the quote is not in the change"
        if not claim.evidence.isascii() and any(text.is_garbled for text in cited):
            return "the file is not UTF-8, and the quote is not ASCII"
        return None


def find_hits(quote: str, texts: Sequence[Text], near: int | None) -> list[Hit]:
    hits: list[Hit] = []
    present: set[str] = set()
    forms = {is_old: spellings(quote, in_old_side=is_old) for is_old in (False, True)}
    for text in dict.fromkeys(texts):
        if text.path in present and text.kind != "old":
            continue
        matches = next(filter(None, _matches(forms[text.kind == "old"], text, near)), [])
        if text.path in present:
            # The old side also shows unchanged lines, which have been found already.
            matches = [match for match in matches if text.is_removed(match.first, match.last)]
        elif matches:
            present.add(text.path)
        hits += [Hit(text, match) for match in matches]
    return hits


def _matches(forms: list[str], text: Text, near: int | None) -> Iterator[list[Match]]:
    return (index.find(form, near) for index in text.indexes for form in forms)


def _excerpts(quote: str) -> list[str]:
    """The parts between blank lines and comments that name a file."""
    parts: list[list[str]] = [[]]
    for line in quote.split("\n"):
        if not line.strip() or (_COMMENT_LINE.match(line) and files_named(line)):
            parts.append([])
        else:
            parts[-1].append(line)
    return ["\n".join(part) for part in parts if part]


def _naming(claim: Claim, function: str, is_on_a_hit: bool) -> int:
    """2 if the title names the function, 1 if the explanation does, and 0 if neither does."""
    name = re.escape(function)
    as_code = rf"(?<=[`.]){name}\b|\b{name}\(" if function.isalpha() else rf"\b{name}\b"
    if re.search(as_code, claim.title):
        return 2
    # With the quote on the very line that is cited, a passing word is no reason to move.
    if is_on_a_hit:
        return 0
    if re.search(rf"\b{name}\b", claim.title):
        return 2
    return int(bool(re.search(as_code, claim.risk or "")))


def _deciding_quotes(claim: Claim) -> list[Quote]:
    """The first and the longest quote, so that a real aside cannot carry an invented one."""
    offered = [quote for quote in claim.quotes if quote.role == "source"]
    if not offered:
        return list(claim.quotes)
    longest = max(offered, key=lambda quote: len(quote.text))
    # The value as a whole, in case it is code that has quotation marks in it.
    whole = [quote for quote in claim.quotes if longest.text in quote.text]
    return list(dict.fromkeys([offered[0], longest, *whole]))


def _distance(match: Match, claim: Claim) -> int:
    return match.distance(claim.line, claim.end_line or claim.line) if claim.line else 0


def _convinces(hit: Hit, quote: Quote, claim: Claim, is_only: bool) -> bool:
    """The shorter a quote, the more exactly it must be placed."""
    text, match = hit
    is_whole_line = tuple(tokens(text.lines[match.first], prose=text.is_prose)) == match.words
    if quote.role == "mention" and _distance(match, claim) > NEAR_LINES:
        is_statement = is_whole_line or (text.is_prose and len(match.words) > 5)
        if is_name(quote.text) or not is_statement:
            return False
    letters = sum(len(word) for word in match.words if word[0].isalnum() or word[0] == "_")
    is_phrase = len(match.words) >= 3
    if letters >= _TELLING_LETTERS and (is_phrase or is_whole_line):
        return True
    distance = _distance(match, claim) if claim.cites_few_lines else NEAR_LINES + 1
    if is_phrase and letters >= 5:
        return is_only or distance <= NEAR_LINES or (is_whole_line and claim.line is not None)
    return distance == 0 and is_whole_line and (letters >= 4 or (is_phrase and letters >= 2))
