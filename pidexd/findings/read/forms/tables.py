"""A Markdown table as fields: one finding to a row, or the fields of the finding around it."""

import re

from pidexd.findings import places
from pidexd.findings.read.labels import field_named
from pidexd.findings.severity import severity_in

# A `|` that is escaped, or lies in a code span, does not end its cell.
_CELL = re.compile(r"((?:\\\||``.{1,500}?``|`[^`]{1,500}`|[^|])*+)\|")


def read_table(lines: list[str]) -> tuple[dict[str, str], list[dict[str, str]]]:
    """Give the pairs of a two-column table of fields, or else the rows of a table of findings."""
    header, *rows = [_cells(line) for line in lines if line.strip("|-: ")] or [[]]
    names = [field_named(cell) for cell in header]
    if len(header) == 2 and not all(names):
        pairs = ((field_named(row[0]), row[1]) for row in (header, *rows) if len(row) == 2)
        own_fields = {name: value for name, value in pairs if name}
        if own_fields.keys() - {names[0]}:
            return own_fields, []
    entries = []
    for row in rows:
        # Of two columns with one meaning, the first counts.
        cells = list(zip(names, row, strict=False))
        fields = {name: cell for name, cell in reversed(cells) if name}
        for cell in (cell for name, cell in cells if name is None):
            meaning = _meaning_of(cell)
            if meaning != "issue" or "description" not in fields:
                fields.setdefault(meaning, cell)
        # A row that rates "test coverage" as "high" names no place and no issue.
        is_rated = "severity" in fields and "file" in fields
        if is_rated or {"severity", "title", "issue"} & set(names):
            entries.append(fields)
    return {}, entries


def _cells(row: str) -> list[str]:
    cells = _CELL.findall(row[1:].removesuffix("|") + "|")
    return [re.sub(r"<br ?/?>", "\n", cell).replace("\\|", "|").strip() for cell in cells]


def _meaning_of(cell: str) -> str:
    """Name the field of a cell whose column's header is in the reviewer's own words."""
    if places.is_only_a_place(cell):
        return "file"
    if len(cell.split()) <= 2 and severity_in(cell):
        return "severity"
    return "issue" if " " in cell else "other"
