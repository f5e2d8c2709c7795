"""Read a configured adjudicator's table."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import get_args

from pidexd.findings.check.verify import NEAR_LINES
from pidexd.findings.places import Place, find_place
from pidexd.findings.read.blocks import LINE_LIMIT
from pidexd.findings.wording import likeness, wording_of
from pidexd.records.finding import Classification, Disposition, Finding

COLUMNS = ("source", "severity", "classification", "disposition", "summary")
_MOST_ROWS = 1000
_ALIKE = 0.45


def _rows(text: str) -> Iterator[list[str]]:
    """Rows as the dashboard splits them."""
    for line in text.split("\n"):
        line = line.strip()
        if line.startswith("|") and line.endswith("|"):
            yield [cell.strip(" *_`") for cell in line[1:-1][:LINE_LIMIT].split("|")]


def has_table(text: str) -> bool:
    return any(
        len(row) >= len(COLUMNS)
        and "source" in row[0].lower()
        and all(any(name in cell.lower() for cell in row) for name in COLUMNS[1:4])
        for row in _rows(text)
    )


def _term(cell: str, terms: tuple[str, ...]) -> str | None:
    cell = re.sub(r"[ _]", "-", cell.lower())
    return next((term for term in terms if re.match(rf"{term}\b", cell)), None)


def _rulings(text: str) -> Iterator[tuple[dict[str, str], str, str]]:
    """For each row: the terms that it sets, the whole row, and its summary."""
    columns = {name: index for index, name in enumerate(COLUMNS)}
    vocabulary = {"classification": get_args(Classification), "disposition": get_args(Disposition)}
    for row in _rows(text):
        names = [cell.lower() for cell in row]
        if "disposition" in names:
            columns = {name: index for index, name in enumerate(names)}
            continue
        ruling = {
            name: term
            for name, terms in vocabulary.items()
            if columns.get(name, len(row)) < len(row) and (term := _term(row[columns[name]], terms))
        }
        if ruling:
            ruled = {columns.get(name) for name in COLUMNS[:4]}
            yield ruling, " ".join(row), " ".join(c for i, c in enumerate(row) if i not in ruled)


def _match_by_words(
    findings: Sequence[Finding], rows: list[tuple[dict[str, str], str]]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with the finding that it clearly describes best, the best matches first."""
    titles = [wording_of(Finding(severity="info", title=finding.title)) for finding in findings]
    matches = []
    for ruling, summary in rows:
        place = find_place(summary)
        title = " ".join(w for w in summary[:400].split() if not (place.file and place.file in w))
        words = wording_of(Finding(severity="info", title=title))
        scores = [
            (likeness(words, titles[index]) + _place_bonus(finding, place), index)
            for index, finding in enumerate(findings)
        ]
        best = sorted(scores, reverse=True)[:2]
        if best and best[0][0] >= _ALIKE and (len(best) == 1 or best[0][0] > best[1][0]):
            matches.append((*best[0], ruling))
    for _, index, ruling in sorted(matches, key=lambda match: -match[0]):
        yield index, ruling


def _place_bonus(finding: Finding, place: Place) -> float:
    if not place.file or not finding.file:
        return 0
    if not f"/{finding.file}".endswith("/" + place.file.removeprefix("./")):
        return -1
    if not place.line or not finding.line:
        return 0.1
    last = finding.end_line or finding.line
    return _ALIKE if finding.line - NEAR_LINES <= place.line <= last + NEAR_LINES else -0.3


def apply_rulings(findings: Sequence[Finding], merge_text: str) -> list[Finding]:
    """Take over the adjudicator's classifications and dispositions. A dismissal stands."""
    by_fingerprint = {f.fingerprint: index for index, f in enumerate(findings) if f.fingerprint}
    rulings: dict[int, dict[str, str]] = {}
    unnamed = []
    for ruling, row, summary in islice(_rulings(merge_text), _MOST_ROWS):
        named = [by_fingerprint[word] for word in re.findall(r"\w+", row) if word in by_fingerprint]
        if named:
            # "Duplicate of X" names another finding; a row's own id comes last, in brackets.
            own = [i for i in named if f"[{findings[i].fingerprint}]" in row]
            rulings[own[-1] if own else named[0]] = ruling
        else:
            unnamed.append((ruling, summary))
    for index, ruling in _match_by_words(findings, unnamed):
        rulings.setdefault(index, ruling)
    return [
        finding.model_copy(update=rulings.get(index) if finding.dismissed is None else None)
        for index, finding in enumerate(findings)
    ]
