"""Tell which of a linter's results a change has brought: those that the base did not have."""

import bisect
import posixpath
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pidexd.findings.merge.fingerprints import digest
from pidexd.records.reading import Claim
from pidexd.source.patches import Side, parse_diff
from pidexd.source.pin.changes import ChangedFile


class LintResult(NamedTuple):
    # As the linter spells it, less the project's own path.
    file: str
    line: int | None
    # A digest of its level and its words.
    kind: str

    @classmethod
    def of(cls, claim: Claim) -> "LintResult":
        words = without_numbers(claim.risk or claim.title)
        file = posixpath.normpath(claim.file) if claim.file else ""
        return cls(file, claim.line, digest(claim.severity, claim.rule, words))


def without_numbers(message: str) -> str:
    """A message may name another line, or a length, and is the same when those shift."""
    return re.sub(r"\b\d+\b", "", message)


@dataclass
class _Version:
    """A changed file before the change, or after it."""

    file: ChangedFile
    is_old: bool

    @cached_property
    def side(self) -> Side:
        for change in parse_diff(self.file.patch).values():
            return change.old if self.is_old else change.new
        return Side()

    @cached_property
    def _changed(self) -> list[int]:
        return sorted(self.side.changed)

    def position(self, line: int | None) -> Hashable:
        """Equal in both versions for an unchanged line, and for lines that replace each other."""
        if line is None or self.file.omitted:
            return None
        return line - bisect.bisect_right(self._changed, line), line in self.side.changed


class LintedChange:
    def __init__(self, files: Sequence[ChangedFile]) -> None:
        self._old = {file.old_path: _Version(file, is_old=True) for file in files}
        self._new = {file.path: _Version(file, is_old=False) for file in files}

    def file_of(self, result: LintResult) -> ChangedFile | None:
        """The changed file that a result on the subject is about, if it is about one."""
        version = _version_of(result, self._new)
        return version.file if version else None

    def brought(self, results: Sequence[LintResult], on_base: Sequence[LintResult]) -> list[int]:
        """The indexes of the results that the base lacks. One of the base's excuses only one."""
        new = {index: _names(result, self._new) for index, result in enumerate(results)}
        old = dict(enumerate(_names(result, self._old) for result in on_base))
        for way in range(len(_Names._fields)):
            in_new, in_old = (Counter(n[way] for n in side.values()) for side in (new, old))
            for side in (new, old):
                pairs = in_new & in_old
                for index, names in list(side.items()):
                    if names[way] is not None and pairs[names[way]]:
                        pairs[names[way]] -= 1
                        del side[index]
        return list(new)


class _Names(NamedTuple):
    """The ways in which a result can be known again, the surest first."""

    in_place: Hashable
    # Its line was moved, within its file or to another.
    by_text: Hashable = None
    # Its path was taken for that of a changed file, but may mean an unchanged namesake.
    as_spelt: Hashable = None


def _names(result: LintResult, versions: dict[str, _Version]) -> _Names:
    version = _version_of(result, versions)
    if version is None:
        return _Names(result, as_spelt=result)
    in_place = version.file.path, version.position(result.line), result.kind
    by_text = as_spelt = None
    if result.line in version.side.changed:
        by_text = version.side.lines[result.line].strip(), result.kind
    if result.file not in versions:
        as_spelt = result
    return _Names(in_place, by_text, as_spelt)


def _version_of(result: LintResult, versions: dict[str, _Version]) -> _Version | None:
    """A linter that ran in another folder spells its paths from there."""
    if result.file in versions:
        return versions[result.file]
    alike = [version for path, version in versions.items() if path.endswith(f"/{result.file}")]
    if result.file.startswith(("/", "../")):
        alike = [version for path, version in versions.items() if result.file.endswith(f"/{path}")]
    return max(alike, key=lambda version: result.line in version.side.changed, default=None)
