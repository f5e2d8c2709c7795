"""Know a finding again when a reviewer repeats it in a later round."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pidexd.core.redact import redact, redact_code
from pidexd.findings.check.verify import has_evidence, is_refuted
from pidexd.findings.merge.fingerprints import HALF, squeeze, variant
from pidexd.findings.wording import SAME_WORDS, likeness, needed_on_same_lines, wording_of
from pidexd.records.finding import Finding

_MOST_QUOTED_LINES = 20


def link_repeats(
    findings: Sequence[Finding], earlier: Sequence[Finding], standing: Sequence[Finding] = ()
) -> None:
    """Set `repeats` on each finding that an earlier round had, and make fingerprints unique.

    `standing` are the earlier findings whose quoted code is still there, at their present lines.
    """
    unmatched = {old.fingerprint for old in earlier}
    places = {old.fingerprint: old for old in standing}
    for _, index, name in sorted(_pairs(findings, earlier), key=lambda pair: -pair[0]):
        finding = findings[index]
        if name != finding.fingerprint and name in places and _lie_apart(finding, places[name]):
            # Mending this code would otherwise close the finding on the other.
            continue
        if finding.round == "new" and name in unmatched:
            unmatched.remove(name)
            finding.round, finding.repeats = "open", name
            # Only at the same place, or dismissing it would silence the code that it came from.
            is_same_place = name[:HALF] == finding.fingerprint[:HALF]
            if is_same_place and finding.dismissed is None:
                finding.fingerprint = name
    taken = unmatched
    for finding in sorted(findings, key=lambda f: (f.dismissed is None, f.round == "new")):
        base, attempt = finding.fingerprint, 0
        while finding.fingerprint in taken and finding.dismissed is None:
            finding.fingerprint = variant(base, finding, attempt)
            attempt += 1
        taken.add(finding.fingerprint)
        for report in finding.reports:
            if report.fingerprint == base:
                report.fingerprint = finding.fingerprint


def _lie_apart(new: Finding, old: Finding) -> bool:
    if not (has_evidence(new) and new.line and old.line):
        return False
    return (new.end_line or new.line) < old.line or (old.end_line or old.line) < new.line


def _pairs(
    findings: Sequence[Finding], earlier: Sequence[Finding]
) -> Iterator[tuple[float, int, str]]:
    by_file = defaultdict(list)
    for old in earlier:
        by_file[old.file].append((old, wording_of(old), _code_lines(old)))
    for index, new in enumerate(findings):
        words, code = wording_of(new), _code_lines(new)
        joined = "\n".join(code)
        for old, old_words, old_code in by_file[new.file and redact(new.file)]:
            score = likeness(words, old_words)
            if new.fingerprint == old.fingerprint:
                yield score + 2, index, old.fingerprint
            elif new.dismissed is not None and old.dismissed is None:
                # Nobody has dismissed the earlier one, so a likeness must not take it along.
                continue
            elif score >= needed_on_same_lines(words, old_words) and old_code and code:
                if any(line in joined for line in old_code) or code[0] in "\n".join(old_code):
                    yield score + 1, index, old.fingerprint
            elif score >= SAME_WORDS:
                yield score, index, old.fingerprint


def _code_lines(finding: Finding) -> list[str]:
    if is_refuted(finding):
        return []
    quoted = redact_code(finding.evidence or "").split("\n")[:_MOST_QUOTED_LINES]
    lines = (squeeze(line.lstrip("+- ")) for line in quoted)
    return [line for line in lines if len(line) >= 8]
