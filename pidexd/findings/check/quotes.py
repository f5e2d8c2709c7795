"""Find a quote in a text. Layout may differ, but every name, number and operator must agree."""

import html
import io
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, islice, pairwise

# Lines that may lie between two parts of a quote.
_SILENT_GAP = 8
_ELIDED_GAP = 120
_MOST_TRIES = 40

# Commas, semicolons and backslashes come and go when a model rewraps or escapes code.
_CODE_TOKEN = re.compile(r"\w+|[<>=!]=+|[^\w\s,;\\]")
_PROSE_TOKEN = re.compile(r"[^\W_]+|[<>!]=|(?<= )[<>=](?= )")
_ONE_QUOTE_MARK = str.maketrans("'`‘’“”–—", '""""""--')
_DOTS = r"(?:\.{3,}+|…)"
_ELISION = re.compile(
    rf"(/\* ?{_DOTS} ?\*/|\[{_DOTS}\]|{_DOTS}|(?i:[\[<](?:redacted|private key)[\]>]))"
)
_ELIDED_LINE = re.compile(
    rf"(?:#|//|/\*|--|<!--) ?[\[(]?(?:{_DOTS}|snip\b)|{_DOTS} ?(?:$|\()"
    rf"|[\[(<](?:{_DOTS}|snip)[\])>]$|⋮"
)
_GUTTER = re.compile(r" {0,8}[>+-]? {0,4}L?\d{1,6}(?: ?[:|│→]|\t| {1,2}|$)")
_COMMENT = re.compile(r"(?:^| )(?:#|//|/\*|<!--|<-{1,2}|←|(?<=  )--)(?: .*|$)|^\s*\^[\^~]+.*")
_STEP = re.compile(
    r"(?:^|\n|(?<=[.;:!?]) | ?→ ?| -> )[ *-]*(?:then |(?:step |\()?\d{1,3}[.:)]\**(?= ))?",
    re.IGNORECASE,
)
_NOT_ASCII = re.compile(r"[^\0-\x7f…]")
_DIFF_HEADER = re.compile(r"@@ |diff --git |index \w+\.\.|--- \S|\+\+\+ \S")


def tokens(text: str, *, prose: bool = False) -> list[str]:
    if prose:
        return _PROSE_TOKEN.findall(text.lower())
    return _CODE_TOKEN.findall(text.translate(_ONE_QUOTE_MARK))


def _needle(text: str, prose: bool) -> str:
    found = tokens(text, prose=prose)
    return f" {'  '.join(found)} " if found else ""


@dataclass(frozen=True)
class Match:
    first: int
    last: int
    words: tuple[str, ...]

    def distance(self, first: int, last: int) -> int:
        return max(0, self.first - last, first - self.last)


@dataclass(frozen=True)
class _Part:
    needle: str
    gap_before: int


class TokenIndex:
    """Numbered lines as one string of tokens, each with a space on either side."""

    def __init__(
        self, lines: Mapping[int, str], *, prose: bool = False, ascii_only: bool = False
    ) -> None:
        """With `ascii_only`, other characters are left out of the text and of every quote."""
        self._prose = prose
        self._ascii_only = ascii_only
        # Arrays and a buffer, because a file may have millions of lines.
        self._numbers = array("q", lines)
        if any(before > after for before, after in pairwise(self._numbers)):
            self._numbers = array("q", sorted(lines))
        text = io.StringIO()
        lengths = (text.write(_needle(self._plain(lines[n]), prose)) for n in self._numbers)
        self._starts = array("I", accumulate(lengths, initial=0))
        self._text = text.getvalue()

    def _plain(self, text: str) -> str:
        return _NOT_ASCII.sub("", text) if self._ascii_only else text

    def find(self, quote: str, near: int | None) -> list[Match]:
        """Places that hold the quote: those around the line `near`, and the first few."""
        for parts in _readings(self._plain(quote), self._prose):
            if matches := self._find_parts(parts, near):
                return matches
        return []

    def _find_parts(self, parts: list[_Part], near: int | None) -> list[Match]:
        anchor = max(range(len(parts)), key=lambda index: len(parts[index].needle))
        if parts[anchor].needle not in self._text:
            return []
        needle, here = parts[anchor].needle, self._offset(near or 0)
        searches = (self._after(needle, 0), self._after(needle, here), self._before(needle, here))
        starts = {start for search in searches for start in islice(search, _MOST_TRIES)}
        words = tuple(word for part in parts for word in part.needle.split())
        spans = (self._grow(parts, anchor, start) for start in sorted(starts))
        return [Match(*span, words) for span in spans if span]

    def _before(self, needle: str, start: int) -> Iterator[int]:
        while (start := self._text.rfind(needle, 0, start + len(needle) - 1)) >= 0:
            yield start

    def _after(self, needle: str, start: int) -> Iterator[int]:
        while (start := self._text.find(needle, start)) >= 0:
            yield start
            start += len(needle)

    def _grow(self, parts: list[_Part], anchor: int, start: int) -> tuple[int, int] | None:
        end = start + len(parts[anchor].needle)
        for part in parts[anchor + 1 :]:
            reach = self._offset(self._line(end - 1) + part.gap_before + 2) + len(part.needle)
            found = self._text.find(
                part.needle, end, min(reach, end + 200 * part.gap_before + len(part.needle))
            )
            if found < 0:
                return None
            end = found + len(part.needle)
        for index in range(anchor - 1, -1, -1):
            gap, needle = parts[index + 1].gap_before, parts[index].needle
            reach = max(self._offset(self._line(start) - gap - 1), start - 200 * gap - len(needle))
            start = self._text.rfind(needle, reach, start)
            if start < 0:
                return None
        return self._line(start), self._line(end - 1)

    def _offset(self, line: int) -> int:
        return self._starts[bisect_left(self._numbers, line)]

    def _line(self, offset: int) -> int:
        return self._numbers[bisect_right(self._starts, offset) - 1]


@lru_cache(maxsize=64)
def _readings(quote: str, prose: bool) -> list[list[_Part]]:
    lines = quote.split("\n")
    readings = [_parts([quote], prose, elisions=False), _parts(lines, prose, elisions=True)]
    # Reviewers annotate what they quote.
    bare = [line if _ELIDED_LINE.match(line.strip()) else _COMMENT.sub("", line) for line in lines]
    if bare != lines:
        readings.append(_parts(bare, prose, elisions=True))
    if prose:
        # A plan's steps are quoted as sentences, with their numbers left out or put into words.
        readings.append(_parts(_STEP.split(quote), prose, elisions=True))
    return [parts for at, parts in enumerate(readings) if parts and parts not in readings[:at]]


def _parts(lines: list[str], prose: bool, *, elisions: bool) -> list[_Part]:
    parts, gap = [], _SILENT_GAP
    for line in lines:
        if elisions and _ELIDED_LINE.match(line.strip()):
            gap = _ELIDED_GAP
            continue
        pieces = _ELISION.split(line)[::2] if elisions else [line]
        for index, piece in enumerate(pieces):
            gap = _ELIDED_GAP if index else gap
            needle = _needle(piece, prose)
            # Dots that touch a word may have cut it short.
            if index and piece[:1].isalnum():
                needle = needle.lstrip()
            if index < len(pieces) - 1 and piece[-1:].isalnum():
                needle = needle.rstrip()
            if needle:
                parts.append(_Part(needle, gap))
                gap = _SILENT_GAP
    return parts


def spellings(quote: str, *, in_old_side: bool) -> list[str]:
    """The quote as it stands, then without line numbers and diff markers."""
    found = [quote]
    if "\\n" in quote and "\n" not in quote:
        found.append(quote.replace("\\n", "\n"))
    if re.search(r"&(?:quot|lt|gt|amp|#39|#x27);", quote):
        found.append(html.unescape(quote))
    lines = [line for line in quote.split("\n") if line.strip() and not _DIFF_HEADER.match(line)]
    gutters = [_GUTTER.match(line) for line in lines]
    if sum(map(bool, gutters)) * 2 > len(lines):
        lines = [line[g.end() :] if g else line for line, g in zip(lines, gutters, strict=True)]
    found.append("\n".join(lines))
    marks = {line.lstrip()[:1] for line in lines}
    # A real removed line must not vouch for an invented added one.
    if "+" in marks:
        found.append(_one_side(lines, keep="+", drop="-"))
    if "-" in marks and not (in_old_side and "+" in marks):
        found.append(_one_side(lines, keep="-", drop="+"))
    return list(dict.fromkeys(found))


def _one_side(lines: list[str], *, keep: str, drop: str) -> str:
    margin = 1 if any(line.startswith(("+", "-")) for line in lines) else None
    kept = []
    for line in lines:
        mark = line[:1] if margin else line.lstrip()[:1]
        if mark != drop:
            kept.append(line.replace(keep, " ", 1) if mark == keep else line)
    return "\n".join(kept)
