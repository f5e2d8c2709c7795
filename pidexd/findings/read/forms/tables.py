"""A Markdown table as fields: one finding to a row, or the fields of the finding around it."""

import re
from collections.abc import Callable

from pidexd.findings import places
from pidexd.findings.read.blocks import split_cells
from pidexd.findings.read.labels import field_named, words_of
from pidexd.findings.severity import severity_in


def read_table(lines: list[str]) -> tuple[list[tuple[str, str]], list[dict[str, str]]]:
    """The pairs of a two-column table of fields, and the rows of any other table."""
    header, *rows = ([re.sub(r"<br ?/?>", "\n", c) for c in split_cells(line)] for line in lines)
    names = [field_named(cell) for cell in header]
    if len(header) == 2 and not all(names):
        pairs = [(field_named(row[0]), row[1]) for row in (header, *rows) if len(row) == 2]
        if any(name for name, _ in pairs[1:]):
            return [(name, value) for name, value in pairs if name], []
    _name_by_content(
        names, [[row[at] for row in rows if at < len(row)] for at in range(len(names))]
    )
    if not {"severity", "title", "issue"} & set(names):
        return [], []
    # Of two columns with one meaning, the first counts.
    return [], [
        {name: cell for name, cell in reversed(list(zip(names, row, strict=False))) if name}
        for row in rows
    ]


def _name_by_content(names: list[str | None], columns: list[list[str]]) -> None:
    """Name the columns whose headers are in the reviewer's own words."""

    def assign(name: str, fits: Callable[[str], object]) -> None:
        for at, cells in enumerate(columns):
            is_free = names[at] is None and name not in names
            if is_free and sum(bool(fits(cell)) for cell in cells) * 2 > len(cells):
                names[at] = name

    assign("other", lambda cell: re.fullmatch(r"\W*[A-Za-z]{0,4}-?\d{1,3}\W*", cell))
    assign("file", places.is_only_a_place)
    # A table that rates "test coverage" as "high" names no place and no issue.
    if {"file", "title", "issue"} & set(names):
        assign("severity", lambda cell: len(words_of(cell).split()) <= 2 and severity_in(cell))
    if "severity" in names and not {"title", "description"} & set(names):
        assign("evidence", lambda cell: re.fullmatch(r"`[^`]*[ (=][^`]*`", cell))
        assign("issue", lambda cell: " " in cell)
