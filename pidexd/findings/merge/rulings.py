"""Read a configured adjudicator's table, and apply its rulings to the findings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, get_args

from pidexd.core.text import one_line
from pidexd.findings.check.verify import NEAR_LINES
from pidexd.findings.claim import TITLE_LIMIT
from pidexd.findings.merge.fingerprints import digest
from pidexd.findings.places import Citation, find_place
from pidexd.findings.read.blocks import LINE_LIMIT
from pidexd.findings.severity import severity_in
from pidexd.findings.wording import likeness, wording_of
from pidexd.records.finding import (
    ADJUDICATOR_SOURCE,
    SEVERITIES,
    Classification,
    Disposition,
    Finding,
    Report,
)

COLUMNS = ("source", "severity", "classification", "disposition", "summary")
_MOST_ROWS = 1000
_ALIKE = 0.45
_UPHOLDING = ("accepted", "needs-primary-review")


def _rows(text: str, *, whole: bool = True) -> Iterator[list[str]]:
    """Rows as the dashboard splits them. It reads only those that are `whole`, with a last bar."""
    for line in text.split("\n"):
        line = line.strip()
        if line.startswith("|") and (line.endswith("|") or not whole):
            cells = line[1:].removesuffix("|")[:LINE_LIMIT].split("|")
            yield [cell.strip(" *_`") for cell in cells]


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


@dataclass(frozen=True)
class _Row:
    # The disposition, and the severity and the classification if the row gives them.
    terms: dict[str, Any]
    # The cells that name the finding and give the reason.
    summary: str

    @property
    def upholds(self) -> bool:
        return self.terms["disposition"] in _UPHOLDING


def _ruled_rows(text: str) -> Iterator[_Row]:
    columns = {name: index for index, name in enumerate(COLUMNS)}
    for row in _rows(text, whole=False):
        names = [cell.lower() for cell in row]
        if "disposition" in names:
            columns = {name: index for index, name in enumerate(names)}
            continue
        cells = {name: row[index] for name, index in columns.items() if index < len(row)}
        terms = {
            "classification": _term(cells.get("classification", ""), get_args(Classification)),
            "disposition": _term(cells.get("disposition", ""), get_args(Disposition)),
        }
        # A rated row whose words are unknown is no ground to overrule its finding.
        is_rated = len(row) >= len(COLUMNS) and cells.get("severity", "").lower() in SEVERITIES
        if any(terms.values()) or is_rated:
            if terms["disposition"] is None:
                is_ruled_out = terms["classification"] == "contradicted"
                terms["disposition"] = "rejected-no-evidence" if is_ruled_out else "accepted"
            terms["severity"] = severity_in(cells.get("severity", "").rpartition("→")[2])
            ruled = {columns.get(name) for name in COLUMNS[:4]}
            summary = " ".join(cell for index, cell in enumerate(row) if index not in ruled)
            yield _Row({name: term for name, term in terms.items() if term}, summary)


def _named_by(row: _Row, findings: Sequence[Finding]) -> int | None:
    """The finding whose id the row gives first, in brackets if any is. A title's own is no id."""
    ids = {finding.fingerprint: index for index, finding in enumerate(findings)}
    said = row.summary
    for title in (finding.title for finding in findings):
        if any(word in ids for word in re.findall(r"\w+", title)):
            said = said.replace(title, "")
    words = re.findall(r"\[(\w+)\]", said) + re.findall(r"\w+", said)
    return next((ids[word] for word in words if word in ids), None)


def _described_by(row: _Row, findings: Sequence[Finding]) -> tuple[float, int] | None:
    """The finding that a row without an id clearly describes best, and how well."""
    place = find_place(row.summary)
    words = (word for word in row.summary[:400].split() if not (place.file and place.file in word))
    said = wording_of(Finding(severity="info", title=" ".join(words)))
    scores = []
    for index, finding in enumerate(findings):
        score = likeness(said, wording_of(Finding(severity="info", title=finding.title)))
        scores.append((score + _place_bonus(finding, place), index))
    best = sorted(scores, reverse=True)[:2]
    if best and best[0][0] >= _ALIKE and (len(best) == 1 or best[0][0] > best[1][0]):
        return best[0]
    return None


def _place_bonus(finding: Finding, place: Citation) -> float:
    if not place.file or not finding.file:
        return 0
    if not f"/{finding.file}".endswith("/" + place.file.removeprefix("./")):
        return -1
    if not place.line or not finding.line:
        return 0.1
    last = finding.end_line or finding.line
    return _ALIKE if finding.line - NEAR_LINES <= place.line <= last + NEAR_LINES else -0.3


def apply_rulings(findings: Sequence[Finding], merge_text: str) -> list[Finding]:
    """The findings with the adjudicator's terms and reasons, and then those that it added.

    A dismissal stands. What the rulings mean for a finding's state is the gate's to say.
    """
    rows = list(islice(_ruled_rows(merge_text), _MOST_ROWS))
    ruled: dict[int, _Row] = {}
    unnamed = []
    for row in rows:
        if (index := _named_by(row, findings)) is None:
            unnamed.append((_described_by(row, findings), row))
        elif index not in ruled or (row.upholds and not ruled[index].upholds):
            # Of two rows on one finding, the one that upholds it counts.
            ruled[index] = row
    added = []
    for match, row in sorted(unnamed, key=lambda pair: -(pair[0] or (0,))[0]):
        if match and match[1] not in ruled:
            ruled[match[1]] = row
        elif row.upholds:
            added.append(_added(row))
    result = [finding.model_copy() for finding in findings]
    for index, row in ruled.items():
        if result[index].dismissed is None:
            update = {**row.terms, "ruling": _reason(row, result[index])}
            result[index] = result[index].model_copy(update=update)
    return result + list({finding.fingerprint: finding for finding in added}.values())


def _reason(row: _Row, finding: Finding) -> str:
    """What the row says besides the finding's title, place and id. It may be empty."""
    said = row.summary.replace(finding.title, "").replace(f"[{finding.fingerprint}]", "")
    if finding.file:
        said = re.sub(rf"\(`?{re.escape(finding.file)}[\d:-]*`?\)", "", said)
    return one_line(said).lstrip(" .:;,—–-")


def _added(row: _Row) -> Finding:
    place, title = find_place(row.summary), one_line(row.summary, TITLE_LIMIT)
    said = {"severity": row.terms.get("severity", "high"), "title": title}
    said |= {"file": place.file, "line": place.line, "fingerprint": digest("added", title)}
    return Finding(
        **said | row.terms,
        ruling="",
        sources=[ADJUDICATOR_SOURCE],
        reports=[Report(source=ADJUDICATOR_SOURCE, **said)],
    )
