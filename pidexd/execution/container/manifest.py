"""Read the listing that a container gives of its files, and compare two of them."""

import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pidexd.source.base import WorkspaceError

RECORD_END = b"//\n"
_RECORD = re.compile(r"([0-9a-f]+) (\d+) (\d+) \d+ (-?\d+) (\S+ \S+) \S+ (?:\./)?(.+)", re.DOTALL)


class Entry(NamedTuple):
    mode: int
    size: int
    links: int
    modified: int
    # The inode's change time in UTC, which no program can set. It sorts as text.
    changed_at: str

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


@dataclass(frozen=True)
class Difference:
    path: str
    old: Entry | None
    new: Entry | None


def entries(listing: bytes) -> dict[str, Entry]:
    return _parse(listing.split(RECORD_END))


def _parse(records: Iterable[bytes]) -> dict[str, Entry]:
    found = {}
    for record in filter(None, records):
        fields = _RECORD.fullmatch(os.fsdecode(record))
        if fields is None:
            raise WorkspaceError(f"the container's `stat` printed {record[:80]!r}")
        mode, size, links, modified, changed_at, path = fields.groups()
        found[path] = Entry(int(mode, 16), int(size), int(links), int(modified), changed_at)
    return found


def differences(before: bytes, after: bytes) -> list[Difference]:
    """A folder that merely came or went is no difference; its files are."""
    first, second = set(before.split(RECORD_END)), set(after.split(RECORD_END))
    old, new = _parse(first - second), _parse(second - first)
    found = []
    for path in sorted(old.keys() | new.keys()):
        was, now = old.get(path), new.get(path)
        if was and now and was.is_folder and now.is_folder:
            if was.mode != now.mode:
                found.append(Difference(path, was, now))
            continue
        was, now = (entry if entry and not entry.is_folder else None for entry in (was, now))
        if was or now:
            found.append(Difference(path, was, now))
    return found
