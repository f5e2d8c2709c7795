"""Check one claim against the files, the diff and the documents."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pidexd.findings.check.quotes import Match, TokenIndex, spellings, tokens
from pidexd.findings.claim import Claim, Quote, clip_quote, first_evidence
from pidexd.findings.places import candidates, relative_path
from pidexd.records.finding import Finding
from pidexd.source.patches import FileChange, parse_diff

NEAR_LINES = 3
_TELLING_LETTERS = 12
_MOST_TOOL_LINES = 10
_PROSE_FILE = re.compile(r"\.(?:mdx?|markdown|txt|rst|adoc)$", re.IGNORECASE)


@dataclass(frozen=True)
class Sources:
    root: str
    files: Mapping[str, str]
    diff: str
    documents: Mapping[str, str]


@dataclass(frozen=True)
class Checked:
    claim: Claim
    # The lines that hold the quote, and the numbered text that they are part of.
    span: tuple[int, int] | None = None
    lines: Mapping[int, str] | None = None


def has_evidence(finding: Finding) -> bool:
    return finding.evidence_status in ("verified", "moved")


def is_refuted(finding: Finding) -> bool:
    return finding.evidence_status in ("not-found", "no-such-file")


@dataclass(eq=False)
class _Text:
    path: str
    kind: Literal["file", "new", "old", "document"]
    lines: Mapping[int, str]

    @cached_property
    def index(self) -> TokenIndex:
        return TokenIndex(self.lines, prose=bool(_PROSE_FILE.search(self.path)))


def _numbered(text: str) -> dict[int, str]:
    return dict(enumerate(text.removesuffix("\n").split("\n"), 1))


class Verifier:
    def __init__(self, sources: Sources) -> None:
        self._root = sources.root
        self._is_plan_review = not sources.diff.strip()
        self._changes: dict[str, FileChange] = {}
        # A sandbox's evidence may be a patch.
        for path, text in sources.documents.items():
            if path.endswith((".patch", ".diff")):
                self._changes |= parse_diff(text)
        self._changes |= parse_diff(sources.diff)
        self._texts = {p: [_Text(p, "file", _numbered(t))] for p, t in sources.files.items()}
        self._unapplied: set[str] = set()
        for path, change in self._changes.items():
            self._add_change(path, change)
        self._documents = [
            _Text(relative_path(path, self._root) or path, "document", _numbered(text))
            for path, text in sources.documents.items()
        ]

    def _add_change(self, path: str, change: FileChange) -> None:
        texts = self._texts.setdefault(path, [])
        lines = list(texts[0].lines.values()) if texts else []
        if lines and change.old.agrees_with(lines) and not change.new.agrees_with(lines):
            self._unapplied.add(path)
        texts += [_Text(path, "new", change.new.lines), _Text(path, "old", change.old.lines)]

    def check(self, claim: Claim) -> Checked:
        claim = self._with_real_name(claim)
        cited = self._cited_texts(claim.file) if claim.file else []
        if claim.file_is_guess and not cited:
            claim = claim.model_copy(update={"file": None})
        if claim.located_by_tool and cited and (checked := self._at_tool_location(claim, cited[0])):
            return checked
        texts = [*(cited or self._namesakes(claim.file)), *self._other_texts(claim)]
        is_unproven = False
        for quote in _deciding_quotes(claim):
            hits = list(self._hits(quote, texts, claim))
            convincing = [hit for hit in hits if _convinces(*hit, claim, is_only=len(hits) == 1)]
            if convincing:
                text, match = min(convincing, key=lambda hit: _distance(hit[1], claim))
                return self._found(claim, quote, text, match, is_cited=text in cited)
            is_unproven = is_unproven or (bool(hits) and quote.offered_as_evidence)
        return self._missing(claim, cited, is_unproven=is_unproven)

    def _with_real_name(self, claim: Claim) -> Claim:
        name = next(filter(self._cited_texts, claim.fuller_names), claim.file)
        if name is None:
            return claim
        # The reader took a place that it could not make out for a quote.
        is_place = re.compile(rf"{re.escape(name)}(?:[:#][\dL:-]+)?").fullmatch
        quotes = tuple(quote for quote in claim.quotes if not is_place(quote.text))
        if (name, quotes) == (claim.file, claim.quotes):
            return claim
        update = {"file": name, "quotes": quotes, "evidence": first_evidence(quotes)}
        return claim.model_copy(update=update)

    def _cited_texts(self, file: str) -> list[_Text]:
        paths = candidates(file, self._root, self._changes)
        texts = [text for path in paths for text in self._texts.get(path, [])]
        names = [file, *paths]
        return texts + [
            document
            for document in self._documents
            if any(f"/{document.path}".endswith(f"/{name}") for name in names)
        ]

    def _namesakes(self, file: str | None) -> list[_Text]:
        """Changed files that a path may mean whose folder is wrong, or that is a module's name."""
        name = (file or "").replace("\\", "/").rpartition("/")[2]
        return [
            text
            for path in self._changes
            if name in (path.rpartition("/")[2], path.rpartition(".")[0].replace("/", "."))
            for text in self._texts[path]
            if name
        ]

    def _other_texts(self, claim: Claim) -> list[_Text]:
        if claim.file is None or claim.file_is_guess:
            return [*self._documents, *(t for path in self._changes for t in self._texts[path])]
        # A plan's reviewer cites the file that the plan is about, and quotes the plan.
        is_inside = relative_path(claim.file, self._root) is not None
        return self._documents if self._is_plan_review and is_inside else []

    def _hits(
        self, quote: Quote, texts: list[_Text], claim: Claim
    ) -> Iterator[tuple[_Text, Match]]:
        seen: set[str] = set()
        forms = {old: spellings(quote.text, in_old_side=old) for old in (False, True)}
        for text in texts:
            if text.path in seen:
                continue
            for spelling in forms[text.kind == "old"]:
                if matches := text.index.find(spelling, claim.line):
                    seen.add(text.path)
                    yield from ((text, match) for match in matches)
                    break

    def _at_tool_location(self, claim: Claim, text: _Text) -> Checked | None:
        first = claim.line
        if first is None or first not in text.lines:
            return None
        last = min(claim.end_line or first, first + _MOST_TOOL_LINES - 1)
        if claim.evidence:
            matches = text.index.find(claim.evidence, first)
            if not any(match.distance(first, last) == 0 for match in matches):
                return None
        shown = "\n".join(text.lines.get(number, "") for number in range(first, last + 1))
        update = {
            "file": text.path,
            "evidence": clip_quote(shown) or None,
            "evidence_status": "verified",
            "in_change": self._in_change(text, first, claim.end_line or first),
        }
        return Checked(claim.model_copy(update=update), (first, last), text.lines)

    def _found(
        self, claim: Claim, quote: Quote, text: _Text, match: Match, *, is_cited: bool
    ) -> Checked:
        distance = _distance(match, claim)
        in_place = distance <= NEAR_LINES and (
            is_cited or claim.file is None or claim.file_is_guess
        )
        update: dict[str, Any] = {
            "file": text.path,
            "evidence": quote.text,
            "evidence_status": "verified" if in_place else "moved",
            "in_change": self._in_change(text, match.first, match.last),
        }
        if distance or not in_place or not claim.cites_few_lines:
            update["line"] = match.first
            update["end_line"] = match.last if match.last > match.first else None
        return Checked(claim.model_copy(update=update), (match.first, match.last), text.lines)

    def _missing(self, claim: Claim, cited: list[_Text], *, is_unproven: bool) -> Checked:
        update: dict[str, Any] = {"evidence_status": "unquoted"}
        if claim.file and not cited:
            update["evidence_status"] = "no-such-file"
            update["file"] = relative_path(claim.file, self._root) or claim.file
        elif claim.evidence and not is_unproven:
            update["evidence_status"] = "not-found"
        if cited:
            update["file"] = cited[0].path
            if update["evidence_status"] == "unquoted":
                update["in_change"] = self._in_change(cited[0], claim.line, claim.end_line)
        return Checked(claim.model_copy(update=update))

    def _in_change(self, text: _Text, first: int | None, last: int | None) -> bool | None:
        change = self._changes.get(text.path)
        if change is None:
            return None if text.kind == "document" or not self._changes else False
        if first is None:
            return None
        is_old = text.kind == "old" or (text.kind == "file" and text.path in self._unapplied)
        return (change.old if is_old else change.new).touches(first, last or first)


def _deciding_quotes(claim: Claim) -> list[Quote]:
    """The first and the longest quote, so that a real aside cannot carry an invented one."""
    offered = [quote for quote in claim.quotes if quote.offered_as_evidence]
    if not offered:
        return list(claim.quotes)
    longest = max(offered, key=lambda quote: len(quote.text))
    # The value as a whole, in case it is code that has quotation marks in it.
    whole = [quote for quote in claim.quotes if longest.text in quote.text]
    return list(dict.fromkeys([offered[0], longest, *whole]))


def _distance(match: Match, claim: Claim) -> int:
    return match.distance(claim.line, claim.end_line or claim.line) if claim.line else 0


def _convinces(text: _Text, match: Match, claim: Claim, *, is_only: bool) -> bool:
    """The shorter a quote, the more exactly it must be placed."""
    letters = sum(len(word) for word in match.words if word[0].isalnum() or word[0] == "_")
    is_phrase = len(match.words) >= 3
    if is_phrase and letters >= _TELLING_LETTERS:
        return True
    distance = _distance(match, claim) if claim.cites_few_lines else NEAR_LINES + 1
    if is_phrase and letters >= 5:
        return is_only or distance <= NEAR_LINES
    is_whole_line = tuple(tokens(text.lines[match.first], prose=text.index.prose)) == match.words
    if is_whole_line and letters >= _TELLING_LETTERS:
        return True
    return distance == 0 and is_whole_line and (letters >= 4 or (is_phrase and letters >= 2))
