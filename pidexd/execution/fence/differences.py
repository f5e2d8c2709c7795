"""The difference between two manifests, whether they were taken on the host or in a container."""

import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pidexd.execution.fence.policy import Change


class Entry(NamedTuple):
    mode: int
    size: int
    modified: int
    # No program can set the inode's change time, so restoring the others cannot hide a write.
    # A container gives it as text in UTC, which sorts by time.
    changed: int | str
    inode: int = 0
    links: int = 1

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    old: Entry | None
    new: Entry | None

    def as_change(self, *, same_content: bool) -> Change | None:
        old, new = self.old, self.new
        if old is None or new is None:
            entry = old or new
            stamp = (entry.size, entry.modified) if entry else None
            return Change(self.path, "deleted" if old else "created", stamp)
        if not (same_content or old.is_folder):
            return Change(self.path, "modified")
        return Change(self.path, "mode-changed") if old.mode != new.mode else None


def compare(old: Mapping[str, Entry], new: Mapping[str, Entry]) -> Iterator[Difference]:
    """A folder that merely came or went is no difference; its files are."""
    for path in sorted(old.keys() | new.keys()):
        was, now = old.get(path), new.get(path)
        if was and now and was.is_folder and now.is_folder:
            if was.mode != now.mode:
                yield Difference(path, was, now)
            continue
        was, now = (entry if entry and not entry.is_folder else None for entry in (was, now))
        if was != now:
            yield Difference(path, was, now)
