"""Fingerprints, and how a finding is known again in the next round."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pidexd.core.redact import redact
from pidexd.findings.check.quotes import tokens
from pidexd.findings.check.verify import Checked, is_refuted
from pidexd.findings.merge.groups import SAME_LINES, needed_on_same_lines
from pidexd.findings.merge.wording import likeness, title_likeness, wording_of
from pidexd.findings.severity import is_serious
from pidexd.records.finding import Finding

_LONGEST_SCOPE = 400
_SAME_WORDS = 0.7
# A fingerprint's first half stands for the place, and its second for the kind of defect.
_HALF = 6
_MOST_QUOTED_LINES = 20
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


def is_notice(finding: Finding) -> bool:
    return finding.fingerprint in map(notice_fingerprint, finding.sources)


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
        place = digest(claim.file, is_refuted(claim), _squeeze(claim.evidence or ""))
        return _of_kind(place, kind, sorted(wording_of(claim).title))
    return _of_kind(digest(claim.file, *_anchor(item.lines, item.span[0])), kind)


def _of_kind(place: str, *kind: object) -> str:
    return place[:_HALF] + digest(place[:_HALF], *kind)[:_HALF]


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
    quoted = redact(finding.evidence or "").split("\n")[:_MOST_QUOTED_LINES]
    lines = (_squeeze(line.lstrip("+- ")) for line in quoted)
    return [line for line in lines if len(line) >= 8]


def match_dismissals(
    groups: Sequence[Sequence[Checked]], dismissed: Iterable[Finding]
) -> dict[int, Finding]:
    """The dismissal that covers a group, by the group's index. None covers two."""
    by_file = defaultdict(list)
    for old in dismissed:
        by_file[old.file].append(old)
    fits = [
        (max(_dismissal_fit(member, old, is_lead=member is lead) for member in group), index, old)
        for index, group in enumerate(groups)
        for lead in group[:1]
        for old in by_file[lead.claim.file and redact(lead.claim.file)]
        # Waving a remark through says nothing of a grave defect in other words.
        if is_serious(old) or not is_serious(lead.claim) or fingerprint(lead) == old.fingerprint
    ]
    matched: dict[int, Finding] = {}
    for fit, index, old in sorted(fits, key=lambda item: -item[0]):
        if fit and index not in matched and old not in matched.values():
            matched[index] = old
    return matched


def _dismissal_fit(item: Checked, old: Finding, *, is_lead: bool) -> float:
    score, own = likeness(wording_of(item.claim), wording_of(old)), fingerprint(item)
    if own == old.fingerprint:
        return score + 1 + is_lead
    # A tool says the same thing each time, so other words are another finding.
    if item.claim.located_by_tool:
        return 0
    if item.span is None or item.lines is None:
        alike = title_likeness(wording_of(item.claim), wording_of(old)) >= _SAME_WORDS
        return score if alike and own[:_HALF] == old.fingerprint[:_HALF] else 0
    # A wrongly silenced finding is a false pass, so this needs more likeness than a merge does.
    if score < SAME_LINES:
        return 0
    # The two quotes may start at different lines, as long as they overlap.
    first = item.span[0] - min((old.evidence or "").count("\n"), _MOST_QUOTED_LINES)
    last = min(item.span[1], item.span[0] + _MOST_QUOTED_LINES)
    places = (
        digest(item.claim.file, *_anchor(item.lines, number))[:_HALF]
        for number in range(first, last + 1)
        if number in item.lines
    )
    return score if old.fingerprint[:_HALF] in places else 0


def carry_over(findings: Sequence[Finding], previous: Sequence[Finding]) -> list[Finding]:
    """Mark the findings that the last round had too, and make fingerprints unique.

    Returns those that have gone.
    """
    unmatched = {old.fingerprint: old for old in previous}
    for _, index, earlier in sorted(_pairs(findings, previous), key=lambda pair: -pair[0]):
        finding = findings[index]
        if finding.round == "new" and earlier in unmatched:
            del unmatched[earlier]
            finding.round = "open"
            # Only at the same place, or dismissing it would silence the code that it came from.
            is_same_place = earlier[:_HALF] == finding.fingerprint[:_HALF]
            if is_same_place and finding.dismissed is None:
                finding.fingerprint = earlier
    taken = set(unmatched)
    for finding in sorted(findings, key=lambda f: (f.dismissed is None, f.round == "new")):
        base, attempt = finding.fingerprint, 0
        while finding.fingerprint in taken and finding.dismissed is None:
            finding.fingerprint = _of_kind(base, base, sorted(wording_of(finding).title), attempt)
            attempt += 1
        taken.add(finding.fingerprint)
    return [old for old in unmatched.values() if not is_refuted(old) and not is_notice(old)]


def _pairs(
    findings: Sequence[Finding], previous: Sequence[Finding]
) -> list[tuple[float, int, str]]:
    earlier = defaultdict(list)
    for old in previous:
        earlier[old.file, is_refuted(old)].append((old, wording_of(old), _code_lines(old)))
    pairs = []
    for index, new in enumerate(findings):
        words, code = wording_of(new), _code_lines(new)
        joined = "\n".join(code)
        for old, old_words, old_code in earlier[new.file and redact(new.file), is_refuted(new)]:
            score = likeness(words, old_words)
            if new.fingerprint == old.fingerprint:
                pairs.append((score + 2, index, old.fingerprint))
            elif score >= needed_on_same_lines(words, old_words) and old_code and code:
                if any(line in joined for line in old_code) or code[0] in "\n".join(old_code):
                    pairs.append((score + 1, index, old.fingerprint))
            elif score >= _SAME_WORDS:
                pairs.append((score, index, old.fingerprint))
    return pairs
