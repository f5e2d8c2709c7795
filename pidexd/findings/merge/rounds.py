"""Know a finding again in the next round, and tell whether the code of an earlier one changed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pidexd.core.redact import redact
from pidexd.findings.check.texts import Text, Texts
from pidexd.findings.check.verify import Hit, find_hits, has_evidence, is_refuted
from pidexd.findings.merge.fingerprints import HALF, digest, is_notice, place_half, squeeze, variant
from pidexd.findings.wording import SAME_WORDS, likeness, needed_on_same_lines, wording_of
from pidexd.records.finding import Finding

_MOST_QUOTED_LINES = 20


def carry_over(findings: Sequence[Finding], previous: Sequence[Finding]) -> list[Finding]:
    """Mark the findings that the last round had too, and make fingerprints unique.

    Returns the earlier findings that nobody repeated.
    """
    unmatched = {old.fingerprint: old for old in previous}
    for _, index, earlier in sorted(_pairs(findings, previous), key=lambda pair: -pair[0]):
        finding = findings[index]
        if finding.round == "new" and earlier in unmatched:
            del unmatched[earlier]
            finding.round = "open"
            # Only at the same place, or dismissing it would silence the code that it came from.
            is_same_place = earlier[:HALF] == finding.fingerprint[:HALF]
            if is_same_place and finding.dismissed is None:
                finding.fingerprint = earlier
    taken = set(unmatched)
    for finding in sorted(findings, key=lambda f: (f.dismissed is None, f.round == "new")):
        base, attempt = finding.fingerprint, 0
        while finding.fingerprint in taken and finding.dismissed is None:
            finding.fingerprint = variant(base, finding, attempt)
            attempt += 1
        taken.add(finding.fingerprint)
        for report in finding.reports:
            if report.fingerprint == base:
                report.fingerprint = finding.fingerprint
    return [old for old in unmatched.values() if not is_refuted(old) and not is_notice(old)]


def _pairs(
    findings: Sequence[Finding], previous: Sequence[Finding]
) -> Iterator[tuple[float, int, str]]:
    earlier = defaultdict(list)
    for old in previous:
        earlier[old.file, is_refuted(old)].append((old, wording_of(old), _code_lines(old)))
    for index, new in enumerate(findings):
        words, code = wording_of(new), _code_lines(new)
        joined = "\n".join(code)
        for old, old_words, old_code in earlier[new.file and redact(new.file), is_refuted(new)]:
            score = likeness(words, old_words)
            if new.fingerprint == old.fingerprint:
                yield score + 2, index, old.fingerprint
            elif score >= needed_on_same_lines(words, old_words) and old_code and code:
                if any(line in joined for line in old_code) or code[0] in "\n".join(old_code):
                    yield score + 1, index, old.fingerprint
            elif score >= SAME_WORDS:
                yield score, index, old.fingerprint


def _code_lines(finding: Finding) -> list[str]:
    quoted = redact(finding.evidence or "").split("\n")[:_MOST_QUOTED_LINES]
    lines = (squeeze(line.lstrip("+- ")) for line in quoted)
    return [line for line in lines if len(line) >= 8]


def code_digest(finding: Finding, texts: Texts) -> str:
    """What `where_unchanged` will compare in the next round."""
    cited = texts.cited_as(finding.file) if finding.file else []
    if has_evidence(finding):
        return _digest_of_hits(find_hits(finding.evidence or "", cited, None))
    if not cited:
        return digest(texts.sources.diff, *texts.sources.documents.values())
    lines = cited[0].lines
    if finding.line in lines:
        return _digest_around(lines, finding.line or 0)
    return digest(*lines.values())


def _digest_of_hits(hits: Sequence[Hit]) -> str:
    """The count tells a quote that moved from one that was mended while its twin stayed."""
    present = sum(hit.text.kind != "old" for hit in hits)
    return digest(present, not present and bool(hits))


def _digest_around(lines: Mapping[int, str], number: int) -> str:
    return digest(*(lines.get(at, "").strip() for at in range(number - 1, number + 2)))


def if_unchanged(old: Finding, texts: Texts) -> Finding | None:
    """An earlier finding at its present place, or None if its code has changed."""
    if old.file and texts.why_unread(old.file):
        return old
    cited = texts.cited_as(old.file) if old.file else []
    if has_evidence(old) and old.evidence:
        is_renamed = not any(text.kind in ("file", "document") for text in cited)
        return _if_still_quoted(old, [*cited, *texts.at(texts.changes)] if is_renamed else cited)
    # A run of an earlier version has no digest, and so there is no telling.
    if old.code_digest in (None, code_digest(old, texts)):
        return old
    lines = cited[0].lines if cited and old.line else {}
    same = [number for number in lines if _digest_around(lines, number) == old.code_digest]
    if not same:
        return None
    return _moved(old, cited[0], min(same, key=lambda number: abs(number - (old.line or 0))))


def _if_still_quoted(old: Finding, texts: list[Text]) -> Finding | None:
    quote, line = old.evidence or "", old.line or 0
    hits = find_hits(quote, texts, line)
    present = [hit for hit in hits if hit.text.kind != "old"]
    same = [
        (text, match)
        for text, match in present
        if place_half(old.file, text.lines, match.first) == old.fingerprint[:HALF]
    ]
    if old.code_digest == _digest_of_hits([hit for hit in hits if hit.text.kind == "old"]):
        # It was about removed lines, so it is mended when they are back.
        return old if hits and not present else None
    if not same and old.code_digest in (None, _digest_of_hits(find_hits(quote, texts, None))):
        same = list(present)
    if not same:
        return None
    text, match = min(same, key=lambda hit: abs(hit[1].first - line))
    return (
        old
        if match.distance(line, old.end_line or line) == 0 and text.path == old.file
        else _moved(old, text, match.first)
    )


def _moved(old: Finding, text: Text, line: int) -> Finding:
    end_line = line + old.end_line - old.line if old.line and old.end_line else None
    return old.model_copy(update={"file": text.path, "line": line, "end_line": end_line})
