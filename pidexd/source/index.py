"""Read what `git ls-files -z --stage -v` prints of an index."""

import os
import re
from typing import NamedTuple

LIST_INDEX = ("--stage", "-v")

_FIELDS = r"(\w) (\d+) (\w+) \d\t([^\0]*)"
_ROW = re.compile(_FIELDS)
# Neither a plain file that git watches, nor a folder of a sparse index.
_SPECIAL_ROW = re.compile(rf"\0(?!H 1[02]|S 04){_FIELDS}".encode())


class IndexRow(NamedTuple):
    # H for a path that git watches, and M for an unmerged one. Git was told not to watch the rest.
    tag: str
    mode: str
    id: str
    path: str


def index_rows(listing: bytes) -> list[IndexRow]:
    return list(map(IndexRow._make, _ROW.findall(os.fsdecode(listing))))


def special_rows(listing: bytes) -> list[IndexRow]:
    """Find the submodules and the unwatched files, without parsing a large index's other rows."""
    return [IndexRow(*map(os.fsdecode, row)) for row in _SPECIAL_ROW.findall(b"\0" + listing)]
