"""Read and write unified diffs.

The reader takes a diff that was cut short or whose hunks are miscounted, as a large change or a
model's patch can be. The `unidiff` library refuses both.
"""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from pidexd.core.text import decode, display_path

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_MODE = re.compile(r"(?:(?P<changed>new mode)|new file mode|index \S+) (?P<mode>\d{6})")
_LONGEST_HEADER = 128 * 1024
_PATCH_START = re.compile(r"\A(?:diff --git |From [0-9a-f]{40} |--- .*\n\+\+\+ .*\n@@ )")


@dataclass
class Side:
    """The lines that a diff shows of a file before the change, or after it, by number."""

    lines: dict[int, str] = field(default_factory=dict)
    changed: set[int] = field(default_factory=set)
    # These lines follow a place where only the other side has lines.
    after_gap: set[int] = field(default_factory=set)

    def touches(self, first: int, last: int) -> bool:
        return any(first <= line <= last for line in self.changed) or any(
            first <= line <= last + 1 for line in self.after_gap
        )

    def agrees_with(self, lines: Mapping[int, str]) -> bool:
        return all(
            number in lines and lines[number].strip() == text.strip()
            for number, text in self.lines.items()
        )


@dataclass
class FileChange:
    path: str
    renamed_from: str | None = None
    # The new mode, if the diff gives it.
    mode: str | None = None
    mode_changed: bool = False
    is_binary: bool = False
    # The lines of every hunk, with their `@@` headers.
    hunks: list[str] = field(default_factory=list)

    @cached_property
    def old(self) -> Side:
        return self._side("-", header_group=1)

    @cached_property
    def new(self) -> Side:
        return self._side("+", header_group=3)

    def new_number(self, old_number: int) -> int:
        """The line of the new file at which one of `old.lines` stood, or the last one before it."""
        old = new = 0
        for line in self.hunks:
            if header := _HUNK.match(line):
                old, new = int(header[1]), int(header[3])
            elif old == old_number and line[:1] in ("", " ", "-"):
                break
            else:
                old += line[:1] in ("", " ", "-")
                new += line[:1] in ("", " ", "+")
        if new not in self.new.lines and new - 1 in self.new.lines:
            return new - 1
        return max(new, 1)

    def _side(self, own_mark: str, header_group: int) -> Side:
        side, number = Side(), 0
        for line in self.hunks:
            if header := _HUNK.match(line):
                # An empty side is numbered by the line before it.
                number = int(header[header_group]) + (header[header_group + 1] == "0")
            elif line[:1] in ("", " ", own_mark):
                side.lines[number] = line[1:]
                if line[:1] == own_mark:
                    side.changed.add(number)
                    side.after_gap.discard(number)
                number += 1
            elif line[0] != "\\" and number - 1 not in side.changed:
                side.after_gap.add(number)
        return side


def parse_diff(diff: str) -> dict[str, FileChange]:
    """The changes by path. A file that had another name is there under that name too."""
    changes: dict[str, FileChange] = {}
    earlier_names: dict[str, FileChange] = {}
    change, previous = FileChange(""), ""
    old_left = new_left = 0
    for line in diff.split("\n"):
        if (old_left > 0 or new_left > 0) and line[:1] in ("", " ", "+", "-", "\\"):
            old_left -= line[:1] in ("", " ", "-")
            new_left -= line[:1] in ("", " ", "+")
            change.hunks.append(line)
            continue
        old_left = new_left = 0
        if hunk := _HUNK.match(line):
            old_left, new_left = int(hunk[2] or 1), int(hunk[4] or 1)
            change.hunks.append(line)
        elif line.startswith(("Binary files ", "GIT binary patch")):
            change.is_binary = True
        elif mode := _MODE.match(line):
            change.mode = mode["mode"]
            change.mode_changed |= bool(mode["changed"])
        elif names := _names(previous, line):
            old, new = names
            # A rename's modes come before its names, so they are on a change with no path yet.
            nameless = replace(change, path=new, hunks=[]) if not change.path else FileChange(new)
            change = changes.setdefault(new, nameless)
            earlier_names[old] = change
            if line.startswith("rename to "):
                change.renamed_from = old
        elif line.startswith("diff --git "):
            change = FileChange("")
        previous = line
    return earlier_names | changes


def split_git_diff(diff: str) -> dict[str, str]:
    """Each file's part of what git printed, by its new path as `display_path` gives it."""
    parts: dict[str, str] = {}
    for part in re.split(r"^(?=diff --git )", diff, flags=re.MULTILINE):
        header = part[:_LONGEST_HEADER].partition("\n@@ ")[0]
        for change in list(parse_diff(header).values())[:1]:
            # A file that became a link has two parts.
            path = display_path(change.path)
            parts[path] = parts.get(path, "") + part
    return parts


def _names(previous: str, line: str) -> tuple[str, str] | None:
    """The file's old and new path, if this header line gives them."""
    if line.startswith("diff --git "):
        # Names may hold spaces, so this line can be split only when both names are the same.
        both = line.removeprefix("diff --git ")
        old, new = _path(both[: len(both) // 2]), _path(both[len(both) // 2 + 1 :])
        return (old, new) if old == new else None
    if line.startswith(("rename to ", "copy to ")):
        return unquote_path(previous.split(" ", 2)[-1]), unquote_path(line.split(" ", 2)[2])
    if line.startswith("+++ ") and previous.startswith("--- "):
        paths = [path for path in (_path(previous[4:]), _path(line[4:])) if path != "/dev/null"]
        return (paths[0], paths[-1]) if paths else None
    return None


def _path(written: str) -> str:
    return re.sub("^[ab]/", "", unquote_path(written.partition("\t")[0].rstrip("\r")))


def unquote_path(written: str) -> str:
    """Git writes an unusual name as a C string with octal bytes."""
    if not (len(written) > 1 and written[0] == written[-1] == '"'):
        return written
    raw = codecs.decode(written[1:-1].encode("utf-8", "replace"), "unicode_escape", "replace")
    return raw.encode("latin-1", "replace").decode("utf-8", "backslashreplace")


def is_patch(name: str, text: str) -> bool:
    return name.lower().endswith((".patch", ".diff")) or bool(_PATCH_START.match(text.lstrip()))


def as_text(data: bytes) -> str | None:
    """None for a binary file."""
    return None if "\0" in decode(data[:8000]) else decode(data)
