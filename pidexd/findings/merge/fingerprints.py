"""A finding's id. Users store it, so the way in which it is made may not change.

Its first half stands for the place, and its second for the kind of defect. Neither holds a line
number, a severity or a lane.
"""

import hashlib
import re
from collections.abc import Mapping

from pidexd.core.redact import redact
from pidexd.findings.check.quotes import tokens
from pidexd.findings.check.verify import Checked, is_refuted
from pidexd.findings.wording import wording_of
from pidexd.records.finding import Finding

HALF = 6
_LONGEST_SCOPE = 400
_DEFINITION = re.compile(
    r"\s{0,40}(?:(?:export|default|async|pub|public|private|static) ){0,3}"
    r"(?:def|class|function|func|fn|impl|interface) [^\n]{0,60}?(\w{1,80}) ?[(:{<]"
)


def digest(*parts: object) -> str:
    text = "\0".join(map(str, parts))
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:12]


def squeeze(line: str) -> str:
    return " ".join(tokens(redact(line[:1000], look_alikes=True)))


def fingerprint(item: Checked) -> str:
    claim, words = item.claim, wording_of(item.claim)
    if claim.fingerprint:
        return claim.fingerprint
    if claim.rule:
        kind = re.sub(r"\d+", "", claim.title) + claim.rule
    elif words.kinds:
        kind = words.kinds[0]
    else:
        kind = " ".join(sorted(words.title - words.code or words.title)) or claim.title
    if item.span is None or item.lines is None:
        # With no code to tell them apart, two defects of one kind differ only in their words.
        place = digest(claim.file, is_refuted(claim), squeeze(claim.evidence or ""))
        return _of_kind(place, kind, sorted(words.title))
    return _of_kind(place_half(claim.file, item.lines, item.span[0]), kind)


def variant(taken: str, finding: Finding, attempt: int = 0) -> str:
    """The fingerprint of a second finding of the same kind at the same place."""
    return _of_kind(taken, taken, sorted(wording_of(finding).title), attempt)


def _of_kind(place: str, *kind: object) -> str:
    return place[:HALF] + digest(place[:HALF], *kind)[:HALF]


def place_half(file: str | None, lines: Mapping[int, str], number: int) -> str:
    """Made of the line's code, the definition above it, and the equal lines between the two."""
    line, twins, scope = lines[number].strip(), 0, ""
    for above in range(number, max(0, number - _LONGEST_SCOPE), -1):
        text = lines.get(above, "")
        if definition := _DEFINITION.match(text):
            scope = definition[1]
            break
        twins += text.strip() == line
    return digest(file, squeeze(line), scope, twins)[:HALF]
