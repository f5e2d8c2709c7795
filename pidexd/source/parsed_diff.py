"""Read a unified diff into both sides of each file, with line numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")


@dataclass
class Side:
    lines: dict[int, str] = field(default_factory=dict)
    changed: set[int] = field(default_factory=set)
    # Lines that follow a place where only the other side has lines.
    seams: set[int] = field(default_factory=set)

    def touches(self, first: int, last: int) -> bool:
        return any(first <= line <= last for line in self.changed) or any(
            first <= line <= last + 1 for line in self.seams
        )

    def agrees_with(self, lines: Sequence[str]) -> bool:
        return all(
            0 < number <= len(lines) and lines[number - 1].strip() == text.strip()
            for number, text in self.lines.items()
        )


@dataclass
class FileChange:
    old: Side = field(default_factory=Side)
    new: Side = field(default_factory=Side)


def _path(header: str) -> str | None:
    name = header[4:].partition("\t")[0].rstrip("\r")
    if name.startswith('"'):
        # Git writes unusual names as C strings with octal bytes.
        name = re.sub(
            rb"\\([0-3][0-7]{2}|.)", _unescape, name[1:-1].encode("utf-8", "replace")
        ).decode("utf-8", "replace")
    if name == "/dev/null":
        return None
    return name[2:] if name.startswith(("a/", "b/")) else name


def _unescape(found: re.Match[bytes]) -> bytes:
    code = found[1]
    return bytes([int(code, 8)]) if len(code) == 3 else {b"t": b"\t", b"n": b"\n"}.get(code, code)


def parse_diff(diff: str) -> dict[str, FileChange]:
    """Changes by path. A renamed file is there under both names."""
    changes: dict[str, FileChange] = {}
    lines = diff.split("\n")
    change, at = FileChange(), 0
    while at < len(lines):
        line = lines[at]
        at += 1
        if line.startswith("+++ ") and at > 1 and lines[at - 2].startswith("--- "):
            paths = [path for path in (_path(line), _path(lines[at - 2])) if path]
            change = changes.get(paths[0], FileChange()) if paths else FileChange()
            for path in paths:
                changes.setdefault(path, change)
        elif hunk := _HUNK.match(line):
            at = _read_hunk(lines, at, hunk, change)
    return changes


def _read_hunk(lines: list[str], at: int, hunk: re.Match[str], change: FileChange) -> int:
    old_size, new_size = int(hunk[2] or 1), int(hunk[4] or 1)
    # An empty side is numbered by the line before it.
    old, new = int(hunk[1]) + (old_size == 0), int(hunk[3]) + (new_size == 0)
    old_end, new_end = old + old_size, new + new_size
    while at < len(lines) and (old < old_end or new < new_end):
        mark, text = lines[at][:1], lines[at][1:]
        if mark == "+":
            change.new.lines[new] = text
            change.new.changed.add(new)
            change.new.seams.discard(new)
            if old - 1 not in change.old.changed:
                change.old.seams.add(old)
            new += 1
        elif mark == "-":
            change.old.lines[old] = text
            change.old.changed.add(old)
            change.new.seams.add(new)
            old += 1
        elif mark in ("", " "):
            change.old.lines[old] = change.new.lines[new] = text
            old, new = old + 1, new + 1
        elif mark != "\\":
            break
        at += 1
    return at
