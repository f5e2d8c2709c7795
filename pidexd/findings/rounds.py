"""Fingerprints, and how a finding is known again in the next round."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from pidexd.core.redact import redact
from pidexd.findings.merge import SAME_LINES
from pidexd.findings.quotes import tokens
from pidexd.findings.verify import Checked, is_nowhere
from pidexd.findings.wording import likeness, wording_of
from pidexd.records.finding import Finding

_LONGEST_SCOPE = 400
_SAME_WORDS = 0.7
_DEFINITION = re.compile(
    r"\s{0,40}(?:(?:export|default|async|pub|public|private|static) ){0,3}"
    r"(?:def|class|function|func|fn|impl|interface) [^\n]{0,60}?(\w{1,80}) ?[(:{<]"
)


def digest(*parts: object) -> str:
    text = "\0".join(map(str, parts))
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:12]


def notice_fingerprint(source: str) -> str:
    """For the row that stands for a rejection that could not be read."""
    return digest("unread", source)


def _squeeze(line: str) -> str:
    return " ".join(tokens(redact(line[:1000])))


def fingerprint(item: Checked) -> str:
    """Made of the file, the code and the kind of defect: no line number, severity or lane."""
    claim = item.claim
    if claim.rule:
        kind = re.sub(r"\d+", "", claim.title) + claim.rule
    else:
        kind = wording_of(claim).key or claim.title
    if item.span is None or item.lines is None:
        # With no code to tell them apart, two defects of one kind differ only in their words.
        words = sorted(wording_of(claim).title)
        return digest(claim.file, is_nowhere(claim), _squeeze(claim.evidence or ""), kind, words)
    return digest(claim.file, *_anchor(item.lines, item.span[0]), kind)


def _anchor(lines: Mapping[int, str], number: int) -> tuple[str, str, int]:
    """The line's code, the definition above it, and how many equal lines lie between them."""
    line, twins = lines[number].strip(), 0
    for above in range(number, max(0, number - _LONGEST_SCOPE), -1):
        text = lines.get(above, "")
        if definition := _DEFINITION.match(text):
            return _squeeze(line), definition[1], twins
        twins += text.strip() == line
    return _squeeze(line), "", twins


def _code_lines(finding: Finding) -> list[str]:
    lines = (
        _squeeze(line.lstrip("+- ")) for line in redact(finding.evidence or "").split("\n")[:20]
    )
    return [line for line in lines if len(line) >= 8]


def carry_over(findings: Sequence[Finding], previous: Sequence[Finding]) -> list[Finding]:
    """Give known findings their earlier fingerprint, and the rest unique ones. Returns the gone."""
    unmatched = {old.fingerprint: old for old in previous}
    for _, index, earlier in sorted(_pairs(findings, previous), key=lambda pair: -pair[0]):
        if findings[index].round == "new" and earlier in unmatched:
            del unmatched[earlier]
            findings[index].fingerprint, findings[index].round = earlier, "open"
    taken = {old.fingerprint for old in previous}
    for finding in findings:
        if finding.round == "new":
            base, attempt = finding.fingerprint, 0
            while finding.fingerprint in taken:
                finding.fingerprint = digest(base, sorted(wording_of(finding).title), attempt)
                attempt += 1
            taken.add(finding.fingerprint)
    return [
        old
        for old in unmatched.values()
        if not is_nowhere(old) and old.fingerprint not in map(notice_fingerprint, old.sources)
    ]


def _pairs(
    findings: Sequence[Finding], previous: Sequence[Finding]
) -> list[tuple[float, int, str]]:
    earlier = defaultdict(list)
    for old in previous:
        earlier[old.file, is_nowhere(old)].append((old, wording_of(old), _code_lines(old)))
    pairs = []
    for index, new in enumerate(findings):
        words, code = wording_of(new), _code_lines(new)
        joined = "\n".join(code)
        for old, old_words, old_code in earlier[new.file and redact(new.file), is_nowhere(new)]:
            score = likeness(words, old_words)
            if new.fingerprint == old.fingerprint:
                pairs.append((score + 2, index, old.fingerprint))
            elif score >= SAME_LINES and old_code and code:
                if any(line in joined for line in old_code) or code[0] in "\n".join(old_code):
                    pairs.append((score + 1, index, old.fingerprint))
            elif score >= _SAME_WORDS:
                pairs.append((score, index, old.fingerprint))
    return pairs
