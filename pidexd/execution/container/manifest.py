"""Read the listing that a container gives of its files, and compare two of them."""

import os
import re
from collections.abc import Iterable

from pidexd.execution.fence.differences import Difference, Entry, compare
from pidexd.source.base import WorkspaceError

RECORD_END = b"//\n"
_RECORD = re.compile(r"([0-9a-f]+) (\d+) (\d+) (\d+) (-?\d+) (\S+ \S+) \S+ (?:\./)?(.+)", re.DOTALL)


def entries(listing: bytes) -> dict[str, Entry]:
    return _parse(listing.split(RECORD_END))


def _parse(records: Iterable[bytes]) -> dict[str, Entry]:
    found = {}
    for record in filter(None, records):
        fields = _RECORD.fullmatch(os.fsdecode(record))
        if fields is None:
            raise WorkspaceError(f"the container's `stat` printed {record[:80]!r}")
        mode, size, links, inode, modified, changed, path = fields.groups()
        found[path] = Entry(
            int(mode, 16), int(size), int(modified), changed, int(inode), int(links)
        )
    return found


def differences(before: bytes, after: bytes) -> list[Difference]:
    first, second = set(before.split(RECORD_END)), set(after.split(RECORD_END))
    return list(compare(_parse(first - second), _parse(second - first)))
